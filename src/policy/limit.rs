//! A rate: how many steps may start in a period.

use chrono::TimeDelta;

use super::ClauseId;
use super::cel::Expression;

/// The longest `per`. Nothing older than this can count.
pub const LONGEST_LIMIT_PERIOD: TimeDelta = TimeDelta::days(31);

#[derive(Debug)]
pub struct RateLimit {
    pub clause: ClauseId,
    pub group_by: Option<Expression>,
    pub max: usize,
    pub per: TimeDelta,
}
