//! The ports on a real cluster, and the servers and clients around the leader.

pub mod cluster;
pub mod operations;
pub mod webhook;
