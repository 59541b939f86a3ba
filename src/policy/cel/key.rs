//! What `groupBy` and an order key evaluate to.

use chrono::TimeDelta;

use crate::api::Version;
use crate::api::time::Time;

/// A value to sort or group by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Bool(bool),
    /// An int, uint or double, as an integer that orders as the number does.
    Number(i128),
    Text(String),
    Version(Version),
    Time(Time),
    Duration(TimeDelta),
}
