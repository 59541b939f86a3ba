//! Leave to change one node. The planner makes one, the journal gives it back, and every function that changes a node
//! takes one.

use std::sync::Arc;

use chrono::TimeDelta;

use super::context::Context;
use super::findings::{Findings, Note};
use super::state;
use super::{Effect, Finding, Options, judge};
use crate::api::time::Time;
use crate::api::{ClusterFacts, Fact, OpenPass, StepInFlight, StepKind, Version};
use crate::facts::Step;
use crate::policy::Program;

#[derive(Clone, Debug)]
pub struct Permit {
    grant: Grant,
}

/// What a permit allows, and what the journal must keep of it.
#[derive(Clone, Debug)]
pub struct Grant {
    pub step: StepInFlight,
    /// The version that the node is to end at.
    pub target: Version,
    /// The installer image of a Talos step.
    pub image: Option<String>,
    pub drains: bool,
    pub moves_followers: bool,
    pub approved: bool,
    /// The ids that waivers lifted for it, with their reasons.
    pub waivers: Vec<(String, String)>,
    pub pass: OpenPass,
    /// The nodes of the pass that are yet to start, and the images that may be pulled to them in advance.
    pub pass_images: Arc<[(String, String)]>,
    /// How long its stage soaks.
    pub soak: Option<TimeDelta>,
    /// The budgets that go on counting the node after the step, and for how long.
    pub cooldowns: Vec<(String, TimeDelta)>,
}

/// The later checks of a step that has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checkpoint {
    /// Before and during the drain: the target is unchanged, and the upgrade is not suspended.
    DuringDrain,
    /// After the drain: the target is unchanged, the upgrade is not suspended, and the built-in rules hold. Users'
    /// rules are not asked again, since a drain itself can turn them false.
    BeforeInstall,
    /// `builtin/etcd-quorum` alone.
    BeforeReboot,
}

impl Permit {
    pub(super) fn new(grant: Grant) -> Self {
        Self { grant }
    }

    /// The permit of a step that the journal holds, to carry it on after a restart.
    pub fn resume(run: &crate::api::RunFacts, grant: Grant) -> Option<Self> {
        run.in_flight.contains(&grant.step).then_some(Self { grant })
    }

    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    /// What stands against going on, by these facts. They must be fresh. Other steps in flight count as not ready.
    pub fn recheck(
        &self,
        checkpoint: Checkpoint,
        program: &Program,
        facts: &ClusterFacts,
        now: Time,
    ) -> Result<(), Vec<Finding>> {
        let Grant { step: flight, target, image, .. } = &self.grant;
        let options = Options { now, strict: true, trace: None, max_facts_age: None };
        let mut others = facts.clone();
        others.run.in_flight.retain(|other| other.node != flight.node);
        let mut cluster = state::cluster(&others);
        let cx = Context::new(program, &others, &options, &cluster);
        cx.silent.iter().for_each(|&node| cluster.set_ready(node, false));
        let mut findings = Findings::default();
        let refuse = |findings: Findings| Err(findings.list(program, &cluster));

        let Some(node) = cluster.find(&flight.node) else {
            let message = format!("{} is no longer among the nodes.", flight.node);
            findings.add(&Note::new(program.planner.known_facts, Effect::Unknown, message), []);
            return refuse(findings);
        };
        let upgrade = cx.claims.get(node, flight.kind).filter(|claim| claim.target.known() == Some(target));
        let upgrade =
            upgrade.map(|claim| &program.upgrades[claim.upgrade]).filter(|upgrade| *upgrade.name == flight.upgrade);
        if checkpoint != Checkpoint::BeforeReboot {
            match upgrade {
                None => {
                    let message = format!("The node's target is no longer {target} from upgrade {}.", flight.upgrade);
                    findings.add(&Note::new(program.planner.one_target, Effect::Deny, message), [node]);
                }
                Some(upgrade) if upgrade.suspension.is_some() => {
                    findings
                        .add(&Note::new(upgrade.suspend_clause, Effect::Wait, "The upgrade was suspended."), [node]);
                }
                Some(_) => {}
            }
        }
        let step = Step {
            kind: flight.kind,
            from: Fact::Known(flight.from.clone()),
            to: Fact::Known(flight.to.clone()),
            target: Fact::Known(target.clone()),
            image: match flight.kind {
                StepKind::Talos => image.clone().map_or(Fact::Absent, Fact::Known),
                _ => Fact::Known(String::new()),
            },
            approved: upgrade.is_some_and(|upgrade| upgrade.approves(target)),
            duration: program.estimate(flight.kind),
            upgrade: flight.upgrade.as_str().into(),
        };
        // A waiver covers a step by when it started.
        let scene = cx.scene(&cluster, node, Some(&step), flight.started_at);
        let asked = program.parts.rules.iter().enumerate().filter(|(_, rule)| match checkpoint {
            Checkpoint::DuringDrain => false,
            Checkpoint::BeforeInstall => rule.built_in,
            Checkpoint::BeforeReboot => program[rule.clause].id == "builtin/etcd-quorum",
        });
        for (index, rule) in asked {
            let note = judge::ask(index, &scene).map(|note| judge::unless_waived(note, rule.clause, &scene));
            note.iter().filter(|note| note.effect != Effect::Warn).for_each(|note| findings.report(note, &scene));
        }
        if [Effect::Deny, Effect::Wait, Effect::Unknown].iter().any(|&effect| findings.has(effect)) {
            refuse(findings)
        } else {
            Ok(())
        }
    }
}
