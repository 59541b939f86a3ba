//! An exception to one clause, for some target or some time.

use crate::api::time::Time;
use crate::api::{Fact, Location, Version};

#[derive(Clone, Debug)]
pub struct Waiver {
    pub reason: String,
    pub version: Option<Version>,
    pub from: Option<Time>,
    pub until: Option<Time>,
    pub location: Location,
}

impl Waiver {
    pub fn covers(&self, target: &Fact<Version>, start: Time) -> bool {
        self.is_for(target) && self.first_start(start) == Some(start)
    }

    pub fn is_for(&self, target: &Fact<Version>) -> bool {
        self.version.is_none() || self.version.as_ref() == target.known()
    }

    /// The first start, from `time` on, that it covers.
    pub fn first_start(&self, time: Time) -> Option<Time> {
        Some(self.from.map_or(time, |from| from.max(time)))
            .filter(|&start| self.until.is_none_or(|until| start < until))
    }
}
