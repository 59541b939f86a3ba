//! Applies Talos's bootstrap manifests. Talos creates those objects once and never updates them, so this is what
//! moves kube-proxy. They may be Secrets, or part of the machine config: nothing here quotes one.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::component::{PROXY_MANIFEST, version_of};
use super::interrupt::{Interrupt, Tick};
use super::machine::has_lifecycle_api;
use super::step::{Polling, StepRunner};
use super::{KubeError, NodeState, Objects};
use crate::api::FailureReason;
use crate::report::words::fold;

/// From Talos 1.13. With this, talosctl takes an object as its own. Talos adds such objects to the inventory by itself.
const INVENTORY: (&str, &str) = ("config.k8s.io/owning-inventory", "talos-bootstrap-manifests-inventory");
/// Where other tools mark what they manage.
const OWNERS: [(&str, &str); 5] = [
    ("annotations", "meta.helm.sh/release-name"),
    ("annotations", "argocd.argoproj.io/tracking-id"),
    ("labels", "argocd.argoproj.io/instance"),
    ("labels", "kustomize.toolkit.fluxcd.io/name"),
    ("labels", "helm.toolkit.fluxcd.io/name"),
];

impl StepRunner<'_> {
    pub async fn sync_manifests(&mut self, node: &NodeState) -> Tick {
        // A rollout can take hours, and the reads here are large.
        self.polling = Polling::Usual;
        let permit = self.followers()?;
        let manifests = self.ports.talos.manifests(node.talos()?).await?;
        let own = manifests.iter().filter(|manifest| manifest.id == PROXY_MANIFEST).flat_map(|manifest| &manifest.spec);
        let proxy = own.into_iter().find(|object| object["kind"] == "DaemonSet");
        if manifests.is_empty() || proxy.is_some_and(|proxy| !self.is_moved(proxy)) {
            return Err(stuck("Talos to render the manifests anew".into()));
        }
        let admin = self.ports.kubernetes.as_admin(&self.ports.talos.admin_kubeconfig(node.talos()?).await?)?;
        let has_inventory = has_lifecycle_api(&self.ports.talos.machine(node.talos()?).await?.version);
        let mut objects: Vec<_> = manifests.iter().flat_map(|manifest| &manifest.spec).collect();
        objects.sort_by_key(|object| rank(object));
        let (mut refused, mut checked_at) = (Vec::new(), None);
        for object in objects {
            let key = format!("{} {}", describe(object), object["metadata"]["name"]);
            if self.cache.finished.contains(&key) {
                continue;
            }
            let at = match checked_at.filter(|&at| self.require_fresh(at).is_ok()) {
                Some(at) => at,
                None => *checked_at.insert(self.recheck_followers().await?),
            };
            let synced = match to_apply(&*admin, object, has_inventory).await {
                Ok(Some(manifest)) => {
                    // Should two replicas both lead, the other may have ended this step.
                    self.confirm_journal().await?;
                    self.may_act().await;
                    self.require_fresh(at)?;
                    admin.apply(permit, &manifest).await
                }
                left_alone => left_alone.map(drop),
            };
            match synced {
                Ok(()) => drop(self.cache.finished.insert(key)),
                Err(away @ KubeError::Away(_)) => return Err(away.into()),
                Err(error) => refused.push(format!("{} ({error})", describe(object))),
            }
        }
        if !refused.is_empty() {
            return Err(stuck(format!("the API server to accept {}", fold(&refused, 3))));
        }
        if let Some(proxy) = proxy {
            self.await_rollout(&*admin, proxy).await?;
        }
        // Whatever the next plan would still see behind, it would take this step again for.
        let (to, pods) = (&self.step.to, self.ports.kubernetes.components(None).await?);
        let behind = pods.iter().filter(|pod| pod.version.known().is_some_and(|version| version < to));
        let behind: Vec<_> = behind.map(|pod| format!("{} on {}", pod.name, pod.node)).collect();
        Err(if behind.is_empty() { Interrupt::Done } else { stuck(format!("{} to reach {to}", fold(&behind, 3))) })
    }

    fn is_moved(&self, proxy: &Value) -> bool {
        let image = proxy["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
        image.and_then(version_of).as_ref() == Some(&self.step.to)
    }

    async fn await_rollout(&mut self, admin: &dyn Objects, proxy: &Value) -> Tick {
        let Some(live) = admin.get(proxy).await?.filter(|live| !is_taken_over(live)) else {
            return Ok(());
        };
        // Kubernetes leaves out a count of zero.
        let count = |field: &str| live["status"][field].as_u64().unwrap_or(0);
        if live["metadata"]["generation"].as_u64() > Some(count("observedGeneration")) {
            return Err(stuck("kube-proxy's rollout to begin".into()));
        }
        let (updated, desired) = (count("updatedNumberScheduled"), count("desiredNumberScheduled"));
        // Its length grows with the cluster, so only standing still counts against the timeout.
        if updated > self.cache.updated_proxies {
            self.cache.updated_proxies = updated;
            self.restart_timeout();
        }
        match updated.min(count("numberAvailable")) {
            running if running >= desired => Ok(()),
            running => Err(stuck(format!("kube-proxy's rollout ({running} of {desired} pods)"))),
        }
    }
}

