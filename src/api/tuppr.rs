//! What one of tuppr's documents means to tuppr, in our own fields. The plan reads that, and `migrate` writes it.

use std::borrow::Cow;

use serde_json::json;

use super::{Document, TalosUpgradeSpec};

impl Document<TalosUpgradeSpec> {
    /// Its spec, as one of our documents would say it.
    pub fn meaning(&self) -> Cow<'_, TalosUpgradeSpec> {
        if self.tuppr { Cow::Owned(self.spec.translated()) } else { Cow::Borrowed(&self.spec) }
    }
}

impl TalosUpgradeSpec {
    /// The spec that says in a document of ours what this one says in one of tuppr's.
    pub fn translated(&self) -> Self {
        let mut spec = self.clone();
        // With either, tuppr drains the node itself. Otherwise talosctl does, and knows only `nodrain`.
        if spec.drain.enabled == Some(true) || spec.policy.wait_for_volume_detach {
            spec.policy.nodrain = false;
            spec.policy.volume_detach_timeout.get_or_insert_with(|| "2m".to_owned());
        } else {
            spec.drain.disable_eviction = false;
        }
        for hook in spec.hooks.pre.iter_mut().chain(&mut spec.hooks.post).filter(|hook| hook.tolerations.is_empty()) {
            hook.tolerations.push([("operator".to_owned(), json!("Exists"))].into_iter().collect());
        }
        spec
    }
}
