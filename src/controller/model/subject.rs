//! What the controller keeps of a document or a run, beside its spec.

use std::collections::BTreeSet;

use crate::api::{Fact, OfUpgrade, Status, UpgradeRequests, document_id, is_upgrade_kind};

pub const RUN: &str = "UpgradeRun";

/// A document in the cluster, whether or not it compiles, or an UpgradeRun.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject {
    pub kind: &'static str,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    /// As `StoredDocument::gone`.
    pub gone: bool,
    /// Hashes of its reset annotations, each with the document's identity.
    pub resets: BTreeSet<String>,
    pub status: Status,
}

impl Subject {
    /// One that is gone is none.
    pub fn is_upgrade(&self) -> bool {
        is_upgrade_kind(self.kind) && !self.gone
    }

    pub fn is_run(&self) -> bool {
        self.kind == RUN
    }

    pub fn id(&self) -> String {
        document_id(self.kind, &self.name)
    }

    pub fn owns(&self, step: &(impl OfUpgrade + ?Sized)) -> bool {
        step.upgrade() == (self.kind, self.name.as_str())
    }
}

/// The upgrade `Kind/name`, unless it has been deleted.
pub fn upgrade_by_id<'a>(subjects: &'a [Subject], id: &str) -> Option<&'a Subject> {
    subjects.iter().find(|subject| subject.is_upgrade() && subject.id() == id)
}

/// When their targets were first seen. That is before any run begins, so it is in the statuses and not in the journal.
pub fn requests(subjects: &[Subject]) -> Fact<Vec<UpgradeRequests>> {
    let upgrades = subjects.iter().filter(|it| it.is_upgrade() && !it.status.requested.is_empty());
    let requests: Vec<_> = upgrades
        .map(|it| UpgradeRequests {
            kind: it.kind.to_owned(),
            name: it.name.clone(),
            targets: it.status.requested.clone(),
        })
        .collect();
    if requests.is_empty() { Fact::Absent } else { Fact::Known(requests) }
}
