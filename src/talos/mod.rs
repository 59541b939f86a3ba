//! The Talos API: talosconfig, mutual TLS and typed calls. A `node` is always an address without a port.
//!
//! Calls that change a node are all in [`change`], and take a permit.

mod boot;
mod change;
mod client;
mod config;
mod connection;
mod context_error;
mod credentials;
mod endpoints;
mod error;
mod etcd;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod machine;
mod machine_config;
mod resources;

mod proto {
    include!(concat!(env!("OUT_DIR"), "/client/mod.rs"));
}

pub use change::{ImageStore, RebootMode, UpgradeOptions};
pub use client::{Client, Limits};
pub use config::Talosconfig;
pub use credentials::Identity;
pub use error::Error;
pub use etcd::{EtcdAlarm, EtcdMember, EtcdStatus};
pub use machine::AdminKubeconfig;
pub use machine_config::{MachineConfig, Pending};
pub use resources::{Resource, ResourceType};
