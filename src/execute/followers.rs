//! Moves the controller managers, the schedulers and kube-proxy, once every API server is there.

use super::component::version_of;
use super::interrupt::{Interrupt, Tick};
use super::step::{GRACE, StepRunner};
use super::{Check, Component};
use crate::api::time::Time;
use crate::api::{FailureReason, Phase};
use crate::permitted::{PatchableNode, PermittedFollowers};
use crate::plan::Checkpoint;
use crate::policy::ONE_TARGET;

const FOLLOWERS: [Component; 3] = [Component::ControllerManager, Component::Scheduler, Component::Proxy];

impl<'a> StepRunner<'a> {
    pub fn followers(&self) -> Tick<PermittedFollowers<'a>> {
        PermittedFollowers::of(self.permit).ok_or_else(|| self.damaged())
    }

    /// One component on one node at a time. After a restart, those that have moved are only read.
    pub async fn move_followers(&mut self) -> Tick {
        let control_planes = self.followers()?.control_planes(self.ports.kubernetes.control_planes().await?);
        for component in FOLLOWERS {
            for node in &control_planes {
                let key = format!("{} on {}", component.name(), node.name);
                if !self.cache.finished.contains(&key) {
                    self.move_follower(node, component, &control_planes)
                        .await
                        .map_err(|interrupt| interrupt.on(node))?;
                    self.cache.finished.insert(key);
                }
            }
        }
        self.cache.finished.clear();
        self.restart_timeout();
        self.enter(Phase::SyncingManifests);
        Ok(())
    }

    async fn move_follower(
        &mut self,
        node: &PatchableNode<'_>,
        component: Component,
        all: &[PatchableNode<'_>],
    ) -> Tick {
        if self.pull_image_of(node, component).await? {
            // Were it to arrive after a later one, it would undo that.
            let sign = format!("a sign of the patch that was sent to {}", node.name);
            if self.cache.patch_unanswered {
                self.after(GRACE, &sign)?;
                self.cache.patch_unanswered = false;
            }
            let checked_at = self.recheck_followers().await?;
            self.require_api_servers(all).await?;
            self.cache.patch_unanswered = !self.set_image(node, component, checked_at).await?;
            if self.cache.patch_unanswered {
                self.forget_wait();
                return Err(Interrupt::wait(sign));
            }
        }
        match component {
            Component::Proxy => Ok(()),
            _ => self.verify_static_pod(node, component).await,
        }
    }

    /// If a check refuses and a follower's pod lags, the step ends here, because the plan will have a step for what is
    /// left. Nothing would show what is left otherwise, so then it waits, for as long as its target stands.
    pub async fn recheck_followers(&mut self) -> Tick<Time> {
        let Check { findings, at } = self.check(Checkpoint::BeforeFollowers).await?;
        let Some(first) = findings.first() else { return Ok(at) };
        let pods = self.ports.kubernetes.components(None).await?;
        let lags = pods.iter().any(|pod| pod.version.known().is_some_and(|version| *version < self.step.to));
        Err(match (lags || first.rule == ONE_TARGET, self.step.followers_only) {
            (false, _) => Interrupt::Paused(self.hold("go on", first)),
            (true, false) => Interrupt::Done,
            (true, true) => Interrupt::Withdrawn(findings),
        })
    }

    /// A follower may talk to any API server. One may have joined, or been set back, since the permit.
    async fn require_api_servers(&self, control_planes: &[PatchableNode<'_>]) -> Tick {
        let minor = self.step.to.line();
        for node in control_planes {
            let pod = self.ports.talos.static_pod(node.talos()?, Component::ApiServer).await;
            let pod = pod.map_err(|error| Interrupt::from(error).on(node))?;
            let version = pod.filter(|pod| pod.ready).and_then(|pod| version_of(&pod.image?));
            if version.is_none_or(|version| version.line() < minor) {
                let what = format!("kube-apiserver on {} to be ready at {minor}", node.name);
                return Err(Interrupt::Wait(FailureReason::ComponentUnhealthy, what));
            }
        }
        Ok(())
    }
}
