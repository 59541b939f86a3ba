//! Keeps `reached` in the statuses. The leader remembers it too, for an upgrade that is deleted and applied again.

use std::collections::BTreeMap;

use chrono::SubsecRound;

use crate::api::time::Time;
use crate::api::{ClusterFacts, Reached, Run, UpgradeKind};
use crate::controller::decide::transitions;
use crate::controller::model::reached::{agreed, lists, upgrades_of};
use crate::controller::model::view::View;
use crate::plan::{Plan, update_reached};

#[derive(Default)]
pub struct ReachedRecord {
    /// With when the nodes were last compared with them.
    kinds: BTreeMap<UpgradeKind, (Vec<Reached>, Time)>,
}

impl ReachedRecord {
    /// The entries of both kinds. Without a plan, what was recorded stands.
    pub fn update(&mut self, view: &View, run: &Run, plan: Option<&Plan>) -> Vec<Reached> {
        let seen = view.program.as_deref().ok().zip(plan).map(|(program, plan)| {
            (program, ClusterFacts { run: transitions::facts(run, plan.now), ..view.facts.clone() }, plan.now)
        });
        let mut all = Vec::new();
        for kind in UpgradeKind::ALL.into_iter().filter(|&kind| upgrades_of(&view.subjects, kind).next().is_some()) {
            let remembered = self.kinds.get(&kind);
            let mut reached = agreed(remembered.map(|(list, _)| list).into_iter().chain(lists(&view.subjects, kind)));
            if let Some((program, facts, now)) = &seen {
                let (last_seen, now) = (remembered.map(|(_, at)| *at), now.trunc_subsecs(0));
                reached = update_reached(reached, kind, (program, facts), last_seen, now);
                self.kinds.insert(kind, (reached.clone(), now));
            }
            all.extend(reached);
        }
        all
    }
}
