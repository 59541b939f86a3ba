//! The ranges of `satisfies()`, such as `>=1.11, <1.13`.

use std::str::FromStr;

use super::term::Relation;
use crate::api::{Minor, Version};

#[derive(Debug)]
pub struct VersionRange(Vec<(Relation, Bound)>);

#[derive(Debug)]
enum Bound {
    /// Stands for every patch and pre-release of the minor.
    Minor(Minor),
    Full(Version),
}

impl VersionRange {
    /// What `contains` costs for a version whose pre-release has so many bytes.
    pub fn cost(&self, length: usize) -> usize {
        self.0.len() * (1 + length / super::BYTES_PER_UNIT)
    }

    /// Fails where the answer turns on whether a pre-release counts as its release: either guess can open a gate.
    pub fn contains(&self, version: &Version) -> Result<bool, String> {
        let mut doubt = None;
        for (relation, bound) in &self.0 {
            let holds = relation.holds(match bound {
                Bound::Minor(line) => version.line().cmp(line),
                Bound::Full(full) => version.cmp(full),
            });
            let release = Version::new(version.major, version.minor, version.patch);
            match bound {
                Bound::Full(full) if *full == release && holds != relation.holds(release.cmp(full)) => {
                    doubt = Some(full);
                }
                _ if !holds => return Ok(false),
                _ => {}
            }
        }
        doubt.map_or(Ok(true), |bound| {
            Err(format!(
                "{version} is a pre-release of the range's bound {bound}; \
                 write the bound as {bound}-0 to count pre-releases with their release, or compare with < or >="
            ))
        })
    }
}

impl FromStr for VersionRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let comparison = |part: &str| {
            let bound = part.trim().trim_start_matches(['<', '>', '=', '!']);
            let relation = match part.trim().strip_suffix(bound)? {
                "" | "=" => Relation::Equal,
                symbol => Relation::parse(symbol)?,
            };
            let bound = bound.trim();
            Some((relation, bound.parse().map(Bound::Full).or_else(|_| bound.parse().map(Bound::Minor)).ok()?))
        };
        let comparisons: Option<_> = text.split(',').map(comparison).collect();
        comparisons.map(Self).ok_or_else(|| format!("`{text}` is not a range of versions, such as \">=1.11, <1.13\""))
    }
}
