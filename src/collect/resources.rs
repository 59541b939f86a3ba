//! The objects that policies and health checks select.

use super::list::{ListError, list_for_rules};
use crate::api::{LabelSelector, Selection};
use crate::facts::Objects;
use crate::kubernetes::{self, Api, Client};

#[derive(Clone, Debug, thiserror::Error)]
pub enum SelectError {
    #[error("talgate never reads Secrets")]
    Secrets,
    #[error("no object can be named {0}")]
    InvalidName(Box<Selection>),
    #[error("the cluster does not serve {api_version} {kind}")]
    NotServed { api_version: String, kind: String },
    #[error("the cluster does not serve {api_version} {kind}; it has that kind in {served}")]
    OtherVersion { api_version: String, kind: String, served: String },
    #[error("cannot look up {api_version}: {}", .source.brief())]
    Discovery { api_version: String, source: kubernetes::Error },
    #[error(transparent)]
    List(#[from] ListError),
}

pub(super) async fn fetch(client: &Client, selection: &Selection) -> Result<Objects, SelectError> {
    Ok(list_for_rules(&locate(client, selection).await?, &selection.api_version, &selection.kind).await?)
}

/// Where the selected objects are listed and watched.
pub async fn locate(client: &Client, selection: &Selection) -> Result<Api, SelectError> {
    let Selection { api_version, kind, namespace, name, label_selector } = selection;
    // What a rule saw goes into reports, pull requests and snapshots.
    if (api_version.as_str(), kind.as_str()) == ("v1", "Secret") {
        return Err(SelectError::Secrets);
    }
    if !api_version.splitn(2, '/').chain(namespace.as_deref()).all(is_path_segment) {
        return Err(SelectError::InvalidName(selection.clone().into()));
    }
    let found = client.discover(api_version, kind, namespace.as_deref()).await;
    let undiscovered = |source| SelectError::Discovery { api_version: api_version.clone(), source };
    let Some(api) = found.map_err(undiscovered)? else {
        let served = other_version(client, api_version, kind).await.map_err(undiscovered)?;
        let (api_version, kind) = (api_version.clone(), kind.clone());
        return Err(match served {
            Some(served) => SelectError::OtherVersion { api_version, kind, served },
            None => SelectError::NotServed { api_version, kind },
        });
    };
    let requirements = label_selector.iter().flat_map(LabelSelector::requirements);
    let labels = requirements.map(|requirement| requirement.to_string()).collect::<Vec<_>>().join(",");
    Ok(api.labelled(&labels).with_field("metadata.name", name.as_deref()))
}

/// Objects that exist under another version must not pass for none, even in an optional resource.
async fn other_version(client: &Client, api_version: &str, kind: &str) -> Result<Option<String>, kubernetes::Error> {
    let Some((group, _)) = api_version.split_once('/') else { return Ok(None) };
    let Some(preferred) = client.preferred_version(group).await? else { return Ok(None) };
    Ok(client.discover(&preferred, kind, None).await?.map(|_| preferred))
}

fn is_path_segment(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.')
}
