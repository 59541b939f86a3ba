//! Writes out what a `TalosUpgrade` means to tuppr, where the same words would mean something else in ours.

use super::edits::Editor;
use crate::api::TalosUpgradeSpec;
use crate::load::differences::{entries, values};
use crate::load::tree::Tree;

/// Together they decide whether, and how, tuppr drains.
const DRAIN_SETTINGS: [&str; 4] =
    ["policy.nodrain", "policy.waitForVolumeDetach", "drain.enabled", "drain.disableEviction"];

/// What the document is to say: `old.translated()`, but for what rests on a value that the file does not have. `old`
/// has a variable's default, which the cluster may never use.
pub fn intended(document: &Tree<'_>, old: &TalosUpgradeSpec) -> TalosUpgradeSpec {
    let mut new = old.translated();
    let switches = [
        ("drain.enabled", old.drain.enabled == Some(true)),
        ("policy.waitForVolumeDetach", old.policy.wait_for_volume_detach),
    ];
    let is_seen = |path| !(is_variable(document, path) || (is_patch(document) && values(document, path).is_empty()));
    let is_decided =
        switches.iter().any(|&(path, is_on)| is_on && is_seen(path)) || switches.iter().all(|&(path, _)| is_seen(path));
    let stays = |path| !is_decided || is_variable(document, path);
    if stays("policy.nodrain") {
        new.policy.nodrain = old.policy.nodrain;
    }
    if stays("policy.volumeDetachTimeout") {
        new.policy.volume_detach_timeout = old.policy.volume_detach_timeout.clone();
    }
    if stays("drain.disableEviction") {
        new.drain.disable_eviction = old.drain.disable_eviction;
    }
    new
}

fn is_patch(document: &Tree<'_>) -> bool {
    values(document, "talos").is_empty()
}

fn has_variable(value: &Tree<'_>) -> bool {
    value.text().is_some_and(|text| text.contains("${"))
}

/// Whether a variable gives the setting, or its whole section.
fn is_variable(document: &Tree<'_>, path: &str) -> bool {
    let section = path.split_once('.').map_or(path, |(section, _)| section);
    [path, section].into_iter().flat_map(|path| values(document, path)).any(has_variable)
}

/// Edits the document until it says `new`. Gives each change, and each doubt, with its offset.
pub fn keep(
    editor: &mut Editor<'_>,
    document: &Tree<'_>,
    old: &TalosUpgradeSpec,
    new: &TalosUpgradeSpec,
) -> Vec<(usize, String)> {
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
    for path in DRAIN_SETTINGS.into_iter().chain(["policy", "drain"]) {
        let is_unseen =
            |value: &Tree<'_>| has_variable(value) || (is_patch(document) && DRAIN_SETTINGS.contains(&path));
        notes.extend(entries(document, path).into_iter().filter(|(_, value)| is_unseen(value)).map(|(key, _)| {
            let doubt = "This is set by a patch or a variable, so what depends on it is left for you to change. With waitForVolumeDetach or \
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
