//! The set of documents that one plan is made from.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Diagnostic, GROUP, Halt, KubernetesUpgradeSpec, NextStep, Origin, ReleaseCatalogSpec, StepInFlight, StepKind,
    StringMap, TUPPR_GROUP, TalosUpgradeSpec, UpgradePolicySpec, ZONE_LABEL,
};

/// Each kind that people write, and its plural.
pub const DOCUMENT_KINDS: [(&str, &str); 4] = [
    ("TalosUpgrade", "talosupgrades"),
    ("KubernetesUpgrade", "kubernetesupgrades"),
    ("UpgradePolicy", "upgradepolicies"),
    ("ReleaseCatalog", "releasecatalogs"),
];

/// One document, from a file or from the cluster.
#[derive(Clone, Debug)]
pub struct Document<Spec> {
    pub name: String,
    pub annotations: StringMap,
    pub spec: Spec,
    pub origin: Origin,
    /// Whether it is of tuppr's group.
    pub tuppr: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Documents {
    pub talos_upgrades: Vec<Document<TalosUpgradeSpec>>,
    pub kubernetes_upgrades: Vec<Document<KubernetesUpgradeSpec>>,
    pub policies: Vec<Document<UpgradePolicySpec>>,
    pub catalogs: Vec<Document<ReleaseCatalogSpec>>,
}

/// An object of the cluster, whose spec has not been read yet.
pub struct StoredDocument<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub annotations: StringMap,
    pub spec: &'a Value,
    /// An upgrade that only a finalizer keeps. A policy or catalog is never gone: it holds for as long as it exists.
    pub gone: bool,
}

impl<'a> StoredDocument<'a> {
    pub fn new(kind: &'a str, object: &'a Value) -> Self {
        let metadata = &object["metadata"];
        Self {
            kind,
            name: metadata["name"].as_str().unwrap_or_default(),
            annotations: our_annotations(object),
            spec: &object["spec"],
            gone: is_upgrade_kind(kind) && !metadata["deletionTimestamp"].is_null(),
        }
    }
}

/// `Kind/name`, by which journals, statuses and messages name a document.
pub fn document_id(kind: &str, name: &str) -> String {
    format!("{kind}/{name}")
}

pub fn is_upgrade_kind(kind: &str) -> bool {
    matches!(kind, "TalosUpgrade" | "KubernetesUpgrade")
}

/// A step, planned or in flight.
pub trait OfUpgrade {
    /// The kind and the name of its upgrade. Upgrades of the two kinds may share a name.
    fn upgrade(&self) -> (&'static str, &str);

    fn upgrade_id(&self) -> String {
        let (kind, name) = self.upgrade();
        document_id(kind, name)
    }
}

impl OfUpgrade for NextStep {
    fn upgrade(&self) -> (&'static str, &str) {
        (StepKind::Kubelet.upgrade_kind(), &self.upgrade)
    }
}

impl OfUpgrade for Halt {
    fn upgrade(&self) -> (&'static str, &str) {
        (self.kind.upgrade_kind(), &self.upgrade)
    }
}

impl OfUpgrade for StepInFlight {
    fn upgrade(&self) -> (&'static str, &str) {
        (self.kind.upgrade_kind(), &self.upgrade)
    }
}

impl Documents {
    pub fn count(&self) -> usize {
        self.talos_upgrades.len() + self.kubernetes_upgrades.len() + self.policies.len() + self.catalogs.len()
    }

    /// Whether a selector or an expression may read the label or annotation `key`.
    pub fn may_read(&self, key: &str) -> bool {
        fn text<Spec: Serialize>(documents: &[Document<Spec>]) -> impl Iterator<Item = String> {
            documents.iter().map(|it| serde_json::to_string(&it.spec).expect("plain data has a JSON form"))
        }
        let mut spellings =
            vec![format!("\"{key}\""), format!("\"{key}\\"), format!("'{key}'"), format!(".{key}"), format!("?{key}")];
        spellings.extend((key == ZONE_LABEL).then(|| ".zone".to_owned()));
        let mut specs = text(&self.talos_upgrades).chain(text(&self.kubernetes_upgrades)).chain(text(&self.policies));
        is_our_key(key) || specs.any(|spec| spellings.iter().any(|spelling| spec.contains(spelling)))
    }

    /// The documents of a cluster that count, and what cannot be read of them.
    pub fn from_cluster<'a>(stored: impl IntoIterator<Item = StoredDocument<'a>>) -> (Self, Vec<Diagnostic>) {
        let mut documents = Self::default();
        let unreadable = stored.into_iter().filter(|it| !it.gone).filter_map(|it| documents.add(it).err()).collect();
        (documents, unreadable)
    }

    /// One of another kind is passed over.
    fn add(&mut self, stored: StoredDocument<'_>) -> Result<(), Diagnostic> {
        let StoredDocument { kind, name, annotations, spec, .. } = stored;
        let origin = Origin::Object(document_id(kind, name).into());
        let unread = Document { name: name.to_owned(), annotations, spec, origin, tuppr: false };
        match kind {
            "TalosUpgrade" => self.talos_upgrades.push(unread.read()?),
            "KubernetesUpgrade" => self.kubernetes_upgrades.push(unread.read()?),
            "UpgradePolicy" => self.policies.push(unread.read()?),
            "ReleaseCatalog" => self.catalogs.push(unread.read()?),
            _ => {}
        }
        Ok(())
    }
}

impl Document<&Value> {
    fn read<Spec: DeserializeOwned>(self) -> Result<Document<Spec>, Diagnostic> {
        let Self { name, annotations, spec, origin, tuppr } = self;
        let spec = Spec::deserialize(spec).map_err(|error| {
            let help = "correct it, or upgrade the controller if the CRDs are newer than it is";
            Diagnostic::error(error.to_string()).at(origin.locate("spec")).help(help)
        })?;
        Ok(Document { name, annotations, spec, origin, tuppr })
    }
}

/// An object's annotations under our prefix or tuppr's.
pub fn our_annotations(object: &Value) -> StringMap {
    let all = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let ours = all.filter(|(key, _)| is_our_key(key));
    ours.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

fn is_our_key(key: &str) -> bool {
    key.split_once('/').is_some_and(|(prefix, _)| [GROUP, TUPPR_GROUP].contains(&prefix))
}
