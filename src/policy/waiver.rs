//! An exception to one clause, for some target or until some time.

use crate::api::time::Time;
use crate::api::{Fact, Location, Version};

#[derive(Clone, Debug)]
pub struct Waiver {
    pub reason: String,
    pub version: Option<Version>,
    pub until: Option<Time>,
    pub location: Location,
}

impl Waiver {
    pub fn covers(&self, target: &Fact<Version>, start: Time) -> bool {
        self.until.is_none_or(|until| start < until)
            && (self.version.is_none() || self.version.as_ref() == target.known())
    }
}
