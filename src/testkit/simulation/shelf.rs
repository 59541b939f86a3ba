//! The documents as the API server holds them, with their statuses.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::wishes::Wishes;
use crate::controller::model::documents::{Stored, compile, digest};
use crate::controller::model::subject::Subject;
use crate::controller::model::view::Mistake;
use crate::policy::Program;

type Compiled = Result<Arc<Program>, Arc<[Mistake]>>;

#[derive(Clone)]
pub struct Documents {
    pub subjects: Vec<Subject>,
    pub program: Compiled,
}

pub struct Shelf {
    pub documents: Documents,
    /// What they were written from.
    pub wishes: Wishes,
    /// By digest. Compiling costs as much as many decisions.
    compiled: BTreeMap<String, Compiled>,
}

impl Shelf {
    pub fn new(wishes: &Wishes) -> Self {
        let documents = Documents { subjects: Vec::new(), program: Err([].into()) };
        let mut shelf = Self { documents, wishes: wishes.clone(), compiled: BTreeMap::new() };
        shelf.store(wishes.clone());
        shelf
    }

    pub fn store(&mut self, wishes: Wishes) {
        let read = |(kind, object)| {
            let mut stored = Stored::new(kind, &object);
            // The subject has it, and no program reads it.
            stored.annotations.remove("talgate.dev/reset");
            stored.subject.status = self.find(&stored.subject).map(|it| it.status.clone()).unwrap_or_default();
            Arc::new(stored)
        };
        let stored: Vec<_> = wishes.documents().into_iter().map(read).collect();
        let program = self.compiled.entry(digest(&stored)).or_insert_with(|| compile(&stored)).clone();
        assert_eq!(program.is_err(), wishes.policy.broken, "{:?}", program.err());
        self.documents = Documents { subjects: stored.iter().map(|it| it.subject.clone()).collect(), program };
        self.wishes = wishes;
    }

    pub fn find(&mut self, subject: &Subject) -> Option<&mut Subject> {
        self.documents.subjects.iter_mut().find(|it| it.uid == subject.uid)
    }
}
