//! Images: what an installer's name says, which exist, and where a node keeps them.

use serde::Serialize;
use tonic::Status;

use crate::machine::Fault;
use crate::version;
use crate::world::{Node, World};

pub const STOCK_INSTALLER: &str = "ghcr.io/siderolabs/installer";
pub const PUBLIC_FACTORY: &str = "factory.talos.dev";
pub const EMPTY_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

/// A node runs two containerds, and an image in one is of no use to the other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Store {
    /// Talos's own, in memory. `MachineService.Upgrade` uses it.
    System,
    /// The CRI's, in the namespace of the kubelet and etcd.
    CriSystem,
    /// The CRI's, in the namespace of the pods.
    CriPods,
}

pub struct Installer<'a> {
    repository: &'a str,
    pub host: &'a str,
    /// If an Image Factory makes it.
    pub schematic: Option<&'a str>,
    pub version: &'a str,
}

impl<'a> Installer<'a> {
    pub fn named(image: &'a str) -> Self {
        let (repository, version) = version::split_image(image);
        let schematic = repository.rsplit('/').next();
        let schematic = schematic.filter(|id| id.len() == 64 && id.chars().all(|c| c.is_ascii_hexdigit()));
        Self { repository, host: repository.split('/').next().unwrap_or_default(), schematic, version }
    }

    /// Also behind a mirror.
    pub fn is_stock(&self) -> bool {
        self.repository.ends_with("/siderolabs/installer")
    }

    /// `None` for somebody's own build.
    pub fn platform(&self) -> Option<&'a str> {
        if self.is_stock() {
            return Some("metal");
        }
        match self.schematic.and(self.repository.rsplit('/').nth(1))?.trim_end_matches("-secureboot") {
            "installer" => Some("metal"),
            name => name.strip_suffix("-installer"),
        }
    }
}

/// An image that the store has is not asked for again.
pub fn pull(world: &World, node: &Node, store: Store, image: &str) -> Result<(), Status> {
    let exists = exists(world, image);
    let mut outcome = Ok(());
    world.update(node, |machine| {
        if machine.images.get(&store).is_some_and(|images| images.contains(image)) {
            return;
        }
        let failed = format!("failed to pull image {image:?}: failed to resolve reference");
        if machine.faults.remove(&Fault::FlakyPull).is_some() || machine.has(Fault::RegistryDown) {
            outcome = Err(Status::unknown(format!("{failed}: unexpected status: 503 Service Unavailable")));
        } else if machine.has(Fault::FailedPull) || !exists {
            outcome = Err(Status::not_found(format!("{failed}: {image}: not found")));
        } else {
            machine.images.entry(store).or_default().insert(image.into());
            machine.downloads += 1;
        }
    });
    outcome
}

fn exists(world: &World, image: &str) -> bool {
    let installer = Installer::named(image);
    let Some(minor) = version::minor(installer.version) else { return false };
    // A factory knows only the schematics that were sent to it.
    let home = installer.schematic.filter(|id| *id != EMPTY_SCHEMATIC).and_then(|id| world.first_with(id));
    let foreign = installer.host == PUBLIC_FACTORY && home.is_some_and(|home| home.factory != PUBLIC_FACTORY);
    let discontinued = installer.repository == STOCK_INSTALLER && minor >= 14;
    !foreign && !discontinued && !world.unpublished.borrow().iter().any(|ending| image.ends_with(ending))
}
