//! What one of tuppr's documents does differently once it is ours.

use crate::api::{GROUP, TUPPR_GROUP};
use crate::load::tree::Tree;

const NO_JOBS: &str = "This has no effect: talgate runs no talosctl Jobs. It can be removed.";

/// A field under `spec`, the values with which nothing differs, and the difference.
const FIELDS: &[(&str, &[&str], &str)] = &[
    (
        "talos",
        &[],
        "Built-in rules now gate each step. Control planes go first, a gap of several minors is crossed one at a \
         time, and with fewer than three control planes their reboots wait for the talgate.dev/approved annotation.",
    ),
    (
        "kubernetes",
        &[],
        "Built-in rules now gate each step. API servers move one minor at a time, and then the kubelets, each node \
         being drained first if its minor changes.",
    ),
    (
        "parallelism",
        &["1"],
        "The next node starts as soon as one is done, not when its whole batch is. Control planes go one at a time.",
    ),
    (
        "healthChecks",
        &[],
        "Health checks are asked before every step. Past its timeout a check is reported as stalled, and goes on \
         waiting. The controller needs permission to read each kind that they name.",
    ),
    ("policy.force", &["false"], "This is passed to Talos, but builtin/etcd-quorum still applies."),
    ("policy.debug", &[], NO_JOBS),
    ("policy.placement", &[], NO_JOBS),
    ("policy.priorityClassName", &[], NO_JOBS),
    ("talosctl", &[], NO_JOBS),
    ("kubernetes.endpoint", &[], "This has no effect: talgate uses the API server that it runs against."),
    ("drain", &[], "talgate drains unless `policy.nodrain` is true, whatever `drain.enabled` says."),
    ("hooks", &[], "Hooks run in talgate's namespace, so their Secrets, ConfigMaps and ServiceAccounts must be there."),
    (
        "hooks.pre",
        &[],
        "Health checks still apply after pre hooks, where tuppr left them out. One that a hook turns false, as Ceph's \
         noout does HEALTH_OK, holds the upgrade until it allows for that.",
    ),
    ("silences", &[], "Silences are held only if talgate's controller is given Alertmanager's address."),
];

/// Each difference, with the offset of its field.
pub fn of(document: &Tree<'_>) -> Vec<(usize, String)> {
    let applies = |&(path, unchanged, difference): &(&str, &[&str], &str)| {
        let (mut offset, mut value) = (0, document.get("spec")?);
        for name in path.split('.') {
            let (key, inner) = value.entries().iter().find(|(key, _)| key.text() == Some(name))?;
            (offset, value) = (key.bytes.start, inner);
        }
        let same = value.is_null() || value.text().is_some_and(|text| unchanged.contains(&text));
        (!same).then(|| (offset, format!("{path}: {difference}")))
    };
    FIELDS.iter().filter_map(applies).collect()
}

/// What to say of tuppr's group at the start of `text`, outside its documents.
pub fn left_over(text: &str) -> String {
    let honoured = ["version", "factory-url", "schematic", "suspend", "reset"];
    match honoured.iter().find(|name| text.starts_with(&format!("{TUPPR_GROUP}/{name}"))) {
        Some(name) => format!("Left as it is: talgate honours this annotation, and {GROUP}/{name} too."),
        None => format!("Left as it is: this names tuppr. In a patch, a role or a health check, change it to {GROUP}."),
    }
}
