//! One node, as a generator's file describes it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::api::{Fact, Location, Position, Role, UnreadKey, Version};

/// Labels or annotations.
pub type Entries = BTreeMap<String, Result<String, UnreadKey>>;

#[derive(Clone)]
pub struct Machine {
    pub host: String,
    pub location: Location,
    pub role: Role,
    pub talos: Stated,
    pub labels: Entries,
    pub annotations: Entries,
    /// None if it cannot be worked out.
    pub image: Option<String>,
    pub registers_with_domain: bool,
}

/// A version, and the line that gives it.
#[derive(Clone)]
pub struct Stated {
    pub version: Fact<Version>,
    pub source: Position,
}

impl Machine {
    pub fn new(host: String, location: Location, role: Role, talos: Stated) -> Self {
        let (labels, annotations) = Default::default();
        Self { host, location, role, talos, labels, annotations, image: None, registers_with_domain: false }
    }

    pub fn short_name(&self) -> String {
        let parts = self.host.split_once('.').filter(|_| self.host.parse::<IpAddr>().is_err());
        parts.map_or(self.host.as_str(), |(name, _)| name).to_lowercase()
    }

    /// An image of `repository` at the node's version.
    pub fn install_from(&mut self, repository: Option<String>) {
        self.image = repository.zip(self.talos.version.known()).map(|(repository, tag)| format!("{repository}:{tag}"));
    }
}
