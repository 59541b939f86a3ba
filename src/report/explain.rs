//! Why a node is held or placed where it is, or what one clause did, with the value of each sub-expression.

use std::collections::BTreeSet;

use anstyle::Style;

use super::FactsSummary;
use super::style::{BOLD, CYAN, DIM, PLAIN};
use super::words::{self, fold, printable};
use crate::api::{Fact, Goal, Node, Position};
use crate::plan::{Effect, Evaluated, Finding, Moment, NodeTarget, Ownership, Placement, Plan, PlannedStep, Trace};

const NODES_NAMED: usize = 8;

pub struct ExplainRequest<'a> {
    /// The node that the plan traced.
    pub node: Option<&'a Node>,
    /// The node's, to each upgrade.
    pub relations: Vec<Ownership>,
    /// An id and its place. None: everything about the node.
    pub clause: Option<(&'a str, Position)>,
    pub verbose: bool,
}

pub fn render(plan: &Plan, facts: &FactsSummary, request: &ExplainRequest<'_>) -> String {
    let mut page = Explanation { text: String::new(), plan, request };
    page.line(0, PLAIN, &format!("The plan is {:?}: {}", plan.verdict, words::headline(plan)));
    page.line(0, DIM, &format!("Facts: {}.", words::facts(facts, plan.now)));
    facts.notes.iter().for_each(|note| page.line(0, DIM, note));
    if let Some((id, source)) = &request.clause {
        page.clause(id, source);
    }
    if let Some(node) = request.node {
        page.node(node);
    }
    page.text
}

struct Explanation<'a> {
    text: String,
    plan: &'a Plan,
    request: &'a ExplainRequest<'a>,
}

