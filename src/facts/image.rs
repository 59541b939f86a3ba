//! Chooses the installer image of a Talos step.

use crate::api::{Fact, Minor, Node, Version};

const STOCK_INSTALLER: &str = "ghcr.io/siderolabs/installer";
const FACTORY: &str = "factory.talos.dev";
/// The Image Factory's schematic with no customisation.
const EMPTY_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";
const FIRST_WITHOUT_STOCK_INSTALLER: Minor = Minor { major: 1, minor: 14 };

pub fn installer(node: &Node, to: &Version) -> Fact<String> {
    installer_repository(node, to).map(|repository| format!("{repository}:{to}"))
}

/// An image without its tag and digest. A registry's port stays.
pub fn repository(image: &str) -> &str {
    let image = image.split_once('@').map_or(image, |(name, _)| name);
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(name, _)| name)
}

fn installer_repository(node: &Node, to: &Version) -> Fact<String> {
    let custom_schematic = node.schematic.map(|id| Some(id.as_str()).filter(|id| !["", EMPTY_SCHEMATIC].contains(id)));
    let stated = |name| node.annotation(name);
    if let Some(url) = stated("factory-url") {
        let schematic = stated("schematic").map_or(custom_schematic, |id| Fact::Known(Some(id)));
        return schematic.map(|id| format!("{}/{}", url.trim_end_matches('/'), id.unwrap_or(EMPTY_SCHEMATIC)));
    }
    node.install_image.and_then(|image| {
        let configured = repository(image);
        let usable = !["", STOCK_INSTALLER].contains(&configured);
        if usable && !configured.ends_with(EMPTY_SCHEMATIC) {
            return Fact::Known(configured.to_owned());
        }
        custom_schematic.and_then(|custom| match custom {
            Some(id) => from_factory(node, id),
            None if usable => Fact::Known(configured.to_owned()),
            None => node.secure_boot.and_then(|&secure| match secure || to.line() >= FIRST_WITHOUT_STOCK_INSTALLER {
                true => from_factory(node, EMPTY_SCHEMATIC),
                false => Fact::Known(STOCK_INSTALLER.to_owned()),
            }),
        })
    })
}

fn from_factory(node: &Node, schematic: &str) -> Fact<String> {
    node.platform.and_then(|platform| {
        let flavour = node.secure_boot.map(|&secure| if secure { "-secureboot" } else { "" });
        flavour.map(|flavour| format!("{FACTORY}/{platform}-installer{flavour}/{schematic}"))
    })
}
