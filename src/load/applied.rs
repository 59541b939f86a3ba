//! Documents as they would be applied: already built, and with their variables filled in.

use std::sync::Arc;

use super::Variables;
use super::documents::Loader;
use super::tree::Tree;
use crate::api::{Diagnostic, Document, Documents, Location, Origin, SourceFile};

/// Each value has the type that Kubernetes would see. `${NAME}` stands for what is not known, and `$${` for `${`.
pub struct Applied(Loader<'static>);

impl Default for Applied {
    fn default() -> Self {
        static NONE: Variables = Variables::new();
        let mut loader = Loader::new(&NONE);
        loader.is_applied = true;
        Self(loader)
    }
}

impl Applied {
    /// The values of `tree` come from several files, so the start of each one's `bytes` is an index into `places`.
    pub fn add(&mut self, tree: &Tree<'_>, places: &[Location]) -> Vec<Diagnostic> {
        self.0.object(&SourceFile::new("", ""), tree);
        let documents = &mut self.0.documents;
        place_last(&mut documents.talos_upgrades, places);
        place_last(&mut documents.kubernetes_upgrades, places);
        place_last(&mut documents.policies, places);
        place_last(&mut documents.catalogs, places);
        let mut diagnostics = std::mem::take(&mut self.0.diagnostics);
        for diagnostic in &mut diagnostics {
            if let Some(Location::File { bytes, .. }) = &diagnostic.location {
                diagnostic.location = places.get(bytes.start).cloned();
            }
        }
        diagnostics
    }

    pub fn documents(self) -> Documents {
        self.0.documents
    }
}

fn place_last<Spec>(documents: &mut [Document<Spec>], places: &[Location]) {
    if let Some(Document { origin, .. }) = documents.last_mut()
        && let Origin::File { values, .. } = origin
    {
        let placed = values.iter().filter_map(|(path, bytes)| Some((path.clone(), places.get(bytes.start)?.clone())));
        *origin = Origin::Built { whole: places[0].clone(), values: Arc::new(placed.collect()) };
    }
}
