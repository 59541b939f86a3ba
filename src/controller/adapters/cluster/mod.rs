//! The ports on a real cluster.

mod cache;
mod compiled;
mod error;
mod events;
mod external;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod lease;
mod machines;
mod node;
mod node_reads;
mod observer;
mod outside;
mod peer;
mod peers;
mod query;
mod replacer;
mod runs;
mod store;
mod tuppr;

pub use events::Events;
pub use external::ExternalTracker;
pub use lease::{ClusterLease, Presence, presence};
pub use observer::Watcher;
pub use peers::PeerSettings;
pub use runs::{RunReadError, UnderWay, latest_run_object, under_way};
pub use store::{ClusterStore, api_of};
