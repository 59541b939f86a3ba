//! Reads and applies objects of any kind, as the cluster's admin.

use kube::api::Patch;
use kube::config::{AuthInfo, Kubeconfig};
use serde_json::{Value, json};

use super::error::withheld;
use super::objects::{items, text};
use crate::execute::{KubeError, Objects};
use crate::kubernetes::{Api, Client};
use crate::permitted::PermittedFollowers;
use crate::talos::AdminKubeconfig;

/// talosctl's, so that either tool can follow the other.
const MANIFEST_MANAGER: &str = "talos";
/// Up to 1.12, Talos creates the objects and talosctl replaces them.
const EARLIER_MANAGERS: [&str; 2] = [MANIFEST_MANAGER, "talosctl"];

pub struct Admin(Client);

impl Admin {
    /// Takes only the credential. The kubeconfig's server is often a VIP or a name that a pod cannot reach.
    pub fn connect(own: &kube::Config, kubeconfig: &AdminKubeconfig) -> Option<Self> {
        let user = Kubeconfig::from_yaml(&kubeconfig.0).ok()?.auth_infos.into_iter().next()?.auth_info?;
        let AuthInfo { client_certificate_data, client_key_data, token, .. } = user;
        let mut config = own.clone();
        config.auth_info = AuthInfo { client_certificate_data, client_key_data, token, ..AuthInfo::default() };
        Client::unlimited(config).ok().map(Self)
    }

    /// Where objects like this one are served. `None` if their kind is not.
    async fn collection(&self, manifest: &Value) -> Result<Option<Api>, KubeError> {
        let namespace = manifest["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or("default");
        self.0.discover(text(&manifest["apiVersion"]), text(&manifest["kind"]), Some(namespace)).await.map_err(withheld)
    }
}

#[tonic::async_trait]
impl Objects for Admin {
    async fn get(&self, manifest: &Value) -> Result<Option<Value>, KubeError> {
        let Some(collection) = self.collection(manifest).await? else { return Ok(None) };
        collection.find(text(&manifest["metadata"]["name"])).await.map_err(withheld)
    }

    async fn apply(&self, _: PermittedFollowers<'_>, manifest: &Value) -> Result<(), KubeError> {
        let collection = self.collection(manifest).await?;
        let collection = collection.ok_or_else(|| KubeError::Refused("its kind is not served".into()))?;
        let name = text(&manifest["metadata"]["name"]);
        let live = collection.find(name).await.map_err(withheld)?;
        if let Some(patch) = live.and_then(|live| adopt_fields(&live)) {
            collection.patch(name, None, Patch::Merge(&patch)).await.map_err(withheld)?;
        }
        collection.patch(name, Some(MANIFEST_MANAGER), Patch::Apply(manifest)).await.map(drop).map_err(withheld)
    }
}

/// An apply removes only the fields that an earlier apply set. This patch makes those that Talos and talosctl wrote in
/// other ways count as applied. `None`: there are none.
fn adopt_fields(live: &Value) -> Option<Value> {
    let entries = items(&live["metadata"]["managedFields"]);
    let is_ours = |entry: &&Value| {
        EARLIER_MANAGERS.contains(&text(&entry["manager"]))
            && entry["subresource"].is_null()
            && entry["apiVersion"] == live["apiVersion"]
    };
    let (ours, mut others): (Vec<_>, Vec<_>) = entries.iter().partition(is_ours);
    let mut adopted = (*ours.iter().find(|entry| entry["operation"] == "Update")?).clone();
    (adopted["manager"], adopted["operation"]) = (MANIFEST_MANAGER.into(), "Apply".into());
    ours.iter().for_each(|entry| unite(&mut adopted["fieldsV1"], &entry["fieldsV1"]));
    others.push(&adopted);
    Some(json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": others}}))
}

/// Both are trees of field names.
fn unite(fields: &mut Value, more: &Value) {
    let Some(fields) = fields.as_object_mut() else { return };
    for (name, inner) in more.as_object().into_iter().flatten() {
        unite(fields.entry(name).or_insert(json!({})), inner);
    }
}
