//! The ports on a real cluster.

mod cache;
mod client;
mod compiled;
mod events;
mod external;
mod lease;
mod machines;
mod node;
mod observer;
mod reach;
mod replacer;
mod source;
mod store;
mod tuppr;

pub use client::{Requests, connect};
pub use events::Events;
pub use external::External;
pub use lease::{Lease, Presence, presence};
pub use observer::Watcher;
pub use source::Source;
pub use store::{ClusterStore, latest_run_object, path_of, under_way};
