//! The ranges of `satisfies()`, such as `>=1.11, <1.13`.

use std::str::FromStr;

use super::compare_op::CompareOp;
use super::limits::BYTES_PER_UNIT;
use crate::api::{Minor, Version};

#[derive(Debug)]
pub struct VersionRange(Vec<(CompareOp, Bound)>);

#[derive(Debug)]
enum Bound {
    /// Stands for every patch and pre-release of the minor.
    Minor(Minor),
    Full(Version),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RangeError {
    #[error("`{0}` is not a range of versions, such as \">=1.11, <1.13\"")]
    Malformed(String),
    #[error(
        "{version} is a pre-release of the range's bound {bound}; \
         write the bound as {bound}-0 to count pre-releases with their release, or compare with < or >="
    )]
    PrereleaseOfBound { version: Version, bound: Version },
}

impl VersionRange {
    /// What `contains` costs for a version whose pre-release has so many bytes.
    pub fn cost(&self, length: usize) -> usize {
        self.0.len() * (1 + length / BYTES_PER_UNIT)
    }

    /// Fails where the answer turns on whether a pre-release counts as its release: either guess could allow a step wrongly.
    pub fn contains(&self, version: &Version) -> Result<bool, RangeError> {
        let mut ambiguous = None;
        for (relation, bound) in &self.0 {
            let holds = relation.holds(match bound {
                Bound::Minor(line) => version.line().cmp(line),
                Bound::Full(full) => version.cmp(full),
            });
            let release = Version::new(version.major, version.minor, version.patch);
            match bound {
                Bound::Full(full) if *full == release && holds != relation.holds(release.cmp(full)) => {
                    ambiguous = Some(full);
                }
                _ if !holds => return Ok(false),
                _ => {}
            }
        }
        ambiguous.map_or(Ok(true), |bound| {
            Err(RangeError::PrereleaseOfBound { version: version.clone(), bound: bound.clone() })
        })
    }
}

impl FromStr for VersionRange {
    type Err = RangeError;

    fn from_str(text: &str) -> Result<Self, RangeError> {
        let comparison = |part: &str| {
            let bound = part.trim().trim_start_matches(['<', '>', '=', '!']);
            let relation = match part.trim().strip_suffix(bound)? {
                "" | "=" => CompareOp::Equal,
                symbol => CompareOp::parse(symbol)?,
            };
            let bound = bound.trim();
            Some((relation, bound.parse().map(Bound::Full).or_else(|_| bound.parse().map(Bound::Minor)).ok()?))
        };
        let comparisons: Option<_> = text.split(',').map(comparison).collect();
        comparisons.map(Self).ok_or_else(|| RangeError::Malformed(text.to_owned()))
    }
}
