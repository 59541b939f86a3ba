//! What must hold for any expression, and for the versions, ranges and times in one.

mod expression;
mod versions;
mod writer;

pub use expression::expression;
pub use versions::versions;
