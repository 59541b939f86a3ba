//! Reads the latest UpgradeRun, never from a cache.

use serde::Deserialize;
use serde_json::Value;

use super::replacer::OnlyMetadata;
use crate::api::time::Time;
use crate::api::{Run, RunFacts};
use crate::controller::decide::transitions;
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
    match latest_run_object(&client.with_deadline(SHORT_DEADLINE)).await {
        Ok(Some((run, _))) => Ok(transitions::facts(&run, now)),
        Ok(None) | Err(RunReadError::Request(Error::NotFound(_))) => Ok(RunFacts::default()),
        Err(error) => Err(error),
    }
}
