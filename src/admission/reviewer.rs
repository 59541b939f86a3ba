//! Gathers what a review needs, and runs it.

use std::sync::Arc;
use std::time::Duration;

use chrono::{SubsecRound, Utc};
use futures::future::try_join_all;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::answer::ReviewAnswer;
use super::change::{DocumentChange, id};
use super::review::{InputError, ReviewInputs, review};
use crate::api::{ClusterFacts, DOCUMENT_KINDS};
use crate::evaluator::Evaluator;
use crate::kubernetes::Client;

/// If the cluster does not answer within this, there is still time to compile the document.
const GATHERING: Duration = Duration::from_secs(2);
/// Reviews must leave processors and memory to a run in progress.
const REVIEWS_AT_ONCE: usize = 2;

#[tonic::async_trait]
pub trait FactSource: Send + Sync {
    /// The cluster as last seen, with the run in progress.
    async fn facts(&self) -> Result<ClusterFacts, InputError>;
}

pub struct Reviewer {
    client: Client,
    facts: Arc<dyn FactSource>,
    evaluator: Evaluator,
    reviews: Arc<Semaphore>,
}

impl Reviewer {
    pub fn new(client: Client, facts: Arc<dyn FactSource>, evaluator: Evaluator) -> Self {
        Self { client, facts, evaluator, reviews: Arc::new(Semaphore::new(REVIEWS_AT_ONCE)) }
    }

    /// It fails only if the body is not JSON.
    pub async fn answer(&self, body: &[u8]) -> Result<ReviewAnswer, serde_json::Error> {
        let turn = self.reviews.clone().acquire_owned().await;
        let asked: Value = serde_json::from_slice(body)?;
        let Some(change) = DocumentChange::of(&asked["request"]) else { return Ok(ReviewAnswer::default()) };
        let (document, dry_run) = (id(&change.object), asked["request"]["dryRun"] == true);
        drop(asked);
        let (documents, facts) =
            tokio::join!(timeout(GATHERING, self.documents()), timeout(GATHERING, self.facts.facts()));
        let cluster = ReviewInputs {
            documents: documents.unwrap_or(Err(InputError::DocumentsLate)),
            facts: facts.unwrap_or(Err(InputError::FactsLate)),
            now: Utc::now().trunc_subsecs(0),
        };
        let reviewing = self.evaluator.catch("a review by the webhook", move || {
            let _turn = turn;
            review(&change, &cluster)
        });
        let answer =
            reviewing.await.unwrap_or_else(|_| ReviewAnswer::unchecked("the review failed; see talgate's log"));
        tracing::info!(document, dry_run, admitted = answer.refusal.is_empty(), "reviewed a change");
        Ok(answer)
    }

    /// Not from a cache: the waiver that this upgrade needs may have been stored a moment ago.
    async fn documents(&self) -> Result<Vec<Value>, InputError> {
        let lists = try_join_all(DOCUMENT_KINDS.map(|(_, plural)| async move {
            self.client.ours(plural).list_at_once().await.map_err(|source| InputError::Documents { plural, source })
        }));
        Ok(lists.await?.concat())
    }
}
