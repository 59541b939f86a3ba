//! The Nodes that a step has just read or written, so that the check which follows need not read them again.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// No longer than a check's own round trips take.
const LIFE: Duration = Duration::from_millis(250);

/// By name: when the request was sent, and the revision in its reply.
#[derive(Default)]
pub struct RecentNodes(Mutex<BTreeMap<String, (Instant, String)>>);

impl RecentNodes {
    pub fn revision(&self, name: &str) -> Option<String> {
        self.lock().get(name).filter(|(sent, _)| sent.elapsed() < LIFE).map(|(_, revision)| revision.clone())
    }

    /// A request that fails may have changed the Node, so what was known before it no longer counts.
    pub(super) async fn note<T, E>(
        &self,
        name: &str,
        request: impl Future<Output = Result<T, E>>,
        revision_of: impl FnOnce(&T) -> Option<&str>,
    ) -> Result<T, E> {
        self.lock().retain(|other, (sent, _)| other != name && sent.elapsed() < LIFE);
        let sent = Instant::now();
        let reply = request.await?;
        self.lock().extend(revision_of(&reply).map(|revision| (name.to_owned(), (sent, revision.to_owned()))));
        Ok(reply)
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, (Instant, String)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn ask(nodes: &RecentNodes, takes: Duration, reply: Result<Option<&'static str>, ()>) {
        let request = async { (tokio::time::sleep(takes).await, reply).1 };
        assert_eq!(nodes.note("a", request, |revision| *revision).await, reply);
    }

    #[tokio::test(start_paused = true)]
    async fn a_reply_ages_from_when_it_was_asked_for() {
        let nodes = RecentNodes::default();
        ask(&nodes, LIFE / 2, Ok(Some("7"))).await;
        assert_eq!((nodes.revision("a").as_deref(), nodes.revision("b")), (Some("7"), None));
        tokio::time::sleep(LIFE / 2).await;
        assert_eq!(nodes.revision("a"), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_fails_or_finds_nothing_voids_the_last_reply() {
        for reply in [Err(()), Ok(None)] {
            let nodes = RecentNodes::default();
            ask(&nodes, Duration::ZERO, Ok(Some("7"))).await;
            ask(&nodes, Duration::ZERO, reply).await;
            assert_eq!(nodes.revision("a"), None);
        }
    }
}
