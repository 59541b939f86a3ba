//! A policy's `limits`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RateLimit {
    /// Unique in this policy. The id is <policy>/<name>.
    pub name: String,
    /// CEL: the steps that it counts and holds. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#match: Option<String>,
    /// CEL: steps with equal values form a group, and the limit holds in each group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group_by: Option<String>,
    /// How many steps may start in any period of that length. At least 1.
    pub max: i64,
    /// The length of the period, such as 20h. At most 31d.
    pub per: String,
}
