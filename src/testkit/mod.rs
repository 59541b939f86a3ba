//! What tests share. None of it is in a binary.

#[cfg(test)]
pub mod compatibility;
pub mod fuzz;
#[cfg(all(test, feature = "cluster"))]
pub mod memory;
#[cfg(all(test, feature = "cluster"))]
mod simulation;
