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

    /// The latest patch of a minor.
    pub fn latest(&self, kind: StepKind, line: Minor) -> Result<&Version, MissingRelease> {
        match kind {
            StepKind::Talos => {
                let TalosLine { latest, min, max, .. } = self.talos_line(line)?;
                latest.as_ref().ok_or(MissingRelease::Talos { line, supports: Some((*min, *max)) })
            }
            StepKind::ControlPlane | StepKind::Kubelet => {
                self.kubernetes.get(&line).ok_or(MissingRelease::Kubernetes { line })
            }
        }
    }

    pub fn talos_line(&self, line: Minor) -> Result<&TalosLine, MissingRelease> {
        self.talos.get(&line).ok_or(MissingRelease::Talos { line, supports: None })
    }

    /// The oldest Talos minor that supports a Kubernetes minor.
    pub fn oldest_talos_for(&self, kubernetes: Minor) -> Option<Minor> {
        self.talos.iter().find(|(_, talos)| (talos.min..=talos.max).contains(&kubernetes)).map(|(&line, _)| line)
    }
}

/// A minor of which the catalog has no release. The message says what to add to the inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MissingRelease {
    #[error("{}", missing_talos(*.line, *.supports))]
    Talos {
        line: Minor,
        /// The oldest and newest Kubernetes minor, if the catalog has them.
        supports: Option<(Minor, Minor)>,
    },
    #[error("{}", missing_kubernetes(*.line))]
    Kubernetes { line: Minor },
}

fn missing_talos(line: Minor, supports: Option<(Minor, Minor)>) -> String {
    let (min, max) = match supports {
        Some((min, max)) => (min.to_string(), max.to_string()),
        None => ("<oldest>".to_owned(), "<newest>".to_owned()),
    };
    let entry = format!("talos: [{{latest: v{line}.<patch>, kubernetes: {{min: \"{min}\", max: \"{max}\"}}}}]");
    missing(&format!("Talos {line}"), &entry)
}

fn missing_kubernetes(line: Minor) -> String {
    missing(&format!("Kubernetes {line}"), &format!("kubernetes: [{{latest: v{line}.<patch>}}]"))
}

fn missing(release: &str, entry: &str) -> String {
    format!(
        "The catalog has no release of {release}. Add it, from the release notes:\n\
         apiVersion: talgate.dev/v1alpha1\nkind: ReleaseCatalog\nmetadata: {{name: releases}}\nspec:\n  {entry}"
    )
}
