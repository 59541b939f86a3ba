//! Chooses the installer image of a Talos step.

use crate::api::{Fact, Minor, Node, Version};

const STOCK_INSTALLER: &str = "ghcr.io/siderolabs/installer";
const FACTORY: &str = "factory.talos.dev";
/// The Image Factory's schematic with no customisation.
const EMPTY_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";
/// As much of an id as people read.
pub const SHORT_SCHEMATIC: usize = 12;
/// It has no installer, and `builtin/not-a-container` denies its step.
const CONTAINER: &str = "container";
/// From here on the platform comes with the installer, where the node used to keep its own.
const FIRST_WITH_PLATFORM_IN_IMAGE: Minor = Minor { major: 1, minor: 10 };
const FIRST_WITHOUT_STOCK_INSTALLER: Minor = Minor { major: 1, minor: 14 };

/// `schematic` is one that `talos.schematic` asks for, or keeps until a later step.
pub fn installer(node: &Node, to: &Version, schematic: Option<&str>) -> Fact<String> {
    let repository = match schematic {
        Some(id) => with_schematic(node, to, id),
        None => installer_repository(node, to),
    };
    repository.map(|repository| format!("{repository}:{to}"))
}

/// The installer of a step on the way to the target, when a new schematic is to come with the last.
pub fn installer_as_running(node: &Node, to: &Version) -> Fact<String> {
    node.schematic.and_then(|running| {
        installer(node, to, None).and_then(|usual| match is_same_schematic(schematic_in(usual), running) {
            true => Fact::Known(usual.clone()),
            false => installer(node, to, Some(if running.is_empty() { EMPTY_SCHEMATIC } else { running })),
        })
    })
}

pub fn is_schematic_id(text: &str) -> bool {
    text.len() == EMPTY_SCHEMATIC.len() && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// The schematic in an image's name, or `""`.
pub fn schematic_in(image: &str) -> &str {
    repository(image).rsplit_once('/').map(|(_, last)| last).filter(|last| is_schematic_id(last)).unwrap_or_default()
}

/// Whether the name ends in what can only have been meant as a schematic's id.
pub fn has_mistyped_schematic(image: &str) -> bool {
    let last = repository(image).rsplit('/').next().unwrap_or_default();
    !is_schematic_id(last) && last.bytes().filter(u8::is_ascii_hexdigit).count() > EMPTY_SCHEMATIC.len() / 2
}

/// The stock image has no schematic, and holds the same as the empty one.
pub fn is_same_schematic(one: &str, other: &str) -> bool {
    one == other || [one, other].iter().all(|id| ["", EMPTY_SCHEMATIC].contains(id))
}

pub fn short_schematic(id: &str) -> &str {
    &id[..id.floor_char_boundary(SHORT_SCHEMATIC)]
}

/// Whether something other than the machine config decides the image, so that the config must be told afterwards.
pub fn is_chosen(node: &Node) -> bool {
    node.annotation("factory-url").is_some()
}

/// An image without its tag and digest. A registry's port stays.
pub fn repository(image: &str) -> &str {
    let image = image.split_once('@').map_or(image, |(name, _)| name);
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(name, _)| name)
}

/// From where the node's images come now, so that a mirror or a private factory stays.
fn with_schematic(node: &Node, to: &Version, id: &str) -> Fact<String> {
    if let Some(url) = node.annotation("factory-url") {
        return Fact::Known(format!("{}/{id}", url.trim_end_matches('/')));
    }
    node.install_image.and_then(|image| match repository(image).rsplit_once('/') {
        Some((source, old)) if is_schematic_id(old) => for_platform(&format!("{source}/{id}"), node, to),
        _ => from_factory(node, id),
    })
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
            return for_platform(configured, node, to);
        }
        custom_schematic.and_then(|custom| match custom {
            Some(id) => from_factory(node, id),
            None if usable => for_platform(configured, node, to),
            None => node.secure_boot.and_then(|&secure| match secure || to.line() >= FIRST_WITHOUT_STOCK_INSTALLER {
                true => from_factory(node, EMPTY_SCHEMATIC),
                false => own_platform(node, to).and_then(|platform| match platform {
                    Some(_) => from_factory(node, EMPTY_SCHEMATIC),
                    None => Fact::Known(STOCK_INSTALLER.to_owned()),
                }),
            }),
        })
    })
}

/// The node's platform, if a generic installer of this version would turn it into `metal`. Facts that lack the platform
/// leave the image as it is, and `builtin/keeps-platform` to the cluster.
fn own_platform<'a>(node: &'a Node, to: &Version) -> Fact<Option<&'a str>> {
    if to.line() < FIRST_WITH_PLATFORM_IN_IMAGE || node.platform.is_absent() {
        return Fact::Known(None);
    }
    node.platform.map(|platform| Some(platform.as_str()).filter(|platform| !["metal", CONTAINER].contains(platform)))
}

/// A factory's generic installer becomes the platform's, on the same host. Any other image stays.
fn for_platform(repository: &str, node: &Node, to: &Version) -> Fact<String> {
    let mut parts = repository.rsplitn(3, '/');
    let (Some(schematic), Some(name), Some(host)) = (parts.next(), parts.next(), parts.next()) else {
        return Fact::Known(repository.to_owned());
    };
    let (installer, flavour) = name.split_at(name.strip_suffix("-secureboot").map_or(name.len(), str::len));
    if !["installer", "metal-installer"].contains(&installer) {
        return Fact::Known(repository.to_owned());
    }
    own_platform(node, to).map(|platform| match platform {
        Some(platform) => format!("{host}/{}{flavour}/{schematic}", installer_name(platform)),
        None => repository.to_owned(),
    })
}

/// An image's name can have no capital letter, so one platform has no installer of its own.
fn installer_name(platform: &str) -> String {
    if ["equinixMetal", CONTAINER].contains(&platform) {
        "installer".to_owned()
    } else {
        format!("{platform}-installer")
    }
}

fn from_factory(node: &Node, schematic: &str) -> Fact<String> {
    let host = match &node.factory {
        Fact::Absent => Fact::Known(FACTORY),
        stated => stated.map(|host| if host.is_empty() { FACTORY } else { host }),
    };
    node.platform.and_then(|platform| {
        let flavour = node.secure_boot.map(|&secure| if secure { "-secureboot" } else { "" });
        flavour.and_then(|flavour| host.map(|host| format!("{host}/{}{flavour}/{schematic}", installer_name(platform))))
    })
}
