//! The report for a terminal.

mod comparison;
mod fleet;
mod plan;

pub use fleet::write_fleet;
pub use plan::write;
