//! What an admission request would change.

use serde_json::{Value, json};

use crate::api::{
    GROUP, StoredDocument, TUPPR_GROUP, Version, annotation, document_id, is_upgrade_kind, our_annotations,
};

/// With the value `Warn` on one of our upgrades, a denied plan is a warning. The controller still refuses it.
pub const WARN_ONLY: &str = "talgate.dev/admission";

pub struct DocumentChange {
    pub object: Value,
    old: Option<Value>,
    /// tuppr will carry it out, not talgate.
    pub tuppr: bool,
}

impl DocumentChange {
    /// None if the request changes nothing that a plan reads, as with a deletion, a status or a finalizer.
    pub fn of(request: &Value) -> Option<Self> {
        let tuppr = request["kind"]["group"] == TUPPR_GROUP;
        let object = &request["object"];
        let old = Some(&request["oldObject"]).filter(|old| old.is_object());
        let reviewed = (tuppr || request["kind"]["group"] == GROUP)
            && (request["operation"] == "CREATE" || request["operation"] == "UPDATE")
            && request["subResource"].as_str().is_none_or(str::is_empty)
            && object.is_object()
            && !stored(object).gone
            && old.is_none_or(|old| old["spec"] != object["spec"] || our_annotations(old) != our_annotations(object));
        let object = if tuppr { only_target(object) } else { object.clone() };
        reviewed.then(|| Self { object, old: old.cloned(), tuppr })
    }

    /// Only a new target or goal, or the new spec of a policy or catalog, can be refused. A suspension never is.
    pub fn may_be_refused(&self) -> bool {
        let old = self.old.as_ref();
        if !is_upgrade(&self.object) {
            return old.is_none_or(|old| old["spec"] != self.object["spec"]);
        }
        let suspends = is_suspended(&self.object) && !old.is_some_and(is_suspended);
        !suspends && old.is_none_or(|old| target(old) != target(&self.object) || has_new_goal(old, &self.object))
    }

    /// Nothing checks tuppr's upgrades after admission, so they cannot opt out.
    pub fn only_warns_of_denial(&self) -> bool {
        !self.tuppr && self.object["metadata"]["annotations"][WARN_ONLY] == "Warn"
    }
}

pub fn stored(object: &Value) -> StoredDocument<'_> {
    StoredDocument::new(object["kind"].as_str().unwrap_or_default(), object)
}

pub fn is_upgrade(object: &Value) -> bool {
    is_upgrade_kind(stored(object).kind)
}

pub fn id(object: &Value) -> String {
    let StoredDocument { kind, name, .. } = stored(object);
    document_id(kind, name)
}

fn is_suspended(object: &Value) -> bool {
    object["spec"]["suspend"] == true || annotation(&our_annotations(object), "suspend").is_some()
}

fn target_field(object: &Value) -> &'static str {
    if object["kind"] == "TalosUpgrade" { "talos" } else { "kubernetes" }
}

/// Parsed, so that adding a `v` is no new target.
fn target(object: &Value) -> Result<Version, &Value> {
    let written = &object["spec"][target_field(object)]["version"];
    written.as_str().and_then(|text| text.parse().ok()).ok_or(written)
}

/// Taking a schematic or a reboot back asks for nothing.
fn has_new_goal(old: &Value, new: &Value) -> bool {
    let (old, new) = (&old["spec"]["talos"], &new["spec"]["talos"]);
    ["schematic", "rebootAfter"].into_iter().any(|field| !new[field].is_null() && new[field] != old[field])
}

/// The rest of a tuppr document is tuppr's to check, and may have fields that are newer than this talgate.
fn only_target(object: &Value) -> Value {
    let (field, stated) = (target_field(object), &object["spec"]);
    let mut spec = json!({field: {"version": stated[field]["version"]}});
    if !stated["nodeSelector"].is_null() {
        spec["nodeSelector"] = stated["nodeSelector"].clone();
    }
    json!({"kind": object["kind"], "metadata": object["metadata"], "spec": spec})
}
