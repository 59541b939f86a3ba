//! What the audits say, as statuses and metrics give it.

use std::collections::{BTreeMap, BTreeSet};

use super::holds::clipped;
use crate::api::Warning;
use crate::controller::model::notice::clip;
use crate::controller::model::summary::AuditedNodes;
use crate::plan::{Effect, Finding, Plan};
use crate::policy::Program;

const LISTED_NODES: usize = 10;
const LONGEST_MESSAGE: usize = 500;

/// The findings for the nodes that fail the audit, and those for the nodes that it cannot judge.
fn findings<'a>(plan: &'a Plan, id: &str) -> (Vec<&'a Finding>, Vec<&'a Finding>) {
    plan.findings.iter().filter(|finding| finding.rule == id).partition(|finding| finding.is_objection())
}

pub fn counts(program: &Program, plan: &Plan) -> BTreeMap<String, AuditedNodes> {
    let nodes = |findings: Vec<&Finding>| findings.iter().map(|finding| finding.nodes.len()).sum();
    let count = |id: &str| {
        let (failed, unknown) = findings(plan, id);
        (id.to_owned(), AuditedNodes { failed: nodes(failed), unknown: nodes(unknown) })
    };
    program.audit_ids().map(count).collect()
}

/// For each audit, at most one warning of either sort. With a name, only for that policy's audits.
pub fn warnings(program: &Program, plan: &Plan, policy: Option<&str>) -> Vec<Warning> {
    let warning = |findings: Vec<&Finding>| {
        let first = findings.iter().find(|finding| finding.effect == Effect::Warn)?;
        let nodes: BTreeSet<_> = findings.iter().flat_map(|finding| &finding.nodes).collect();
        Some(Warning {
            rule: first.rule.clone(),
            message: clip(&first.message, LONGEST_MESSAGE),
            source: first.source.to_string(),
            node_count: nodes.len() as u32,
            nodes: nodes.into_iter().take(LISTED_NODES).cloned().collect(),
            seen: first.seen.as_ref().map(clipped),
        })
    };
    let is_wanted = |id: &&str| policy.is_none_or(|policy| id.split_once('/').is_some_and(|(own, _)| own == policy));
    program
        .audit_ids()
        .filter(is_wanted)
        .flat_map(|id| <[_; 2]>::from(findings(plan, id)))
        .filter_map(warning)
        .collect()
}
