//! Documents as the cluster stores them, compiled. One that cannot be read hides no other.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::ports::{Mistake, Subject};
use crate::api::{Diagnostic, Documents, Location, StringMap, our_annotations};
use crate::policy::{self, Program, hash};

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub subject: Subject,
    pub annotations: StringMap,
    pub spec: Value,
}

impl Stored {
    pub fn new(kind: &'static str, object: &Value) -> Self {
        let metadata = &object["metadata"];
        let text = |field: &str| metadata[field].as_str().unwrap_or_default().to_owned();
        let annotations = our_annotations(object);
        let name = text("name");
        let resets = annotations.iter().filter(|(key, _)| key.ends_with("/reset") && kind.ends_with("Upgrade"));
        let subject = Subject {
            kind,
            uid: text("uid"),
            generation: metadata["generation"].as_i64().unwrap_or(0),
            resets: resets.map(|reset| hash(&(kind, &name, reset))).collect(),
            // A status that cannot be read is simply written again.
            status: Deserialize::deserialize(&object["status"]).unwrap_or_default(),
            name,
        };
        Self { subject, annotations, spec: object["spec"].clone() }
    }
}

/// Equal for documents that compile alike.
pub fn digest(stored: &[Arc<Stored>]) -> String {
    hash(&stored.iter().map(|it| (it.subject.id(), &it.annotations, &it.spec)).collect::<Vec<_>>())
}

pub fn compile(stored: &[Arc<Stored>]) -> Result<Arc<Program>, Arc<[Mistake]>> {
    let mut documents = Documents::default();
    let read = stored
        .iter()
        .map(|it| documents.add_object(it.subject.kind, &it.subject.name, it.annotations.clone(), &it.spec));
    let unreadable: Vec<_> = read.filter_map(Result::err).collect();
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
    Mistake {
        document,
        message: format!("{}{}{}.", place.unwrap_or_default(), diagnostic.message, help.unwrap_or_default()),
    }
}
