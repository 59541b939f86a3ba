//! Stand-ins for steps, of which only the kind and the node's role are known.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::TimeDelta;

use crate::api::{Fact, Goal, Node, Role, StepKind};
use crate::facts::{Cluster, Step, applies_to};
use crate::policy::cel::{Bindings, Expression};
use crate::policy::{ClauseId, Program};

pub struct Probe<'a> {
    pub kind: StepKind,
    pub role: Role,
    pub length: TimeDelta,
    program: &'a Program,
    cluster: Cluster,
    step: Step,
}

impl<'a> Probe<'a> {
    /// Every real step is like one of these.
    pub fn all(program: &'a Program) -> Vec<Self> {
        let pairs = StepKind::ALL.into_iter().flat_map(|kind| [(kind, Role::ControlPlane), (kind, Role::Worker)]);
        pairs
            .filter(|&(kind, role)| applies_to(kind, role))
            .map(|(kind, role)| Self::new(program, kind, role))
            .collect()
    }

    fn new(program: &'a Program, kind: StepKind, role: Role) -> Self {
        let label = (role == Role::ControlPlane).then_some(("node-role.kubernetes.io/control-plane", ""));
        let node = Node { role, labels: Arc::new(label.into_iter().collect()), ..Node::default() };
        let length = program.estimate(kind);
        let (from, to, target, image) = (Fact::Absent, Fact::Absent, Fact::Absent, Fact::Absent);
        let step = Step {
            kind,
            goal: Goal::Version,
            schematic: None,
            approval: String::new(),
            from,
            to,
            target,
            image,
            approved: false,
            duration: length,
            upgrade: "".into(),
            requested_at: Fact::Absent,
        };
        Self { kind, role, length, program, cluster: Cluster::new(vec![Arc::new(node)]), step }
    }

    /// None if it depends on more than the kind and the role.
    pub fn value(&self, expression: &Expression) -> Option<bool> {
        expression.for_kind_and_role(&Bindings {
            cluster: &self.cluster,
            catalog: &self.program.catalog,
            resources: &BTreeMap::new(),
            queries: &BTreeMap::new(),
            node: Some(self.cluster.node(0)),
            step: Some(&self.step),
            now: None,
            meter: None,
        })
    }

    pub fn matches(&self, clause: ClauseId) -> Option<bool> {
        self.program[clause].matcher.as_ref().map_or(Some(true), |matcher| self.value(matcher))
    }
}
