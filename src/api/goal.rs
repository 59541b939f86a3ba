//! Why a step is taken.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// Every match on this is exhaustive, so the compiler names each place that a new goal needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Goal {
    #[default]
    Version,
}

impl Goal {
    /// The first that a node has not met names its step.
    pub const ALL: [Self; 1] = [Self::Version];
}
