//! Says why it cannot be told which step a node needs, and the way out.

use crate::api::{Fact, Goal, Node, StepKind, Version};
use crate::facts::Desired;

pub(super) fn component(kind: StepKind) -> &'static str {
    match kind {
        StepKind::Talos => "Talos",
        StepKind::ControlPlane => "API server",
        StepKind::Kubelet => "kubelet",
    }
}

pub(super) fn not_known(what: &str, version: &Fact<Version>) -> Option<String> {
    let way_out = "Mend that, or leave the node out with a nodeSelector or a Skip rule.";
    match version {
        Fact::Known(_) => None,
        Fact::Unknown(cause) => {
            Some(format!("The {what} version is unknown: {}. {way_out}", cause.trim_end_matches('.')))
        }
        Fact::Absent => Some(format!("These facts do not have the {what} version. Add it to them.")),
    }
}

/// Why it cannot be told which image the node needs, or whether it needs a step at its version.
pub(super) fn goal_not_known(desired: &Desired, node: &Node, kind: StepKind) -> Option<String> {
    let (what, fact) = match desired.unmet(node, kind) {
        _ if desired.schematic.known().is_none() => {
            ("`installImage`, which `schematic: Configured`", desired.schematic.map(drop))
        }
        Fact::Known(_) => return None,
        unmet if desired.is_met(Goal::Image, node, kind).known().is_none() => {
            ("the running `schematic`, which `talos.schematic`", unmet.map(drop))
        }
        unmet => ("`bootedAt`, which `talos.rebootAfter`", unmet.map(drop)),
    };
    Some(match fact {
        Fact::Unknown(cause) => format!(
            "Cannot read {what} needs: {}. Mend that, or leave the node out with a nodeSelector or a Skip rule.",
            cause.trim_end_matches('.')
        ),
        _ => format!("These facts do not have {what} needs. Take new ones with `talgate snapshot`."),
    })
}
