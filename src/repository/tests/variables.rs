//! `postBuild`.

use super::support::{Tree, data, flux, policy, upgrade};
use crate::repository::Built;

const VERSION: &str = "${V:=v1.12.3}";
const SEALED: &str = "ENC[AES256_GCM,data:AA,type:str]";

fn from(sources: &str, objects: &[String]) -> Tree {
    Tree::home(VERSION, &format!("postBuild: {{substituteFrom: [{sources}]}}")).file("home/data.yaml", objects.concat())
}

fn map(name: &str, entries: &str) -> String {
    data("ConfigMap", name, &format!("data: {{{entries}}}"))
}

#[test]
fn a_later_source_wins_and_inline_wins_over_all() {
    let objects = [map("a", "V: v1.12.4"), data("Secret", "b", "data: {V: djEuMTIuNQo=}")];
    let built = from("{kind: Secret, name: b}, {kind: ConfigMap, name: a}", &objects).flux();
    assert_eq!(built.says(&[]).targets("v1.12.4").target_place(), "up/talos.yaml:6:14, set at home/data.yaml:5:11");
    from("{kind: ConfigMap, name: a}, {kind: Secret, name: b}", &objects).flux().says(&[]).targets("v1.12.5");
    let inline = "postBuild: {substitute: {V: v1.12.6}, substituteFrom: [{kind: Secret, name: absent}]}";
    Tree::home(VERSION, inline)
        .given(&[("V", "v1.12.7")])
        .says(&[&["Warning", "given is not used"]])
        .targets("v1.12.6");
}

#[test]
fn what_git_does_not_hold_is_never_its_default() {
    let sealed = [data("Secret", "s", &format!("stringData:\n  V: {SEALED}\nsops: {{version: '3'}}"))];
    let first_value = [data("Secret", "s", "stringData: {V: v1.0.0}")
        .replace("name: s", "annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}, name: s")];
    let elsewhere = [map("s", "V: v1.12.4").replace("flux-system", "other")];
    for (source, objects, cause) in [
        ("{kind: Secret, name: s}", &sealed[..], "is encrypted in the Secret flux-system/s"),
        ("{kind: Secret, name: s, optional: true}", &[], "which Git does not hold"),
        ("{kind: Secret, name: s}", &first_value, "which Git does not hold"),
        ("{kind: ConfigMap, name: s}", &elsewhere, "the ConfigMap flux-system/s"),
    ] {
        from(source, objects).flux().says(&[&["Error", "`V`", cause, "up/talos.yaml:6:14"]]);
        from(source, objects).given(&[("V", "v1.12.7")]).says(&[]).targets("v1.12.7");
    }
    // SOPS leaves the keys readable.
    from("{kind: Secret, name: s}", &[sealed[0].replace("V:", "OTHER:")]).flux().says(&[]).targets("v1.12.3");
    let optional = "{kind: ConfigMap, name: a}, {kind: ConfigMap, name: b, optional: true}";
    from(optional, &[map("a", "W: x")])
        .flux()
        .targets("v1.12.3")
        .says(&[&["Warning", "flux-system/b, which could set `V`"]]);
    let later = "{kind: ConfigMap, name: a}, {kind: Secret, name: s}";
    from(later, &[map("a", "V: v1.12.4")])
        .flux()
        .targets("v1.12.4")
        .says(&[&["Warning", "flux-system/s, which could set `V`"]]);
}

#[test]
fn an_unknown_value_is_followed_through_a_parent_and_matters_only_where_the_plan_reads_it() {
    let tree = |version: &str| {
        let tree = Tree::home(version, "")
            .file("home/up.yaml", flux("apps", "./apps", "postBuild: {substituteFrom: [{kind: Secret, name: s}]}"));
        tree.file("apps/up.yaml", flux("up", "./up", "postBuild: {substitute: {W: '${HIDDEN}'}}")).flux()
    };
    tree("v${W#v}").says(&[&["Error", "`HIDDEN` may be set by the Secret", "up/talos.yaml:6:14"]]);
    tree("v1.12.5\n  talosctl: {image: {repository: '${W}/talosctl'}}").says(&[]).targets("v1.12.5");
}

