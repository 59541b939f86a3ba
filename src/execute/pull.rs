//! Pulls images before a node is touched, so that a wrong name costs nothing.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use super::component::has_proxy;
use super::interrupt::{Interrupt, Tick};
use super::machine::has_lifecycle_api;
use super::step::StepRunner;
use super::{Component, NodeState, config};
use crate::api::{FailureReason, Version};
use crate::permitted::{PermittedNode, StoredInstaller};
use crate::plan::{Checkpoint, Image, PlanImages};
use crate::talos::{Error, ImageStore};

const PULLS_AT_ONCE: usize = 16;
/// What is left by then is pulled by each node's own step, which is still before its cordon.
const LONGEST_PASS_PULL: Duration = Duration::from_secs(600);

impl StepRunner<'_> {
    pub async fn pull_installer(&mut self, node: &PermittedNode<'_>) -> Tick {
        let Some(machine) = self.untouched_machine(node).await? else { return Ok(()) };
        self.require_safe_to_install(node, &machine).await?;
        if self.procedure.pre_pull {
            self.stored_installer(node).await?;
        }
        self.pull_plan_images().await?;
        if self.procedure.pre_pull {
            self.pull_pass().await?;
        }
        // Pulling may have taken long.
        if self.procedure.pre_pull || !self.cache.pulled.is_empty() {
            self.settled_config(node).await?;
        }
        self.begin_drain().await
    }

    pub async fn stored_installer(&mut self, node: &PermittedNode<'_>) -> Tick<StoredInstaller> {
        if let Some(name) = &self.cache.installer {
            return Ok(name.clone());
        }
        // `MachineService.Upgrade` looks in Talos's own containerd. Up to 1.12 no call fills that, so it downloads again.
        let for_old_call = has_lifecycle_api(&self.step.from) && !self.uses_lifecycle_api();
        let store = if for_old_call { ImageStore::Talos } else { ImageStore::System };
        let name = node.pull_installer(|image| self.pull(node, store, image)).await?.ok_or_else(unknown_installer)?;
        Ok(self.cache.installer.insert(name).clone())
    }

    /// Only an image that is not found fails at once.
    pub async fn pull(&mut self, node: &NodeState, store: ImageStore, image: &str) -> Tick<String> {
        self.may_act().await;
        let name = match self.in_time(self.ports.talos.pull(self.permit, node.talos()?, store, image)).await {
            Ok(name) => name,
            // Whatever needs the image pulls it by itself there.
            Err(Error::Unsupported(_)) => image.to_owned(),
            Err(Error::NotFound(cause)) => return Err(not_found(&node.name, image, &cause)),
            Err(Error::Refused(cause) | Error::OutcomeUnknown(cause)) => {
                self.back_off();
                return Err(not_yet_pulled(&node.name, image, &cause));
            }
            Err(error) => return Err(error.into()),
        };
        self.cache.pulled.insert((node.name.clone(), image.to_owned()));
        Ok(name)
    }

    /// Pulls every image that the rest of the plan needs to one node, so that the run does not stop half way for one
    /// that is not published yet.
    pub async fn pull_plan_images(&mut self) -> Tick {
        let way = self.plan_images().await?;
        let ports = self.ports;
        let mut found = ports.talos.pulled_pass().way.lock().await;
        found.names.extend(self.cache.pulled.iter().map(|(_, name)| name.clone()));
        for (image, nodes) in way.iter() {
            if !found.images.contains(image) && self.pull_to_any(nodes, image, &mut found.names).await? {
                found.images.insert(image.clone());
            }
        }
        Ok(())
    }

    async fn plan_images(&mut self) -> Tick<PlanImages> {
        if let Some(way) = self.permit.grant().plan_images.as_ref().or(self.cache.plan_images.as_ref()) {
            return Ok(way.clone());
        }
        match self.ports.host.plan_images(self.permit).await? {
            Some(way) => Ok(self.cache.plan_images.insert(way).clone()),
            None => {
                self.pass(Checkpoint::BeforeCordon).await.and(Err(Interrupt::wait("a plan for the rest of the way")))
            }
        }
    }

    /// `false`: none of the nodes is up, and a node that is down holds up nobody else.
    async fn pull_to_any(&mut self, nodes: &[String], image: &Image, names: &mut BTreeSet<String>) -> Tick<bool> {
        let mut outcome = Ok(false);
        for name in nodes {
            let Some(node) = self.ports.kubernetes.node(name).await?.filter(|node| node.ready) else { continue };
            match self.pull_missing(&node, image, names).await {
                Ok(()) => return Ok(true),
                Err(hiccup @ Interrupt::Wait(FailureReason::PullFailed, _)) => outcome = Err(hiccup),
                Err(Interrupt::Wait(..)) => {}
                Err(interrupt) => return Err(interrupt),
            }
        }
        outcome
    }

    async fn pull_missing(&mut self, node: &NodeState, image: &Image, names: &mut BTreeSet<String>) -> Tick {
        let wanted = match image {
            Image::Installer(name) => vec![(ImageStore::System, name.clone())],
            Image::Kubelet { version, mirror, .. } => {
                self.names_on(node, &[Component::Kubelet], version, mirror).await?
            }
            Image::ControlPlane { version, mirror } => {
                let mut components = vec![Component::ApiServer, Component::ControllerManager, Component::Scheduler];
                // A mirror need not have what the cluster does not run.
                components
                    .extend(has_proxy(&self.ports.talos.manifests(node.talos()?).await?).then_some(Component::Proxy));
                self.names_on(node, &components, version, mirror).await?
            }
        };
        for (store, name) in wanted {
            if !names.contains(&name) {
                self.pull(node, store, &name).await?;
                names.insert(name);
            }
        }
        Ok(())
    }

    /// The images that this node's steps will write into its machine config.
    async fn names_on(
        &self,
        node: &NodeState,
        components: &[Component],
        version: &Version,
        mirror: &Option<String>,
    ) -> Tick<Vec<(ImageStore, String)>> {
        let (config, _) = self.ports.talos.config(node.talos()?).await?;
        let name = |&component: &Component| {
            let patch = config::set_version(&config, component, mirror.as_deref(), version);
            Ok((component.store(), patch.map_err(|cause| cause.interrupt(component.name(), node))?.image))
        };
        components.iter().map(name).collect()
    }

    async fn pull_pass(&self) -> Tick {
        let grant = self.permit.grant();
        let mut pulled = self.ports.talos.pulled_pass().pass.lock().await;
        if grant.pass_images.is_empty() || pulled.as_ref() == Some(&grant.pass) {
            return Ok(());
        }
        let others = grant.pass_images.iter().filter(|it| it.0 != self.step.node && !self.cache.pulled.contains(*it));
        let pulls: Vec<_> = others.map(|(node, image)| self.pull_ahead(node, image)).collect();
        let all = stream::iter(pulls).buffer_unordered(PULLS_AT_ONCE).try_collect::<()>();
        match tokio::time::timeout(LONGEST_PASS_PULL, all).await {
            Ok(result) => result?,
            Err(_) => tracing::warn!("not every node of the pass has pulled its installer in {LONGEST_PASS_PULL:?}"),
        }
        *pulled = Some(grant.pass.clone());
        Ok(())
    }

    /// Any trouble but an image that is not found is left to that node's own step.
    async fn pull_ahead(&self, name: &str, image: &str) -> Tick {
        let node = self.ports.kubernetes.node(name).await?;
        let Some(address) = node.filter(|node| node.ready).and_then(|node| node.address) else { return Ok(()) };
        self.ports.host.may_act().await;
        match self.ports.talos.pull(self.permit, &address, ImageStore::System, image).await {
            Err(Error::NotFound(cause)) => Err(not_found(name, image, &cause)),
            _ => Ok(()),
        }
    }
}

pub fn not_found(node: &str, image: &str, cause: &str) -> Interrupt {
    Interrupt::Failed(FailureReason::PullFailed, format!("{image} could not be pulled to {node} ({cause})"))
}

pub fn not_yet_pulled(node: &str, image: &str, cause: &str) -> Interrupt {
    Interrupt::Wait(FailureReason::PullFailed, format!("{image} to be pulled to {node} ({cause})"))
}

pub fn installer<'a>(node: &PermittedNode<'a>) -> Tick<&'a str> {
    node.installer().ok_or_else(unknown_installer)
}

fn unknown_installer() -> Interrupt {
    Interrupt::Failed(FailureReason::PullFailed, "its installer image is not known".into())
}
