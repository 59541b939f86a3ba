//! The real executor, whose checks always pass once they are among the removed safeguards.

use std::sync::Arc;

use super::safeguard::Safeguard;
use crate::api::time::Time;
use crate::api::{Procedure, Progress};
use crate::controller::ports::Executor;
use crate::execute::{Check, Clients, Host, HostError, KubeError, NodeState, Outcome};
use crate::plan::{Checkpoint, Permit, PlanImages};
use crate::policy::ProtectedPods;

pub struct Weakened<T>(pub T);

#[tonic::async_trait]
impl Executor for Weakened<Clients> {
    async fn run(&self, permit: &Permit, procedure: &Procedure, progress: Progress, host: Arc<dyn Host>) -> Outcome {
        self.0.run(permit, procedure, progress, Arc::new(Weakened(host))).await
    }

    async fn marked(&self, node: &str) -> Result<Option<NodeState>, KubeError> {
        self.0.marked(node).await
    }

    async fn unmark(&self, node: &NodeState) -> Result<(), KubeError> {
        self.0.unmark(node).await
    }
}

#[tonic::async_trait]
impl Host for Weakened<Arc<dyn Host>> {
    async fn recheck(&self, permit: &Permit, checkpoint: Checkpoint) -> Result<Check, HostError> {
        match Safeguard::Check(checkpoint).is_removed() {
            true => Ok(Check { findings: Vec::new(), at: self.now() }),
            false => self.0.recheck(permit, checkpoint).await,
        }
    }

    async fn save(&self, progress: &Progress) -> Result<(), HostError> {
        self.0.save(progress).await
    }

    async fn confirm_journal(&self, progress: &Progress) -> Result<(), HostError> {
        self.0.confirm_journal(progress).await
    }

    async fn plan_images(&self, permit: &Permit) -> Result<Option<PlanImages>, HostError> {
        self.0.plan_images(permit).await
    }

    async fn protected_pods(&self) -> Result<Vec<ProtectedPods>, HostError> {
        self.0.protected_pods().await
    }

    async fn may_act(&self) {
        self.0.may_act().await;
    }

    fn is_stopping(&self) -> bool {
        self.0.is_stopping()
    }

    fn now(&self) -> Time {
        self.0.now()
    }

    async fn changed(&self) {
        self.0.changed().await;
    }
}