#[test]
fn nothing_is_filled_in_without_a_variable() {
    for post_build in ["", "postBuild: {}", "postBuild: {substituteFrom: [{kind: ConfigMap, name: a, optional: true}]}"]
    {
        Tree::home(VERSION, post_build).flux().targets(VERSION).says(&[&["Warning", "not filled in"]]);
    }
    Tree::home(VERSION, "postBuild: {substituteStrategy: Always}").flux().says(&[]).targets("v1.12.3");
    Tree::home("${V}", "postBuild: {substitute: {W: x}}").flux().says(&[&["Error", "`V` has no value"]]);
    from("{kind: ConfigMap, name: a}", &[map("a", "V: v1.12.4, a.b: c")])
        .flux()
        .fails(&["`a.b`", "home/data.yaml:5:20"]);
}

#[test]
fn given_variables_stand_in_for_a_first_kustomization_that_git_does_not_hold() {
    let tree = Tree::new().file("home/talos.yaml", upgrade("${V}"));
    tree.given(&[("V", "v1.12.7")]).says(&[]).targets("v1.12.7");
    tree.file("home/sync.yaml", flux("flux-system", "./home", "")).given(&[("V", "v1.12.7")]).targets("${V}");
}

#[test]
fn quotes_are_gone_before_variables_are_filled_in() {
    let with = |spec: &str| {
        let values = r#"postBuild: {substitute: {MINOR: "1.12", CRON: "*/30 * * * *", quote: '"'}}"#;
        Tree::home("v1.12.5", values).file("up/p.yaml", policy(spec)).flux()
    };
    let message = |text: &str| with(&format!("  rules:\n    - name: a\n      require: 'true'\n      message: {text}"));
    let read =
        |built: Built| serde_json::json!(built.says(&[]).documents.policies[0].spec)["rules"][0]["message"].clone();
    message("\"${MINOR}\"").says(&[&["applied as a number", "up/p.yaml:8:16, set at home/up.yaml:9:35"]]);
    assert_eq!(read(message("${quote}${MINOR}${quote}")), "1.12");
    assert_eq!(read(message("a$ $$ $${MINOR} $$${MINOR}")), "a$ $ ${MINOR} $1.12");
    with("  windows:\n    - {name: w, start: \"${CRON}\", duration: 1h}")
        .says(&[&["not valid YAML", "up/p.yaml:6:24, set at"]]);
}

#[test]
fn variables_come_from_wherever_the_cluster_gets_them() {
    // The hash in the name is known only after a build.
    let references = "nameReference:\n- kind: ConfigMap\n  fieldSpecs: [{kind: Kustomization, path: spec/postBuild/substituteFrom/name}]";
    let hashed = "namespace: flux-system\nresources: [up.yaml]\nconfigurations: [names.yaml]\nconfigMapGenerator: [{name: a, literals: [V=v1.12.4]}]";
    from("{kind: ConfigMap, name: a}", &[])
        .file("home/kustomization.yaml", hashed)
        .file("home/names.yaml", references)
        .flux()
        .says(&[])
        .targets("v1.12.4");
    let sibling = flux("z", "./z", "targetNamespace: flux-system\n  postBuild: {substitute: {PATCH: '5'}}");
    let made = map("a", "V: 'v1.12.${PATCH}'").replace("flux-system", "other");
    from("{kind: ConfigMap, name: a}", &[sibling]).file("z/a.yaml", made).flux().says(&[]).targets("v1.12.5");
    let own = flux("z", "./z", "postBuild: {substituteFrom: [{kind: ConfigMap, name: a}]}");
    from("{kind: ConfigMap, name: a}", &[own])
        .file("z/a.yaml", map("a", "V: 'x${V}'"))
        .flux()
        .fails(&["do not settle"]);
}

#[test]
fn a_folder_of_transformers_can_decide_the_namespace() {
    let transformer = "apiVersion: builtin\nkind: NamespaceTransformer\nmetadata: {name: t, namespace: .invalid}";
    let tree = |more: &str| {
        let tree = from("{kind: ConfigMap, name: a}", &[map("a", "V: v1.12.4").replace("flux-system", "other")]);
        let tree = tree.file("home/kustomization.yaml", "resources: [up.yaml, data.yaml]\ntransformers: [t]");
        tree.file("home/t/kustomization.yaml", format!("resources: [../../t.yaml]\n{more}")).file("t.yaml", transformer)
    };
    tree("namespace: both").flux().says(&[]).targets("v1.12.4");
    tree("patches: []").flux().fails(&["only `resources` and `namespace`", "home/t/kustomization.yaml:2:1"]);
    tree("").file("home/t/kustomization.yaml", "resources: [.]").flux().fails(&["makes a loop"]);
}
