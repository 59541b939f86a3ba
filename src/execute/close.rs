//! Ends a step: saves its outcome, and lifts its marks.

use super::step::StepRunner;
use super::{HostError, KubeError, Kubernetes, NodeState, Outcome};
use crate::api::Progress;

/// Each text continues "waiting for".
#[derive(Debug, thiserror::Error)]
pub enum CloseError {
    #[error(transparent)]
    Journal(#[from] HostError),
    #[error("the node's marks to be lifted ({0})")]
    Marks(#[from] KubeError),
}

/// The Node, if it has our cordon or label. Before they are lifted, the journal must be confirmed: they may be those of
/// another leader's step.
pub async fn marked(kubernetes: &dyn Kubernetes, node: &str) -> Result<Option<NodeState>, KubeError> {
    Ok(kubernetes.node(node).await?.filter(NodeState::is_marked))
}

impl NodeState {
    pub(super) fn is_marked(&self) -> bool {
        self.labelled || self.our_cordon
    }
}

impl StepRunner<'_> {
    pub async fn close(&mut self, outcome: &Outcome) -> Result<(), CloseError> {
        self.may_act().await;
        if let Outcome::Withdrawn(_) = outcome {
            // A successor must not count on the drain.
            self.progress = Progress { protected_pods: self.progress.protected_pods.take(), ..Progress::default() };
        }
        // The controller hands the marks on to the next step, or lifts them.
        if matches!(outcome, Outcome::Done) && self.step.then.is_some() {
            return Ok(());
        }
        if !matches!(outcome, Outcome::Done) {
            self.save().await?;
            if matches!(outcome, Outcome::Failed(failure) if self.keeps_marks(failure)) {
                return Ok(());
            }
        }
        // The write fails if the Node has changed since it was read.
        let node = match self.cache.done_with.take().filter(|node| node.labelled) {
            Some(node) => Some(node),
            None => marked(&*self.ports.kubernetes, &self.step.node).await?,
        };
        let Some(node) = node else { return Ok(()) };
        self.confirm_journal().await?;
        self.may_act().await;
        Ok(self.ports.kubernetes.unmark(&node).await?)
    }
}
