//! The limits on one expression, and the units in which its cost is counted.

/// The longest source of an expression, in bytes.
pub const MAX_LENGTH: usize = 16 * 1024;

pub const MAX_DEPTH: usize = 64;

/// The most that one evaluation may cost. A unit is about one operator.
pub const COST_LIMIT: usize = 10_000_000;

/// What plain evaluation takes to start, in those units.
pub const PLAIN_OVERHEAD: usize = 20;

pub const BYTES_PER_UNIT: usize = 8;

pub fn over_cost_limit() -> String {
    format!(
        "the expression is over the cost limit of {COST_LIMIT} operations; \
         look for a loop within a loop, or a search of a long text"
    )
}
