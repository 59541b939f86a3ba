//! What a permit lets a call name. The calls that change a node take these in place of a name, an address, an image or
//! a version. Their fields are private, and each is made by asking for what the permit names, so a call for anything
//! else cannot be written.

mod objects;

use std::ops::Deref;

pub use self::objects::{NodeState, Pod};
use crate::api::Version;
use crate::plan::Permit;

/// The permit's own node.
pub struct PermittedNode<'a>(PatchableNode<'a>);

/// A node whose machine config may be patched to the permit's version: its own, or a control plane with followers.
pub struct PatchableNode<'a> {
    permit: &'a Permit,
    state: NodeState,
}

/// A pod on the permit's own node.
pub struct PermittedPod {
    node: String,
    pod: Pod,
}

/// The name under which the permit's node stores the permit's installer.
#[derive(Clone)]
pub struct StoredInstaller(String);

/// The permit covers the followers on every control plane, and the bootstrap manifests.
#[derive(Clone, Copy)]
pub struct PermittedFollowers<'a>(&'a Permit);

impl<'a> PermittedNode<'a> {
    /// `get` reads a Node by its name.
    pub async fn read<E, F>(permit: &'a Permit, get: impl FnOnce(&'a str) -> F) -> Result<Option<Self>, E>
    where
        F: Future<Output = Result<Option<NodeState>, E>>,
    {
        let name = &permit.grant().step.node;
        let state = get(name).await?.filter(|state| state.name == *name);
        Ok(state.map(|state| Self(PatchableNode { permit, state })))
    }

    /// `list` reads the pods on a node.
    pub async fn pods<'s, E, F>(&'s self, list: impl FnOnce(&'s str) -> F) -> Result<Vec<PermittedPod>, E>
    where
        F: Future<Output = Result<Vec<Pod>, E>>,
    {
        Ok(list(&self.name).await?.into_iter().map(|pod| PermittedPod { node: self.name.clone(), pod }).collect())
    }

    /// None unless the step installs, and its image is known.
    pub fn installer(&self) -> Option<&'a str> {
        self.permit.grant().image.as_deref()
    }

    /// `pull` pulls an image to this node, and gives the name under which it is stored. None if there is no installer.
    pub async fn pull_installer<E, F>(&self, pull: impl FnOnce(&'a str) -> F) -> Result<Option<StoredInstaller>, E>
    where
        F: Future<Output = Result<String, E>>,
    {
        let Some(image) = self.installer() else { return Ok(None) };
        Ok(Some(StoredInstaller(pull(image).await?)))
    }

    /// The Talos version, or the component's, before the step.
    pub fn version_before(&self) -> &Version {
        &self.permit.grant().step.from
    }
}

impl<'a> PatchableNode<'a> {
    /// The version that the step moves to.
    pub fn version(&self) -> &'a Version {
        &self.permit.grant().step.to
    }
}

impl<'a> PermittedFollowers<'a> {
    pub fn of(permit: &'a Permit) -> Option<Self> {
        permit.grant().moves_followers.then_some(Self(permit))
    }

    /// Any of `nodes` that is no control plane is left out.
    pub fn control_planes(self, nodes: Vec<NodeState>) -> Vec<PatchableNode<'a>> {
        nodes
            .into_iter()
            .filter(|node| node.control_plane)
            .map(|state| PatchableNode { permit: self.0, state })
            .collect()
    }
}

impl PermittedPod {
    pub fn node(&self) -> &str {
        &self.node
    }
}

impl StoredInstaller {
    /// No node can have pulled it, since the domain is reserved. So it installs nothing, and needs no permit.
    pub fn none() -> Self {
        Self("talgate.invalid/is-an-installer-running".to_owned())
    }

    pub fn name(&self) -> &str {
        &self.0
    }
}

impl<'a> Deref for PermittedNode<'a> {
    type Target = PatchableNode<'a>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Deref for PatchableNode<'_> {
    type Target = NodeState;

    fn deref(&self) -> &NodeState {
        &self.state
    }
}

impl Deref for PermittedPod {
    type Target = Pod;

    fn deref(&self) -> &Pod {
        &self.pod
    }
}
