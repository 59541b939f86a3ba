//! Tests of the binary that need no cluster.

mod action;
mod architecture;
mod base;
mod check;
mod compatibility;
mod docs;
mod eval;
mod explain;
mod fleet;
mod init;
mod inputs;
mod limits;
mod migrate;
mod planning;
mod policy_tests;
mod portable_yaml;
mod promotion;
mod release;
mod renovate;
mod replay;
mod reports;
#[cfg(feature = "cluster")]
mod steer;
mod support;
