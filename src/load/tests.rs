//! From text to documents, facts and diagnostics.

use std::sync::Arc;

use super::documents::Loader;
use super::facts::parse_facts;
use super::var_file::parse_var_file;
use super::*;
use crate::api::{CountOrPercent, Diagnostic, Documents, Fact};

const TUPPR: &str = "tuppr.home-operations.com/v1alpha1";

fn file(text: &str) -> Arc<SourceFile> {
    SourceFile::new("f", text)
}

/// `E 4:7 message | help`
fn brief(diagnostics: &[Diagnostic]) -> Vec<String> {
    let line = |it: &Diagnostic| {
        let at = it.location.as_ref().unwrap().position();
        let (level, help) = (if it.is_error() { 'E' } else { 'W' }, it.help.as_deref().unwrap_or_default());
        format!("{level} {}:{} {} | {help}", at.line, at.column, it.message)
    };
    diagnostics.iter().map(line).collect()
}

fn load_with(text: &str, variables: &[(&str, &str)]) -> (Documents, Vec<String>) {
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let mut loader = Loader::new(&variables);
    loader.file(&file(text), false);
    (loader.documents, brief(&loader.diagnostics))
}

fn load(text: &str) -> (Documents, Vec<String>) {
    load_with(text, &[])
}

/// The spec starts on line 5.
fn document(kind: &str, spec: &str) -> String {
    let spec: String = spec.lines().map(|line| format!("  {line}\n")).collect();
    format!("apiVersion: talgate.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: a}}\nspec:\n{spec}")
}

fn policy(spec: &str) -> String {
    document("UpgradePolicy", spec)
}

fn upgrade(more: &str) -> String {
    document("TalosUpgrade", &format!("talos: {{version: v1.12.6}}\n{more}"))
}

fn tuppr(more: &str) -> String {
    upgrade(more).replace("talgate.dev/v1alpha1", TUPPR)
}

/// Each diagnostic starts as stated, and holds what follows `...`.
#[track_caller]
fn assert_reports(found: &[String], expected: &[&str]) {
    let fits = |(found, expected): (&String, &&str)| {
        let (start, rest) = expected.split_once("...").unwrap_or((expected, ""));
        found.starts_with(start) && found.contains(rest)
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(fits), "{found:#?}");
}

#[test]
fn strings_keep_their_text() {
    let (documents, found) = load(&upgrade("nodeSelector: {matchLabels: {a: 1.30, b: no, c: 010, d: !!str true}}"));
    assert_reports(&found, &[]);
    let labels = &documents.talos_upgrades[0].spec.node_selector.match_labels;
    assert_eq!(labels.values().collect::<Vec<_>>(), ["1.30", "no", "010", "true"]);
}

#[test]
fn a_negation_is_never_swallowed() {
    for expression in ["! node.ready", "!node.ready", "!node.ready && true", "!(node.ready)", "!!node.ready"] {
        let (_, found) = load(&policy(&format!("rules:\n- name: r\n  require: {expression}")));
        assert_reports(&found, &["E 7:14 YAML reads a leading `!`...quotes"]);
    }
    assert_reports(&load(&policy("rules:\n- name: r\n  require: !a || b")).1, &["E 7:...quotes"]);
}

#[test]
fn reports_every_mistake_and_keeps_the_rest() {
    let spec = "rules:\n- {name: a, requre: x, otherwise: wait}\n- {name: b}\n- 7\n- {name: c, require: y}\nmode: [x]";
    let (documents, found) = load(&policy(spec));
    let expected = [
        "E 6:15 unknown field `spec.rules[0].requre` | did you mean `require`?",
        "E 6:37 `spec.rules[0].otherwise` must be one of...did you mean `Wait`?",
        "E 7:5 `spec.rules[1]` needs the field `require`",
        "E 8:5 `spec.rules[2]` must be a mapping, not `7`",
        "E 10:9 `spec.mode` must be a string, not a list",
    ];
    assert_reports(&found, &expected);
    let policy = &documents.policies[0];
    assert_eq!(policy.spec.rules.iter().map(|rule| &rule.require).collect::<Vec<_>>(), ["x", "true", "y"]);
    assert_eq!(policy.origin.locate("spec.rules[2].require").position().to_string(), "f:9:24");
}

