//! What a stage's `require` says of the cluster as it is now. The controller asks here too.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::note::{name_absent, one_line};
use super::state;
use crate::api::ClusterFacts;
use crate::api::time::Time;
use crate::facts::{Cluster, outside_items, remove_marks};
use crate::policy::cel::{Bindings, EvalError, Meter};
use crate::policy::{Program, Stage};

#[derive(Clone, Debug, PartialEq)]
pub enum StageAnswer {
    Holds,
    False {
        /// The expression, on one line.
        require: String,
        /// Each fact that it read, and its value.
        seen: Vec<(String, String)>,
    },
    Unknown(EvalError),
}

pub fn ask_stage(program: &Program, facts: &ClusterFacts, stage: &Stage, now: Time) -> StageAnswer {
    ask(program, facts, facts, stage, now)
}

/// `resources` and `queries` are those of `outside`.
pub(super) fn ask(
    program: &Program,
    facts: &ClusterFacts,
    outside: &ClusterFacts,
    stage: &Stage,
    now: Time,
) -> StageAnswer {
    let (Some(require), Some(policy)) = (&stage.require, program[stage.clause].policy) else {
        return StageAnswer::Holds;
    };
    let (policy, cluster) = (&program.parts.policies[policy], without_steps(facts, now));
    let bindings = Bindings {
        cluster: &cluster,
        catalog: &program.catalog,
        resources: &policy.select(outside),
        queries: &policy.samples(outside),
        node: None,
        step: None,
        now: Some(now),
        meter: Some(&Meter::new(cluster.nodes().len(), outside_items(outside))),
    };
    match require.test(&bindings) {
        Ok(true) => StageAnswer::Holds,
        Ok(false) => StageAnswer::False { require: one_line(require.source()), seen: require.seen(&bindings) },
        Err(failure) => StageAnswer::Unknown(name_absent(failure, program, stage.clause)),
    }
}

/// The stage's own steps must not turn its `require` false by their cordons and reboots.
fn without_steps(facts: &ClusterFacts, now: Time) -> Cluster {
    let in_flight: BTreeSet<_> = facts.run.in_flight.iter().map(|step| &step.node).collect();
    let mut nodes = state::cluster(facts, now).nodes().to_vec();
    nodes.iter_mut().filter(|node| in_flight.contains(&node.name)).for_each(|node| remove_marks(Arc::make_mut(node)));
    Cluster::new(nodes)
}
