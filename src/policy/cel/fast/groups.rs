//! Finds the few nodes that matter to a loop such as `nodes.all(n, n.labels.rack != node.labels.rack || n.ready)`.
//!
//! `scan` would keep an answer for each rack and each node, which grows with the square of the cluster.

use super::evaluator::{FastEvaluator, Local, tests_identity};
use crate::api::Node;
use crate::facts::{Cluster, NodeId};
use crate::policy::cel::compare_op::CompareOp;
use crate::policy::cel::scan_cache::NodeGroups;
use crate::policy::cel::term::{Op, Term, Uses};
use crate::policy::cel::value::ValueRef;

/// There are few larger groups, so it is cheaper to keep their answers than to ask their nodes each time.
const LARGEST: usize = 128;

/// A comparison that decides a loop's condition for every node outside the step's own group.
pub(super) struct Grouping<'a> {
    of_item: &'a Term,
    own: &'a Term,
    /// What the condition then gives.
    pub outside: bool,
}

impl<'a> Grouping<'a> {
    pub(super) fn of(condition: &'a Term) -> Option<Self> {
        match condition.op {
            Op::And | Op::Or => {
                let decisive = matches!(condition.op, Op::Or);
                condition.args.iter().filter_map(Self::of).find(|grouping| grouping.outside == decisive)
            }
            Op::Not => Self::of(&condition.args[0]).map(|inner| Self { outside: !inner.outside, ..inner }),
            Op::Compare(relation) if relation.is_equality() && !tests_identity(condition) => {
                let of_item = condition.args.iter().find(|arg| arg.uses == Uses { local: true, ..Uses::default() })?;
                let own = condition.args.iter().find(|arg| arg.uses.own && !arg.uses.local)?;
                Some(Self { of_item, own, outside: relation == CompareOp::Unequal })
            }
            _ => None,
        }
    }
}

impl<'a> FastEvaluator<'a> {
    /// The nodes that are in the step's group, or may be, in their order. None if they are many.
    pub(super) fn group(&self, grouping: &Grouping<'a>, kept: &mut Option<NodeGroups>) -> Option<Vec<NodeId>> {
        let cluster = self.activation.bindings?.cluster;
        let Ok(ValueRef::Text(own)) = self.value(grouping.own, None) else { return None };
        let is_current = |groups: &NodeGroups| {
            let stays = |id: NodeId| self.group_of(grouping, cluster.node(id)) == groups.of_node[id].as_deref();
            cluster.changed_since(groups.revision).is_some_and(|mut changed| changed.all(stays))
        };
        let groups = kept.take().filter(is_current).unwrap_or_else(|| self.groups(grouping, cluster));
        // What the cost limit has cut short is not kept.
        self.charge(0).ok()?;
        let groups = kept.insert(NodeGroups { revision: cluster.revision(), ..groups });
        let lists = [Some(own.to_owned()), None].map(|group| groups.members.get(&group).map_or(&[][..], Vec::as_slice));
        let mut members = (lists[0].len() + lists[1].len() <= LARGEST).then(|| lists.concat())?;
        members.sort_unstable();
        Some(members)
    }

    fn groups(&self, grouping: &Grouping<'a>, cluster: &'a Cluster) -> NodeGroups {
        let of_node = Vec::from_iter(cluster.nodes().iter().map(|it| self.group_of(grouping, it).map(str::to_owned)));
        let mut groups = NodeGroups { revision: cluster.revision(), of_node, members: Default::default() };
        for (id, group) in groups.of_node.iter().enumerate() {
            groups.members.entry(group.clone()).or_default().push(id);
        }
        groups
    }

    fn group_of(&self, grouping: &Grouping<'a>, node: &'a Node) -> Option<&'a str> {
        let item = Local { number: 0, value: ValueRef::Node(node), is_other_node: false, outer: None };
        match self.value(grouping.of_item, Some(&item)).and_then(|value| self.scanned(value)) {
            Ok(ValueRef::Text(group)) => Some(group),
            _ => None,
        }
    }
}