/// None if its object is another tool's.
async fn to_apply(admin: &dyn Objects, manifest: &Value, has_inventory: bool) -> Result<Option<Value>, KubeError> {
    if admin.get(manifest).await?.is_some_and(|live| is_taken_over(&live)) {
        tracing::info!(object = describe(manifest), "another tool manages this bootstrap manifest's object");
        return Ok(None);
    }
    let mut manifest = manifest.clone();
    encode_string_data(&mut manifest);
    if has_inventory {
        add_to_inventory(&mut manifest);
    }
    Ok(Some(manifest))
}

fn stuck(what: String) -> Interrupt {
    Interrupt::Wait(FailureReason::ManifestsFailed, what)
}

fn add_to_inventory(manifest: &mut Value) {
    let metadata = manifest.get_mut("metadata").and_then(Value::as_object_mut);
    let annotations = metadata.map(|metadata| metadata.entry("annotations").or_insert(Value::Null));
    if let Some(annotations) = annotations.filter(|it| it.is_null() || it.is_object()) {
        annotations[INVENTORY.0] = INVENTORY.1.into();
    }
}

/// The API server does not track keys that are applied as `stringData`, so one that is later removed would stay.
fn encode_string_data(manifest: &mut Value) {
    let is_secret = manifest["apiVersion"] == "v1" && manifest["kind"] == "Secret";
    let encode = |(key, value): (&String, &Value)| Some((key.clone(), BASE64_STANDARD.encode(value.as_str()?)));
    let encoded =
        manifest["stringData"].as_object().and_then(|keys| keys.iter().map(encode).collect::<Option<Vec<_>>>());
    // Anything malformed is left for the API server to refuse.
    let Some(encoded) = encoded.filter(|_| is_secret && (manifest["data"].is_null() || manifest["data"].is_object()))
    else {
        return;
    };
    encoded.into_iter().for_each(|(key, value)| manifest["data"][key] = value.into());
    manifest.as_object_mut().map(|fields| fields.remove("stringData"));
}

/// What others need comes first.
fn rank(object: &Value) -> u8 {
    match object["kind"].as_str() {
        Some("Namespace") => 0,
        Some("CustomResourceDefinition") => 1,
        Some("ConfigMap" | "Secret" | "ServiceAccount") => 2,
        _ => 3,
    }
}

/// Clusters are often bootstrapped with a CNI or Flux that Git then takes over. The stale manifest would downgrade it.
fn is_taken_over(live: &Value) -> bool {
    let metadata = &live["metadata"];
    // Before 3.0, Argo CD's only mark is a label that any chart may set, so its field manager must tell.
    let mut managers =
        metadata["managedFields"].as_array().into_iter().flatten().filter_map(|it| it["manager"].as_str());
    OWNERS.iter().any(|(marks, key)| !metadata[marks][key].is_null())
        || managers.any(|manager| manager.starts_with("argocd-"))
        || metadata["annotations"][INVENTORY.0].as_str().is_some_and(|inventory| inventory != INVENTORY.1)
}

fn describe(object: &Value) -> String {
    let field = |name: &str| object["metadata"][name].as_str();
    let kind = object["kind"].as_str().unwrap_or("object");
    // The bootstrap token's Secret is named after half of the token.
    let name = field("name").filter(|_| kind != "Secret").unwrap_or("*");
    field("namespace").map_or_else(|| format!("{kind} {name}"), |namespace| format!("{kind} {namespace}/{name}"))
}
