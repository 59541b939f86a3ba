//! A machine config's text.

use std::fmt;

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

impl fmt::Debug for MachineConfig {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("MachineConfig(..)")
    }
}