#[test]
fn refuses_values_that_would_be_lost() {
    for (spec, expected) in [
        ("suspend: true\nsuspend: false", "E 7:3 `suspend` is set twice"),
        ("suspend: 'true'", "E 6:12 `spec.suspend` must be true or false...without quotes"),
        ("parallelism: 0", "E 6:16 `spec.parallelism` must be at least 1"),
        ("parallelism: 010", "E 6:16 `spec.parallelism` must be a whole number"),
        ("parallelism: 99999999999", "E 6:16 `spec.parallelism` must be at most"),
        ("nodeSelector: {matchLabels: {a: }}", "E 6:32 `a` has no value"),
        ("healthChecks: [~]", "E 6:18 this list item is empty"),
        ("rebootMode: powercycle", "E 6:3 unknown field...belongs under `policy`"),
    ] {
        assert_reports(&load(&upgrade(spec)).1, &[expected]);
    }
}

#[test]
fn warns_of_a_selector_or_a_window_that_is_commented_out() {
    for (spec, expected) in [
        ("nodeSelector:\n  matchLabels:\n  # pool: a", "W 7:5 `spec.nodeSelector.matchLabels` has no value"),
        ("maintenance: {windows: }", "W 6:17 `spec.maintenance.windows` has no value"),
        ("nodeSelector:", "W 6:3 `spec.nodeSelector` has no value"),
    ] {
        assert_reports(&load(&upgrade(spec)).1, &[expected]);
    }
    assert_reports(&load(&upgrade("nodeSelector: {}\nparallelism:")).1, &[]);
}

#[test]
fn a_missing_target_is_one_error() {
    for (spec, expected) in [("suspend: true", "E 5:3 `spec` needs"), ("talos:\n  version:", "E 6:5...has no value")] {
        let (documents, found) = load(&document("TalosUpgrade", spec));
        assert_reports(&found, &[expected]);
        assert_eq!(documents.talos_upgrades.len(), 1);
    }
}

#[test]
fn reads_anchors_merges_and_nulls() {
    let spec =
        "freezes:\nbudgets:\n- &b {name: a, maxUnavailable: 25%, match: x}\n- {<<: *b, name: b, maxUnavailable: 2}";
    let (documents, found) = load(&policy(spec));
    assert_reports(&found, &[]);
    let second = &documents.policies[0].spec.budgets[1];
    assert_eq!((&*second.name, second.r#match.as_deref()), ("b", Some("x")));
    assert_eq!(second.max_unavailable, CountOrPercent::Count(2));
}

#[test]
fn reads_what_kubectl_prints() {
    let text = r#"{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "talgate.dev/v1alpha1",
	"kind": "UpgradePolicy", "spec": {"rules": [{"name": "r", "require": "true", "message": "\ud83d\ude00 \/"}]},
	"metadata": {"name": "p", "uid": "1", "generation": 2, "creationTimestamp": null}, "status": {"a": [1]}},
	{"apiVersion": "talgate.dev/v1alpha1", "kind": "UpgradeRun", "spec": {}}]}"#;
    let (documents, found) = load(text);
    assert_reports(&found, &[]);
    assert_eq!(documents.policies[0].spec.rules[0].message.as_deref(), Some("😀 /"));
}

#[test]
fn a_tuppr_field_is_ignored_only_where_that_is_safe() {
    for (spec, expected) in [
        ("drain: {deleteLocalData: true}", "W 6:11 unknown field `spec.drain.deleteLocalData` is ignored"),
        ("maintenanceWindow: {}", "E 6:3...spec.maintenance.windows"),
        ("nodeLabelSelector: {}", "E 6:3...spec.nodeSelector"),
        ("healthCheck: []", "E 6:3...did you mean `healthChecks`?"),
        ("nodeSelector: {zone: a}", "E 6:18...matchLabels"),
        ("policy: {nodeSelector: {}}", "E 6:12 unknown field"),
    ] {
        assert_reports(&load(&tuppr(spec)).1, &[expected]);
    }
    assert_reports(&load(&document("TalosUpgrade", "image: {tag: v1.11.1}")).1, &["E 5:3...spec.talos.version"]);
}

