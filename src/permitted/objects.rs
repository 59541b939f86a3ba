//! A Node and a Pod, as a step reads them.

use crate::api::{StringMap, Version};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeState {
    pub name: String,
    pub revision: String,
    /// Where Talos answers.
    pub address: Option<String>,
    pub control_plane: bool,
    pub ready: bool,
    pub boot_id: String,
    pub kubelet: Option<Version>,
    pub cordoned: bool,
    /// It has the annotation that says that the cordon is ours.
    pub our_cordon: bool,
    /// It has the label of a node with a step in flight.
    pub labelled: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub labels: StringMap,
    /// The uid of its controller.
    pub owner: Option<String>,
    /// A drain leaves it alone: a mirror pod, a DaemonSet's, a finished one, or our own.
    pub stays: bool,
    pub terminating: bool,
    /// The scheduler may put it on a cordoned node.
    pub tolerates_cordon: bool,
    /// The names of its PersistentVolumeClaims.
    pub claims: Vec<String>,
}
