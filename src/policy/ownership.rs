//! Which upgrade moves what on a node, and to where.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Moves, Program, Upgrade, WantedSchematic};
use crate::api::{Fact, Goal, Node, Role, StepKind, Version};
use crate::facts::image::{has_mistyped_schematic, schematic_in};
use crate::facts::{Desired, applies_to};

impl Upgrade {
    /// Every `Step::approval` that its steps can have. That of its own version comes first.
    pub fn targets(&self, nodes: &[Arc<Node>]) -> Vec<String> {
        let own = self.target.to_string();
        let mut desired: Vec<_> = nodes.iter().filter(|it| self.selects(it)).map(|it| self.desired(it)).collect();
        desired.dedup();
        let others = desired.iter().flat_map(|desired| Goal::ALL.map(|goal| desired.approval(goal)));
        let others: BTreeSet<_> = others.filter(|target| *target != own && !target.is_empty()).collect();
        [own].into_iter().chain(others).collect()
    }

    pub fn selects(&self, node: &Node) -> bool {
        self.selector.matches(|key| node.labels.get(key))
    }

    /// Whether it makes steps of this kind on the selected nodes of this role.
    pub fn makes(&self, kind: StepKind, role: Role) -> bool {
        let moves_it = match kind {
            StepKind::Talos => self.is_talos(),
            StepKind::ControlPlane => matches!(self.moves, Moves::Kubernetes { .. }),
            StepKind::Kubelet => match self.moves {
                Moves::Talos => false,
                Moves::Kubernetes { control_plane_only, kubelets } => {
                    kubelets && (role == Role::ControlPlane || !control_plane_only)
                }
            },
        };
        moves_it && applies_to(kind, role)
    }

    /// What it moves on this node, which is nothing unless it selects it.
    pub fn kinds_moved(&self, node: &Node) -> impl Iterator<Item = StepKind> {
        let selected = self.selects(node);
        StepKind::ALL.into_iter().filter(move |&kind| selected && self.makes(kind, node.role))
    }

    pub fn desired(&self, node: &Node) -> Desired {
        let schematic = match (&self.schematic, node.annotation("schematic").filter(|id| !id.is_empty())) {
            (None, _) => Fact::Known(None),
            (Some(_), Some(id)) => Fact::Known(Some(id.to_owned())),
            (Some(WantedSchematic::Id(id)), None) => Fact::Known(Some(id.clone())),
            // A config that names no schematic asks for none, so the node keeps what it runs.
            (Some(WantedSchematic::Configured), None) => {
                node.install_image.and_then(|image| match schematic_in(image) {
                    "" if has_mistyped_schematic(image) => {
                        Fact::unknown(format_args!("the id in the machine config's {image} is not 64 hex digits"))
                    }
                    id => Fact::Known((!id.is_empty()).then(|| id.to_owned())),
                })
            }
        };
        Desired { version: self.target_of(node), schematic, reboot_after: self.reboot_after.map(|(time, _)| time) }
    }

    pub fn target_of(&self, node: &Node) -> Fact<Version> {
        match node.annotation("version").filter(|_| self.is_talos()) {
            Some(text) => {
                text.parse::<Version>().map_err(|cause| format!("in the Node's version annotation, {cause}")).into()
            }
            None => Fact::Known(self.target.clone()),
        }
    }
}

impl Program {
    /// The upgrade that makes this node's steps of this kind. None if no upgrade does, or several would.
    pub fn owner(&self, node: &Node, kind: StepKind) -> Option<&Upgrade> {
        let mut owners = self.upgrades.iter().filter(|upgrade| upgrade.kinds_moved(node).any(|moved| moved == kind));
        owners.next().filter(|_| owners.next().is_none())
    }

    /// None if the node has no one target that is known.
    pub fn target(&self, node: &Node, kind: StepKind) -> Option<Version> {
        self.owner(node, kind)?.target_of(node).known().cloned()
    }
}
