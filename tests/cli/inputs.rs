//! Files, folders, variables, diagnostics and schemas.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Stdio;

use crate::support::{Output, Workspace, repository};

const UPGRADE: &str = "\
apiVersion: talgate.dev/v1alpha1
kind: TalosUpgrade
metadata: {name: talos}
spec:
  talos:
    version: v1.12.6
";

fn workspace() -> Workspace {
    Workspace::new().file("facts.yaml", "nodes: [{name: w-1, talos: v1.12.2, kubelet: v1.34.1}]")
}

fn plan(workspace: &Workspace, args: &[&str]) -> Output {
    workspace.run(&[&["plan", "--facts", "facts.yaml"], args].concat())
}

#[test]
fn walks_a_repository_and_reads_each_file_once() {
    let workspace = workspace()
        .file("repo/apps/talos.YML", format!("\u{feff}{}", UPGRADE.replace('\n', "\r\n")))
        .file("repo/.git/old.yaml", UPGRADE)
        .file("repo/notes.md", UPGRADE)
        .file("repo/chart/a.yaml", "{{- if .Values.on }}\nkind: TalosUpgrade\n")
        .file("repo/latin.yaml", b"name: caf\xe9");
    symlink("..", workspace.path("repo/apps/loop")).unwrap();
    symlink("apps", workspace.path("repo/alias")).unwrap();
    symlink(workspace.path("store"), workspace.path("repo/result")).unwrap();
    let output = plan(&workspace, &["repo", "./repo/apps/talos.YML", "repo/"]);
    assert_eq!(output.exits(0).says("v1.12.6").stderr, "");
}

#[test]
fn a_document_that_passes_for_a_foreign_one_is_an_error() {
    let refused = |text: &str| plan(&workspace().file("r/a.yaml", UPGRADE).file("r/b.yaml", text), &["r"]);
    for before in ["apiVersion: v1\nkind: Namespace\n", "apiVersion: v1\nkind: List\nitems: []\n"] {
        refused(&format!("{before}{UPGRADE}")).exits(2).says("`apiVersion` is set twice").says("---");
    }
    refused(&UPGRADE.replace("talgate.dev", "${GROUP}")).exits(2).says("cannot come from a variable");
    refused(&UPGRADE.replace("talgate.dev/v1alpha1", "v1")).exits(2).says("did you mean talgate.dev/v1alpha1?");
}

#[test]
fn a_file_that_is_encrypted_keys_and_all_is_named() {
    let workspace = workspace().file("r/a.yaml", UPGRADE).file("r/b.yaml", b"\0GITCRYPT\0\xff\xfe");
    plan(&workspace, &["r"]).exits(0).says("git-crypt has encrypted this file").says("r/b.yaml");
    plan(&workspace, &["r/a.yaml", "r/b.yaml"]).exits(2).says("decrypt it");
    assert_eq!(plan(&workspace, &["r", "--exclude=b.yaml"]).stderr, "");
}

#[test]
fn an_upgrade_that_is_being_deleted_leaves_nothing_to_plan() {
    let deleted = UPGRADE.replace("{name: talos}", "{name: talos, deletionTimestamp: '2026-03-04T00:00:00Z'}");
    let output = plan(&workspace().file("talos.yaml", deleted), &["talos.yaml", "-o", "json"]);
    assert_eq!(output.exits(0).says("is being deleted").json()["verdict"], "Idle");
}

#[test]
fn what_may_change_the_plan_and_is_not_read_is_a_warning() {
    let flux = "kind: Kustomization\nspec: {postBuild: {substitute: {A: b}, substituteFrom: [{kind: ConfigMap}]}}";
    let workspace = workspace().file("repo/talos.yaml", UPGRADE).file("flux.yaml", flux).file("more.env", "B=c");
    plan(&workspace, &["repo", "--var-file=flux.yaml"]).exits(0).says("this ConfigMap are not read");
    assert_eq!(plan(&workspace, &["repo", "--var-file=more.env", "--var-file=flux.yaml"]).stderr, "");
    symlink("../submodule/policies", workspace.path("repo/policies")).unwrap();
    plan(&workspace, &["repo"]).exits(0).says("repo/policies leads nowhere");
    assert_eq!(plan(&workspace, &["repo", "--exclude=policies"]).stderr, "");
}