#[test]
fn a_document_with_a_mistyped_type_is_not_passed_over() {
    for (right, wrong, expected) in [
        ("talgate.dev/", "talgate.io/", &["E 1:13 unknown API group"][..]),
        ("talgate.dev/", "tallgate.dev/", &["E 1:13 unknown API group"]),
        ("talgate.dev/", "", &["E 1:13 unknown API group"]),
        ("talgate.dev/v1alpha1\nkind: UpgradePolicy", "talgate.io/v1\nkind: Gate", &["W 1:13"]),
        ("talgate.dev/v1alpha1", TUPPR, &["E 2:7...use apiVersion: talgate.dev"]),
        ("v1alpha1", "v1", &["E 1:13 unknown apiVersion"]),
        ("apiVersion", "apiversion", &["E 1:1 this document has no `apiVersion`...write `apiVersion`"]),
        ("UpgradePolicy", "UpgradePolcy", &["E 2:7...did you mean `UpgradePolicy`?"]),
        ("talgate.dev/", "other.example/", &[]),
    ] {
        let (documents, found) = load(&policy("rules: []").replace(right, wrong));
        assert_reports(&found, expected);
        assert!(documents.policies.is_empty());
    }
}

#[test]
fn what_was_meant_to_be_ours_is_an_error_on_its_line() {
    for (api_version, expected) in [
        ("policy.talgate.dev/v1alpha1", "E 1:13 unknown API group...did you mean talgate.dev/v1alpha1?"),
        ("https://talgate.dev/v1alpha1", "E 1:13 unknown API group"),
        ("Talgate.Dev/v1alpha1", "E 1:13 unknown API group"),
        ("talgate.dev.v1alpha1", "E 1:13 unknown API group"),
        ("v1alpha1/talgate.dev", "E 1:13 unknown API group"),
        ("tailgait.dev/v1alpha1", "E 1:13 unknown API group"),
        ("tuppr.dev/v1alpha1", "E 1:13...did you mean tuppr.home-operations.com/v1alpha1?"),
        ("talos.dev/v1alpha1", "E 1:13 unknown API group"),
        ("apps/v1", "E 1:13 unknown API group"),
        ("$API_VERSION", "E 1:13 unknown API group"),
        ("$(GROUP)/v1alpha1", "E 1:13 unknown API group"),
        ("__API__", "E 1:13 unknown API group"),
        ("[a]", "E 1:13 unknown API group"),
        ("'{{ .Values.api }}'", "E 1:13...render first"),
        ("{{ .Values.api }}", "E 1:13...render first"),
        ("{{ .Values.group }}/v1alpha1", "E 1:13...render first"),
        ("{{ include \"chart.api\" . }}", "E 1:13...render first"),
        ("", "E 2:7 this UpgradePolicy has no `apiVersion`"),
    ] {
        assert_reports(&load(&policy("rules: []").replace("talgate.dev/v1alpha1", api_version)).1, &[expected]);
    }
    for (text, expected) in [
        ("ApiVersion: talgate.dev/v1alpha1\nKind: UpgradePolicy\nSpec: {}", "E 1:1...write `apiVersion`"),
        ("apiVersion: talgate.dev/v1alpha1\nKIND: UpgradePolicy\nspec: {}", "E 2:1...write `kind`"),
        ("api_version: talgate.dev/v1alpha1\nknid: UpgradePolicy\nspec: {}", "E 1:1...write `apiVersion`"),
        ("Kind: UpgradePolicy\nSpec: {}", "E 1:1...write `kind`"),
        ("kind: upgradepolicy\nmetadata: {name: a}", "E 1:7 this UpgradePolicy has no `apiVersion`"),
        ("apiVersion: talgate.io/v1\nkind: UpgradePolcy\nspec: {}", "E 1:13 unknown API group"),
        ("apiVersion: tuppr.home-operations.com/v1alpha1\nkind: ${KIND}\nspec: {}", "E 2:7 unknown kind"),
        ("- {kind: UpgradePolicy, spec: {}}", "E 1:10 this UpgradePolicy has no `apiVersion`"),
        ("apiVersion: v1\nKind: List\nItems:\n- {kind: UpgradePolicy, spec: {}}", "E 4:10"),
        ("apiVersion: talgate.io/v1\nkind: UpgradePolicy\nspec: [", "E 3:...not valid"),
    ] {
        assert_reports(&load(text).1, &[expected]);
    }
}

/// Each `X` is encrypted.
fn sops(text: &str) -> String {
    let value = "'ENC[AES256_GCM,data:c2VjcmV0,iv:aXY=,tag:dGFn,type:str]'";
    format!("{text}\nsops: {{mac: X, version: 3.9.0}}\n").replace('X', value)
}

