//! Reads the latest UpgradeRun and the upgrades' statuses, never from a cache.

use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::Value;

use super::replacer::OnlyMetadata;
use crate::api::time::Time;
use crate::api::{DOCUMENT_KINDS, Fact, Reached, Run, RunFacts, is_upgrade_kind};
use crate::controller::decide::transitions;
use crate::controller::model::documents::Stored;
use crate::controller::model::reached::recorded;
use crate::controller::model::subject::{Subject, requests};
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

/// What a controller has recorded, for a live plan or snapshot. Where none is installed, that is nothing.
#[derive(Default)]
pub struct UnderWay {
    pub run: RunFacts,
    pub reached: Fact<Vec<Reached>>,
}

pub async fn under_way(client: &Client, now: Time) -> Result<UnderWay, RunReadError> {
    let client = &client.with_deadline(SHORT_DEADLINE);
    let run = match latest_run_object(client).await {
        Ok(Some((run, _))) => transitions::facts_for_any_policy(&run, now),
        Ok(None) => RunFacts::default(),
        Err(RunReadError::Request(Error::NotFound(_))) => return Ok(UnderWay::default()),
        Err(error) => return Err(error),
    };
    // Few policies read these, so a credential that may not list upgrades makes only them unknown.
    let upgrades = match list_upgrades(client).await {
        Err(Error::NotFound(_)) => Fact::Absent,
        listed => listed.map_err(|error| format!("cannot list the upgrades: {}", error.brief())).into(),
    };
    let reached = upgrades.and_then(|upgrades| match recorded(upgrades) {
        none if none.is_empty() => Fact::Absent,
        reached => Fact::Known(reached),
    });
    Ok(UnderWay { run: RunFacts { requested: upgrades.and_then(|it| requests(it)), ..run }, reached })
}

/// Of both kinds.
pub async fn list_upgrades(client: &Client) -> Result<Vec<Subject>, Error> {
    let lists = DOCUMENT_KINDS.into_iter().filter(|(kind, _)| is_upgrade_kind(kind)).map(|(kind, plural)| async move {
        let objects = client.ours(plural).list_at_once().await?;
        Ok::<_, Error>(Vec::from_iter(objects.iter().map(|object| Stored::new(kind, object).subject)))
    });
    Ok(try_join_all(Vec::from_iter(lists)).await?.concat())
}
