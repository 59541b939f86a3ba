//! The cluster as plain data, and what follows from it without any policy.

mod catalog;
mod cluster;
pub mod image;
mod marks;
mod resources;
mod step;

pub use catalog::*;
pub use cluster::*;
pub use marks::remove_marks;
pub use resources::*;
pub use step::*;
