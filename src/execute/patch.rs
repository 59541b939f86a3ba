//! ControlPlane and Kubelet steps: one image is changed in the machine config, and Talos restarts the component.
//!
//! The config itself shows whether a patch took, so one that did is never sent again.

use chrono::TimeDelta;

use super::component::version_of;
use super::config::{self, Patch};
use super::step::{GRACE, Interrupt, StepRunner, Tick};
use super::{Component, NodeState};
use crate::api::time::Time;
use crate::api::{Call, FailureReason, Phase, Progress, StepKind};
use crate::plan::Checkpoint;
use crate::talos::{Error, MachineConfig};

/// Talos has no compare-and-swap, so a config is read again if the Lease kept us waiting for longer than this.
const CONFIG_LIFE: TimeDelta = TimeDelta::seconds(1);
/// A component may well be restarted once or twice while what it needs comes up.
const CRASH_LOOP: u64 = 5;

impl StepRunner<'_> {
    fn component(&self) -> Component {
        if self.flight.kind == StepKind::Kubelet { Component::Kubelet } else { Component::ApiServer }
    }

    pub async fn pull_component(&mut self, node: &NodeState) -> Tick {
        let patches = !self.flight.followers_only && self.pull_image_of(node, self.component()).await?;
        if patches || self.permit.grant().moves_followers {
            self.pull_way().await?;
            // Pulling may have taken long.
            self.settled_config(node).await?;
            return self.begin_drain().await;
        }
        self.restart_timeout();
        self.enter(Phase::Verifying);
        Ok(())
    }

    /// Whether the config needs a patch. Whatever stands against one shows here, before the node is touched.
    pub async fn pull_image_of(&mut self, node: &NodeState, component: Component) -> Tick<bool> {
        let patch = self.prepare(node, component).await?;
        // kube-proxy's pods pull for themselves, and there may be none.
        let pull = (node.name.clone(), patch.image.clone());
        if patch.config.is_some() && component != Component::Proxy && !self.memory.pulled.contains(&pull) {
            self.pull(node, component.store(), &patch.image).await?;
        }
        Ok(patch.config.is_some())
    }

    pub async fn patch(&mut self, node: &NodeState) -> Tick {
        self.keep_drained(node).await?;
        let checked_at = self.pass(Checkpoint::BeforeInstall).await?;
        if !self.flight.followers_only {
            self.settled_config(node).await?;
            self.require_drained(node).await?;
            let intent = Progress { phase: Phase::Patching, call: Call::Intended, ..self.progress.clone() };
            let before = self.intend(intent, checked_at).await?;
            match self.set_image(node, self.component(), checked_at).await {
                Ok(true) => self.progress.call = Call::Confirmed,
                Ok(false) => return Ok(()),
                Err(snag) => {
                    self.take_back(before);
                    return Err(snag);
                }
            }
        }
        self.enter(Phase::Verifying);
        Ok(())
    }

    /// The intent is in the journal, and no reply is.
    pub async fn find_patch(&mut self, node: &NodeState) -> Tick {
        if self.prepare(node, self.component()).await?.config.is_some() {
            self.after(GRACE, "a sign of the patch that was sent")?;
            return self.patch(node).await;
        }
        self.progress.call = Call::Confirmed;
        self.enter(Phase::Verifying);
        Ok(())
    }

    async fn prepare(&mut self, node: &NodeState, component: Component) -> Tick<Patch> {
        let (running, mirror) = (self.settled_config(node).await?, self.procedure.image_repository.as_deref());
        let patch = config::set_version(&running, component, mirror, &self.flight.to);
        patch.map_err(|cause| cause.snag(component.name(), node))
    }

    /// Writes a Talos step's image into the machine config, so that whatever chose it can be removed.
    pub async fn record_installer(&mut self, node: &NodeState) -> Tick {
        const NAME: &str = "the installer";
        let patch = config::set_installer(&self.settled_config(node).await?, &self.installer()?);
        let Some(config) = patch.map_err(|cause| cause.snag(NAME, node))?.config else { return Ok(()) };
        let sign = "a sign of the patch that names the installer";
        if self.memory.patch_unanswered {
            self.after(GRACE, sign)?;
            self.memory.patch_unanswered = false;
        }
        if self.send_config(node, &config, NAME, self.now()).await? {
            return Ok(());
        }
        self.memory.patch_unanswered = true;
        self.forget_wait();
        Err(Interrupt::wait(sign))
    }

    /// `false`: it may or may not have taken. An error means that it has not.
    pub async fn set_image(&mut self, node: &NodeState, component: Component, checked_at: Time) -> Tick<bool> {
        let Some(config) = self.prepare(node, component).await?.config else { return Ok(true) };
        self.send_config(node, &config, component.name(), checked_at).await
    }

    /// The config has just been read, and has the new image of `what`.
    async fn send_config(
        &mut self,
        node: &NodeState,
        config: &MachineConfig,
        what: &str,
        checked_at: Time,
    ) -> Tick<bool> {
        let read_at = self.now();
        self.may_act().await;
        self.require_fresh(checked_at)?;
        if self.now() - read_at > CONFIG_LIFE {
            return Err(Interrupt::Paused("the machine config to be read again".into()));
        }
        match self.ports.talos.apply_config(self.permit, node.talos()?, config).await {
            Ok(()) => Ok(true),
            Err(Error::OutcomeUnknown(_)) => Ok(false),
            Err(Error::Refused(cause)) if cause.starts_with("FailedPrecondition") => Err(Interrupt::Wait(
                FailureReason::ConfigRefused,
                format!("{} to take a new config ({cause})", node.name),
            )),
            Err(Error::Refused(cause)) => {
                let what = format!("Talos{} refused {what}'s new image ({cause})", self.elsewhere(node));
                Err(Interrupt::Failed(FailureReason::ConfigRefused, what))
            }
            Err(error) => Err(error.into()),
        }
    }

    pub async fn verify_component(&mut self, node: &NodeState) -> Tick {
        if self.flight.kind == StepKind::Kubelet {
            self.verify_kubelet(node).await?;
            return Err(Interrupt::Done);
        }
        self.verify_static_pod(node, Component::ApiServer).await?;
        self.verify_control_plane(node).await?;
        // The next plan reads the mirror pod, and would take this step again.
        let mirrors = self.ports.kubernetes.components(Some(&node.name)).await?;
        let mirror = mirrors.iter().find(|pod| pod.name == Component::ApiServer.name());
        if mirror.is_some_and(|pod| !pod.ready || pod.version.known() != Some(&self.flight.to)) {
            return Err(Interrupt::Wait(
                FailureReason::ComponentUnhealthy,
                "kube-apiserver's mirror pod to follow".into(),
            ));
        }
        if !self.permit.grant().moves_followers {
            return Err(Interrupt::Done);
        }
        self.restart_timeout();
        self.enter(Phase::MovingFollowers);
        Ok(())
    }

    async fn verify_kubelet(&self, node: &NodeState) -> Tick {
        let unhealthy = |what| Err(Interrupt::Wait(FailureReason::ComponentUnhealthy, what));
        if !node.ready || node.kubelet.as_ref() != Some(&self.flight.to) {
            return unhealthy(format!("the Node to be Ready with kubelet {}", self.flight.to));
        }
        match self.ports.talos.kubelet_is_healthy(node.talos()?).await? {
            true => Ok(()),
            false => unhealthy("the kubelet to be healthy".into()),
        }
    }

    pub async fn verify_static_pod(&self, node: &NodeState, component: Component) -> Tick {
        let (name, to) = (component.name(), &self.flight.to);
        let pod = self.ports.talos.static_pod(node.talos()?, component).await?;
        if pod.is_none() && component != Component::ApiServer {
            return Ok(());
        }
        match pod.filter(|pod| pod.image.as_deref().and_then(version_of).as_ref() == Some(to)) {
            Some(pod) if pod.ready => Ok(()),
            Some(pod) if pod.crashes >= CRASH_LOOP => {
                let what = format!("{name} {to}{} has crashed {} times", self.elsewhere(node), pod.crashes);
                Err(Interrupt::Failed(FailureReason::ComponentUnhealthy, what))
            }
            _ => Err(Interrupt::Wait(
                FailureReason::ComponentUnhealthy,
                format!("{name} {to} on {} to be ready", node.name),
            )),
        }
    }
}
