//! Which groups and kinds the API server serves.

use serde::Deserialize;

use super::api::Api;
use super::client::{Client, LONG_DEADLINE, get, group_path};
use super::error::{Access, Error, optional};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ApiGroup {
    preferred_version: GroupVersion,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GroupVersion {
    group_version: String,
}

#[derive(Deserialize)]
struct ApiResourceList {
    resources: Option<Vec<ApiResource>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiResource {
    /// The plural, or `plural/subresource`.
    name: String,
    kind: String,
    namespaced: bool,
}

impl Client {
    /// The objects of a kind, or None if it is not served. `namespace` means nothing for a kind that has none.
    pub async fn discover(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<Option<Api>, Error> {
        let served = self.resources(api_version).await?.and_then(|list| list.resources).unwrap_or_default();
        Ok(served.iter().find(|it| it.kind == kind && !it.name.contains('/')).map(|resource| {
            let all = self.dynamic(api_version, &resource.name);
            match namespace.filter(|_| resource.namespaced) {
                Some(namespace) => all.within(namespace),
                None => all,
            }
        }))
    }

    /// Whether the server says that it does not serve this group and version. False if it does not say.
    pub async fn lacks(&self, api_version: &str) -> bool {
        matches!(self.resources(api_version).await, Ok(None))
    }

    /// As `group/version`, or None if the group is not served.
    pub async fn preferred_version(&self, group: &str) -> Result<Option<String>, Error> {
        let group: Option<ApiGroup> = optional(self.send(get(&format!("/apis/{group}")), Access::Discovery).await)?;
        Ok(group.map(|group| group.preferred_version.group_version))
    }

    async fn resources(&self, api_version: &str) -> Result<Option<ApiResourceList>, Error> {
        optional(self.with_deadline(LONG_DEADLINE).send(get(&group_path(api_version)), Access::Discovery).await)
    }
}