fn sops_whole(spec: &str) -> String {
    sops(&format!("apiVersion: X\nkind: X\nmetadata: {{name: X}}\nspec: {spec}"))
}

#[test]
fn what_sops_hides_of_ours_is_an_error() {
    for spec in [
        "{rules: [{name: X, require: X}]}",
        "{windows: [{name: X, start: X, duration: X, timzone: X}]}",
        "{talos: {version: X}, nodeSelector: {matchLabels: {a: X, b: X}}}",
        "{kubernetes: {version: X}}",
    ] {
        assert_reports(&load(&sops_whole(spec)).1, &["E 2:7 SOPS has encrypted this document whole...sops --decrypt"]);
    }
    assert_reports(&load(&sops(&tuppr("nodeSelector: {matchLabels: {a: X}}"))).1, &["E 6:35 SOPS has encrypted"]);
    let (documents, found) = load(&sops(&tuppr("hooks: {post: [{name: a, image: b, args: [X]}]}")));
    assert_reports(&found, &["W 8:1 unknown field `sops`"]);
    assert_eq!(documents.count(), 1);
    assert_reports(&load(&sops("data: X")).1, &["W 1:1 SOPS has encrypted this file"]);
}

#[test]
fn the_files_of_other_tools_are_passed_over_in_silence() {
    for text in [
        &sops("apiVersion: v1\nkind: Secret\nmetadata: {name: talgate}\nstringData: {url: X}"),
        &sops("apiVersion: X\nkind: X\nmetadata: {name: X}\nstringData: {url: X}"),
        &sops("cluster: {id: X, secret: X}"),
        &sops_whole("{interval: X, chart: {spec: {chart: X}}, suspend: X}"),
        &sops_whole("{rules: [{host: X, http: {paths: [{path: X}]}}]}"),
        &sops_whole("{rules: [{name: X, match: {any: [X]}, validate: {message: X}}]}"),
        "apiVersion: upgrade.example.com/v1\nkind: UpgradePolicy\nspec: {}",
        "ApiVersion: upgrade.example.com/v1\nKind: UpgradePolicy\nSpec: {}",
        "apiVersion: upgrade.example.com/v1\nkind: UpgradePolicy\nspec:\n{{- toYaml .Values.spec }}\n  a: b",
        "apiVersion: '{{ .Values.api }}'\nkind: Deployment\nmetadata: {name: talgate}\nspec: {}",
        "apiVersion: talos.dev/v1alpha1\nkind: ServiceAccount\nmetadata: {name: talgate}\nspec: {}",
        "apiVersion: v2\nname: talgate\nversion: 0.1.0",
        "image: {repository: talgate}\nkind: Deployment\napiVersions: [talgate.dev/v1alpha1]",
        "kind: TalosUpgrade\nenabled: true",
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\npatches: [{target: {kind: TalosUpgrade}}]",
        "- {op: add, path: /spec, value: {kind: UpgradePolicy, spec: {}}}",
    ] {
        let (documents, found) = load(text);
        assert!(documents.count() == 0 && found.is_empty(), "{text}: {found:?}");
    }
}

#[test]
fn an_upgrade_that_is_being_deleted_is_gone_and_a_policy_still_holds() {
    let deleted = |text: String, time| text.replace("{name: a}", &format!("{{name: a, deletionTimestamp: {time}}}"));
    for text in [upgrade(""), tuppr(""), document("KubernetesUpgrade", "kubernetes: {version: v1.34.1}")] {
        let (documents, found) = load(&deleted(text.clone(), "2026-03-04T00:00:00Z"));
        assert_reports(&found, &["W 3:40...is being deleted"]);
        assert_eq!((documents.count(), load(&deleted(text, "null")).0.count()), (0, 1));
    }
    let (documents, found) = load(&deleted(policy("rules: []"), "2026-03-04T00:00:00Z"));
    assert_eq!((documents.policies.len(), found), (1, Vec::new()));
}

#[test]
fn asks_for_a_template_to_be_rendered() {
    for spec in
        ["talos:\n  version: {{ .Values.v }}", "talos:\n  version: \"v{{ .Values.v }}\"", "a: b\n{{- if .x }}\nc: d"]
    {
        assert_reports(&load(&document("TalosUpgrade", spec)).1, &["E 6:...render first"]);
    }
}

