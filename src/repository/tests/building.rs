//! What is built, and where its values are said to come from.

use std::collections::BTreeSet;

use super::support::{Tree, data, flux, policy, upgrade};

const BUMP: &str = r#"[{"op": "replace", "path": "/spec/talos/version", "value": "v1.12.6"}]"#;

fn patch(text: &str) -> String {
    format!("patches:\n  - target: {{kind: TalosUpgrade}}\n    patch: '{text}'\n")
}

#[test]
fn a_value_points_at_its_line_and_at_the_patch_that_set_it() {
    let base = || {
        Tree::new()
            .file("base/talos.yaml", upgrade("v1.12.5"))
            .file("base/kustomization.yaml", "resources: [talos.yaml]")
    };
    assert_eq!(base().kustomize("base").targets("v1.12.5").target_place(), "base/talos.yaml:6:14");
    let merge = upgrade("v1.12.6");
    let transformer = format!(
        "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {{name: t}}\ntarget: {{kind: TalosUpgrade}}\npatch: '{BUMP}'"
    );
    let replacement = "configMapGenerator: [{name: v, literals: [V=v1.12.6]}]\nreplacements:\n- source: {kind: ConfigMap, name: v, fieldPath: data.V}\n  \
        targets: [{select: {kind: TalosUpgrade}, fieldPaths: [spec.talos.version]}]";
    for (edit, file, setter) in [
        (patch(BUMP).as_str(), "", "o/kustomization.yaml:4:72"),
        ("patches: [{path: p.yaml}]", merge.as_str(), "o/p.yaml:6:14"),
        ("patchesStrategicMerge: [p.yaml]", &merge, "o/p.yaml:6:14"),
        ("transformers: [p.yaml]", &transformer, "o/p.yaml:5:68"),
        (replacement, "", "o/kustomization.yaml:5:57"),
    ] {
        let tree = base().file("o/kustomization.yaml", format!("resources: [../base]\n{edit}")).file("o/p.yaml", file);
        assert_eq!(
            tree.kustomize("o").targets("v1.12.6").target_place(),
            format!("base/talos.yaml:6:14, set at {setter}")
        );
    }
}

#[test]
fn a_rule_keeps_its_line_when_a_patch_moves_it() {
    let rules = "  rules:\n    - {name: a, require: 'true'}\n    - {name: b, require: 'true'}";
    let edit = "resources: [p.yaml]\npatches:\n- target: {kind: UpgradePolicy}\n  patch: |\n    - {op: add, path: /spec/rules/0, value: {name: c, require: 'true'}}\n";
    let built = Tree::new().file("o/p.yaml", policy(rules)).file("o/kustomization.yaml", edit).kustomize("o");
    let origin = &built.says(&[]).documents.policies[0].origin;
    let places = [0, 1, 2].map(|index| origin.locate(&format!("spec.rules[{index}].require")).position().to_string());
    assert_eq!(places, ["o/kustomization.yaml:5:64", "o/p.yaml:6:26", "o/p.yaml:7:26"]);
}

#[test]
fn mistakes_point_at_the_users_files() {
    Tree::home("v1.12.5", &patch(&BUMP.replace("\"v1.12.6\"", "1.12")))
        .flux()
        .says(&[&["up/talos.yaml:6:14, set at home/up.yaml:11:72"]]);
    Tree::home("v1.12.5\n  paralelism: 2", "").flux().says(&[&["unknown field", "up/talos.yaml:7:3"]]);
    let negated = policy("  rules:\n    - name: a\n      require: ! node.ready");
    Tree::home("v1.12.5", "").file("up/p.yaml", negated).flux().says(&[&["as a tag", "up/p.yaml:7:16"]]);
    Tree::home("v1.12.5", &patch(&BUMP.replace("talos/", "nope/"))).flux().fails(&[
        "up cannot be built",
        "/spec/nope",
        "home/up.yaml:6:9",
    ]);
}

