//! Requests for the objects of one resource.
//!
//! `kube::Api` is not used for them: it has no deadline, parses a whole page at once, and logs a reply that it cannot
//! parse.

use std::marker::PhantomData;

use futures::StreamExt;
use futures::stream::BoxStream;
use http::{HeaderValue, header};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, WatchEvent, WatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::client::{Client, Request, built, group_path};
use super::error::{Access, Error, optional};
use super::page::read_page;
use super::rbac::MissingRule;
use crate::api::API_VERSION;

/// talgate's name as a field manager.
pub const MANAGER: &str = "talgate";
const PAGE_SIZE: u32 = 500;

/// Its replies are read as `K`.
#[derive(Clone)]
pub struct Api<K = Value> {
    raw: RawApi,
    reply: PhantomData<fn() -> K>,
}

/// All that does not depend on the type, so that it is compiled once.
#[derive(Clone)]
struct RawApi {
    client: Client,
    api_version: String,
    plural: String,
    namespace: Option<String>,
    labels: Option<String>,
    fields: Option<String>,
    metadata_only: bool,
    rule: Option<MissingRule>,
}

#[derive(Deserialize)]
struct ItemList<K> {
    items: Vec<K>,
}

impl Client {
    /// A built-in kind, in every namespace.
    pub fn api<K: k8s_openapi::Resource>(&self) -> Api<K> {
        self.dynamic(K::API_VERSION, K::URL_PATH_SEGMENT).read_as()
    }

    /// As JSON, since rules read them.
    pub fn nodes(&self) -> Api {
        self.api::<Node>().read_as()
    }

    pub fn pods(&self) -> Api {
        self.api::<Pod>().read_as()
    }

    /// One of talgate's own resources.
    pub fn ours(&self, plural: &str) -> Api {
        self.dynamic(API_VERSION, plural)
    }

    /// Both go into a URL's path as they are.
    pub fn dynamic(&self, api_version: &str, plural: &str) -> Api {
        let (client, api_version, plural) = (self.clone(), api_version.to_owned(), plural.to_owned());
        let (namespace, labels, fields, metadata_only, rule) = Default::default();
        let raw = RawApi { client, api_version, plural, namespace, labels, fields, metadata_only, rule };
        Api { raw, reply: PhantomData }
    }
}

impl<K> Api<K> {
    /// Such as a type with only the fields that are needed. A whole Pod's parser takes long to compile.
    pub fn read_as<T>(self) -> Api<T> {
        Api { raw: self.raw, reply: PhantomData }
    }

    pub fn within(mut self, namespace: &str) -> Self {
        self.raw.namespace = Some(namespace.to_owned());
        self
    }

    /// Narrows lists and watches. An empty selector selects everything.
    pub fn labelled(mut self, selector: &str) -> Self {
        self.raw.labels = Some(selector.to_owned()).filter(|selector| !selector.is_empty());
        self
    }

    /// Narrows lists and watches to the objects in which this field has this value, if there is one.
    pub fn with_field(mut self, field: &str, value: Option<&str>) -> Self {
        let escape = |value: &str| value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        self.raw.fields = value.map(|value| format!("{field}={}", escape(value)));
        self
    }

    /// Lists and watches give the objects' metadata alone.
    pub fn metadata_only(mut self) -> Self {
        self.raw.metadata_only = true;
        self
    }

    /// The rule that an error advises when RBAC refuses. Without this, a read advises the one to get, list and watch.
    pub fn needs(mut self, rule: MissingRule) -> Self {
        self.raw.rule = Some(rule);
        self
    }

    pub fn plural(&self) -> &str {
        &self.raw.plural
    }

    pub fn namespace(&self) -> Option<&str> {
        self.raw.namespace.as_deref()
    }
}

impl<K: DeserializeOwned> Api<K> {
    pub async fn get(&self, name: &str) -> Result<K, Error> {
        self.raw.read(self.raw.path().get(name, &Default::default())).await
    }

    /// None if there is no such object.
    pub async fn find(&self, name: &str) -> Result<Option<K>, Error> {
        optional(self.get(name).await)
    }

    /// What `keep` makes of each object.
    pub async fn list<T: Send>(&self, keep: impl Fn(K) -> Option<T> + Sync) -> Result<Vec<T>, Error> {
        let mut kept = Vec::new();
        self.for_each(Some(PAGE_SIZE), &mut |object| kept.extend(keep(object))).await?;
        Ok(kept)
    }

    /// Lists page by page, and parses one object at a time. Gives the revision of the list.
    pub async fn for_each(&self, page_size: Option<u32>, take: &mut (dyn FnMut(K) + Send)) -> Result<String, Error> {
        let mut next = None;
        loop {
            let page =
                self.raw.client.text(self.raw.list(page_size, next), Access::Read(&self.raw.read_rule())).await?;
            let end = read_page(&page, take).map_err(|error| Error::Malformed(error.into()))?;
            if end.next.is_empty() {
                return Ok(end.revision);
            }
            next = Some(end.next);
        }
    }

    /// In one request, for a resource that has few objects.
    pub async fn list_at_once(&self) -> Result<Vec<K>, Error> {
        Ok(self.raw.read::<ItemList<K>>(self.raw.list(None, None)).await?.items)
    }

