//! Reads a machine config, and whether another is staged or on trial. Both need `os:admin`.

use std::fmt;

use prost::Message;

use super::error::known_cause;
use super::proto::cosi::resource::MachineConfigSpec;
use super::{Client, Error, ResourceType};
use crate::api::{Minor, Version};

const MACHINE_CONFIGS: ResourceType = ResourceType { namespace: "config", name: "MachineConfigs.config.talos.dev" };
const RUNNING: &str = "v1alpha1";
/// What the next boot will use. After a boot it is absent, until a config is applied other than on trial.
const PERSISTENT: &str = "persistent";
const FIRST_WITH_PERSISTENT: Minor = Minor { major: 1, minor: 10 };
/// Before that, this file can be read.
const SAVED_CONFIG: &str = "/system/state/config.yaml";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pending {
    Nothing,
    /// The next boot would run another config: one is staged, or the running one is on trial.
    Change,
    /// It looks as after a trial that has been undone. A trial on top of another looks the same while it lasts.
    TrialEnded {
        version: u64,
    },
}

/// Every document of a machine config. It holds the cluster's keys, so it cannot be printed by accident.
#[derive(Clone, PartialEq, Eq)]
pub struct MachineConfig(String);

impl MachineConfig {
    pub fn new(text: String) -> Self {
        Self(text)
    }

    /// Never let this, or a parser's complaint about it, into a log, an error or a status.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl Client {
    /// The one that runs.
    pub async fn machine_config(&self, node: &str) -> Result<MachineConfig, Error> {
        Ok(self.config_resource(node, RUNNING).await?.0)
    }

    /// The one that runs, and what is pending against that very text.
    pub async fn machine_config_and_pending(
        &self,
        node: &str,
        talos: Option<Version>,
    ) -> Result<(MachineConfig, Pending), Error> {
        let (running, version) = self.config_resource(node, RUNNING).await?;
        let saved = match self.config_resource(node, PERSISTENT).await {
            Err(Error::NotFound(_)) if self.has_persistent(node, talos).await? => {
                return Ok((running, without_persistent(&version)?));
            }
            Err(Error::NotFound(_)) => self.file(node, SAVED_CONFIG).await.map_err(withheld)?,
            found => found?.0.0.into_bytes(),
        };
        let pending = if saved == running.0.as_bytes() { Pending::Nothing } else { Pending::Change };
        Ok((running, pending))
    }

    async fn has_persistent(&self, node: &str, talos: Option<Version>) -> Result<bool, Error> {
        let talos = if let Some(talos) = talos { talos } else { self.talos_version(node).await? };
        Ok(talos.line() >= FIRST_WITH_PERSISTENT)
    }

    /// With the resource's version.
    async fn config_resource(&self, node: &str, id: &str) -> Result<(MachineConfig, String), Error> {
        let resource = self.get_raw(node, MACHINE_CONFIGS, id).await.map_err(withheld)?;
        let spec = resource.spec.and_then(|spec| MachineConfigSpec::decode(&*spec.proto_spec).ok());
        let text = spec.and_then(|spec| String::from_utf8(spec.yaml_marshalled).ok()).filter(|text| !text.is_empty());
        let found = text.map(MachineConfig).zip(resource.metadata.map(|metadata| metadata.version));
        found.ok_or_else(|| Error::missing("machine config"))
    }
}

/// Nothing has been saved since the boot, which set version 1. So each later version is a trial's start or its end.
fn without_persistent(version: &str) -> Result<Pending, Error> {
    match version.parse().map_err(|_| Error::missing("version of the machine config"))? {
        1 => Ok(Pending::Nothing),
        version if version % 2 == 1 => Ok(Pending::TrialEnded { version }),
        _ => Ok(Pending::Change),
    }
}

fn withheld(error: Error) -> Error {
    match error {
        Error::Refused(complaint) => Error::Refused(known_cause(&complaint).into()),
        other => other,
    }
}

impl fmt::Debug for MachineConfig {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("MachineConfig(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_that_has_changed_since_the_boot_and_was_never_saved_has_been_on_trial() {
        let seen = ["1", "2", "3", "4"].map(|version| without_persistent(version).unwrap());
        assert_eq!(seen, [Pending::Nothing, Pending::Change, Pending::TrialEnded { version: 3 }, Pending::Change]);
        assert!(without_persistent("undefined").is_err());
    }
}
