//! Creates the bootstrap manifests and the `resources` of the facts.

use std::collections::HashMap;

use ::kube::api::{ApiResource, GroupVersionKind};
use http::Method;
use serde_json::{Value, json};

use super::{Api, items, merge, text};
use crate::config::Config;
use crate::world::Node;
use crate::{Result, manifests};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// Owners and what others depend on. Everything else comes after.
const FIRST: [&str; 8] =
    ["Namespace", "CustomResourceDefinition", "CronJob", "Job", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"];
/// Copies of these would make the API server call addresses outside the sandbox, or clash with the simulator.
const NEVER: [&str; 4] = ["Node", "APIService", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"];

impl Api {
    /// Creates the objects that the config `before` did not have. Talos never updates one.
    pub async fn create_manifests(&self, node: &Node, before: Option<&Config>) -> Result {
        let objects = |config: &Config| -> Vec<Value> {
            manifests::bootstrap(config).iter().flat_map(|(_, objects)| items(objects)).cloned().collect()
        };
        let key = |it: &Value| json!([it["kind"], it["metadata"]["namespace"], it["metadata"]["name"]]);
        let known: Vec<_> = before.map(objects).iter().flatten().map(key).collect();
        let (wanted, applies) = node.read(|machine| (objects(&machine.config), machine.is_at_least(13)));
        for mut object in wanted.into_iter().filter(|object| !known.contains(&key(object))) {
            let collection = self.collection(&object).await?;
            let path = format!("{collection}/{}", object["metadata"]["name"].as_str().ok_or("one has no name")?);
            if !applies {
                self.send(Method::POST, &format!("{collection}?fieldManager=talos"), &object).await?;
            } else if self.get(&path).await?.is_none() {
                let mark = json!({"config.k8s.io/owning-inventory": "talos-bootstrap-manifests-inventory"});
                merge(&mut object, &json!({"metadata": {"annotations": mark}}));
                let path = format!("{path}?fieldManager=talos");
                self.send_as("application/apply-patch+yaml", Method::PATCH, &path, &object).await?;
            }
        }
        Ok(())
    }

    /// An object that cannot be created is a warning, since a rehearsal may not need it.
    pub async fn create_resources(&self, resources: &[Value]) {
        let mut resources: Vec<_> = resources.iter().collect();
        resources.sort_by_key(|object| FIRST.iter().position(|kind| object["kind"] == *kind).unwrap_or(FIRST.len()));
        let mut uids = HashMap::new();
        for object in resources {
            if let Err(error) = self.create_copy(object, &mut uids).await {
                eprintln!("warning: {} {} was not created: {error}", object["kind"], object["metadata"]["name"]);
            }
        }
    }

    /// `uids` has those of the copies so far, by namespace, kind and name.
    async fn create_copy(&self, original: &Value, uids: &mut HashMap<String, Value>) -> Result {
        if NEVER.contains(&text(&original["kind"])) || original["spec"]["conversion"]["strategy"] == "Webhook" {
            return Err("the sandbox does not copy such objects".into());
        }
        let metadata = &original["metadata"];
        let name = metadata["name"].as_str().ok_or("it has no name")?;
        let key = |kind: &Value, name: &Value| format!("{}/{kind}/{name}", metadata["namespace"]);
        // The garbage collector would delete an object whose owner is missing.
        let owners = items(&metadata["ownerReferences"]).filter_map(|owner| {
            let (mut owner, uid) = (owner.clone(), uids.get(&key(&owner["kind"], &owner["name"]))?);
            owner["uid"] = uid.clone();
            Some(owner)
        });
        let mut object = original.clone();
        object["metadata"] = json!({
            "name": name, "namespace": metadata["namespace"], "labels": metadata["labels"],
            "annotations": metadata["annotations"], "ownerReferences": owners.collect::<Vec<_>>(),
        });
        if let Some(namespace) = metadata["namespace"].as_str() {
            self.send(Method::POST, "/api/v1/namespaces", &json!({"metadata": {"name": namespace}})).await?;
        }
        let collection = self.collection(&object).await?;
        let created = self.send(Method::POST, &collection, &object).await?.ok_or("it exists already")?;
        uids.insert(key(&original["kind"], &metadata["name"]), created["metadata"]["uid"].clone());
        if original["kind"] == "CustomResourceDefinition" {
            self.until_served(&created).await?;
        } else if !original["status"].is_null() {
            let patch = json!({"status": original["status"]});
            self.send(Method::PATCH, &format!("{collection}/{name}/status"), &patch).await?;
        }
        Ok(())
    }

    /// Where objects of this kind are created. An unknown kind gets a definition that accepts anything.
    async fn collection(&self, object: &Value) -> Result<String> {
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let base = format!("/{}/{api_version}", if group.is_empty() { "api" } else { "apis" });
        let namespace = object["metadata"]["namespace"].as_str();
        let served = self.get(&base).await?.unwrap_or_default();
        let known =
            items(&served["resources"]).find(|entry| entry["kind"] == kind && !text(&entry["name"]).contains('/'));
        let (plural, namespaced) = match known {
            Some(entry) => (text(&entry["name"]).to_owned(), entry["namespaced"] == true),
            None => (
                self.define(GroupVersionKind::gvk(group, version, kind), namespace.is_some()).await?,
                namespace.is_some(),
            ),
        };
        let scope = if namespaced { format!("/namespaces/{}", namespace.unwrap_or("default")) } else { String::new() };
        Ok(format!("{base}{scope}/{plural}"))
    }

    async fn define(&self, kind: GroupVersionKind, namespaced: bool) -> Result<String> {
        let plural = ApiResource::from_gvk(&kind).plural;
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "metadata": {
                "name": format!("{plural}.{}", kind.group),
                "annotations": {"api-approved.kubernetes.io": "unapproved, made up by the sandbox"},
            },
            "spec": {
                "group": kind.group,
                "scope": if namespaced { "Namespaced" } else { "Cluster" },
                "names": {"kind": kind.kind, "plural": plural},
                "versions": [{"name": kind.version, "served": true, "storage": true, "schema": schema}],
            },
        });
        self.send(Method::POST, DEFINITIONS, &definition).await?.ok_or("its kind exists in another version")?;
        self.until_served(&definition).await?;
        Ok(plural)
    }

    async fn until_served(&self, definition: &Value) -> Result {
        let spec = &definition["spec"];
        for version in items(&spec["versions"]).filter(|version| version["served"] == true) {
            let listed =
                |served: &Value| items(&served["resources"]).any(|entry| entry["name"] == spec["names"]["plural"]);
            self.wait_for(&format!("/apis/{}/{}", text(&spec["group"]), text(&version["name"])), listed).await?;
        }
        Ok(())
    }
}
