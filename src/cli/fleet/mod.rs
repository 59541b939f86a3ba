//! The clusters of `talgate.yaml`: which are meant, and their documents and facts.

mod args;
mod branch;
mod facts;
mod promotion;
mod selection;

pub use args::FleetArgs;
pub use branch::Member;
pub use promotion::{PlannedCluster, plan_in_order};
pub use selection::Fleet;