#[test]
fn a_syntax_error_names_its_likely_cause() {
    for (spec, cause) in [
        ("order:\n- by: \"a\" in node.labels", "single quotes"),
        ("order:\n- by: a ? b : c", "single quotes"),
        ("order: [{by: ${V}}]", "variable needs quotes"),
        ("mode: Audit\nwaivable:\u{a0}true\norder: []", "no-break space"),
    ] {
        assert_reports(&load(&policy(spec)).1, &[&format!("E ...{cause}")]);
    }
    assert_reports(&load(&format!("```yaml\n{}```", policy("order: []"))).1, &["E 1:1...Markdown"]);
}

#[test]
fn fills_in_variables_of_any_type() {
    let spec = "talos:\n  version: v${V}\nparallelism: \"${N}\"\nsuspend: ${S:=true}\nnodeSelector: ${SELECT}";
    let variables = [("V", "1.12.6"), ("N", "3"), ("SELECT", "{matchLabels: {a: b}}")];
    let (documents, found) = load_with(&document("TalosUpgrade", spec), &variables);
    assert_reports(&found, &[]);
    let upgrade = &documents.talos_upgrades[0];
    assert_eq!(
        (&*upgrade.spec.talos.version, upgrade.spec.parallelism, upgrade.spec.suspend),
        ("v1.12.6", Some(3), true)
    );
    assert_eq!(upgrade.spec.node_selector.match_labels["a"], "b");
    assert_eq!(upgrade.origin.locate("spec.nodeSelector.matchLabels.a").position().to_string(), "f:9:17");
}

#[test]
fn an_unfilled_variable_matters_only_where_the_plan_reads() {
    let unread = "policy:\n  timeout: ${T}\nhooks:\n  pre:\n  - {name: a, image: '${I}', backoffLimit: '${N}'}";
    let (documents, found) = load(&upgrade(unread));
    assert_reports(&found, &[]);
    assert_eq!(documents.talos_upgrades[0].spec.hooks.pre[0].image, "${I}");
    assert_reports(&load(&upgrade("parallelism: ${N}")).1, &["E 6:16 the variable `N`...--var N="]);
    assert_reports(&load(&upgrade("nodeSelector:\n  matchLabels:\n    ${K}: a")).1, &["E 8:7 the variable `K`"]);
}

#[test]
fn substitution_can_be_disabled() {
    let marked = "{name: a, annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}}";
    let text = policy("order:\n- by: ${V}").replace("{name: a}", marked);
    assert_eq!(load_with(&text, &[("V", "x")]).0.policies[0].spec.order[0].by, "${V}");
}

#[test]
fn reads_each_kind_of_variable_file() {
    for text in [
        "# pinned\r\nexport A=\"1.30\" # why\r\n\r\nB=x=y # why\r\n",
        "kind: ConfigMap\ndata: {A: 1.30, B: x=y}",
        "kind: Kustomization\nspec: {postBuild: {substitute: {A: '1.30'}}}\n---\nkind: ConfigMap\ndata: {A: old, B: x=y}",
    ] {
        let mut variables = Variables::new();
        assert_reports(&brief(&parse_var_file(&file(text), &mut variables)), &[]);
        assert_eq!(variables.values().collect::<Vec<_>>(), ["1.30", "x=y"]);
    }
    for (text, expected) in [("A=1\n oops", "E 2:2 expected NAME=VALUE"), ("kind: Secret", "E 1:1...sets no variables")]
    {
        assert_reports(&brief(&parse_var_file(&file(text), &mut Variables::new())), &[expected]);
    }
}

#[test]
fn refuses_what_is_past_a_limit() {
    let levels: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    assert_reports(&load(&policy(&format!("a0: &a0 x\n{levels}"))).1, &["E ...aliases expand"]);
    assert_reports(&load(&policy(&format!("a: {}{}", "[".repeat(150), "]".repeat(150)))).1, &["E 5:...limit of 100"]);
    assert_reports(&load(&policy(&format!("a: {}", "[".repeat(100_000)))).1, &["E 5:...limit"]);
    assert_reports(&load(&policy("a: &a [*a]")).1, &["E 5:10 this alias is inside its anchor"]);
}

#[test]
fn no_cut_or_gap_in_a_document_panics_or_loses_it_silently() {
    let text = policy("rules:\n- &r {name: é, require: \"${A:=b}\"}\n- <<: *r\n  message: |\n    ü\nwaivable: no");
    for (offset, c) in text.char_indices().skip(text.find("kind").unwrap()) {
        for broken in [text[..offset].to_owned(), format!("{}{}", &text[..offset], &text[offset + c.len_utf8()..])] {
            let (documents, found) = load(&broken);
            assert!(documents.policies.len() == 1 || !found.is_empty(), "{broken}");
        }
    }
}

