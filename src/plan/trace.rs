//! Why one node is held, or placed where it is.

use super::Finding;
use crate::api::Position;
use crate::api::time::Time;
use crate::facts::Step;
use crate::policy::cel::Subexpression;

/// One moment in the planning of one of the node's steps.
#[derive(Debug)]
pub struct Trace {
    pub step: Step,
    pub moment: Moment,
    /// None once the plan has waited for facts.
    pub time: Option<Time>,
    /// None before the pass has been put in order.
    pub placement: Option<Placement>,
    /// What decided this moment, and any warnings.
    pub findings: Vec<Finding>,
    /// Every rule, window, freeze, stage, order key, limit and budget, as it evaluated then.
    pub clauses: Vec<Evaluated>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Skipped,
    Held,
    Denied,
    Unknown,
    Started,
}

#[derive(Debug)]
pub struct Placement {
    /// None for the two built-in stages.
    pub stage: Option<String>,
    /// Its place in the pass's order, from 1.
    pub position: usize,
    pub of: usize,
    pub etcd_leader: bool,
    /// Each budget that counts the node, and how full it was.
    pub budgets: Vec<String>,
}

#[derive(Debug)]
pub struct Evaluated {
    pub id: String,
    pub source: Position,
    /// `match`, `require`, `by` or `groupBy`, with the value of each sub-expression.
    pub fields: Vec<(&'static str, Vec<Subexpression>)>,
}
