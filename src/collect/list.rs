//! Lists objects for facts, with an error that says what could not be listed.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::api::kubernetes::{drop_volatile, typed};
use crate::facts::{Objects, identity};
use crate::kubernetes::{self, Api, Client};

#[derive(Clone, Debug, thiserror::Error)]
pub struct ListError {
    plural: String,
    namespace: Option<String>,
    source: kubernetes::Error,
}

impl fmt::Display for ListError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { plural, namespace, source } = self;
        let place = namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        match source.missing_rule() {
            Some(rule) => write!(f, "listing {plural}{place} is forbidden; {rule}"),
            None => write!(f, "cannot list {plural}{place}: {}", source.brief()),
        }
    }
}

/// What `keep` makes of each object.
pub(super) async fn list<T: Send>(api: &Api, keep: impl Fn(Value) -> Option<T> + Sync) -> Result<Vec<T>, ListError> {
    let (plural, namespace) = (api.plural().to_owned(), api.namespace().map(str::to_owned));
    api.list(keep).await.map_err(|source| ListError { plural, namespace, source })
}

/// Every Node, in the order of names.
pub async fn list_nodes(client: &Client) -> Result<Objects, ListError> {
    list_for_rules(&client.nodes(), "v1", "Node").await
}

pub(super) async fn list_for_rules(api: &Api, api_version: &str, kind: &str) -> Result<Objects, ListError> {
    let mut objects = list(api, |object| Some(for_rules(object, api_version, kind))).await?;
    objects.sort_by(|a, b| identity(a).cmp(&identity(b)));
    Ok(objects)
}

/// An item of a list or a watch, as rules see it.
pub fn for_rules(mut object: Value, api_version: &str, kind: &str) -> Arc<Value> {
    drop_volatile(&mut object);
    typed(object, api_version, kind)
}
