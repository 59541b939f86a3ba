//! Where some objects are listed and watched.

use kube::api::{ListParams, WatchParams};
use kube::core::Request;

use super::client::Requests;
use crate::api::{API_VERSION, Selection};
use crate::collect::{Kubernetes, Located, group_path, locate, read_grant};
use crate::controller::ports::{ADD_GRANT, StoreError};

#[derive(Clone, Default)]
pub struct Source {
    pub api_version: String,
    pub plural: String,
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub metadata_only: bool,
}

pub enum Locator {
    Known(Source),
    /// Its kind is looked up at each attempt, since a CRD may be installed later.
    Selected(Selection),
}

impl Source {
    pub fn new(api_version: &str, plural: &str) -> Self {
        Self { api_version: api_version.to_owned(), plural: plural.to_owned(), ..Self::default() }
    }

    pub fn ours(plural: &str) -> Self {
        Self::new(API_VERSION, plural)
    }

    /// Their names alone.
    pub fn runs() -> Self {
        Self { metadata_only: true, ..Self::ours("upgraderuns") }
    }

    pub fn path(&self) -> String {
        let scope = self.namespace.as_ref().map(|namespace| format!("/namespaces/{namespace}"));
        format!("{}{}/{}", group_path(&self.api_version), scope.unwrap_or_default(), self.plural)
    }

    pub fn list(&self, params: &ListParams) -> Result<http::Request<Vec<u8>>, StoreError> {
        let request = Request::new(self.path());
        let request = if self.metadata_only { request.list_metadata(params) } else { request.list(params) };
        request.map_err(|error| StoreError::Other(error.to_string()))
    }

    pub fn watch(&self, params: &WatchParams, from: &str) -> Result<http::Request<Vec<u8>>, StoreError> {
        let request = Request::new(self.path());
        let request =
            if self.metadata_only { request.watch_metadata(params, from) } else { request.watch(params, from) };
        request.map_err(|error| StoreError::Other(error.to_string()))
    }

    pub fn explain(&self, error: &StoreError) -> String {
        let plural = &self.plural;
        match error {
            StoreError::Forbidden(_) => {
                format!("watching {plural} is forbidden; {ADD_GRANT} {}", read_grant(&self.api_version, plural))
            }
            StoreError::NotFound(_) => format!("the cluster does not serve {plural}; install its CRD"),
            error => format!("cannot watch {plural}: {error}"),
        }
    }
}

impl Locator {
    pub async fn locate(&self, requests: &Requests) -> Result<Source, String> {
        let selection = match self {
            Self::Known(source) => return Ok(source.clone()),
            Self::Selected(selection) => selection,
        };
        let Located { plural, namespace, labels, fields } = locate(&Kubernetes(requests.0.clone()), selection).await?;
        Ok(Source { namespace, labels, fields, ..Source::new(&selection.api_version, &plural) })
    }
}
