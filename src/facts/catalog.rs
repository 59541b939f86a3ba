//! Which releases exist, and which Kubernetes minors each Talos minor supports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::api::{Minor, StepKind, Version};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub talos: BTreeMap<Minor, TalosLine>,
    /// Each minor's latest patch.
    pub kubernetes: BTreeMap<Minor, Version>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TalosLine {
    /// None until the minor has a final release.
    pub latest: Option<Version>,
    /// The oldest Kubernetes minor that it supports.
    pub min: Minor,
    /// The newest.
    pub max: Minor,
    /// The oldest patch from which a control plane may go to the next minor.
    #[serde(default, rename = "leaveFrom", skip_serializing_if = "Option::is_none")]
    pub leave_from: Option<Version>,
}

impl Catalog {
    pub fn built_in() -> Self {
        serde_json::from_str(include_str!("catalog.json")).expect("the built-in catalog is valid")
    }

    /// The latest patch of a minor, or else what to add to the inputs.
    pub fn latest(&self, kind: StepKind, line: Minor) -> Result<&Version, String> {
        match kind {
            StepKind::Talos => self.talos_line(line)?.latest.as_ref().ok_or_else(|| self.missing_talos(line)),
            _ => self.kubernetes.get(&line).ok_or_else(|| {
                missing(&format!("Kubernetes {line}"), &format!("kubernetes: [{{latest: v{line}.<patch>}}]"))
            }),
        }
    }

    /// A Talos minor's entry, or else what to add to the inputs.
    pub fn talos_line(&self, line: Minor) -> Result<&TalosLine, String> {
        self.talos.get(&line).ok_or_else(|| self.missing_talos(line))
    }

    /// The oldest Talos minor that supports a Kubernetes minor.
    pub fn oldest_talos_for(&self, kubernetes: Minor) -> Option<Minor> {
        self.talos.iter().find(|(_, talos)| (talos.min..=talos.max).contains(&kubernetes)).map(|(&line, _)| line)
    }

    fn missing_talos(&self, line: Minor) -> String {
        let (min, max) = match self.talos.get(&line) {
            Some(talos) => (talos.min.to_string(), talos.max.to_string()),
            None => ("<oldest>".to_owned(), "<newest>".to_owned()),
        };
        let entry = format!("talos: [{{latest: v{line}.<patch>, kubernetes: {{min: \"{min}\", max: \"{max}\"}}}}]");
        missing(&format!("Talos {line}"), &entry)
    }
}

fn missing(release: &str, entry: &str) -> String {
    format!(
        "The catalog has no release of {release}. Add it, from the release notes:\n\
         apiVersion: talgate.dev/v1alpha1\nkind: ReleaseCatalog\nmetadata: {{name: releases}}\nspec:\n  {entry}"
    )
}
