//! Pulls images before a node is touched, so that a wrong name costs nothing.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use super::NodeState;
use super::step::{Look, Snag, Step};
use crate::api::{FailureReason, OpenPass};
use crate::talos::{Error, ImageStore};

const PULLS_AT_ONCE: usize = 16;
/// What is left by then is pulled by each node's own step, which is still before its cordon.
const LONGEST_PASS_PULL: Duration = Duration::from_secs(600);

/// The last pass whose installers were pulled in advance. Steps that start together wait for the one that pulls.
#[derive(Default)]
pub struct PulledPass(Mutex<Option<OpenPass>>);

impl Step<'_> {
    pub async fn pull_installer(&mut self, node: &NodeState) -> Look {
        if self.untouched_machine(node).await?.is_none() {
            return Ok(());
        }
        if self.procedure.pre_pull {
            self.stored_installer(node).await?;
            self.pull_pass().await?;
        }
        self.begin_drain().await
    }

    pub fn installer(&self) -> Look<String> {
        let unknown = || Snag::Failed(FailureReason::PullFailed, "its installer image is not known".into());
        self.permit.grant().image.clone().ok_or_else(unknown)
    }

    pub async fn stored_installer(&mut self, node: &NodeState) -> Look<String> {
        if let Some(name) = &self.memory.installer {
            return Ok(name.clone());
        }
        let name = self.pull(node, ImageStore::System, &self.installer()?).await?;
        Ok(self.memory.installer.insert(name).clone())
    }

    pub async fn pull(&mut self, node: &NodeState, store: ImageStore, image: &str) -> Look<String> {
        self.may_act().await;
        let reply = self.in_time(self.ports.talos.pull(self.permit, node.talos()?, store, image)).await;
        match reply {
            Ok(name) => Ok(name),
            // Whatever needs the image pulls it by itself there.
            Err(Error::Unsupported(_)) => Ok(image.to_owned()),
            Err(Error::Refused(cause) | Error::NotFound(cause)) => Err(cannot_pull(&node.name, image, &cause)),
            Err(Error::OutcomeUnknown(cause)) => {
                Err(Snag::Wait(FailureReason::PullFailed, format!("{image} to be pulled ({cause})")))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn pull_pass(&self) -> Look {
        let grant = self.permit.grant();
        let mut pulled = self.ports.talos.pulled_pass().0.lock().await;
        if grant.pass_images.is_empty() || pulled.as_ref() == Some(&grant.pass) {
            return Ok(());
        }
        let others = grant.pass_images.iter().filter(|(node, _)| *node != self.flight.node);
        let pulls: Vec<_> = others.map(|(node, image)| self.pull_ahead(node, image)).collect();
        let all = stream::iter(pulls).buffer_unordered(PULLS_AT_ONCE).try_collect::<()>();
        match tokio::time::timeout(LONGEST_PASS_PULL, all).await {
            Ok(result) => result?,
            Err(_) => tracing::warn!("not every node of the pass has pulled its installer in {LONGEST_PASS_PULL:?}"),
        }
        *pulled = Some(grant.pass.clone());
        Ok(())
    }

    /// Only a refusal matters: a node that is down holds up nobody else.
    async fn pull_ahead(&self, name: &str, image: &str) -> Look {
        let node = self.ports.kubernetes.node(name).await?;
        let Some(address) = node.filter(|node| node.ready).and_then(|node| node.address) else { return Ok(()) };
        self.ports.host.may_act().await;
        match self.ports.talos.pull(self.permit, &address, ImageStore::System, image).await {
            Err(Error::Refused(cause) | Error::NotFound(cause)) => Err(cannot_pull(name, image, &cause)),
            _ => Ok(()),
        }
    }
}

fn cannot_pull(node: &str, image: &str, cause: &str) -> Snag {
    Snag::Failed(FailureReason::PullFailed, format!("{image} could not be pulled to {node} ({cause})"))
}
