//! What is read afresh before the controller acts. The watches tell the rest.

use std::collections::BTreeSet;

use crate::plan::Checkpoint;
use crate::policy::Program;

/// These Nodes, the policies and the TalosUpgrades are always read.
#[derive(Clone)]
pub struct Refresh {
    pub nodes: BTreeSet<String>,
    /// None for a decision.
    pub checkpoint: Option<Checkpoint>,
    /// A person's retry may be on one, and another leader may have begun one.
    pub runs: bool,
}

/// What is read besides.
#[derive(Clone, Copy, PartialEq)]
pub struct Extent {
    /// Talos's facts of the nodes.
    pub machines: bool,
    /// The control planes' Nodes, and etcd.
    pub control_planes: bool,
    /// The KubernetesUpgrades and the catalogs.
    pub all_documents: bool,
    /// The pods of the API servers and their followers.
    pub components: bool,
    pub runs: bool,
}

impl Refresh {
    /// `program` is None if the documents do not compile.
    pub fn extent(&self, program: Option<&Program>, is_control_plane: impl Fn(&str) -> bool) -> Extent {
        // Of a worker's step, no built-in rule reads the control planes, but for their components.
        let control_planes = self.nodes.iter().any(|node| is_control_plane(node))
            || program.is_none_or(Program::policies_read_other_nodes);
        let has_kubernetes_upgrade = program.is_none_or(|program| program.upgrades.iter().any(|it| !it.is_talos()));
        // The check before a reboot asks only the quorum and the budgets.
        let plans = self.checkpoint != Some(Checkpoint::BeforeReboot);
        Extent {
            // The step has just seen its machine in the boot that they were read in.
            machines: plans,
            control_planes,
            all_documents: plans,
            components: control_planes || (plans && has_kubernetes_upgrade),
            runs: self.runs,
        }
    }
}

impl Extent {
    pub fn reads_documents(self, kind: &str) -> bool {
        self.all_documents || matches!(kind, "UpgradePolicy" | "TalosUpgrade")
    }
}
