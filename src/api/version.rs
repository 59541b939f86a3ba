//! Talos and Kubernetes versions, ordered as semantic versions.
//!
//! The `semver` crate is stricter than these: it cannot hold a pre-release with a padded number, such as `rc.01`.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A full `x.y.z`, with an optional pre-release.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
    pub prerelease: Option<Arc<str>>,
}

/// A release line, such as 1.12.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Minor {
    pub major: u32,
    pub minor: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VersionError {
    #[error("`{0}` is not a full version, such as v1.12.6 or v1.13.0-rc.1")]
    NotAVersion(String),
    #[error("`{0}` is not a minor version, such as \"1.30\"")]
    NotAMinor(String),
}

impl Version {
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { major, minor, patch, prerelease: None }
    }

    pub fn line(&self) -> Minor {
        Minor { major: self.major, minor: self.minor }
    }

    /// Negative when ahead. Another major is further away than any skew allows.
    pub fn minors_behind(&self, other: &Self) -> i64 {
        let majors = i64::from(other.major) - i64::from(self.major);
        match majors {
            0 => i64::from(other.minor) - i64::from(self.minor),
            _ => majors * 1000,
        }
    }
}

impl Minor {
    pub fn next(self) -> Self {
        Self { minor: self.minor.saturating_add(1), ..self }
    }
}

fn number(text: &str) -> Option<u32> {
    let plain = text.bytes().all(|byte| byte.is_ascii_digit()) && (text == "0" || !text.starts_with('0'));
    text.parse().ok().filter(|_| plain)
}

impl FromStr for Version {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        let bare = text.strip_prefix('v').unwrap_or(text);
        let (core, prerelease) = bare.split_once(['-']).map_or((bare, None), |(core, rest)| (core, Some(rest)));
        let is_identifier = |id: &str| !id.is_empty() && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        let mut parts = core.split(['.']).map(number);
        match (parts.next(), parts.next(), parts.next(), parts.next()) {
            (Some(Some(major)), Some(Some(minor)), Some(Some(patch)), None)
                if prerelease.is_none_or(|prerelease| prerelease.split('.').all(is_identifier)) =>
            {
                Ok(Self { major, minor, patch, prerelease: prerelease.map(Arc::from) })
            }
            _ => Err(VersionError::NotAVersion(text.to_owned())),
        }
    }
}

impl FromStr for Minor {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        let parts = text.strip_prefix('v').unwrap_or(text).split_once('.');
        parts
            .and_then(|(major, minor)| Some(Self { major: number(major)?, minor: number(minor)? }))
            .ok_or_else(|| VersionError::NotAMinor(text.to_owned()))
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        fn identifiers(prerelease: &str) -> impl Iterator<Item = (bool, usize, &str)> {
            prerelease.split('.').map(|id| match id.bytes().all(|byte| byte.is_ascii_digit()) {
                true => (false, id.len(), id),
                false => (true, 0, id),
            })
        }
        (self.major, self.minor, self.patch).cmp(&(other.major, other.minor, other.patch)).then_with(|| {
            match (&self.prerelease, &other.prerelease) {
                (Some(ours), Some(theirs)) => identifiers(ours).cmp(identifiers(theirs)),
                (ours, theirs) => ours.is_none().cmp(&theirs.is_none()),
            }
        })
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A large plan writes tens of thousands, and `write!` takes twice as long.
        for (before, number) in [("v", self.major), (".", self.minor), (".", self.patch)] {
            f.write_str(before).and_then(|()| f.write_str(itoa::Buffer::new().format(number)))?;
        }
        self.prerelease.as_ref().map_or(Ok(()), |prerelease| write!(f, "-{prerelease}"))
    }
}

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

struct Parsed<T>(PhantomData<T>);

impl<T: FromStr<Err = VersionError>> de::Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

macro_rules! stored_as_text {
    ($name:ident) => {
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str(Parsed(PhantomData))
            }
        }

        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "format": stringify!($name).to_lowercase()})
            }
        }
    };
}

stored_as_text!(Version);
stored_as_text!(Minor);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_as_semantic_versions() {
        let rising =
            ["1.9.9", "1.12.0-alpha.2", "1.12.0-alpha.10", "1.12.0-alpha.x", "1.12.0-rc.0", "v1.12.0", "2.0.0"];
        let versions = rising.map(|text| text.parse::<Version>().unwrap());
        assert!(versions.windows(2).all(|pair| pair[0] < pair[1]));
    }

    #[test]
    fn keeps_the_tag_of_an_own_build() {
        for tag in ["v1.12.0-alpha.0-58-ga28e5cbd5-dirty-1", "v1.13.0-nightly.2026.03.07"] {
            assert_eq!(tag.parse::<Version>().unwrap().to_string(), tag);
        }
    }

    #[test]
    fn refuses_partial_and_padded_versions() {
        for text in
            ["", "v1.12", "1.12.6.1", "1.012.6", "1.+2.3", "latest", "1.2.3-", "1.2.3-a..b", "vv1.2.3", "1.2.3 "]
        {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }
}
