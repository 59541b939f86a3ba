//! Documents, compiled: every expression, version, duration and window is parsed once, here.

mod builtin;
mod calendar;
mod catalog;
pub mod cel;
mod clause;
mod compiler;
mod lint;
mod ownership;
mod parts;
mod program;
mod shortlist;
mod upgrade;
mod waiver;
mod window;

pub use builtin::{ETCD_QUORUM, FILE as BUILT_IN_FILE, ONE_TARGET, PlannerClauses};
pub use calendar::{Closed, Restriction, first_open};
pub use clause::*;
pub use lint::lint;
pub use parts::*;
pub use program::*;
pub use shortlist::Shortlist;
pub use upgrade::*;
pub use waiver::Waiver;
pub use window::{Fit, Window, fit};
