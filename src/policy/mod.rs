//! Documents, compiled: every expression, version, duration and window is parsed once, here.

mod builtin;
mod catalog;
pub mod cel;
mod clause;
mod compiler;
mod lint;
mod parts;
mod program;
mod shortlist;
mod upgrade;
mod waiver;
mod window;

pub use builtin::{FILE as BUILT_IN_FILE, PlannerClauses};
pub use clause::*;
pub use lint::lint;
pub use parts::*;
pub use program::*;
pub use shortlist::Shortlist;
pub use upgrade::*;
pub use waiver::Waiver;
pub use window::{Fit, Window, fit};
