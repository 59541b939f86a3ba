//! The result of a decision, as it is built up.

use std::collections::BTreeSet;

use super::transitions;
use crate::api::{OfUpgrade, Run};
use crate::controller::model::notice::Notice;
use crate::plan::{Permit, Plan};
use crate::policy::Upgrade;

pub struct Decision {
    /// None of the rest may be acted on until this is stored.
    pub run: Run,
    /// None while the documents or the credential hold everything.
    pub plan: Option<Plan>,
    pub permits: Vec<Permit>,
    /// Nodes that keep our marks and have no step left, as after a retry. The marks come off before the journal
    /// forgets them.
    pub releases: Vec<String>,
    pub notices: Vec<Notice>,
    /// The nodes that the changes to the journal rest on, which the view must have fresh.
    pub needs_fresh: BTreeSet<String>,
}

impl Decision {
    /// One that changes nothing.
    pub fn new(run: Run) -> Self {
        let (permits, releases, notices, needs_fresh) = Default::default();
        Self { run, plan: None, permits, releases, notices, needs_fresh }
    }

    /// `ids` are the plan's id and the policies' hash.
    pub fn start_step(&mut self, permit: Permit, upgrade: &Upgrade, ids: (&str, &str)) {
        let step = &permit.grant().step;
        self.run.targets.insert(step.upgrade_id(), upgrade.target.to_string());
        transitions::start(&mut self.run, permit.grant(), &upgrade.procedure, ids);
        self.needs_fresh.insert(step.node.clone());
        self.notices.push(Notice::StepStarted(step.clone()));
        self.permits.push(permit);
    }

    pub fn begin_run(&mut self, plan: &Plan) {
        transitions::begin(&mut self.run, &plan.id, plan.now);
        self.run.etcd_leader = plan.etcd_leader.clone();
        let upgrades: BTreeSet<_> = plan.steps().map(OfUpgrade::upgrade_id).collect();
        self.notices.push(Notice::RunStarted {
            run: self.run.name(),
            plan: plan.id.clone(),
            steps: plan.steps().count(),
            upgrades: upgrades.into_iter().collect(),
        });
    }

    /// Whether a step or a hook of the upgrade is running.
    pub fn is_at_work(&self, upgrade: &str) -> bool {
        self.run.hooks.job.as_ref().is_some_and(|job| job.upgrade == upgrade)
            || self.run.in_flight.iter().any(|entry| {
                entry.step.upgrade_id() == upgrade
                    || entry.step.then.as_ref().is_some_and(|next| next.upgrade_id() == upgrade)
            })
    }
}