impl Explanation<'_> {
    fn line(&mut self, depth: usize, style: Style, text: &str) {
        self.text += &format!("{}{style}{}{style:#}\n", "  ".repeat(depth), printable(text));
    }

    fn heading(&mut self, text: &str) {
        self.text.push('\n');
        self.line(0, BOLD, text);
    }

    fn concerns(&self, id: &str) -> bool {
        self.request.clause.as_ref().is_none_or(|(asked, _)| *asked == id)
    }

    fn clause(&mut self, id: &str, source: &Position) {
        let plan = self.plan;
        self.heading(&format!("{id} at {source}"));
        let before = self.text.len();
        for finding in plan.findings.iter().filter(|finding| finding.rule == id) {
            let nodes =
                if finding.nodes.is_empty() { "the plan".to_owned() } else { fold(&finding.nodes, NODES_NAMED) };
            self.line(1, PLAIN, &format!("{:?} for {nodes}: {}", finding.effect, finding.message));
        }
        self.detours(None);
        if self.text.len() == before {
            self.line(1, PLAIN, "It has no finding in this plan.");
        }
    }

    /// Passes that a Deny rule put off.
    fn detours(&mut self, node: Option<&Node>) {
        for pass in &self.plan.passes {
            for refusal in &pass.instead_of {
                for finding in &refusal.findings {
                    if self.concerns(&finding.rule) && node.is_none_or(|node| finding.nodes.contains(&node.name)) {
                        let (refused, taken) = (words::component(refusal.kind), words::component(pass.kind));
                        let what = format!("{taken} {} goes before {refused} {}", pass.to, refusal.to);
                        self.line(1, PLAIN, &format!("{what}, because of {}: {}", finding.rule, finding.message));
                        words::seen(finding).iter().for_each(|seen| self.line(2, DIM, seen));
                    }
                }
            }
        }
    }

    fn node(&mut self, node: &Node) {
        let (plan, role) = (self.plan, if node.is_control_plane() { "a control plane" } else { "a worker" });
        let [talos, kubelet] = [&node.talos, &node.kubelet].map(shown);
        self.heading(&format!("{}, {role} with Talos {talos} and kubelet {kubelet}", node.name));
        for step in plan.in_flight.iter().filter(|step| step.node == node.name) {
            self.line(1, PLAIN, &format!("Its {} step to {} is in flight.", step.kind, step.to));
        }
        if self.request.clause.is_none() {
            self.detours(Some(node));
        }
        if plan.traces.is_empty() {
            self.without_steps(node);
        }
        self.audits(node);
        for traces in plan
            .traces
            .chunk_by(|a, b| (a.step.kind, a.step.goal, &a.step.to) == (b.step.kind, b.step.goal, &b.step.to))
        {
            let step = &traces[0].step;
            let (component, from, to) = (words::component(step.kind), shown(&step.from), shown(&step.to));
            let change = match step.goal {
                Goal::Version => format!("{from} → {to}"),
                goal => format!("{to} ({})", words::purpose(goal)),
            };
            self.heading(&format!("{component} {change}, for the upgrade {}", step.upgrade));
            traces.iter().for_each(|trace| self.moment(trace));
        }
    }

    fn audits(&mut self, node: &Node) {
        let plan = self.plan;
        for audit in &plan.audits {
            let finding = plan.findings.iter().find(|it| it.rule == audit.id && it.nodes.contains(&node.name));
            match finding {
                _ if !self.concerns(&audit.id) => continue,
                Some(finding) => self.finding(finding),
                None if self.request.verbose || self.request.clause.is_some() => {
                    self.line(2, PLAIN, &format!("{} at {}", audit.id, audit.source));
                }
                None => continue,
            }
            self.values(audit);
        }
    }

    fn without_steps(&mut self, node: &Node) {
        self.line(1, PLAIN, "The plan comes to no step for it.");
        for Ownership { kind, name, aim } in &self.request.relations {
            let relation = match aim {
                NodeTarget::Target(target) => format!("has the target {target}"),
                NodeTarget::Overridden(Some(own)) => format!("gives way to the Node's version annotation, {own}"),
                NodeTarget::Overridden(None) => {
                    "gives way to the Node's version annotation, which is no version".to_owned()
                }
                NodeTarget::MovesNothing => "moves nothing on it: see `controlPlaneOnly` and `kubelets`".to_owned(),
                NodeTarget::Unselected(selector) => format!("does not select it: see {selector}"),
            };
            self.line(1, PLAIN, &format!("{kind} {name} {relation}."));
        }
        if let Some(&at) = node.booted_at.known() {
            self.line(1, PLAIN, &format!("It booted {}.", words::instant(at, self.plan.timezone)));
        }
        let plan = self.plan;
        let is_audit = |finding: &Finding| plan.audits.iter().any(|audit| audit.id == finding.rule);
        for finding in plan.findings.iter().filter(|finding| finding.nodes.contains(&node.name) && !is_audit(finding)) {
            self.finding(finding);
        }
    }

    fn moment(&mut self, trace: &Trace) {
        let when =
            trace.time.map_or("once the holds clear".to_owned(), |time| words::instant(time, self.plan.timezone));
        let what = match trace.moment {
            Moment::Skipped => "Skipped",
            Moment::Held => "Held",
            Moment::Denied => "Denied",
            Moment::Unknown => "Cannot tell",
            Moment::Started => "Starts",
        };
        self.line(1, BOLD, &format!("{what}: {when}"));
        let (all, started) = (self.request.verbose || self.request.clause.is_some(), trace.moment == Moment::Started);
        if let Some(placement) = trace.placement.as_ref().filter(|_| started && self.request.clause.is_none()) {
            self.placement(placement);
        }
        if started {
            self.waits(trace);
        }
        let mut passed = Vec::new();
        for finding in &trace.findings {
            if self.concerns(&finding.rule) && (all || finding.effect != Effect::Deferred) {
                self.finding(finding);
                trace.clauses.iter().filter(|it| it.id == finding.rule).for_each(|it| self.values(it));
            }
        }
        for clause in &trace.clauses {
            if !self.concerns(&clause.id) || trace.findings.iter().any(|finding| finding.rule == clause.id) {
                continue;
            }
            if all || started && self.places(clause, trace) {
                self.line(2, PLAIN, &format!("{} at {}", clause.id, clause.source));
                self.values(clause);
            } else if started && is_true(clause, "require") {
                passed.push(clause.id.as_str());
            }
        }
        let deferred = trace.findings.iter().filter(|finding| !all && finding.effect == Effect::Deferred);
        let deferred: Vec<_> = deferred.map(|finding| finding.rule.as_str()).collect();
        for (label, ids) in [("Passes", passed), ("Checked in the cluster", deferred)] {
            if !ids.is_empty() {
                self.line(2, DIM, &format!("{label}: {}", ids.join(", ")));
            }
        }
    }

    /// What the step's wave, and the waves before it, wait for.
    fn waits(&mut self, trace: &Trace) {
        let is_traced = |step: &PlannedStep| {
            self.request.node.is_some_and(|node| node.name == step.node)
                && (step.kind, Some(&step.to)) == (trace.step.kind, trace.step.to.known())
        };
        let waves = &self.plan.waves;
        let Some(own) = waves.iter().position(|wave| wave.steps.iter().any(is_traced)) else { return };
        for (label, waves) in [("Its wave waits for", &waves[own..=own]), ("Earlier waves wait for", &waves[..own])] {
            let ids: BTreeSet<_> = waves.iter().flat_map(|wave| &wave.after).filter(|id| self.concerns(id)).collect();
            if !ids.is_empty() {
                self.line(2, PLAIN, &format!("{label} {}.", fold(ids, NODES_NAMED)));
            }
        }
    }

    /// Whether the clause is the node's stage, or an order key.
    fn places(&self, clause: &Evaluated, trace: &Trace) -> bool {
        trace.placement.as_ref().is_some_and(|placement| placement.stage.as_ref() == Some(&clause.id))
            || clause.fields.iter().any(|(name, _)| *name == "by")
    }

    fn placement(&mut self, placement: &Placement) {
        let stage = placement.stage.as_ref().map(|stage| format!(", in the stage {stage}")).unwrap_or_default();
        let leader = if placement.etcd_leader { " It leads etcd, so it goes after its equals." } else { "" };
        self.line(2, PLAIN, &format!("Number {} of {} in its pass{stage}.{leader}", placement.position, placement.of));
        placement.budgets.iter().for_each(|budget| self.line(2, PLAIN, &format!("Budget: {budget}")));
    }

    fn finding(&mut self, finding: &Finding) {
        self.line(2, PLAIN, &format!("{} ({:?}) at {}", finding.rule, finding.effect, finding.source));
        finding.message.lines().for_each(|line| self.line(3, PLAIN, line));
        if let Some(until) = finding.until {
            self.line(3, PLAIN, &format!("Until {}.", words::instant(until, self.plan.timezone)));
        }
    }

    fn values(&mut self, clause: &Evaluated) {
        for (name, parts) in &clause.fields {
            for part in parts {
                let label = if part.depth == 0 { format!("{name}: ") } else { String::new() };
                let value = part.value.clone().unwrap_or_else(|failure| format!("no value: {failure}"));
                let (indent, source, value) = ("  ".repeat(3 + part.depth), printable(&part.source), printable(&value));
                self.text += &format!("{indent}{DIM}{label}{DIM:#}{source}  {CYAN}→ {value}{CYAN:#}\n");
            }
        }
    }
}

fn is_true(clause: &Evaluated, field: &str) -> bool {
    let whole = clause.fields.iter().find(|(name, _)| *name == field).and_then(|(_, parts)| parts.first());
    whole.is_some_and(|part| part.value.as_deref() == Ok("true"))
}

fn shown(version: &Fact<impl ToString>) -> String {
    version.known().map_or("unknown".to_owned(), ToString::to_string)
}
