//! Reads what talgate keeps in the cluster.

use super::error::ClusterError;
use crate::api::{DOCUMENT_KINDS, Run, Status};
use crate::controller::adapters::cluster::{RunReadError, latest_run_object};
use crate::controller::model::documents::Stored;
use crate::controller::model::subject::{RUN, Subject};
use crate::kubernetes::{Client, Error};

pub fn target(upgrade: &Stored) -> &str {
    upgrade.spec["talos"]["version"].as_str().or(upgrade.spec["kubernetes"]["version"].as_str()).unwrap_or_default()
}

/// The latest run, and with it the subjects as the controller has them.
pub async fn journal(client: &Client, documents: &[Stored]) -> Result<(Option<Run>, Vec<Subject>), ClusterError> {
    let latest = latest_run_object(client).await.map_err(|error| match error {
        RunReadError::Request(error) => unreadable("upgraderuns", error),
        error => ClusterError::Unreadable { plural: "upgraderuns", source: error.into() },
    })?;
    let (run, object) = latest.unzip();
    let subjects = documents.iter().map(|document| document.subject.clone());
    Ok((run, subjects.chain(object.map(|object| Stored::new(RUN, &object).subject)).collect()))
}

pub async fn documents(client: &Client) -> Result<Vec<Stored>, ClusterError> {
    let mut all = Vec::new();
    for (kind, plural) in DOCUMENT_KINDS {
        let objects = client.ours(plural).list_at_once().await.map_err(|error| unreadable(plural, error))?;
        all.extend(objects.iter().map(|object| Stored::new(kind, object)));
    }
    Ok(all)
}

fn unreadable(plural: &'static str, error: Error) -> ClusterError {
    match error {
        Error::NotFound(_) => ClusterError::NotInstalled(plural),
        error => ClusterError::Unreadable { plural, source: error.into() },
    }
}

/// A status of an earlier generation says nothing about this one. Removing an annotation changes no generation.
pub fn current(document: &Stored) -> Option<&Status> {
    let status = &document.subject.status;
    let is_resumed = status.reason() == Some("Suspended") && !document.is_suspended();
    (status.observed_generation == document.subject.generation && !is_resumed).then_some(status)
}
