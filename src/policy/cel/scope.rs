//! What an expression may read, and what it must give.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::patterns;
use super::term::PolicyVariable;

/// The field that an expression stands in, which decides what it may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExprSite {
    /// A Wait or Warn rule, a policy's variable, or `talgate eval`: everything.
    Unrestricted,
    /// A Deny or Skip rule: no `now`.
    DenyOrSkip,
    /// A window, freeze, stage or order key: no `now`.
    Schedule,
    /// An audit: no `step`.
    Audit,
    /// A stage's `require`: neither `step` nor `node`.
    Stage,
    /// A budget: no `now`, `step` or `queries`.
    Budget,
    /// Only `object` and `status`.
    HealthCheck,
}

/// What an expression must give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    Bool,
    Text,
    /// Something to sort or group by.
    Key,
    Any,
}

/// What a policy adds to the environment.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub(super) resources: BTreeSet<String>,
    pub(super) queries: BTreeSet<String>,
    pub(super) variables: Vec<Arc<PolicyVariable>>,
    pub(super) patterns: patterns::Patterns,
}

impl Scope {
    pub fn built_in() -> Self {
        Self { patterns: patterns::Patterns::built_in(), ..Self::default() }
    }

    /// An empty one for another document. They share the limit on compiling patterns.
    pub fn sibling(&self) -> Self {
        Self { patterns: self.patterns.sibling(), ..Self::default() }
    }

    pub fn declare_resource(&mut self, name: &str) {
        self.resources.insert(name.to_owned());
    }

    pub fn declare_query(&mut self, name: &str) {
        self.queries.insert(name.to_owned());
    }

    pub(super) fn variable(&self, name: &str) -> Option<&Arc<PolicyVariable>> {
        self.variables.iter().rfind(|variable| variable.name == name)
    }
}
