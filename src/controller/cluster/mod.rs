//! The ports on a real cluster.

mod cache;
mod client;
mod compiled;
mod lease;
mod machines;
mod node;
mod observer;
mod reach;
mod replacer;
mod source;
mod store;

pub use client::{Requests, connect};
pub use lease::{Lease, Presence, presence};
pub use observer::Watcher;
pub use source::Source;
pub use store::{Objects, latest_run, latest_run_object, path_of};
