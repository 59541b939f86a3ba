//! What a rule says of some nodes, as reports give it.

use serde::Serialize;

use crate::api::time::Time;
use crate::api::{Position, Seen};
use crate::policy::BUILT_IN_FILE;

/// In the order in which reports list them.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, serde::Deserialize, schemars::JsonSchema,
)]
pub enum Effect {
    Deny,
    Unknown,
    Wait,
    Skip,
    Warn,
    Deferred,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub rule: String,
    pub effect: Effect,
    pub nodes: Vec<String>,
    pub message: String,
    pub source: Position,
    /// When the first step that this holds can start, if that is known.
    pub until: Option<Time>,
    /// The values that the rule read, for one of the nodes.
    pub seen: Option<Seen>,
    /// A warning that a rule could not be evaluated, and not that it is false.
    #[serde(skip)]
    pub unevaluated: bool,
}

impl Finding {
    pub fn new(rule: &str, effect: Effect, nodes: Vec<String>, message: String, source: Position) -> Self {
        Self { rule: rule.to_owned(), effect, nodes, message, source, until: None, seen: None, unevaluated: false }
    }

    /// Whether the rule was evaluated, and objects.
    pub fn is_objection(&self) -> bool {
        !self.unevaluated && !matches!(self.effect, Effect::Unknown | Effect::Deferred)
    }

    /// Whether its source is among the built-in rules, and so in no file of the user's.
    pub fn has_built_in_source(&self) -> bool {
        self.source.file == BUILT_IN_FILE
    }
}
