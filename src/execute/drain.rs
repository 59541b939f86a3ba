//! Marks the node and moves its pods away.

use futures::{StreamExt, stream};

use super::cache::DrainProgress;
use super::interrupt::{Interrupt, Tick};
use super::step::StepRunner;
use super::{KubeError, NodeState, Pod};
use crate::api::time::Time;
use crate::api::{FailureReason, Phase};
use crate::permitted::{PermittedNode, PermittedPod};
use crate::plan::Checkpoint;
use crate::report::words::fold;

const EVICTIONS_AT_ONCE: usize = 8;
const NAMED: usize = 3;

impl StepRunner<'_> {
    /// The pull may have taken long, so everything is asked again.
    pub async fn begin_drain(&mut self) -> Tick {
        self.cache.may_mark_at = Some(self.pass(Checkpoint::BeforeCordon).await?);
        self.restart_timeout();
        self.enter_unsaved(Phase::Draining);
        Ok(())
    }

    pub async fn drain(&mut self, node: &PermittedNode<'_>) -> Tick {
        // A label that this process does not know of may be that of a withdrawal which was cut short.
        if node.labelled && !node.our_cordon && !self.cache.marked {
            self.cache.may_mark_at = Some(self.pass(Checkpoint::BeforeCordon).await?);
            self.cache.marked = true;
        }
        self.keep_drained(node).await?;
        self.restart_timeout();
        self.enter_unsaved(Phase::Checking);
        Ok(())
    }

    /// Later phases ask again: the step may have been away, or somebody may have lifted the cordon.
    pub async fn keep_drained(&mut self, node: &PermittedNode<'_>) -> Tick {
        let cordon = self.permit.grant().drains && !node.cordoned;
        if cordon {
            self.cache.drain = DrainProgress::default();
        }
        if cordon || !node.labelled {
            self.mark(node, cordon).await?;
        }
        self.progress.cordoned = cordon || node.our_cordon;
        if self.cache.drain.complete { Ok(()) } else { self.require_drained(node).await }
    }

    async fn mark(&mut self, node: &PermittedNode<'_>, cordon: bool) -> Tick {
        self.confirm_journal().await?;
        let checked_at = match self.cache.may_mark_at.take() {
            Some(checked_at) => Some(checked_at),
            None if node.labelled => self.recheck_drain().await.map(|()| None)?,
            None if self.can_be_withdrawn() => Some(self.ask_again_to_mark(node).await?),
            None => None,
        };
        self.may_act().await;
        if let Some(checked_at) = checked_at {
            self.require_fresh(checked_at)?;
            self.cache.drain_checked_at = Some(checked_at);
        }
        self.ports.kubernetes.mark(node, cordon).await?;
        self.cache.marked = true;
        Ok(())
    }

    /// An earlier try at the cordon, ours or a former leader's, may still be on its way, and would outlive a withdrawal.
    /// Writing the label makes it fail.
    async fn ask_again_to_mark(&mut self, node: &PermittedNode<'_>) -> Tick<Time> {
        let passed = self.pass(Checkpoint::BeforeCordon).await;
        if let Err(Interrupt::Withdrawn(_)) = passed {
            self.may_act().await;
            self.ports.kubernetes.mark(node, false).await?;
        }
        passed
    }

    /// Lists the pods anew. That is also the last thing before the call, since a pod can be bound to a cordoned node.
    pub async fn require_drained(&mut self, node: &PermittedNode<'_>) -> Tick {
        if !self.permit.grant().drains {
            return self.await_protected_pods_undrained(node).await;
        }
        let (kubernetes, drain) = (&self.ports.kubernetes, &mut self.cache.drain);
        drain.complete = false;
        let (going, staying): (Vec<_>, Vec<_>) =
            node.pods(|name| kubernetes.pods(name)).await?.into_iter().partition(|pod| drain.must_go(pod));
        drain.pods.extend(going.iter().map(|pod| pod.uid.clone()));
        drain.owners.extend(going.iter().filter_map(|pod| pod.owner.clone()));
        if !going.is_empty() {
            drain.empty_since = None;
            self.recheck_drain().await?;
        }
        self.await_protected_pods(&Vec::from_iter(going.iter().chain(&staying))).await?;
        if !going.is_empty() {
            return Err(Interrupt::Wait(FailureReason::DrainTimedOut, self.remove(&going).await?));
        }
        if self.procedure.wait_for_volume_detach {
            self.require_detached(node, &staying).await?;
        }
        self.cache.drain.complete = true;
        Ok(())
    }

    async fn require_detached(&mut self, node: &NodeState, staying: &[PermittedPod]) -> Tick {
        let (now, timeout) = (self.now(), self.procedure.volume_detach_timeout);
        let since = *self.cache.drain.empty_since.get_or_insert(now);
        if timeout.is_some_and(|timeout| now - since >= timeout.0) {
            return Ok(());
        }
        let staying: Vec<_> = staying.iter().map(|pod| Pod::clone(pod)).collect();
        let volumes = self.ports.kubernetes.attached_volumes(&node.name, &staying).await?;
        if volumes.is_empty() {
            return Ok(());
        }
        self.recheck_drain().await?;
        let what = format!("{} to be detached", fold(&volumes, NAMED));
        // A wait that ends by itself must not run into the drain's timeout.
        Err(if timeout.is_some() {
            Interrupt::Paused(what)
        } else {
            Interrupt::Wait(FailureReason::VolumesAttached, what)
        })
    }

    /// Asks each pod to go, and says what is left to wait for.
    async fn remove(&mut self, pods: &[PermittedPod]) -> Tick<String> {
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
        self.cache.drain.blocked = !refused.is_empty();
        Ok(match refused.is_empty() {
            true => format!("{} to terminate", fold(&leaving, NAMED)),
            false => format!("leave to evict {}", fold(&refused, NAMED)),
        })
    }

    async fn ask_to_go(&self, pod: &PermittedPod) -> Result<(), KubeError> {
        if pod.terminating {
            return Ok(());
        }
        self.ports.host.may_act().await;
        tracing::debug!(node = pod.node(), namespace = pod.namespace, pod = pod.name, "asking a pod to go");
        match self.procedure.disable_eviction {
            true => self.ports.kubernetes.delete(pod).await,
            false => self.ports.kubernetes.evict(pod).await,
        }
    }
}
