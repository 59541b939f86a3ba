//! talgate compiles Talos Linux and Kubernetes upgrade plans from CEL policies and node facts.
//!
//! The supported interface is the command line and the documents. This library only holds the entry point.

#![cfg_attr(not(feature = "cluster"), allow(dead_code, unused_imports, reason = "the full build checks for these"))]
#![cfg_attr(fuzzing, allow(dead_code, unused_imports, reason = "only the targets are compiled"))]

#[cfg(feature = "cluster")]
mod admission;
mod api;
mod cli;
#[cfg(feature = "cluster")]
mod collect;
#[cfg(feature = "cluster")]
mod controller;
#[cfg(feature = "cluster")]
mod evaluator;
#[cfg(feature = "cluster")]
mod execute;
mod facts;
mod git;
#[cfg(feature = "cluster")]
mod kubernetes;
#[cfg(feature = "cluster")]
mod listener;
mod load;
#[cfg(feature = "cluster")]
mod permitted;
mod plan;
mod policy;
mod policy_test;
#[cfg(feature = "cluster")]
mod prometheus;
mod report;
mod repository;
#[cfg(feature = "cluster")]
mod talos;
#[cfg(any(test, fuzzing))]
mod testkit;
mod threads;
#[cfg(feature = "cluster")]
mod web;

#[cfg(not(fuzzing))]
pub use cli::main;
#[cfg(fuzzing)]
pub use testkit::fuzz;
