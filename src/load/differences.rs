//! Where talgate differs from tuppr on purpose. `check`, `plan` and `migrate` say so on the line of the setting.

use std::ops::Range;

use serde_json::Value;

use super::tree::{MapEntry, Tree};

const NO_JOBS: &str = "This has no effect: talgate runs no talosctl Jobs. It can be removed.";

pub struct TupprDifference {
    /// Of the key.
    pub bytes: Range<usize>,
    pub message: String,
}

/// A field under `spec`, the values with which nothing differs, and the difference. `[]` stands for each item.
type Row = (&'static str, &'static [&'static str], &'static str);

/// What holds for nearly everyone, or is a matter of installing talgate. Only `migrate` says these.
const ON_MOVING: &[Row] = &[
    (
        "talos",
        &[],
        "Built-in rules now gate each step. Control planes go first, a gap of several minors is crossed one at a \
         time, and with fewer than three control planes their reboots wait for the talgate.dev/approved annotation. \
         tuppr's notification URL goes in the Secret that the chart's notifySecret names, under `url`.",
    ),
    (
        "kubernetes",
        &[],
        "Built-in rules now gate each step. API servers move one minor at a time, and then the kubelets, each node \
         being drained first if its minor changes.",
    ),
    (
        "healthChecks",
        &[],
        "Health checks are asked before every step. Past its timeout a check is reported as stalled, and goes on \
         waiting. The controller may read only the kinds in the chart's rbac.read and rbac.extraRead.",
    ),
    (
        "hooks",
        &[],
        "Hooks run in talgate's namespace, so their Secrets, ConfigMaps and ServiceAccounts must be there. Without \
         serviceAccountName, a hook gets no token.",
    ),
    ("silences", &[], "Silences are held only if talgate's controller is given Alertmanager's address."),
];

const IN_BOTH_KINDS: &[Row] = &[("talosctl", &[], NO_JOBS)];

const IN_TALOS_UPGRADES: &[Row] = &[
    (
        "parallelism",
        &["1"],
        "The next node starts as soon as one is done, not when its whole batch is. Control planes go one at a time.",
    ),
    (
        "maintenance",
        &[],
        "A window must still be open when a node is installed, where tuppr asked only before its drain. A drain that \
         outlasts the window is called off.",
    ),
    ("policy.force", &["false"], "This is passed to Talos, but builtin/etcd-quorum still applies."),
    ("policy.debug", &[], NO_JOBS),
    ("policy.placement", &[], NO_JOBS),
    ("policy.priorityClassName", &[], NO_JOBS),
    (
        "drain.enabled",
        &["false"],
        "talgate does not drain a node if no other node could ever take its pods. A drain that is blocked fails the \
         step at policy.drainTimeout, where tuppr tries again.",
    ),
    (
        "hooks.pre",
        &[],
        "Health checks still apply after pre hooks, where tuppr left them out. One that a hook turns false, as Ceph's \
         noout does HEALTH_OK, holds the upgrade until it allows for that.",
    ),
];

const IN_KUBERNETES_UPGRADES: &[Row] = &[
    ("kubernetes.endpoint", &[""], "This has no effect: talgate uses the API server that it runs against."),
    (
        "maintenance",
        &[],
        "The windows gate each node's step, where tuppr gated only the start. An upgrade that outlasts its window goes \
         on in the next.",
    ),
];

/// The fields that tuppr 0.5.0 has, in the mappings where we have more.
const TALOS_FIELDS: &[(&str, &str)] = &[
    ("", "talos talosctl policy drain healthChecks maintenance nodeSelector parallelism hooks silences"),
    ("talos", "version prePull"),
    ("policy", "debug force nodrain waitForVolumeDetach placement rebootMode stage priorityClassName timeout"),
    ("hooks.pre.[]", HOOK_FIELDS),
    ("hooks.post.[]", HOOK_FIELDS),
];
const HOOK_FIELDS: &str = "name image imagePullPolicy command args env envFrom volumeMounts volumes \
    serviceAccountName activeDeadlineSeconds backoffLimit";
const KUBERNETES_FIELDS: &[(&str, &str)] =
    &[("", "kubernetes talosctl healthChecks maintenance"), ("kubernetes", "version imageRepository endpoint")];

/// The settings of one of tuppr's documents that talgate carries out otherwise. `schema` is that of our document.
pub fn of_settings(document: &Tree<'_>, schema: &Value) -> Vec<TupprDifference> {
    let is_talos = document.text_at(&["kind"]) == Some("TalosUpgrade");
    let (rows, fields) =
        if is_talos { (IN_TALOS_UPGRADES, TALOS_FIELDS) } else { (IN_KUBERNETES_UPGRADES, KUBERNETES_FIELDS) };
    let mut found: Vec<_> = [IN_BOTH_KINDS, rows].iter().flat_map(|rows| in_table(document, rows)).collect();
    for (path, theirs) in fields {
        let ours = &names(path).fold(&schema["properties"]["spec"], field_schema)["properties"];
        for (key, _) in values(document, path).into_iter().flat_map(Tree::entries) {
            let name = key.text().unwrap_or_default();
            if ours.get(name).is_some() && !theirs.split(' ').any(|theirs| theirs == name) {
                let path = format!("{path}.{name}");
                found.push(difference(key, &path, "tuppr 0.5.0 has no such field. talgate honours it."));
            }
        }
    }
    let mut by_value = |path, differs: fn(&str) -> bool, text| {
        let differing = entries(document, path).into_iter().filter(|(_, value)| value.text().is_some_and(differs));
        found.extend(differing.map(|(key, _)| difference(key, path, text)));
    };
    by_value(
        "healthChecks.[].kind",
        |kind| kind == "Secret",
        "talgate never reads Secrets, so this check never passes.",
    );
    by_value(
        "maintenance.windows.[].start",
        |start| start.to_uppercase().contains("-SUN/"),
        "A range of weekdays with a step that ends in SUN may leave out a Sunday that tuppr includes. List the days.",
    );
    found
}

pub fn on_moving(document: &Tree<'_>) -> impl Iterator<Item = TupprDifference> {
    in_table(document, ON_MOVING)
}

fn in_table(document: &Tree<'_>, rows: &'static [Row]) -> impl Iterator<Item = TupprDifference> {
    rows.iter().flat_map(|&(path, unchanged, text)| {
        let same = move |value: &Tree<'_>| value.is_null() || value.text().is_some_and(|it| unchanged.contains(&it));
        let differing = entries(document, path).into_iter().filter(move |(_, value)| !same(value));
        differing.map(move |(key, _)| difference(key, path, text))
    })
}

fn difference(key: &Tree<'_>, path: &str, text: &str) -> TupprDifference {
    let message = format!("{}: {text}", path.trim_start_matches('.').replace(".[]", "[]"));
    TupprDifference { bytes: key.bytes.clone(), message }
}

fn names(path: &str) -> impl Iterator<Item = &str> {
    path.split('.').filter(|name| !name.is_empty())
}

fn field_schema<'s>(schema: &'s Value, name: &str) -> &'s Value {
    if name == "[]" { &schema["items"] } else { &schema["properties"][name] }
}

/// What stands at a path under `spec`.
pub fn values<'t, 'a>(document: &'t Tree<'a>, path: &str) -> Vec<&'t Tree<'a>> {
    names(path).fold(Vec::from_iter(document.get("spec")), |trees, name| match name {
        "[]" => trees.into_iter().flat_map(Tree::items).collect(),
        _ => trees.into_iter().filter_map(|tree| tree.get(name)).collect(),
    })
}

/// The same, with their keys.
pub fn entries<'t, 'a>(document: &'t Tree<'a>, path: &str) -> Vec<&'t MapEntry<'a>> {
    let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
    let all = values(document, parent).into_iter().flat_map(Tree::entries);
    all.filter(|(key, _)| key.text() == Some(name)).collect()
}