#[test]
fn a_name_that_kubernetes_refuses_is_a_warning() {
    for (name, warns) in [("a-1.b", false), ("My_Talos", true), ("a-", true), ("a..b", true), (&"a".repeat(254), true)]
    {
        let workspace = workspace().file("a.yaml", UPGRADE.replace("name: talos", &format!("name: {name}")));
        assert_eq!(plan(&workspace, &["a.yaml"]).exits(0).stderr.contains("refuse this name"), warns, "{name}");
    }
}

#[test]
fn whether_a_node_is_drained_needs_its_variable() {
    for setting in ["policy: {nodrain: '${V}'}", "drain: {disableEviction: '${V}'}"] {
        let workspace = workspace().file("talos.yaml", format!("{UPGRADE}  {setting}\n"));
        plan(&workspace, &["talos.yaml"]).exits(2).says("`V` has no value");
    }
}

#[test]
fn a_time_in_the_facts_is_within_the_calendar() {
    let run = r#"{"nodes": [], "run": {"soaks": [{"stage": "p/s", "until": "+262142-12-31T23:59:00Z"}]}}"#;
    plan(&workspace().file("facts.yaml", run).file("talos.yaml", UPGRADE), &["talos.yaml"])
        .exits(2)
        .says("facts.yaml:1:");
}

