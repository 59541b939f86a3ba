//! Writes out what a `TalosUpgrade` means to tuppr, where the same words would mean something else in ours.

use super::edits::Editor;
use crate::api::TalosUpgradeSpec;
use crate::load::differences::{entries, values};
use crate::load::tree::Tree;

/// Together they decide whether, and how, tuppr drains.
const DRAIN_SETTINGS: [&str; 4] =
    ["policy.nodrain", "policy.waitForVolumeDetach", "drain.enabled", "drain.disableEviction"];

/// Edits the document until it says `old.translated()`. Gives each change, and each doubt, with its offset.
pub fn keep(editor: &mut Editor<'_>, document: &Tree<'_>, old: &TalosUpgradeSpec) -> Vec<(usize, String)> {
    let new = old.translated();
    let mut notes = Vec::new();
    for (path, is_off, why) in [
        (
            "policy.nodrain",
            old.policy.nodrain != new.policy.nodrain,
            "tuppr drains all the same with waitForVolumeDetach or drain.enabled",
        ),
        (
            "drain.disableEviction",
            old.drain.disable_eviction != new.drain.disable_eviction,
            "tuppr ignores it without drain.enabled or waitForVolumeDetach, and talgate would pass over \
             PodDisruptionBudgets",
        ),
    ] {
        for (key, value) in entries(document, path).into_iter().filter(|_| is_off) {
            editor.replace(value, value.text().unwrap_or_default(), "false");
            notes.push((key.bytes.start, format!("Changed {path} to false: {why}.")));
        }
    }
    if let (None, Some(timeout)) = (&old.policy.volume_detach_timeout, &new.policy.volume_detach_timeout)
        && let Some(offset) = add_to_policy(editor, document, &format!("'volumeDetachTimeout': '{timeout}'"))
    {
        notes.push((
            offset,
            format!("Added policy.volumeDetachTimeout: tuppr waits {timeout} for volumes, and goes on."),
        ));
    }
    let hooks = ["hooks.pre.[]", "hooks.post.[]"].into_iter().flat_map(|path| values(document, path));
    for hook in hooks.filter(|hook| hook.get("tolerations").is_none()) {
        if let Some((key, _)) = hook.entries().iter().find(|(key, _)| key.text() == Some("image")) {
            editor.insert_before(key, hook, "'tolerations': [{'operator': 'Exists'}]");
            notes.push((key.bytes.start, "Added tolerations: tuppr's hooks tolerate every taint.".to_owned()));
        }
    }
    let is_patch = values(document, "talos").is_empty();
    for path in DRAIN_SETTINGS {
        let is_unseen = |value: &Tree<'_>| is_patch || value.text().is_some_and(|text| text.contains("${"));
        notes.extend(entries(document, path).into_iter().filter(|(_, value)| is_unseen(value)).map(|(key, _)| {
            let doubt = "This is set by a patch or a variable, so check the result by hand. With waitForVolumeDetach or \
                drain.enabled, set nodrain to false and volumeDetachTimeout to 2m. With neither, set disableEviction to \
                false.";
            (key.bytes.start, format!("{path}: {doubt}"))
        }));
    }
    notes
}

/// Gives the offset of the key that it now stands before.
fn add_to_policy(editor: &mut Editor<'_>, document: &Tree<'_>, entry: &str) -> Option<usize> {
    let policy = entries(document, "policy").pop();
    let kept = policy.and_then(|(_, policy)| policy.entries().iter().rfind(|(key, _)| !editor.removes(key)));
    if let (Some((_, policy)), Some((key, _))) = (policy, kept) {
        let key = entries(document, "policy.waitForVolumeDetach").pop().map_or(key, |(key, _)| key);
        editor.insert_before(key, policy, entry);
        return Some(key.bytes.start);
    }
    if let Some((key, empty)) = policy.filter(|(key, _)| !editor.removes(key)) {
        editor.remove(key, empty);
    }
    let (key, _) = entries(document, "drain").pop()?;
    editor.insert_before(key, document.get("spec")?, &format!("'policy': {{{entry}}}"));
    Some(key.bytes.start)
}
