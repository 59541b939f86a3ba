//! The ports on a real cluster.

mod admin;
mod error;
mod kubernetes;
mod objects;
mod talos;

pub use kubernetes::LiveKubernetes;
pub use objects::OwnPod;
pub use talos::LiveTalos;