    pub async fn create(&self, object: &impl Serialize) -> Result<K, Error> {
        self.raw.write(body(object).and_then(|body| self.raw.path().create(&Default::default(), body))).await
    }

    /// Such as a pod's `eviction`.
    pub async fn create_subresource(
        &self,
        name: &str,
        subresource: &str,
        object: &impl Serialize,
    ) -> Result<(), Error> {
        let request = |body| self.raw.path().create_subresource(subresource, name, &Default::default(), body);
        self.raw.write(body(object).and_then(request)).await.map(|IgnoredAny| ())
    }

    pub async fn replace(&self, name: &str, object: &impl Serialize) -> Result<K, Error> {
        self.raw.write(body(object).and_then(|body| self.raw.path().replace(name, &Default::default(), body))).await
    }

    /// An apply takes its fields over from other managers.
    pub async fn patch(&self, name: &str, manager: Option<&str>, patch: Patch<&impl Serialize>) -> Result<K, Error> {
        let force = matches!(patch, Patch::Apply(_));
        let params = PatchParams { field_manager: manager.map(str::to_owned), force, ..PatchParams::default() };
        self.raw.write(self.raw.path().patch(name, &params, &patch)).await
    }

    /// `operations` are a JSON Patch.
    pub async fn patch_status(&self, name: &str, operations: &Value) -> Result<K, Error> {
        let mut request =
            self.raw.path().patch_subresource("status", name, &Default::default(), &Patch::Merge(operations));
        if let Ok(request) = &mut request {
            request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
        }
        self.raw.write(request).await
    }

    /// An object that is gone already is no error.
    pub async fn delete(&self, name: &str, params: &DeleteParams) -> Result<(), Error> {
        optional(self.raw.write::<IgnoredAny>(self.raw.path().delete(name, params)).await).map(drop)
    }
}

impl Api {
    /// The changes after `revision`. The server ends the stream after so many seconds.
    pub async fn watch(
        &self,
        revision: &str,
        seconds: u32,
    ) -> Result<BoxStream<'static, Result<WatchEvent<Value>, Error>>, Error> {
        let RawApi { client, labels, fields, metadata_only, .. } = &self.raw;
        let (path, rule, mut params) = (self.raw.path(), self.raw.read_rule(), WatchParams::default().timeout(seconds));
        (params.label_selector, params.field_selector) = (labels.clone(), fields.clone());
        let request =
            if *metadata_only { path.watch_metadata(&params, revision) } else { path.watch(&params, revision) };
        let events = client.in_time(client.inner.request_events(built(request)?), Access::Read(&rule)).await?;
        Ok(events.map(move |event| event.map_err(|error| Error::classify(error, Access::Read(&rule)))).boxed())
    }
}

impl<K: kube::Resource<DynamicType = ()>> Api<K> {
    /// Yields whenever this object may have changed. It recovers from failures by itself, and never ends.
    pub fn changes_of(&self, name: &str) -> BoxStream<'static, ()> {
        let resource = kube::api::ApiResource::erase::<K>(&());
        let objects: kube::Api<kube::api::DynamicObject> = match self.namespace() {
            Some(namespace) => kube::Api::namespaced_with(self.raw.client.inner.clone(), namespace, &resource),
            None => kube::Api::all_with(self.raw.client.inner.clone(), &resource),
        };
        changes(objects, name)
    }
}

fn changes(objects: kube::Api<kube::api::DynamicObject>, name: &str) -> BoxStream<'static, ()> {
    watcher(objects, watcher::Config::default().fields(&format!("metadata.name={name}")))
        .default_backoff()
        .map(drop)
        .boxed()
}

impl RawApi {
    fn path(&self) -> kube::core::Request {
        let scope = self.namespace.as_ref().map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        kube::core::Request::new(format!("{}{scope}/{}", group_path(&self.api_version), self.plural))
    }

    fn list(&self, limit: Option<u32>, continue_token: Option<String>) -> Request {
        let (label_selector, field_selector) = (self.labels.clone(), self.fields.clone());
        let params = ListParams { label_selector, field_selector, limit, continue_token, ..ListParams::default() };
        if self.metadata_only { self.path().list_metadata(&params) } else { self.path().list(&params) }
    }

    fn read_rule(&self) -> MissingRule {
        let group = self.api_version.split_once('/').map_or("", |(group, _)| group);
        self.rule.clone().unwrap_or_else(|| MissingRule::Read { group: group.to_owned(), plural: self.plural.clone() })
    }

    async fn read<T: DeserializeOwned>(&self, request: Request) -> Result<T, Error> {
        self.client.send(request, Access::Read(&self.read_rule())).await
    }

    async fn write<T: DeserializeOwned>(&self, request: Request) -> Result<T, Error> {
        self.client.send(request, Access::Write { plural: &self.plural, rule: self.rule.as_ref() }).await
    }
}

fn body(object: &impl Serialize) -> Result<Vec<u8>, kube::core::request::Error> {
    serde_json::to_vec(object).map_err(kube::core::request::Error::SerializeBody)
}

pub fn revision_of(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap_or_default()
}