#[test]
fn facts_are_the_same_from_json_and_yaml() {
    let json = r#"{"kind": "ClusterFacts", "observedAt": "2026-03-07T01:00:00Z", "nodes": [
        {"name": "a", "talos": {"unknown": "down"}, "ready": null, "etcd": {"healthy": true}, "labels": {"x": "1.30"}},
        {"name": "b", "kubelet": "1.33.7", "etcd": {"unknown": "why"}, "object": {"spec": {"n": 1, "s": "1"}}}]}"#;
    let quick = parse_facts(&file(json)).unwrap();
    assert_eq!(quick, parse_facts(&file(&format!("# YAML\n{json}"))).unwrap());
    assert_eq!(quick, parse_facts(&file(&serde_saphyr::to_string(&quick).unwrap())).unwrap());
    assert_eq!((&quick.nodes[0].talos, &quick.nodes[1].ready), (&Fact::unknown("down"), &Fact::Known(true)));
}

#[test]
fn reads_nodes_in_every_wrapping() {
    let node = r#""metadata": {"name": "a", "resourceVersion": "1"}, "status": {"images": [], "nodeInfo": {"kubeletVersion": "v1.34.1"}}"#;
    let single = format!(r#"{{"apiVersion": "v1", "kind": "Node", {node}}}"#);
    let expected = parse_facts(&file(&single)).unwrap();
    assert_eq!(expected.nodes[0].kubelet, Fact::Known("v1.34.1".parse().unwrap()));
    assert_eq!(expected.resources[0]["metadata"], serde_json::json!({"name": "a"}));
    for list in [
        format!(r#"{{"kind": "List", "items": [{single}]}}"#),
        format!(r#"{{"kind": "NodeList", "items": [{{{node}}}]}}"#),
    ] {
        assert_eq!(parse_facts(&file(&list)).unwrap(), expected);
        assert_eq!(parse_facts(&file(&format!("---\n{list}"))).unwrap(), expected);
    }
}

#[test]
fn mistakes_in_facts_have_positions() {
    for (text, expected) in [
        ("", &["E 1:1 this file holds no facts"][..]),
        ("NAME STATUS\ncp-1 Ready", &["E 1:1...-o json"]),
        (r#"{"nodes": [{"name": "a"}, {"name": "a"}]}"#, &["E 1:27 two nodes are named `a`"]),
        ("nodes:\n- {name: a, talos: 1.12, kublet: v1.33.7}", &["E 2:20 `1.12` is not", "E 2:26...`kubelet`"]),
        ("nodes:\n- {name: a, labels: {unknown: denied}}", &["E 2:3 `labels` cannot be unknown"]),
        (r#"{"nodes": [{"name": "a", "annotations": {"unknown": ""}}]}"#, &["E 1:12 `annotations` cannot be unknown"]),
        ("nodes: []\nobservedAt: today", &["E 2:13 `today` is not a time"]),
        ("nodes: []\nresources: [{kind: Job}]", &["E 2:13 nothing can select"]),
        (r#"{"kind": "List", "items": [{"kind": "Pod", "metadata": {"name": "a"}}]}"#, &["E 1:28 this is not a Node"]),
        (r#"{"kind": "List", "items": ["#, &["E 1:...not valid"]),
    ] {
        assert_reports(&brief(&parse_facts(&file(text)).unwrap_err()), expected);
    }
}

#[test]
fn no_time_in_facts_may_be_too_far_away_to_add_to() {
    let far = "+262142-12-31T00:00:00Z";
    for mut facts in [
        serde_json::json!({"reached": [{"kind": "TalosUpgrade", "version": "v1.12.6", "since": far}]}),
        serde_json::json!({"run": {"reboots": {"a": far}}}),
        serde_json::json!({"nodes": [{"name": "a", "bootedAt": far}]}),
    ] {
        facts.as_object_mut().unwrap().entry("nodes").or_insert(serde_json::json!([]));
        let problems = super::facts::problems(&serde_json::from_value(facts).unwrap());
        assert!(problems.len() == 1 && problems[0].1.contains("must be from 0 to 9999"));
    }
}
