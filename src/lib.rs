//! talgate compiles Talos Linux and Kubernetes upgrade plans from CEL policies and node facts.
//!
//! The supported interface is the command line and the documents. This library only holds the entry point.

mod admission;
mod api;
mod cli;
mod collect;
#[cfg(test)]
mod compatibility;
mod controller;
mod evaluator;
mod execute;
mod facts;
#[cfg(test)]
mod fuzz;
mod load;
mod plan;
mod policy;
mod report;
mod talos;
mod testing;

pub use cli::main;
