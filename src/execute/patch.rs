//! ControlPlane and Kubelet steps: one image is changed in the machine config, and Talos restarts the component.
//!
//! The config itself shows whether a patch took, so one that did is never sent again.

use chrono::TimeDelta;

use super::Component;
use super::config::{self, Patch};
use super::interrupt::{Interrupt, Tick};
use super::pull::installer;
use super::step::{GRACE, StepRunner};
use crate::api::time::Time;
use crate::api::{Call, FailureReason, Phase, Progress};
use crate::permitted::{PatchableNode, PermittedNode};
use crate::plan::Checkpoint;
use crate::talos::{Error, MachineConfig};

/// Talos has no compare-and-swap, so a config is read again if the Lease kept us waiting for longer than this.
const CONFIG_LIFE: TimeDelta = TimeDelta::seconds(1);

impl StepRunner<'_> {
    pub async fn pull_component(&mut self, node: &PermittedNode<'_>, component: Component) -> Tick {
        let patches = !self.step.followers_only && self.pull_image_of(node, component).await?;
        if patches || self.permit.grant().moves_followers {
            self.pull_plan_images().await?;
            // Pulling may have taken long.
            self.settled_config(node).await?;
            return self.begin_drain().await;
        }
        self.restart_timeout();
        self.enter(Phase::Verifying);
        Ok(())
    }

    /// Whether the config needs a patch. Whatever stands against one shows here, before the node is touched.
    pub async fn pull_image_of(&mut self, node: &PatchableNode<'_>, component: Component) -> Tick<bool> {
        let patch = self.prepare(node, component).await?;
        // kube-proxy's pods pull for themselves, and there may be none.
        let pull = (node.name.clone(), patch.image.clone());
        if patch.config.is_some() && component != Component::Proxy && !self.cache.pulled.contains(&pull) {
            self.pull(node, component.store(), &patch.image).await?;
        }
        Ok(patch.config.is_some())
    }

    pub async fn patch(&mut self, node: &PermittedNode<'_>, component: Component) -> Tick {
        self.keep_drained(node).await?;
        let checked_at = self.pass(Checkpoint::BeforeInstall).await?;
        if !self.step.followers_only {
            self.settled_config(node).await?;
            self.require_drained(node).await?;
            let intent = Progress { phase: Phase::Patching, call: Call::Intended, ..self.progress.clone() };
            let before = self.intend(intent, checked_at).await?;
            match self.set_image(node, component, checked_at).await {
                Ok(true) => self.progress.call = Call::Confirmed,
                Ok(false) => return Ok(()),
                Err(interrupt) => {
                    self.take_back(before);
                    return Err(interrupt);
                }
            }
        }
        self.enter(Phase::Verifying);
        Ok(())
    }

    /// The intent is in the journal, and no reply is.
    pub async fn find_patch(&mut self, node: &PermittedNode<'_>, component: Component) -> Tick {
        if self.prepare(node, component).await?.config.is_some() {
            self.after(GRACE, "a sign of the patch that was sent")?;
            return self.patch(node, component).await;
        }
        self.progress.call = Call::Confirmed;
        self.enter(Phase::Verifying);
        Ok(())
    }

    async fn prepare(&mut self, node: &PatchableNode<'_>, component: Component) -> Tick<Patch> {
        let (running, mirror) = (self.settled_config(node).await?, self.procedure.image_repository.as_deref());
        let patch = config::set_version(&running, component, mirror, node.version());
        patch.map_err(|cause| cause.interrupt(component.name(), node))
    }

    /// Writes a Talos step's image into the machine config, so that whatever chose it can be removed.
    pub async fn record_installer(&mut self, node: &PermittedNode<'_>) -> Tick {
        const NAME: &str = "the installer";
        let patch = config::set_installer(&self.settled_config(node).await?, installer(node)?);
        let Some(config) = patch.map_err(|cause| cause.interrupt(NAME, node))?.config else { return Ok(()) };
        let sign = "a sign of the patch that names the installer";
        if self.cache.patch_unanswered {
            self.after(GRACE, sign)?;
            self.cache.patch_unanswered = false;
        }
        if self.send_config(node, &config, NAME, self.now()).await? {
            return Ok(());
        }
        self.cache.patch_unanswered = true;
        self.forget_wait();
        Err(Interrupt::wait(sign))
    }

    /// `false`: it may or may not have taken. An error means that it has not.
    pub async fn set_image(&mut self, node: &PatchableNode<'_>, component: Component, checked_at: Time) -> Tick<bool> {
        let Some(config) = self.prepare(node, component).await?.config else { return Ok(true) };
        self.send_config(node, &config, component.name(), checked_at).await
    }

    /// The config has just been read, and has the new image of `what`.
    async fn send_config(
        &mut self,
        node: &PatchableNode<'_>,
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
        match self.ports.talos.apply_config(node, config).await {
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
}
