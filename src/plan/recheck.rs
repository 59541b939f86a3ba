//! Whether a step that has its permit may go on. The planner is asked again, so no rule is decided in a second place.

use std::sync::Arc;

use super::budgets::BudgetTracker;
use super::context::{Context, Purpose, Recheck};
use super::findings::Findings;
use super::state::unmarked;
use super::{Effect, Finding, Grant, Options, Permit, Plan, Verdict, judge, route, second_step, state, whole};
use crate::api::time::Time;
use crate::api::{ClusterFacts, Fact, OpenPass};
use crate::facts::Step;
use crate::policy::{ClauseId, ETCD_QUORUM, Program};

/// The later checks of a step that has its permit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checkpoint {
    /// After the pull: everything, as for the permit.
    BeforeCordon,
    /// As `BeforeInstall`. It allows no call, so a yes need not rest on fresh facts.
    DuringDrain,
    /// Before the call that installs or patches: everything but what the health checks and `resources` say, which a
    /// drain can turn false. The calendar need only be open at this instant.
    BeforeInstall,
    /// The same before each change to a follower, when the step has already moved its own node.
    BeforeFollowers,
    /// Between the install and the reboot: `builtin/etcd-quorum` and the budgets.
    BeforeReboot,
}

impl Permit {
    /// What stands against going on, by these facts. Other steps in flight count as not ready.
    pub fn recheck(&self, checkpoint: Checkpoint, program: &Program, facts: &ClusterFacts, now: Time) -> Vec<Finding> {
        let drained = match checkpoint {
            Checkpoint::BeforeReboot => return self.check_reboot(program, facts, now),
            Checkpoint::BeforeCordon => self.grant().step.already_drained,
            Checkpoint::DuringDrain | Checkpoint::BeforeInstall | Checkpoint::BeforeFollowers => true,
        };
        if let Some(finding) = self.unwanted(program, facts) {
            return vec![finding];
        }
        let facts = self.unstarted(checkpoint, program, facts);
        let cluster = state::cluster(&facts, now);
        let Some(node) = cluster.find(&self.grant().step.node) else { return vec![self.gone(program)] };
        let recheck = Purpose::Recheck(Recheck { node, drained, counted: drained });
        let (plan, permits) = whole::run(program, &facts, &Options::strict(now), cluster, recheck);
        let change = match permits.iter().find(|permit| permit.grant().step.node == self.grant().step.node) {
            Some(permit) => self.grant().change_in(permit.grant()),
            None => match self.objections(plan) {
                objections if objections.is_empty() => Some("starts other steps first".to_owned()),
                objections => return objections,
            },
        };
        let changed =
            |what| self.finding(program, program.planner.same_step, Effect::Wait, format!("The plan now {what}."));
        change.map(changed).into_iter().collect()
    }

    /// The permit of the Kubelet step that follows this one, which is done, under the same cordon. `facts` no longer have
    /// this step.
    pub fn next_under_cordon(&self, program: &Program, facts: &ClusterFacts, now: Time) -> Result<Self, Vec<Finding>> {
        let (Grant { step, pass, .. }, options) = (self.grant(), Options::strict(now));
        let asked = second_step::ask(program, facts.clone(), &options, &step.node, Some(pass));
        let (plan, permit) = asked.ok_or_else(|| vec![self.gone(program)])?;
        permit.ok_or_else(|| self.objections(plan))
    }

    /// Whether the step's upgrade is gone, suspended, or has another target. This evaluates no rule, so it is quick.
    pub fn unwanted(&self, program: &Program, facts: &ClusterFacts) -> Option<Finding> {
        let Grant { step, target, .. } = self.grant();
        let Some(node) = facts.nodes.iter().find(|node| node.name == step.node) else {
            return Some(self.gone(program));
        };
        let node = &unmarked(node);
        let owner = program.owner(node, step.kind).filter(|upgrade| *upgrade.name == step.upgrade);
        match owner.filter(|upgrade| upgrade.target_of(node).known() == Some(target)) {
            None => {
                let message = format!("The node's target is no longer {target} from upgrade {}.", step.upgrade);
                Some(self.finding(program, program.planner.one_target, Effect::Deny, message))
            }
            Some(upgrade) if upgrade.suspension.is_some() => {
                Some(self.finding(program, upgrade.suspend_clause, Effect::Wait, "The upgrade was suspended.".into()))
            }
            Some(_) => None,
        }
    }

    /// The facts as if this step had yet to start, in the middle of its pass.
    fn unstarted(&self, checkpoint: Checkpoint, program: &Program, facts: &ClusterFacts) -> ClusterFacts {
        let Grant { step, pass, .. } = self.grant();
        let mut facts = facts.clone();
        facts.run.in_flight.retain(|other| other.node != step.node);
        facts.run.backoffs.retain(|backoff| backoff.node != step.node);
        // An edit may choose another route for later, which is no reason to give up a drain.
        facts.run.pass = Some(OpenPass { inputs: program.route_hash.clone(), ..pass.clone() });
        let has_moved = checkpoint == Checkpoint::BeforeFollowers;
        for node in facts.nodes.iter_mut().filter(|node| node.name == step.node) {
            let mut before = unmarked(node);
            state::rewind_version(&mut before, step);
            if has_moved {
                before.ready = Fact::Known(true);
            }
            *node = Arc::new(before);
        }
        if step.followers_only {
            facts.followers = Fact::Known(step.from.clone());
        } else if has_moved {
            // Their pods are restarting, and the step goes on to all that lag.
            facts.followers = Fact::Absent;
        }
        facts
    }