#[test]
fn what_may_hide_a_document_is_an_error() {
    let wide: Vec<u8> = format!("\u{feff}{UPGRADE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let workspace = workspace().file("repo/talos.yaml", UPGRADE).file("repo/wide.yaml", wide);
    symlink("nowhere", workspace.path("repo/policy.yaml")).unwrap();
    fs::File::create(workspace.path("repo/huge.json")).unwrap().set_len(65 << 20).unwrap();
    plan(&workspace, &["repo", "typo"])
        .exits(2)
        .says("repo/wide.yaml:1: this is not UTF-8")
        .says("cannot read repo/policy.yaml")
        .says("repo/huge.json is larger than the limit of 64 MiB")
        .says("cannot read typo");
    plan(&workspace, &["repo", "--exclude", "{wide,policy}.yaml", "--exclude", "*.json"]).exits(0);
}

#[test]
fn a_second_copy_is_an_error_until_it_is_excluded() {
    let workspace = workspace().file("repo/talos.yaml", UPGRADE).file("repo/old/archive/talos.yaml", UPGRADE);
    plan(&workspace, &["."]).exits(2).says("at repo/old/archive/talos.yaml:3:18").says("--> repo/talos.yaml:3:18");
    for pattern in ["archive", "archive/", "**/archive/**", "./repo/old", "old/*/talos.yaml"] {
        plan(&workspace, &[".", "--exclude", pattern]).exits(0);
    }
    plan(&workspace, &[".", "--exclude", "repo"]).exits(2).says("no upgrade or policy was found");
    plan(&workspace, &[".", "--exclude", "a["]).exits(2).says("--exclude");
}

#[test]
fn standard_input_serves_one_argument() {
    let workspace = workspace().file("talos.yaml", UPGRADE);
    workspace.pipe(UPGRADE, &["plan", "-", "--facts", "facts.yaml"]).exits(0);
    workspace.pipe("nodes: 3", &["plan", "talos.yaml", "--facts", "-"]).exits(2).says("<stdin>:1:8");
    workspace.pipe(UPGRADE, &["plan", "-", "--facts", "-"]).exits(2).says("only once");
    workspace.pipe("", &["plan", "talos.yaml", "-", "--facts", "facts.yaml"]).exits(2).says("<stdin> is empty");
}

#[test]
fn a_var_wins_over_files_and_a_later_file_over_an_earlier() {
    let workspace = workspace()
        .file("talos.yaml", UPGRADE.replace("v1.12.6", "${V}"))
        .file("a.env", "V=v1.12.3")
        .file("b.yaml", "kind: ConfigMap\ndata: {V: v1.12.4}");
    let files = ["talos.yaml", "--var-file", "a.env", "--var-file", "b.yaml"];
    plan(&workspace, &files).exits(0).says("v1.12.4");
    plan(&workspace, &[&["--var", "V=v1.12.5"], &files[..]].concat()).exits(0).says("v1.12.5");
    plan(&workspace, &["talos.yaml", "--var", "V"]).exits(2).says("NAME=VALUE");
}

#[test]
fn shows_the_line_and_the_way_out() {
    let workspace = workspace().file("talos.yaml", format!("{UPGRADE}  paralelism: 2\n"));
    let expected = "\
error: unknown field `spec.paralelism`
 --> talos.yaml:7:3
  |
7 |   paralelism: 2
  |   ^^^^^^^^^^
  |
  = help: did you mean `parallelism`?

";
    let output = plan(&workspace, &["talos.yaml"]);
    assert_eq!((output.exits(2).stdout.as_str(), output.stderr.as_str()), ("", expected));
}

#[test]
fn a_structural_mistake_brings_no_follow_on_errors() {
    let policy = "\
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata: {name: p}
spec:
  variables: [{name: v}]
  resources: [{as: r}]
  rules:
    - {require: vars.v && size(resources.r) > 0}
    - {name: a}
    - {name: b, require: node.redy}
  windows: [{name: w}]
  freezes: [{name: f}]
  budgets: [{name: u}]
  waivers: [{rule: p/a}]
";
    let output = plan(&workspace().file("p.yaml", policy), &["p.yaml"]);
    let others: Vec<_> = output
        .exits(2)
        .stderr
        .lines()
        .filter(|it| it.starts_with("error") && !it.contains("needs the field"))
        .collect();
    assert!(others.len() == 1 && others[0].contains("redy"), "{}", output.stderr);
}

#[test]
fn a_long_line_is_cut_and_control_characters_stay_text() {
    let padding = "é".repeat(50_000);
    let text = format!(
        "{UPGRADE}  policy: {{placement: {padding}, \"\\e[2J\\r\u{202e}\": 1, priorityClassName: {padding}}}\n"
    );
    let output = plan(&workspace().file("talos.yaml", text), &["talos.yaml"]);
    output.exits(2).says("talos.yaml:7:50025").says("\\u{1b}[2J");
    assert!(output.stderr.len() < 2000 && !output.stderr.contains(['\x1b', '\r', '\u{202e}']), "{}", output.stderr);
}

#[test]
fn a_closed_pipe_does_not_change_the_verdict() {
    let workspace = workspace().file("talos.yaml", UPGRADE.replace("v1.12.6", "v1.12.0"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = workspace.command();
    command.args(["plan", "talos.yaml", "--facts", "facts.yaml"]).stdout(writer).stderr(Stdio::piped());
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(1), &b""[..]));
}

#[test]
#[cfg(feature = "cluster")]
fn a_cluster_that_does_not_answer_is_unknown() {
    let kubeconfig = "\
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: 'http://127.0.0.1:ADDRESS'}}]
users: [{name: u, user: {}}]
";
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = kubeconfig.replace("ADDRESS", &listener.local_addr().unwrap().port().to_string());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let workspace =
        workspace().file("talos.yaml", UPGRADE).file("kubeconfig", kubeconfig).file("bad", "users: [c2VjcmV0");
    workspace.run(&["plan", "talos.yaml", "--kubeconfig", "kubeconfig"]).exits(3).says("cannot list nodes");
    assert_eq!(workspace.run(&["snapshot", "--kubeconfig", "kubeconfig"]).exits(3).stdout, "");
    workspace.run(&["plan", "talos.yaml", "--kubeconfig", "kubeconfig", "--context", "other"]).exits(2).says("other");
    workspace.run(&["snapshot", "--kubeconfig", "kubeconfig", "--talosconfig", "gone"]).exits(2).says("gone");
    assert!(!workspace.run(&["snapshot", "--kubeconfig", "bad"]).exits(2).stderr.contains("c2VjcmV0"));
}

#[test]
fn the_committed_crds_match_the_types() {
    let contents = |folder: &Path| {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = paths.map(|it| (it.file_name().unwrap().to_owned(), fs::read(it).unwrap())).collect();
        files.sort();
        files
    };
    let workspace = Workspace::new();
    workspace.run(&["schema", "--crds", "--dir", "crds"]).exits(0);
    let same = contents(&workspace.path("crds")) == contents(&repository().join("crds"));
    assert!(same, "run: cargo run -- schema --crds --dir crds");
}

#[test]
fn prints_schemas_and_completions() {
    let workspace = Workspace::new();
    let policy = workspace.run(&["schema", "upgradepolicy"]).exits(0).json();
    assert_eq!(policy["properties"]["kind"]["const"], "UpgradePolicy");
    assert_eq!(policy["properties"]["spec"]["properties"]["rules"]["items"]["required"][1], "require");
    assert_eq!(workspace.run(&["schema"]).json()["allOf"][0]["then"]["title"], "TalosUpgrade");
    workspace.run(&["schema", "Policy"]).exits(2).says("UpgradePolicy");
    workspace.run(&["completions", "zsh"]).exits(0).says("--crds");
}

#[test]
fn one_page_of_the_nodes_is_not_taken_for_the_cluster() {
    let eval = |token: &str| {
        let list = format!(r#"{{"kind": "NodeList", "metadata": {{"continue": {token}}}, "items": []}}"#);
        [list.clone(), format!("# As YAML.\n{list}")]
            .map(|facts| Workspace::new().pipe(&facts, &["eval", "size(nodes)", "--facts=-"]))
    };
    for output in eval(r#""more""#) {
        output.exits(2).says("one page of a longer list");
    }
    for output in [eval(r#""""#), eval("null")].iter().flatten() {
        output.exits(0);
    }
}

#[test]
fn a_kind_that_lives_in_files_has_no_crd() {
    Workspace::new().run(&["schema", "--crds", "PolicyTest"]).exits(2).says("error: this kind lives only in files");
}

#[test]
fn a_warning_says_where_flux_would_fill_in_otherwise() {
    let check = |value: &str, args: &[&str]| {
        let policy = format!(
            "apiVersion: talgate.dev/v1alpha1\nkind: UpgradePolicy\nmetadata:\n  name: p\n  annotations:\n    talgate.dev/note: {value}\nspec: {{}}\n"
        );
        let flux =
            "kind: Kustomization\nspec: {postBuild: {substitute: {A: a}, substituteFrom: [{kind: Secret, name: s}]}}";
        let workspace = Workspace::new().file("p.yaml", policy).file("flux.yaml", flux).file("a.env", "A=b");
        workspace.run(&[&["check", "p.yaml"], args].concat()).exits(0).stderr.clone()
    };
    for (value, args, words) in [
        ("\"${A}\"", &["--var=A=1.12"][..], "applies this as a number"),
        ("\"${A}\"", &["--var=A=no"], "applies this as a boolean"),
        ("\"${A}\"", &["--var=A=*/30 * * * *"], "no valid YAML"),
        ("${q}${A}${q}", &["--var=A=1.12", "--var=q=\""], "and applies `1.12`"),
        ("a$$", &["--var=A=a"], "makes `$` of `$$`"),
        ("${A:=a}", &[], "this is its default"),
        ("${A}", &["--var-file=flux.yaml", "--var-file=a.env"], "Flux uses this value of `A`"),
        ("${B:=b}", &["--var-file=flux.yaml"], "this Secret are not read"),
    ] {
        let said = check(value, args);
        assert!(said.contains(words), "{value}: {said}");
    }
    for value in ["\"${A}x\"", "$${A}", "\"a: ${A}\"", "${B:=b}"] {
        assert!(!check(value, &["--var=A=1.12"]).contains("Flux"), "{value}");
    }
    assert!(!check("${A}", &["--var-file=a.env", "--var-file=flux.yaml"]).contains("Flux uses"));
}
