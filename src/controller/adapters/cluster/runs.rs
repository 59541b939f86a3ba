//! Reads the latest UpgradeRun, never from a cache.

use serde::Deserialize;
use serde_json::Value;

use super::replacer::OnlyMetadata;
use crate::api::time::Time;
use crate::api::{DOCUMENT_KINDS, Fact, Run, RunFacts, UpgradeRequests, is_upgrade_kind};
use crate::controller::decide::transitions;
use crate::controller::model::documents::Stored;
use crate::controller::model::subject::requests;
use crate::controller::ports::StoreError;
use crate::kubernetes::{Api, Client, Error, SHORT_DEADLINE};

#[derive(Debug, thiserror::Error)]
pub enum RunReadError {
    #[error(transparent)]
    Request(#[from] Error),
    #[error("{0} was deleted while it was read")]
    Deleted(String),
    #[error("{name}: {source}")]
    Invalid { name: String, source: serde_json::Error },
}

impl From<RunReadError> for StoreError {
    fn from(error: RunReadError) -> Self {
        match error {
            RunReadError::Request(error) => error.into(),
            RunReadError::Deleted(_) | RunReadError::Invalid { .. } => Self::Other(error.to_string()),
        }
    }
}

pub fn runs(client: &Client) -> Api {
    client.ours("upgraderuns")
}

/// A run can be large, and only the latest is needed whole.
pub fn run_names(client: &Client) -> Api {
    runs(client).metadata_only()
}

/// The journal and the object that holds it.
pub async fn latest_run_object(client: &Client) -> Result<Option<(Run, Value)>, RunReadError> {
    let mut names = Vec::new();
    run_names(client).read_as().for_each(None, &mut |run: OnlyMetadata| names.extend(run.metadata.name)).await?;
    let Some((number, name)) = names.into_iter().filter_map(|name| Some((Run::number_of(&name)?, name))).max() else {
        return Ok(None);
    };
    let Some(object) = runs(client).find(&name).await? else { return Err(RunReadError::Deleted(name)) };
    let run = Run::deserialize(&object["spec"]).map_err(|source| RunReadError::Invalid { name, source })?;
    Ok(Some((Run { number, ..run }, object)))
}

/// What a controller has under way, for a live plan or snapshot. Where none is installed, that is nothing.
pub async fn under_way(client: &Client, now: Time) -> Result<RunFacts, RunReadError> {
    let client = &client.with_deadline(SHORT_DEADLINE);
    let run = match latest_run_object(client).await {
        Ok(Some((run, _))) => transitions::facts(&run, now),
        Ok(None) => RunFacts::default(),
        Err(RunReadError::Request(Error::NotFound(_))) => return Ok(RunFacts::default()),
        Err(error) => return Err(error),
    };
    Ok(RunFacts { requested: requested(client).await, ..run })
}

/// Few policies read it, so a credential that may not list upgrades makes only this unknown.
async fn requested(client: &Client) -> Fact<Vec<UpgradeRequests>> {
    let mut subjects = Vec::new();
    for (kind, plural) in DOCUMENT_KINDS.into_iter().filter(|(kind, _)| is_upgrade_kind(kind)) {
        match client.ours(plural).list_at_once().await {
            Ok(objects) => subjects.extend(objects.iter().map(|object| Stored::new(kind, object).subject)),
            Err(Error::NotFound(_)) => {}
            Err(error) => return Fact::unknown(format!("cannot list {plural}: {}", error.brief())),
        }
    }
    requests(&subjects)
}
