//! Waits for protected pods to end.
//!
//! They are looked for in the very list from which a drain evicts. That is made after the cordon and again before the
//! call, so no pod can slip in between a check and an eviction.

use super::interrupt::{Interrupt, Tick};
use super::step::StepRunner;
use crate::api::time::{format_duration, format_time};
use crate::api::{Phase, ProtectedWait};
use crate::permitted::{PermittedNode, PermittedPod};
use crate::plan::{Effect, Finding};
use crate::policy::ProtectedPods;
use crate::report::words::fold;

impl StepRunner<'_> {
    /// A reboot would end them too, and `MachineService.Upgrade` evicts by itself.
    pub async fn await_protected_pods_undrained(&mut self, node: &PermittedNode<'_>) -> Tick {
        let protections = if self.step.kind.reboots() { self.protections().await? } else { Vec::new() };
        let kubernetes = &self.ports.kubernetes;
        let pods = if protections.is_empty() { Vec::new() } else { node.pods(|name| kubernetes.pods(name)).await? };
        self.await_end(&protections, &Vec::from_iter(&pods)).await
    }

    /// `pods` are all that the node has.
    pub async fn await_protected_pods(&mut self, pods: &[&PermittedPod]) -> Tick {
        let protections = if pods.iter().all(|pod| pod.stays) { Vec::new() } else { self.protections().await? };
        self.await_end(&protections, pods).await
    }

    async fn protections(&mut self) -> Tick<Vec<ProtectedPods>> {
        let protections = self.ports.host.protected_pods().await;
        if protections.is_err() {
            // Documents that do not compile withdraw the step, and must not keep it waiting here.
            self.recheck_drain().await?;
        }
        Ok(protections?)
    }

    async fn await_end(&mut self, protections: &[ProtectedPods], pods: &[&PermittedPod]) -> Tick {
        let Some((protected, names)) = first_to_time_out(protections, pods) else {
            self.progress.protected_pods = None;
            return Ok(());
        };
        let (now, rule) = (self.now(), &protected.id);
        let since = self.progress.protected_pods.as_ref().map_or(now, |wait| wait.since);
        self.progress.protected_pods = Some(ProtectedWait { rule: rule.clone(), since });
        let end = Some(since + protected.timeout).filter(|_| self.can_be_withdrawn());
        let nodes = vec![self.step.node.clone()];
        let finding = |message| Finding::new(rule, Effect::Wait, nodes, message, protected.source.clone());
        if end.is_some_and(|end| end <= now) {
            let waited = format_duration(protected.timeout);
            let message = format!("Waited {waited} for {names} to end. Other nodes go first.");
            return Err(Interrupt::Withdrawn(vec![finding(message)]));
        }
        self.recheck_drain().await?;
        if self.progress.phase == Phase::Draining {
            self.restart_timeout();
        }
        if !self.can_be_withdrawn() {
            self.name_hold(&finding(format!("The reboot waits for {names} to end. To go sooner, end them.")));
        }
        let until = end.map_or(String::new(), |end| format!(", until {}", format_time(end)));
        Err(Interrupt::Paused(format!("{names} to end (protected by {rule}{until})")))
    }
}

/// With the names of its pods. One that stays through a drain, such as a DaemonSet's, would never end.
fn first_to_time_out<'a>(
    protections: &'a [ProtectedPods],
    pods: &[&PermittedPod],
) -> Option<(&'a ProtectedPods, String)> {
    let present = protections.iter().filter_map(|protected| {
        let own = pods.iter().filter(|pod| !pod.stays && protected.protects(&pod.namespace, &pod.labels));
        let names: Vec<_> = own.map(|pod| format!("pod {}/{}", pod.namespace, pod.name)).collect();
        (!names.is_empty()).then(|| (protected, fold(&names, 3)))
    });
    present.min_by_key(|(protected, _)| protected.timeout)
}
