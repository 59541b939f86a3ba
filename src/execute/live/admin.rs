//! Reads and applies objects of any kind, as the cluster's admin.

use http::Request;
use kube::api::{Patch, PatchParams};
use kube::config::{AuthInfo, Kubeconfig};
use serde_json::{Value, json};

use super::objects::{items, text};
use super::requests::{Fault, Requests, at};
use crate::execute::{KubeError, Objects};
use crate::plan::Permit;
use crate::talos::AdminKubeconfig;

/// talosctl's, so that either tool can follow the other.
const MANIFEST_MANAGER: &str = "talos";
/// Up to 1.12, Talos creates the objects and talosctl replaces them.
const EARLIER_MANAGERS: [&str; 2] = [MANIFEST_MANAGER, "talosctl"];

pub struct Admin(Requests);

impl Admin {
    /// Takes only the credential. The kubeconfig's server is often a VIP or a name that a pod cannot reach.
    pub fn connect(own: &kube::Config, kubeconfig: &AdminKubeconfig) -> Option<Self> {
        let user = Kubeconfig::from_yaml(&kubeconfig.0).ok()?.auth_infos.into_iter().next()?.auth_info?;
        let AuthInfo { client_certificate_data, client_key_data, token, .. } = user;
        let mut config = own.clone();
        config.auth_info = AuthInfo { client_certificate_data, client_key_data, token, ..AuthInfo::default() };
        Some(Self(Requests(config.try_into().ok()?)))
    }

    /// Where objects like this one are served. `None` if their kind is not.
    async fn collection(&self, manifest: &Value) -> Result<Option<kube::core::Request>, Fault> {
        let version = text(&manifest["apiVersion"]);
        let root = if version.contains('/') { format!("/apis/{version}") } else { format!("/api/{version}") };
        let request = Request::get(&root).body(Vec::new()).map_err(kube::core::request::Error::BuildRequest);
        let served = self.0.find(request).await?.unwrap_or_default();
        let is_it = |it: &&Value| it["kind"] == manifest["kind"] && !text(&it["name"]).contains('/');
        Ok(items(&served["resources"]).iter().find(is_it).map(|resource| {
            let namespace = manifest["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or("default");
            let scope = if resource["namespaced"] == true { format!("/namespaces/{namespace}") } else { String::new() };
            at(&format!("{root}{scope}/{}", text(&resource["name"])))
        }))
    }
}

#[tonic::async_trait]
impl Objects for Admin {
    async fn get(&self, manifest: &Value) -> Result<Option<Value>, KubeError> {
        let Some(collection) = self.collection(manifest).await.map_err(Fault::withheld)? else { return Ok(None) };
        let request = collection.get(text(&manifest["metadata"]["name"]), &Default::default());
        self.0.find(request).await.map_err(Fault::withheld)
    }

    async fn apply(&self, _: &Permit, manifest: &Value) -> Result<(), KubeError> {
        let collection = self.collection(manifest).await.map_err(Fault::withheld)?;
        let collection = collection.ok_or_else(|| KubeError::Refused("its kind is not served".into()))?;
        let name = text(&manifest["metadata"]["name"]);
        let live = self.0.find(collection.get(name, &Default::default())).await.map_err(Fault::withheld)?;
        if let Some(patch) = live.and_then(|live| adopt_fields(&live)) {
            let request = collection.patch(name, &PatchParams::default(), &Patch::Merge(patch));
            self.0.send(request).await.map_err(Fault::withheld)?;
        }
        let params = PatchParams::apply(MANIFEST_MANAGER).force();
        self.0.send(collection.patch(name, &params, &Patch::Apply(manifest))).await.map(drop).map_err(Fault::withheld)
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
