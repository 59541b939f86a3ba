//! Whether to admit a change, as a pure function.
//!
//! It refuses only what is wrong with the document itself. Were it to refuse for another's fault, two faulty
//! documents would each block the other's repair.

use std::collections::BTreeMap;

use serde_json::Value;

use super::answer::ReviewAnswer;
use super::change::{DocumentChange, WARN_ONLY, id, is_upgrade};
use super::documents::{compile, is_about};
use crate::api::time::Time;
use crate::api::{ClusterFacts, Diagnostic};
use crate::plan::{self, Effect, Finding, Options, Plan, PlannedStep, Verdict};
use crate::policy::Program;
use crate::report::words;

/// What the change is reviewed against. Each part is there, or says why not.
pub struct ReviewInputs {
    /// The stored documents of our group.
    pub documents: Result<Vec<Value>, InputError>,
    pub facts: Result<ClusterFacts, InputError>,
    pub now: Time,
}

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("cannot list {plural}: {source}")]
    Documents { plural: &'static str, source: crate::kubernetes::Error },
    #[error("the API server did not list the documents in time")]
    DocumentsLate,
    #[error("cannot read the run in progress: {0}")]
    Run(Box<dyn std::error::Error + Send + Sync>),
    /// With the cause that the controller's statuses give.
    #[error("{0}")]
    Blind(String),
    #[error("the nodes' facts did not come in time")]
    FactsLate,
}

pub fn review(change: &DocumentChange, cluster: &ReviewInputs) -> ReviewAnswer {
    let own = id(&change.object);
    // tuppr does not put one upgrade before another for the sake of the route, so each must stand alone.
    let stays = |stored: &&Value| id(stored) != own && !(change.tuppr && is_upgrade(stored));
    let others: Vec<_> = cluster.documents.iter().flatten().filter(stays).collect();
    let (program, diagnostics) = compile(others.iter().copied().chain([&change.object]));
    let (about_it, about_others): (Vec<_>, Vec<_>) = diagnostics.iter().partition(|found| is_about(found, &own));
    let (errors, warnings): (Vec<_>, Vec<_>) = about_it.into_iter().partition(|found| found.is_error());
    let mut answer = ReviewAnswer { refusal: Vec::new(), warnings: warnings.into_iter().map(describe).collect() };

    if !errors.is_empty() {
        let refused = change.may_be_refused();
        let lines = if refused { &mut answer.refusal } else { &mut answer.warnings };
        let held = if refused || change.tuppr { "" } else { ", which holds every upgrade" };
        lines.push(format!("{own} does not compile{held}."));
        lines.extend(errors.into_iter().map(describe));
        return answer;
    }
    let broken = about_others.into_iter().find(|found| found.is_error());
    let (Ok(_), Some(program), Ok(facts)) = (&cluster.documents, &program, &cluster.facts) else {
        let cause = match (&cluster.documents, &program, &cluster.facts) {
            // With no upgrade, there is nothing to plan.
            (Ok(_), Some(program), _) if program.upgrades.is_empty() => return answer,
            (Err(error), ..) | (_, Some(_), Err(error)) => error.to_string(),
            _ => broken.map_or("a document does not compile".to_owned(), describe),
        };
        answer.warnings.push(format!("admitted without a plan: {cause}"));
        return answer;
    };

    // Not strict: the objects that a new document selects are not in the facts yet, and must not hide a denial.
    let options = Options { now: cluster.now, strict: false, trace: None, max_facts_age: None };
    let plan_of = |program: &Program| plan::plan(program, facts, &options);
    let is_denied = |objects: Vec<&Value>| compile(objects).0.is_some_and(|it| plan_of(&it).verdict == Verdict::Denied);
    let is_at_fault = || {
        let alone = others.iter().copied().filter(|other| !is_upgrade(other)).chain([&change.object]);
        !is_denied(others.clone()) || is_denied(alone.collect())
    };
    let plan = plan_of(program);
    let refusable = is_upgrade(&change.object) && change.may_be_refused() && !change.only_warns_of_denial();
    if refusable && plan.verdict == Verdict::Denied && is_at_fault() {
        answer.refusal = denial(&plan, change.tuppr);
    } else if let Some(step) = first_hop(&plan).filter(|_| change.tuppr) {
        let lines = if refusable { &mut answer.refusal } else { &mut answer.warnings };
        lines.push(format!(
            "tuppr would go to the target in one jump, but {} must stop at {} on the way. Set that version first.",
            step.node, step.to
        ));
    } else {
        answer.warnings.extend(summary(&plan, change.tuppr));
    }
    answer
}

/// The earliest step that is followed by another of its kind on its node.
fn first_hop(plan: &Plan) -> Option<&PlannedStep> {
    let mut firsts = BTreeMap::new();
    plan.steps().find_map(|step| firsts.insert((&step.node, step.kind), step))
}

fn denial(plan: &Plan, tuppr: bool) -> Vec<String> {
    let mut lines = vec!["Denied: there is no way to the target.".to_owned()];
    for finding in plan.findings.iter().filter(|finding| finding.effect == Effect::Deny) {
        let seen = words::seen(finding).map(|seen| format!(" {seen}.")).unwrap_or_default();
        lines.push(format!("- {}{seen} [{}]", one_line(finding), finding.source));
    }
    lines.extend(words::reach(plan));
    if !tuppr {
        lines.push(format!(
            "If a waiver or another upgrade in the same commit opens the way, apply that first, or annotate this \
             upgrade with `{WARN_ONLY}: Warn`."
        ));
    }
    lines
}

fn summary(plan: &Plan, tuppr: bool) -> Vec<String> {
    let headline = match plan.verdict {
        Verdict::UpToDate | Verdict::Idle => None,
        Verdict::Denied | Verdict::Unknown if tuppr => {
            Some(format!("the plan is {:?}, and tuppr will go ahead all the same.", plan.verdict))
        }
        _ if tuppr => None,
        verdict => Some(format!("{verdict:?}: {} {}", words::headline(plan), words::totals(plan).unwrap_or_default())),
    };
    let rules = words::by_rule(&plan.findings).filter_map(<[Finding]>::first);
    let findings = rules.filter(|finding| finding.effect != Effect::Deferred).map(|finding| {
        let unenforced = tuppr && matches!(finding.effect, Effect::Wait | Effect::Skip);
        format!("{:?}{} {}", finding.effect, if unenforced { " (tuppr will not)" } else { "" }, one_line(finding))
    });
    headline.map(|line| line.trim_end().to_owned()).into_iter().chain(findings).collect()
}

fn one_line(finding: &Finding) -> String {
    let nodes = if finding.nodes.is_empty() { String::new() } else { format!(" ({})", words::fold(&finding.nodes, 3)) };
    format!("{}{nodes}: {}", finding.rule, finding.message.trim())
}

fn describe(diagnostic: &Diagnostic) -> String {
    let place = diagnostic.position().map(|position| format!("{position}: ")).unwrap_or_default();
    let help = diagnostic.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
    format!("{place}{}{help}", diagnostic.message)
}
