//! Documents, compiled: every expression, version, duration and window is parsed once, here.

mod calendar;
pub mod cel;
mod clause;
mod compile;
mod cron;
mod fleet;
mod hash;
mod limit;
mod lint;
mod match_index;
mod ownership;
mod parts;
mod program;
mod protected_pods;
mod upgrade;
mod waiver;
mod window;

pub use calendar::{Closed, Restriction, first_open};
pub use clause::*;
pub use compile::{BUILT_IN_FILE, ETCD_QUORUM, ONE_TARGET, compile, compile_built_in_rules};
pub use fleet::{NamedProgram, promotion_order};
pub use hash::hash;
pub use limit::*;
pub use lint::{lint, lint_promotion};
pub use match_index::MatchIndex;
pub use parts::*;
pub use program::*;
pub use protected_pods::*;
pub use upgrade::*;
pub use waiver::Waiver;
pub use window::{Fit, Window, fit};
