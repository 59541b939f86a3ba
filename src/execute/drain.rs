//! Marks the node and moves its pods away.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use futures::{StreamExt, stream};

use super::step::{Look, Snag, Step};
use super::{KubeError, NodeState, Pod};
use crate::api::{FailureReason, Phase};
use crate::plan::Checkpoint;

const EVICTIONS_AT_ONCE: usize = 8;
const NAMED: usize = 3;
/// Asking reads every node.
const STILL_WANTED_EVERY: TimeDelta = TimeDelta::seconds(10);

#[derive(Default)]
pub struct Drain {
    needed: Option<bool>,
    complete: bool,
    /// An eviction has been refused.
    blocked: bool,
    /// The uids of the pods that must go, and of their controllers.
    pods: BTreeSet<String>,
    owners: BTreeSet<String>,
}

impl Drain {
    /// A replacement that lands on the cordoned node again would do so for ever, so it stays.
    fn must_go(&self, pod: &Pod) -> bool {
        let came_back = pod.owner.as_ref().is_some_and(|owner| self.owners.contains(owner));
        !pod.stays && (self.pods.contains(&pod.uid) || !came_back)
    }
}

impl Step<'_> {
    /// The pull may have taken long, so the step must still be wanted.
    pub async fn begin_drain(&mut self) -> Look {
        self.require_wanted().await?;
        self.restart_timeout();
        self.enter(Phase::Draining);
        Ok(())
    }

    async fn require_wanted(&mut self) -> Look {
        self.memory.wanted_at = Some(self.pass(Checkpoint::DuringDrain).await?);
        Ok(())
    }

    pub async fn drain(&mut self, node: &NodeState) -> Look {
        // A person must be able to call a long drain off. Until the node is marked, a former leader's cordon may
        // still be on its way, and would outlive a withdrawal.
        let is_due = self.memory.wanted_at.is_none_or(|at| self.now() - at >= STILL_WANTED_EVERY);
        if node.labelled && (is_due || self.memory.drain.blocked) {
            self.require_wanted().await?;
        }
        self.keep_drained(node).await?;
        self.restart_timeout();
        self.enter(Phase::Checking);
        Ok(())
    }

    /// Later phases ask again: the step may have been away, or somebody may have lifted the cordon.
    pub async fn keep_drained(&mut self, node: &NodeState) -> Look {
        let kubernetes = &self.ports.kubernetes;
        let needed = match self.memory.drain.needed {
            Some(needed) => needed,
            None => self.permit.grant().drains && (node.our_cordon || kubernetes.has_relief(node).await?),
        };
        let cordon = needed && !node.cordoned;
        if cordon {
            self.memory.drain = Drain::default();
        }
        self.memory.drain.needed = Some(needed);
        if cordon || !node.labelled {
            self.may_act().await;
            self.require_live_permit(node, self.pulling)?;
            kubernetes.mark(self.permit, node, cordon).await?;
        }
        self.progress.cordoned = cordon || node.our_cordon;
        if !needed || self.memory.drain.complete {
            return Ok(());
        }
        let drain = &mut self.memory.drain;
        let (going, staying): (Vec<_>, Vec<_>) =
            kubernetes.pods(&node.name).await?.into_iter().partition(|pod| drain.must_go(pod));
        drain.pods.extend(going.iter().map(|pod| pod.uid.clone()));
        drain.owners.extend(going.iter().filter_map(|pod| pod.owner.clone()));
        if !going.is_empty() {
            return Err(Snag::Wait(FailureReason::DrainTimedOut, self.remove(&going).await?));
        }
        if self.procedure.wait_for_volume_detach {
            let volumes = kubernetes.attached_volumes(&node.name, &staying).await?;
            if !volumes.is_empty() {
                return Err(Snag::Wait(FailureReason::VolumesAttached, format!("{} to be detached", some(&volumes))));
            }
        }
        self.memory.drain.complete = true;
        Ok(())
    }

    /// Asks each pod to go, and says what is left to wait for.
    async fn remove(&mut self, pods: &[Pod]) -> Look<String> {
        let asked: Vec<_> = pods.iter().map(|pod| self.ask_to_go(pod)).collect();
        let replies: Vec<_> = stream::iter(asked).buffered(EVICTIONS_AT_ONCE).collect().await;
        let (mut refused, mut leaving) = (Vec::new(), Vec::new());
        for (pod, reply) in pods.iter().zip(replies) {
            let name = format!("pod {}/{}", pod.namespace, pod.name);
            match reply {
                Ok(()) | Err(KubeError::Conflict) => leaving.push(name),
                Err(KubeError::Refused(cause)) => refused.push(format!("{name} ({cause})")),
                Err(away) => return Err(away.into()),
            }
        }
        self.memory.drain.blocked = !refused.is_empty();
        Ok(match refused.is_empty() {
            true => format!("{} to terminate", some(&leaving)),
            false => format!("leave to evict {}", some(&refused)),
        })
    }

    async fn ask_to_go(&self, pod: &Pod) -> Result<(), KubeError> {
        if pod.terminating {
            return Ok(());
        }
        self.ports.host.may_act().await;
        match self.procedure.disable_eviction {
            true => self.ports.kubernetes.delete(self.permit, pod).await,
            false => self.ports.kubernetes.evict(self.permit, pod).await,
        }
    }
}

/// The first few, and how many more there are.
pub fn some(names: &[String]) -> String {
    match names.split_at_checked(NAMED) {
        Some((first, more)) if !more.is_empty() => format!("{} and {} more", first.join(", "), more.len()),
        _ => names.join(", "),
    }
}