    /// Why a plan does not start this step now.
    fn objections(&self, plan: Plan) -> Vec<Finding> {
        let is_own = |finding: &Finding| finding.nodes.contains(&self.grant().step.node);
        let objects = |finding: &&Finding| match plan.verdict {
            Verdict::Denied => finding.effect == Effect::Deny,
            Verdict::Unknown => finding.effect == Effect::Unknown,
            _ => is_own(finding) && matches!(finding.effect, Effect::Deny | Effect::Wait | Effect::Skip),
        };
        let mut objections: Vec<_> = plan.all_findings().filter(objects).cloned().collect();
        objections.sort_by_key(|finding| !is_own(finding));
        objections
    }

    fn check_reboot(&self, program: &Program, facts: &ClusterFacts, now: Time) -> Vec<Finding> {
        let running_step = &self.grant().step;
        let mut facts = facts.clone();
        facts
            .nodes
            .iter_mut()
            .filter(|node| node.name == running_step.node)
            .for_each(|node| *node = unmarked(node).into());
        let (cluster, options) = (state::cluster(&facts, now), Options::strict(now));
        let Some(node) = cluster.find(&running_step.node) else { return vec![self.gone(program)] };
        let purpose = Purpose::Recheck(Recheck { node, drained: true, counted: true });
        let cx = Context::new(program, &facts, &options, &cluster, purpose);
        let state = route::in_mid_pass(&cx, cluster, running_step.kind);
        let step = self.as_step(program);
        let eval = cx.eval(&state.cluster, node, Some(&step), now);
        let mut findings = Findings::default();
        let quorum = program.parts.rules.iter().position(|rule| program[rule.clause].id == ETCD_QUORUM);
        quorum.and_then(|rule| judge::ask(rule, &eval)).iter().for_each(|note| findings.report(note, &eval));

        let mut failures = Vec::new();
        let budgets = BudgetTracker::new(&cx, &state, running_step.kind, &mut failures);
        failures.iter().for_each(|(node, note)| findings.add(note, [*node]));
        // The step's own upgrade may no longer select the node, and still limits how many are down.
        let own = || program.find_upgrade(&running_step.upgrade, running_step.kind);
        let upgrade = cx.claims.get(node, running_step.kind).map(|claim| claim.upgrade).or_else(own);
        for full in budgets.over_budget(&cx, node, upgrade) {
            findings.add(&budgets.describe(&cx, &state, full, upgrade), [node]);
        }
        findings.list(program, &state.cluster)
    }

    fn as_step(&self, program: &Program) -> Step {
        let Grant { step, target, image, approved, .. } = self.grant();
        Step {
            kind: step.kind,
            goal: step.goal,
            schematic: step.schematic.clone(),
            approval: String::new(),
            from: Fact::Known(step.from.clone()),
            to: Fact::Known(step.to.clone()),
            target: Fact::Known(target.clone()),
            image: image.clone().map_or(Fact::Absent, Fact::Known),
            approved: *approved,
            duration: program.estimate(step.kind),
            upgrade: step.upgrade.as_str().into(),
            // The check before a reboot asks nothing that reads it.
            requested_at: Fact::Absent,
        }
    }

    fn gone(&self, program: &Program) -> Finding {
        let message = format!("{} is no longer among the nodes.", self.grant().step.node);
        self.finding(program, program.planner.known_facts, Effect::Unknown, message)
    }

    fn finding(&self, program: &Program, clause: ClauseId, effect: Effect, message: String) -> Finding {
        let clause = &program[clause];
        Finding::new(&clause.id, effect, vec![self.grant().step.node.clone()], message, clause.location.position())
    }
}

impl Grant {
    /// How the step that the plan would start now differs from this one. It continues "The plan now".
    fn change_in(&self, new: &Self) -> Option<String> {
        let course =
            |it: &Self| (it.step.kind, it.step.goal, it.step.to.clone(), it.step.followers_only, it.moves_followers);
        if course(self) != course(new) {
            Some(format!("has another step for this node: {} {}", new.step.kind, new.step.to))
        } else if self.step.then != new.step.then {
            Some("has another Kubelet step under this drain, or none".to_owned())
        } else if self.image != new.image {
            Some(format!("installs {}", new.image.as_deref().unwrap_or("an image that is not known")))
        } else if self.passes_kernel_args != new.passes_kernel_args {
            Some("takes another upgrade call, because of the node's kernel arguments".to_owned())
        } else if self.drains != new.drains {
            Some(if new.drains { "drains this node" } else { "does not drain this node" }.to_owned())
        } else {
            None
        }
    }
}