#[test]
fn a_parent_can_redirect_its_child() {
    let to = |field: &str, value: &str| {
        format!(
            "patches: [{{target: {{name: child}}, patch: '[{{\"op\": \"add\", \"path\": \"/spec/{field}\", \"value\": {value}}}]'}}]"
        )
    };
    let tree = |parent: &str| {
        let tree = Tree::new()
            .file("home/apps.yaml", flux("apps", "./apps", parent))
            .file("apps/child.yaml", flux("child", "./other", ""));
        tree.file("other/a.yaml", data("ConfigMap", "a", "")).file("up/talos.yaml", upgrade("v1.12.5"))
    };
    assert_eq!(tree("").flux().says(&[]).documents.count(), 0);
    tree(&to("path", "\"./up\"")).flux().targets("v1.12.5");
    let component = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [talos.yaml]";
    tree(&to("components", "[\"../up\"]")).file("up/kustomization.yaml", component).flux().targets("v1.12.5");
}

#[test]
fn a_path_that_holds_its_own_kustomization_is_built_as_that_says() {
    let own = flux("flux-system", "./home", "postBuild: {substitute: {WHERE: up}}");
    let tree = Tree::home("v1.12.5", "").file("home/up.yaml", flux("up", "./${WHERE}", "")).file("home/sync.yaml", own);
    tree.flux().says(&[]).targets("v1.12.5");
}

#[test]
fn common_annotations_reach_the_document() {
    let built = Tree::home("v1.12.5", "commonMetadata: {annotations: {talgate.dev/approved: v1.12}}").flux();
    assert_eq!(built.says(&[]).documents.talos_upgrades[0].annotations["talgate.dev/approved"], "v1.12");
}

#[test]
fn files_as_people_save_them_give_the_same() {
    let saved = |text: &str| format!("\u{feff}# note\n{text}").replace('\n', "\r\n");
    let anchored =
        flux("&name up", "./up", "targetNamespace: *name\n  postBuild: {substituteFrom: [{kind: ConfigMap, name: v}]}");
    let generator = "resources: [up.yaml]\nnamespace: flux-system\nconfigMapGenerator: [{name: v, envs: [v.env], options: {disableNameSuffixHash: true}}]";
    let tree = Tree::new().file("home/up.yaml", saved(&anchored)).file("home/kustomization.yml", saved(generator));
    let tree = tree
        .file("home/v.env", saved("V=v1.12.5\n"))
        .file("up/.talos.yml", saved(&format!("---\n{}---\n", upgrade("${V}"))));
    assert_eq!(tree.flux().says(&[]).targets("v1.12.5").target_place(), "up/.talos.yml:8:14, set at home/v.env:2:3");
}

#[test]
fn what_flux_does_not_apply_is_left_out_and_warned_of() {
    let rules = policy("  rules: []");
    let tree =
        Tree::home("v1.12.5", "").file("up/a.json", &rules).file("up/b.yaml", &rules).file(".sourceignore", "b.yaml\n");
    let tree = tree
        .file("far/c.yaml", &rules)
        .file("home/far.yaml", flux("far", "./far", "kubeConfig: {secretRef: {name: k}}"));
    let tree = tree.file("up/.sops.yaml.bak", "x").file(".archive/d.yaml", &rules);
    let built = tree.flux();
    assert_eq!((built.says(&[]).documents.count(), &built.files), (1, &BTreeSet::from(["up/talos.yaml".into()])));
    let warned: Vec<_> =
        tree.open().unreached(&built.files).iter().map(|it| it.position().unwrap().to_string()).collect();
    assert_eq!(warned, ["far/c.yaml:2:7", "up/a.json:2:7", "up/b.yaml:2:7"]);
    Tree::home("v1.12.5", "suspend: true").flux().targets("v1.12.5").says(&[&["Warning", "suspended"]]);
}

#[test]
fn one_document_twice_is_an_error_only_if_they_differ() {
    let twice = |more: &str| Tree::home("v1.12.5", "").file("home/again.yaml", flux("again", "./up", more)).flux();
    twice("targetNamespace: other").says(&[]).targets("v1.12.5");
    twice(&patch(BUMP)).fails(&["a different TalosUpgrade named `talos`"]);
}
