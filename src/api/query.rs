//! PromQL queries: as a policy declares them, and as facts record their results.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Labels, StringMap, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Query {
    /// A CEL identifier.
    pub r#as: String,
    /// PromQL that gives an instant vector or a scalar.
    pub promql: String,
    /// True: a result with no samples is an empty list. Otherwise it is unknown.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_be_empty: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct QueryResult {
    /// The query, as the policy writes it.
    pub promql: String,
    /// What it gave.
    #[serde(default, skip_serializing_if = "is_default")]
    pub samples: Option<Arc<[Sample]>>,
    /// Why it gave nothing, in place of `samples`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unknown: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Sample {
    /// The series' labels. A scalar has none.
    #[serde(default)]
    #[schemars(with = "StringMap")]
    pub labels: Labels,
    /// A number, or +Inf, -Inf or NaN.
    pub value: SampleValue,
}

/// Written as a number where JSON has one, and otherwise as Prometheus spells it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SampleValue(pub f64);

#[derive(Debug, thiserror::Error)]
#[error("a sample's value must be a number, +Inf, -Inf or NaN")]
pub struct NotANumber;

impl QueryResult {
    /// What is wrong with one that was written by hand.
    pub fn problem(&self) -> Option<&'static str> {
        let problem = "a query's result needs either `samples`, which may be [], or `unknown`";
        (self.samples.is_some() == self.unknown.is_some()).then_some(problem)
    }
}

impl std::str::FromStr for SampleValue {
    type Err = NotANumber;

    fn from_str(text: &str) -> Result<Self, NotANumber> {
        // YAML writes these two with a dot.
        let text = text.to_ascii_lowercase().replace(".inf", "inf").replace(".nan", "nan");
        text.parse().map(Self).map_err(|_| NotANumber)
    }
}

impl fmt::Display for SampleValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            f64::INFINITY => f.write_str("+Inf"),
            f64::NEG_INFINITY => f.write_str("-Inf"),
            value => f.write_str(format!("{value:?}").trim_end_matches(".0")),
        }
    }
}

/// Such as `0.25 for {job="api"}`. The value comes first, since a status cuts a long text.
impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 10;
        const LONGEST: usize = 80;
        let short = |text: &str| match text.floor_char_boundary(LONGEST) {
            end if end < text.len() => format!("{}...", &text[..end]),
            _ => text.to_owned(),
        };
        let label = |(name, value)| format!("{}={:?}", short(name).escape_debug(), short(value));
        let more = (self.labels.iter().len() > SHOWN).then(|| "...".to_owned());
        match Vec::from_iter(self.labels.iter().take(SHOWN).map(label).chain(more)).join(", ").as_str() {
            "" => write!(f, "{}", self.value),
            labels => write!(f, "{} for {{{labels}}}", self.value),
        }
    }
}

impl Serialize for SampleValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_finite() { serializer.serialize_f64(self.0) } else { serializer.collect_str(self) }
    }
}

impl<'de> Deserialize<'de> for SampleValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberOrText)
    }
}

struct NumberOrText;

impl Visitor<'_> for NumberOrText {
    type Value = SampleValue;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<SampleValue, E> {
        Ok(SampleValue(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<SampleValue, E> {
        Ok(SampleValue(value as f64))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<SampleValue, E> {
        Ok(SampleValue(value as f64))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<SampleValue, E> {
        text.parse().map_err(E::custom)
    }
}

impl JsonSchema for SampleValue {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "SampleValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["number", "string"], "format": "sample"})
    }
}
