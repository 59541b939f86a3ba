//! The ports on a real cluster.

mod admin;
mod error;
mod kubernetes;
mod objects;
mod recent_nodes;
mod talos;

pub use kubernetes::LiveKubernetes;
pub use objects::OwnPod;
pub use recent_nodes::RecentNodes;
pub use talos::LiveTalos;
