//! Paged reads of the Kubernetes API, each with a deadline.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;
use kube::{Client, Config};
use serde_json::Value;

use super::read_page;
use crate::api::kubernetes::{drop_volatile, typed};
use crate::facts::identity;

const PAGE_SIZE: u32 = 500;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Kubernetes(pub Client);

/// The objects of one resource. Every part goes into a URL's path, and has been checked for that.
#[derive(Clone, Copy, Default)]
pub(super) struct Query<'a> {
    pub api_version: &'a str,
    pub plural: &'a str,
    pub namespace: Option<&'a str>,
    pub labels: Option<&'a str>,
    pub fields: Option<&'a str>,
}

impl Kubernetes {
    /// Finds the cluster as kubectl does, and gives a name for it. It sends nothing yet.
    pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<(Self, String), String> {
        let (config, name) = Self::config(kubeconfig, context).await?;
        Ok((Self(Client::try_from(config).map_err(|error| with_causes(&error))?), name))
    }

    pub async fn config(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<(Config, String), String> {
        let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let in_pod =
            ["KUBERNETES_SERVICE_HOST", "KUBECONFIG"].map(|name| std::env::var_os(name).is_some()) == [true, false];
        let (mut config, name) = match file {
            Ok(file) => {
                let name = context.map(str::to_owned).or(file.current_context.clone());
                let options = KubeConfigOptions { context: name.clone(), ..KubeConfigOptions::default() };
                (Config::from_custom_kubeconfig(file, &options).await.map_err(|error| with_causes(&error))?, name)
            }
            Err(_) if in_pod && kubeconfig.is_none() && context.is_none() => {
                (Config::incluster().map_err(|error| with_causes(&error))?, None)
            }
            Err(error) => return Err(with_causes(&error)),
        };
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let name = name.map_or_else(|| "the live cluster".to_owned(), |name| format!("the live cluster {name}"));
        Ok((config, name))
    }

    /// Every Node, in the order of names.
    pub async fn nodes(&self) -> Result<Vec<Arc<Value>>, String> {
        self.objects(Query { api_version: "v1", plural: "nodes", ..Query::default() }, "Node").await
    }

    /// Whole objects, as rules see them.
    pub(super) async fn objects(&self, query: Query<'_>, kind: &str) -> Result<Vec<Arc<Value>>, String> {
        let keep = |mut object| {
            drop_volatile(&mut object);
            Some(typed(object, query.api_version, kind))
        };
        let mut objects = self.list(query, keep).await?;
        objects.sort_by(|a, b| identity(a).cmp(&identity(b)));
        Ok(objects)
    }

    /// What `keep` makes of each object. Only one is parsed at a time.
    pub(super) async fn list<T>(&self, query: Query<'_>, keep: impl Fn(Value) -> Option<T>) -> Result<Vec<T>, String> {
        let scope = query.namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        let resource = Request::new(format!("{}{scope}/{}", group_path(query.api_version), query.plural));
        let mut params = ListParams::default().limit(PAGE_SIZE);
        params.label_selector = query.labels.map(str::to_owned);
        params.field_selector = query.fields.map(str::to_owned);
        let mut kept = Vec::new();
        loop {
            let request = resource.list(&params).map_err(|error| with_causes(&error))?;
            let page = in_time(self.0.request_text(request)).await.and_then(|page| {
                let read = read_page(&page, |object| kept.extend(keep(object)));
                read.map_err(|error| Failure { code: None, cause: format!("unexpected reply: {error}") })
            });
            match page.map_err(|failure| failure.listing(query))?.next {
                next if next.is_empty() => return Ok(kept),
                next => params.continue_token = Some(next),
            }
        }
    }

    /// A kind's plural, and whether it has namespaces.
    pub(super) async fn discover(&self, api_version: &str, kind: &str) -> Result<(String, bool), String> {
        let not_served = || format!("the cluster does not serve {api_version} {kind}");
        let request = http::Request::get(group_path(api_version)).body(Vec::new()).map_err(|_| not_served())?;
        let group: Value = in_time(self.0.request(request)).await.map_err(|failure| match failure.code {
            Some(404) => not_served(),
            _ => format!("cannot look up {api_version}: {}", failure.cause),
        })?;
        let mut resources = group["resources"].as_array().into_iter().flatten().filter(|it| it["kind"] == kind);
        let found = resources.find_map(|resource| {
            let plural = resource["name"].as_str().filter(|name| !name.contains('/'))?;
            Some((plural.to_owned(), resource["namespaced"] == true))
        });
        found.ok_or_else(not_served)
    }

    /// Whether the server says that it does not serve this group and version. False if it does not say.
    pub async fn lacks(&self, api_version: &str) -> bool {
        in_time(self.0.list_api_group_resources(api_version)).await.is_err_and(|failure| failure.code == Some(404))
    }

    /// Those of whichever API server answers, as Prometheus reads them.
    pub(super) async fn metrics(&self) -> Result<String, NoMetrics> {
        let request =
            http::Request::get("/metrics").body(Vec::new()).map_err(|error| NoMetrics::Other(with_causes(&error)))?;
        in_time(self.0.request_text(request)).await.map_err(|failure| match failure.code {
            Some(403) => NoMetrics::Forbidden,
            _ => NoMetrics::Other(failure.cause.lines().next().unwrap_or_default().to_owned()),
        })
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum NoMetrics {
    #[error(
        "reading the API server's metrics is forbidden; add the RBAC rule {{nonResourceURLs: [/metrics], verbs: [get]}}"
    )]
    Forbidden,
    #[error("cannot read the API server's metrics: {0}")]
    Other(String),
}

async fn in_time<T>(request: impl Future<Output = Result<T, kube::Error>>) -> Result<T, Failure> {
    match tokio::time::timeout(REQUEST_TIMEOUT, request).await {
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(kube::Error::Api(status))) => Err(Failure { code: Some(status.code), cause: status.message }),
        Ok(Err(error)) => Err(Failure { code: None, cause: root_cause(&error) }),
        Err(_) => Err(Failure { code: None, cause: format!("no answer within {REQUEST_TIMEOUT:?}") }),
    }
}

struct Failure {
    code: Option<u16>,
    cause: String,
}

impl Failure {
    fn listing(self, Query { api_version, plural, namespace, .. }: Query<'_>) -> String {
        let place = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        match self.code {
            Some(403) => {
                format!("listing {plural}{place} is forbidden; add the RBAC rule {}", read_grant(api_version, plural))
            }
            _ => format!("cannot list {plural}{place}: {}", self.cause.lines().next().unwrap_or_default()),
        }
    }
}

/// The RBAC rule that allows reading a resource.
pub fn read_grant(api_version: &str, plural: &str) -> String {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    format!("{{apiGroups: [\"{group}\"], resources: [{plural}], verbs: [get, list, watch]}}")
}

pub fn group_path(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

/// First lines only: the rest of a parser's message would quote the kubeconfig, keys and all.
fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string) {
        let line = cause.lines().next().unwrap_or_default();
        if !text.contains(line) {
            text += if text.is_empty() { "" } else { ": " };
            text += line;
        }
    }
    text
}

/// The layers above it only name the libraries that it passed through.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
