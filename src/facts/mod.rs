//! The cluster as plain data, and what follows from it without any policy.

mod catalog;
mod cluster;
mod credit;
mod goal;
pub mod image;
mod marks;
mod minimal;
mod outside;
mod queries;
mod resources;
mod step;

pub use catalog::*;
pub use cluster::*;
pub use credit::{NoCredit, credit};
pub use goal::*;
pub use marks::remove_marks;
pub use minimal::minimal;
pub use outside::*;
pub use queries::*;
pub use resources::*;
pub use step::*;
