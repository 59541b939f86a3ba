//! The set of documents that one plan is made from.

use super::{KubernetesUpgradeSpec, Origin, ReleaseCatalogSpec, StringMap, TalosUpgradeSpec, UpgradePolicySpec};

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
}
