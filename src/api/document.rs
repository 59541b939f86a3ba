//! The set of documents that one plan is made from.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Diagnostic, GROUP, KubernetesUpgradeSpec, Origin, ReleaseCatalogSpec, StringMap, TUPPR_GROUP, TalosUpgradeSpec,
    UpgradePolicySpec,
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
}

#[derive(Clone, Debug, Default)]
pub struct Documents {
    pub talos_upgrades: Vec<Document<TalosUpgradeSpec>>,
    pub kubernetes_upgrades: Vec<Document<KubernetesUpgradeSpec>>,
    pub policies: Vec<Document<UpgradePolicySpec>>,
    pub catalogs: Vec<Document<ReleaseCatalogSpec>>,
}

impl Documents {
    pub fn count(&self) -> usize {
        self.talos_upgrades.len() + self.kubernetes_upgrades.len() + self.policies.len() + self.catalogs.len()
    }

    /// Adds an object of the cluster. One of another kind is passed over.
    pub fn add_object(
        &mut self,
        kind: &str,
        name: &str,
        annotations: StringMap,
        spec: &Value,
    ) -> Result<(), Diagnostic> {
        let origin = Origin::Object(format!("{kind}/{name}").into());
        let unread = Document { name: name.to_owned(), annotations, spec, origin };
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
        let Self { name, annotations, spec, origin } = self;
        let spec = Spec::deserialize(spec).map_err(|error| {
            let help = "correct it, or upgrade the controller if the CRDs are newer than it is";
            Diagnostic::error(error.to_string()).at(origin.locate("spec")).help(help)
        })?;
        Ok(Document { name, annotations, spec, origin })
    }
}

/// An object's annotations under our prefix or tuppr's.
pub fn our_annotations(object: &Value) -> StringMap {
    let all = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let ours =
        all.filter(|(key, _)| key.split_once('/').is_some_and(|(prefix, _)| [GROUP, TUPPR_GROUP].contains(&prefix)));
    ours.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}
