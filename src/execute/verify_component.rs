//! Waits until a Kubernetes component is healthy at its new version.

use super::component::version_of;
use super::interrupt::{Interrupt, Tick};
use super::step::StepRunner;
use super::{Component, NodeState};
use crate::api::{FailureReason, Phase};

/// A component may well be restarted once or twice while what it needs comes up.
const CRASH_LOOP: u64 = 5;

impl StepRunner<'_> {
    pub async fn verify_component(&mut self, node: &NodeState, component: Component) -> Tick {
        if component == Component::Kubelet {
            self.verify_kubelet(node).await?;
            return Err(Interrupt::Done);
        }
        self.verify_static_pod(node, Component::ApiServer).await?;
        self.verify_control_plane(node).await?;
        // The next plan reads the mirror pod, and would take this step again.
        let mirrors = self.ports.kubernetes.components(Some(&node.name)).await?;
        let mirror = mirrors.iter().find(|pod| pod.name == Component::ApiServer.name());
        if mirror.is_some_and(|pod| !pod.ready || pod.version.known() != Some(&self.step.to)) {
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
        if !node.ready || node.kubelet.as_ref() != Some(&self.step.to) {
            return unhealthy(format!("the Node to be Ready with kubelet {}", self.step.to));
        }
        match self.ports.talos.kubelet_is_healthy(node.talos()?).await? {
            true => Ok(()),
            false => unhealthy("the kubelet to be healthy".into()),
        }
    }

    pub async fn verify_static_pod(&self, node: &NodeState, component: Component) -> Tick {
        let (name, to) = (component.name(), &self.step.to);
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

    pub async fn verify_control_plane(&self, node: &NodeState) -> Tick {
        let (talos, address) = (&self.ports.talos, node.talos()?);
        if !talos.etcd(address).await?.healthy_voter {
            return Err(Interrupt::wait("its etcd member to be a healthy voter"));
        }
        match talos.static_pod(address, Component::ApiServer).await? {
            Some(pod) if pod.ready => Ok(()),
            _ => Err(Interrupt::wait("its API server to be ready")),
        }
    }
}
