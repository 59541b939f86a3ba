//! Documents as the cluster stores them, compiled. One that cannot be read hides no other.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::subject::{RUN, Subject};
use super::view::Mistake;
use crate::api::{Diagnostic, Documents, Location, StoredDocument, StringMap, Suspension, is_upgrade_kind};
use crate::policy::{self, Program, hash};

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub subject: Subject,
    pub annotations: StringMap,
    pub spec: Value,
}

impl Stored {
    pub fn new(kind: &'static str, object: &Value) -> Self {
        let StoredDocument { name, annotations, spec, gone, .. } = StoredDocument::new(kind, object);
        let metadata = &object["metadata"];
        let takes_resets = is_upgrade_kind(kind) || kind == RUN;
        let resets = annotations.iter().filter(|(key, _)| key.ends_with("/reset") && takes_resets);
        let subject = Subject {
            kind,
            name: name.to_owned(),
            uid: metadata["uid"].as_str().unwrap_or_default().to_owned(),
            generation: metadata["generation"].as_i64().unwrap_or(0),
            gone,
            resets: resets.map(|reset| hash(&(kind, name, reset))).collect(),
            // A status that cannot be read is simply written again.
            status: Deserialize::deserialize(&object["status"]).unwrap_or_default(),
        };
        Self { subject, annotations, spec: spec.clone() }
    }

    pub fn is_suspended(&self) -> bool {
        Suspension::of(self.spec["suspend"] == true, &self.annotations).is_some()
    }

    fn document(&self) -> StoredDocument<'_> {
        let Subject { kind, name, gone, .. } = &self.subject;
        StoredDocument { kind, name, annotations: self.annotations.clone(), spec: &self.spec, gone: *gone }
    }
}

/// Equal for documents that compile alike.
pub fn digest(stored: &[Arc<Stored>]) -> String {
    hash(&stored.iter().map(|it| (it.subject.id(), it.subject.gone, &it.annotations, &it.spec)).collect::<Vec<_>>())
}

pub fn compile(stored: &[Arc<Stored>]) -> Result<Arc<Program>, Arc<[Mistake]>> {
    let (documents, unreadable) = Documents::from_cluster(stored.iter().map(|it| it.document()));
    match policy::compile(&documents) {
        (Some(program), _) if unreadable.is_empty() => Ok(Arc::new(program)),
        (_, diagnostics) => {
            Err(unreadable.iter().chain(&diagnostics).filter(|it| it.is_error()).map(mistake).collect())
        }
    }
}

fn mistake(diagnostic: &Diagnostic) -> Mistake {
    let document = match &diagnostic.location {
        Some(Location::Object { object, .. }) => object.to_string(),
        _ => String::new(),
    };
    let place = diagnostic.location.as_ref().map(|location| format!("{}: ", location.position()));
    let help = diagnostic.help.as_ref().map(|help| format!("; {help}"));
    let text = format!("{}{}{}", place.unwrap_or_default(), diagnostic.message, help.unwrap_or_default());
    Mistake { document, message: if text.ends_with('?') { text } else { text + "." } }
}
