//! What is read afresh before the controller acts. The watches tell the rest.

use std::collections::BTreeSet;

use crate::plan::Checkpoint;
use crate::policy::Program;

/// The documents, these Nodes and the control planes' are always read.
#[derive(Clone)]
pub struct Refresh {
    pub nodes: BTreeSet<String>,
    /// None for a decision.
    pub checkpoint: Option<Checkpoint>,
}

/// What is read besides.
#[derive(Clone, Copy, PartialEq)]
pub struct Extent {
    /// Talos's facts of the nodes.
    pub machines: bool,
    pub etcd: bool,
    /// The pods of the API servers and their followers.
    pub components: bool,
    /// A person's retry may be on one.
    pub runs: bool,
}

impl Refresh {
    /// `program` is None if the documents do not compile.
    pub fn extent(&self, program: Option<&Program>, is_control_plane: impl Fn(&str) -> bool) -> Extent {
        // Of a worker's step, no built-in rule reads etcd, and only those on Kubernetes read the components.
        let etcd = self.nodes.iter().any(|node| is_control_plane(node))
            || program.is_none_or(Program::policies_read_other_nodes);
        Extent {
            // The step has just seen its machine in the boot that they were read in.
            machines: self.checkpoint != Some(Checkpoint::BeforeReboot),
            etcd,
            components: etcd || program.is_none_or(|program| program.upgrades.iter().any(|it| !it.is_talos())),
            runs: self.checkpoint.is_none(),
        }
    }
}
