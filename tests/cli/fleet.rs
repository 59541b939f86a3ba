//! `talgate.yaml`, `--base-ref`, and plans from the state that a base leads to.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::reports::{NOW, policy, talos, workers};
use crate::support::{Output, Workspace, repository, run};

const BASE: &str = "--base-ref=HEAD";
const TALCONFIG: &str = "clusterName: c\ntalosVersion: ${T}\nkubernetesVersion: v1.34.1\nnodes:\n- hostname: w-1\n";

pub fn fleet(clusters: &[&str]) -> String {
    let clusters: String = clusters.iter().map(|cluster| format!("    - {{{cluster}}}\n")).collect();
    format!("apiVersion: talgate.dev/v1alpha1\nkind: Fleet\nmetadata: {{name: f}}\nspec:\n  clusters:\n{clusters}")
}

/// One cluster of one worker, whose snapshot has v1.12.2.
fn home(target: &str) -> Workspace {
    let workspace = Workspace::new().file("talgate.yaml", fleet(&["name: home, paths: [c], facts: facts.json"]));
    workspace.file("facts.json", workers(["w-1"]).to_string()).file("c/talos.yaml", talos(target, ""))
}

fn sh(workspace: &Workspace, script: &str) {
    let mut command = Command::new("bash");
    command.args(["-euc", script]).current_dir(workspace.path("")).env_clear().env("PATH", env::var("PATH").unwrap());
    run(command.env("ROOT", repository()), "").exits(0);
}

pub fn committed(workspace: Workspace) -> Workspace {
    sh(&workspace, "git init -qb main; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm t");
    workspace
}

pub fn talgate(workspace: &Workspace, args: &[&str]) -> Output {
    run(workspace.command().env("PATH", env::var("PATH").unwrap()).args(args).arg(NOW), "")
}

pub fn plan(workspace: &Workspace, more: &[&str]) -> Output {
    talgate(workspace, &[&["plan"], more].concat())
}

#[track_caller]
fn report(workspace: &Workspace, more: &[&str], verdict: &str) -> Value {
    let output = plan(workspace, &[more, &["-o=json"]].concat());
    let report = output.json();
    assert_eq!(report["verdict"], verdict, "{}{}", output.stdout, output.stderr);
    if report["kind"] == "FleetReport" { report["clusters"][0]["report"].clone() } else { report }
}

fn warning<'a>(report: &'a Value, rule: &str) -> &'a Value {
    let mut findings = report["findings"].as_array().unwrap().iter();
    findings.find(|it| it["effect"] == "Warn" && it["rule"] == format!("builtin/{rule}")).unwrap_or(&Value::Null)
}

fn three() -> Workspace {
    let clusters = [
        "name: a, group: prod, paths: [c], facts: facts.json",
        "name: b, group: prod, paths: [c, b], facts: facts.json",
        "name: c, paths: [c, broken], facts: facts.json",
    ];
    let workspace = home("v1.12.6").file("talgate.yaml", fleet(&clusters));
    workspace
        .file("b/p.yaml", policy("{rules: [{name: r, require: 'false'}]}"))
        .file("broken/p.yaml", policy("{rulse: []}"))
}

#[test]
fn the_worst_verdict_is_the_fleets_and_hides_no_other() {
    let output = plan(&three(), &["-o=json"]);
    let report = output.exits(2).says("rulse").json();
    let clusters = report["clusters"].as_array().unwrap();
    let seen: Vec<_> =
        clusters.iter().map(|it| json!([it["name"], it["group"], it["verdict"], it["report"]["kind"]])).collect();
    let expected = json!([
        ["a", "prod", "Allowed", "PlanReport"],
        ["b", "prod", "Denied", "PlanReport"],
        ["c", null, "Invalid", null]
    ]);
    assert_eq!(
        (&report["kind"], &report["verdict"], &json!(seen)),
        (&json!("FleetReport"), &json!("Invalid"), &expected)
    );
    assert_eq!(clusters[2]["errors"][0]["source"]["file"], "broken/p.yaml");

    plan(&three(), &["--group=prod"])
        .exits(1)
        .says("Denied: 2 clusters: 1 Denied, 1 Allowed.\n\n")
        .says("\nb        Denied ");
    plan(&three(), &["--cluster=a"]).exits(0).says("== a (prod)\nAllowed: ");
    plan(&three(), &["--group=prd"]).exits(2).says("did you mean `prod`?");
    plan(&three(), &["--facts=facts.json"]).exits(2).says("choose one with --cluster");
}

#[test]
fn each_format_takes_a_fleet() {
    let workspace = three();
    plan(&workspace, &["-o=markdown"])
        .says("## ❌ talgate: Invalid")
        .says("| `b` | ⛔ Denied |")
        .says("## ✅ `a`: Allowed");
    plan(&workspace, &["-o=github"]).says("::error file=b/p.yaml,line=4,").says("title=Deny%3A p/r (b)::");
    let sarif = plan(&workspace, &["-o=sarif"]).json();
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    let shared: Vec<_> = results.iter().filter(|it| it["ruleId"] == "p/r").collect();
    assert_eq!((shared.len(), &sarif["runs"][0]["properties"]["verdict"]), (1, &json!("Invalid")));
    assert_eq!(plan(&workspace, &["-o=html"]).exits(2).stdout.matches(r#"<details class="cluster">"#).count(), 3);
    plan(&workspace, &["-o=html"]).says("no plan for 2 clusters");
    plan(&workspace, &["-o=html", "--cluster=a"]).exits(0).says("</html>").says("Done in about");
}

#[test]
fn one_comment_fits_however_many_clusters_there_are() {
    let rule = |index| json!({"name": format!("r{index}"), "require": "false", "otherwise": "Warn", "message": "@ops ".repeat(200)});
    let entry = |index| format!("name: n{index}, paths: [c], facts: facts.json, vars: {{V: v1.12.{}}}", 3 + index);
    let mut clusters: Vec<_> = (0..500).map(entry).collect();
    clusters.push("name: last, paths: [c, b], facts: facts.json, vars: {V: v1.12.6}".to_owned());
    let workspace = three().file("talgate.yaml", fleet(&Vec::from_iter(clusters.iter().map(String::as_str))));
    let workspace = workspace.file("c/talos.yaml", talos("'${V}'", "")).file(
        "c/q.yaml",
        policy(&json!({"rules": Vec::from_iter((0..8).map(rule))}).to_string()).replace("name: p", "name: q"),
    );
    let comment = plan(&workspace, &["-o=markdown"])
        .exits(1)
        .says("|\n| `last` | ⛔")
        .says("No room for the plans of")
        .stdout
        .clone();
    assert!(comment.len() < 63_000 && comment.find("## ⛔ `last`") < comment.find("## ✅ `n0`"), "{}", comment.len());
    assert_eq!(comment.matches("<details>").count(), comment.matches("</details>").count());
}

#[test]
fn check_and_explain_read_the_fleet_from_any_folder() {
    let workspace = committed(three());
    talgate(&workspace, &["check"]).exits(2).says("broken/p.yaml:4:").says("of 3 clusters: 1 error");
    talgate(&workspace, &["explain", "--node=w-1"]).exits(2).says("there are several: a, b, c");
    let output =
        run(workspace.command().current_dir(workspace.path("c")).args(["explain", "--node=w-1", "--cluster=b"]), "");
    output.exits(0).says("b/p.yaml:4:");
    plan(&Workspace::new(), &[]).exits(2).says("talgate init");
    // A plain path passes the fleet over.
    report(&home("v1.12.6"), &[".", "--facts=facts.json"], "Allowed");
}

#[test]
fn mistakes_in_the_fleet_have_their_line() {
    let many: Vec<_> = (0..=1000).map(|_| "name: a").collect();
    for (text, expected) in [
        (fleet(&["name: a, paths: [c], fact: f"]), "talgate.yaml:6:"),
        (fleet(&["name: a, paths: [c]", "name: a, paths: [c]"]), "another cluster named `a`, at talgate.yaml:6:14"),
        (fleet(&["name: '@ops', paths: [c]"]), "this cannot be a cluster's name"),
        (fleet(&["name: a, paths: [c], flux: c"]), "exactly one of"),
        (fleet(&["name: a, paths: [typo]"]), "there is no typo"),
        (fleet(&[]) + "    []\n", "has no cluster"),
        (fleet(&many), "limit of 1000 clusters"),
        ("clusters: [{name: a}]\n".to_owned(), "not in a Fleet"),
    ] {
        plan(&home("v1.12.6").file("talgate.yaml", text), &[]).exits(2).says(expected);
    }
    let saved =
        format!("\u{feff}# ours\n{}", fleet(&["name: home, paths: [c], facts: facts.json"]).replace('\n', "\r\n"));
    assert_eq!(
        report(&home("v1.12.6").file("talgate.yaml", saved), &[], "Allowed"),
        report(&home("v1.12.6"), &[], "Allowed")
    );
}

#[test]
fn nothing_is_read_outside_the_repository_or_in_its_git_folder() {
    let outside = Workspace::new().file("secret.yaml", "SECRET: [hunter2");
    let secret = outside.path("secret.yaml");
    let absolute = format!("paths: [c], varFiles: ['{}']", secret.display());
    for fields in [
        "paths: [..]",
        "paths: [linked]",
        "paths: [c], facts: linked/a.yaml",
        "paths: [c], varFiles: [.git/config]",
        &absolute,
    ] {
        let workspace = committed(home("v1.12.6").file("linked/keep", ""))
            .file("talgate.yaml", fleet(&[&format!("name: a, {fields}")]));
        symlink(&secret, workspace.path("linked/a.yaml")).unwrap();
        let output = plan(&workspace, &[]);
        assert!(!output.exits(2).says("leads out of the repository").stderr.contains("hunter2"), "{fields}");
    }
}

#[test]
fn a_pull_request_cannot_turn_a_path_into_a_link_to_a_secret() {
    let outside = Workspace::new().file("secret.yaml", "talgate.dev: [hunter2");
    for link in ["c/talos.yaml", "facts.json", "v.env"] {
        let workspace = committed(home("v1.12.6").file("v.env", "V=1\n"));
        fs::remove_file(workspace.path(link)).unwrap();
        symlink(outside.path("secret.yaml"), workspace.path(link)).unwrap();
        let output = plan(&workspace, &["c", "--facts=facts.json", "--var-file=v.env", BASE]);
        assert!(!output.exits(2).says(&format!("{link} leads out")).stderr.contains("hunter2"));
    }
}

#[test]
fn a_broken_fleet_in_the_base_still_leaves_its_versions() {
    let workspace = home("v1.12.2").file("talgate.yaml", fleet(&["nmae: home"])).file("t.yaml", TALCONFIG);
    let workspace = committed(workspace.file("talenv.yaml", "T: v1.12.6\n")).file("talenv.yaml", "T: v1.12.2\n");
    let mended =
        report(&workspace.file("talgate.yaml", fleet(&["name: home, paths: [c], facts: t.yaml"])), &[BASE], "Denied");
    assert_eq!(mended["comparison"]["status"], "BaseInvalid");
}

#[test]
fn without_facts_the_report_says_how_to_make_them() {
    for (fields, way_out) in [
        ("", "`talgate snapshot --cluster a --minimal > a.facts.json`, and add `facts: a.facts.json`"),
        (", facts: f/a b.json", "`talgate snapshot --cluster a --minimal > 'f/a b.json'`, and commit"),
        (", context: nowhere", "talgate snapshot --cluster a --minimal"),
    ] {
        let workspace = home("v1.12.6").file("talgate.yaml", fleet(&[&format!("name: a, paths: [c]{fields}")]));
        plan(&workspace, &[]).exits(3).says(way_out).says("v1.12.6");
    }
}

#[test]
fn two_clusters_cannot_have_one_id() {
    let mut facts = workers(["w-1"]);
    facts["clusterId"] = json!("5f0c");
    plan(&three().file("facts.json", facts.to_string()), &["--group=prod"])
        .exits(2)
        .says("a, b have the facts of one cluster, whose id is 5f0c");
}

#[test]
fn a_fleet_plans_from_the_state_that_the_base_leads_to() {
    let workspace = committed(home("v1.12.6"));
    let same = report(&workspace, &[BASE], "UpToDate");
    assert_eq!(
        same["facts"]["notes"],
        json!(["The base is assumed to have been rolled out since: Talos v1.12.6 on w-1."])
    );
    assert_eq!(same["comparison"]["changes"], json!([]));
    let workspace = workspace.file("c/talos.yaml", talos("v1.12.7", ""));
    assert_eq!(report(&workspace, &[BASE], "Allowed")["waves"][0]["steps"][0]["from"], "v1.12.6");
    let workspace = workspace.file("c/talos.yaml", talos("v1.12.2", ""));
    report(&workspace, &[], "UpToDate");
    plan(&workspace, &[BASE]).exits(1).says("builtin/no-downgrade");
    talgate(&workspace, &["explain", "--node=w-1", BASE]).exits(0).says("builtin/no-downgrade");
}

#[test]
fn a_base_that_was_denied_or_held_by_git_was_not_rolled_out() {
    for effect in ["Deny", "Wait", "Skip"] {
        let rule = policy(&format!("{{rules: [{{name: r, require: 'false', otherwise: {effect}}}]}}"));
        let workspace = committed(home("v1.12.6").file("c/p.yaml", rule)).file("c/p.yaml", policy("{}"));
        assert_eq!(report(&workspace, &[BASE], "Allowed")["waves"][0]["steps"][0]["from"], "v1.12.2", "{effect}");
    }
    let suspended = committed(home("v1.12.6").file("c/talos.yaml", talos("v1.12.6", "suspend: true")));
    report(&suspended, &[BASE], "Waiting");
    let reverted = report(&suspended.file("c/talos.yaml", talos("v1.12.2", "")), &[BASE], "UpToDate");
    assert!(warning(&reverted, "stale-facts")["message"].as_str().unwrap().contains("the verdict is Denied"));

    let rule = policy("{rules: [{name: r, require: step.approved, otherwise: Wait}]}");
    let unapproved = report(&committed(home("v1.12.6").file("c/p.yaml", rule)), &[BASE], "UpToDate");
    assert_eq!(unapproved["facts"]["notes"][1], "That is so only if p/r no longer held it.");

    let window = policy("{windows: [{name: night, start: '0 2 * * *', duration: 2h}]}");
    report(&committed(home("v1.12.6").file("c/p.yaml", window)), &[BASE], "UpToDate");
}

#[test]
fn a_schematic_and_a_reboot_are_rolled_out_with_the_base() {
    let mut facts = workers(["w-1"]);
    let more = json!({"bootedAt": "2026-01-01T00:00:00Z", "schematic": "", "extensions": [], "installImage": "", "platform": "metal", "secureBoot": false});
    facts["nodes"][0].as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let goals =
        |day| talos(&format!("v1.12.2, schematic: {}, rebootAfter: '2026-03-{day}T00:00:00Z'", "a".repeat(64)), "");
    let workspace = committed(home("v1.12.2").file("facts.json", facts.to_string()).file("c/talos.yaml", goals("01")));
    report(&workspace, &[BASE], "UpToDate");
    let again = report(&workspace.file("c/talos.yaml", goals("03")), &[BASE], "Allowed");
    assert_eq!(again["waves"][0]["steps"][0]["goal"], "Reboot");
    let ahead = committed(home("v1.12.2").file("facts.json", facts.to_string()).file("c/talos.yaml", goals("09")));
    assert!(warning(&report(&ahead, &[BASE], "Waiting"), "stale-facts").is_null());
}

#[test]
fn a_step_in_flight_has_ended_with_the_base() {
    let mut facts = workers(["w-1", "w-2"]);
    facts["nodes"][0]["ready"] = json!(false);
    let step = json!({"node": "w-1", "kind": "Talos", "from": "v1.12.2", "to": "v1.12.6", "upgrade": "talos", "startedAt": "2026-03-01T00:00:00Z"});
    facts["run"] = json!({"inFlight": [step]});
    report(&committed(home("v1.12.6").file("facts.json", facts.to_string())), &[BASE], "UpToDate");
    facts["nodes"].as_array_mut().unwrap().pop();
    report(&committed(home("v1.12.6").file("facts.json", facts.to_string())), &[BASE], "UpToDate");
}

#[test]
fn the_base_has_its_own_fleet_and_variables() {
    let entry =
        |version| format!("name: home, paths: [c], facts: facts.json, vars: {{V: {version}}}, varFiles: [local.env]");
    let base = home("'${V}'").file("talgate.yaml", fleet(&[&entry("v1.12.2"), "name: old, paths: [c]"]));
    let workspace = committed(base).file("talgate.yaml", fleet(&[&entry("v1.12.6")])).file("local.env", "V=v1.0.0\n");
    assert_eq!(report(&workspace, &[BASE], "Allowed")["comparison"]["base"]["verdict"], "UpToDate");
    assert_eq!(plan(&workspace, &[BASE, "-o=json"]).json()["removedClusters"], json!(["old"]));
    plan(&workspace, &[BASE, "-o=markdown"]).says("**No longer planned:** `old`.");

    let edited = report(&workspace.file("facts.json", workers(["w-2"]).to_string()), &[BASE], "Allowed");
    assert_eq!(edited["comparison"]["changes"][0]["subject"], "facts.json");
}

#[test]
fn the_pull_request_that_adds_the_fleet_is_compared_by_it() {
    let workspace = home("v1.12.6");
    fs::remove_file(workspace.path("talgate.yaml")).unwrap();
    let workspace =
        committed(workspace).file("talgate.yaml", fleet(&["name: home, paths: [c, new], facts: facts.json"]));
    let compared = report(&workspace.file("new/p.yaml", policy("{}")), &[BASE], "UpToDate");
    assert_eq!(compared["comparison"]["base"]["documents"], 1);
}

#[test]
fn a_broken_base_is_named_as_in_the_repository() {
    let workspace = committed(home("v1.12")).file("c/talos.yaml", talos("v1.12.6", ""));
    for args in [&[BASE][..], &[BASE, "./c", "--facts=facts.json"]] {
        assert_eq!(report(&workspace, args, "Allowed")["comparison"]["errors"][0]["source"]["file"], "c/talos.yaml");
    }
}

#[test]
fn the_base_runs_no_filter_and_a_missing_one_says_how_to_fetch_it() {
    let workspace = committed(home("v1.12.6").file(".gitattributes", "*.yaml export-ignore filter=f\n"));
    sh(
        &workspace,
        "git config filter.f.smudge \"touch $PWD/ran\"; git clone -q --depth=1 \"file://$PWD\" .git/shallow",
    );
    report(&workspace, &[BASE], "UpToDate");
    assert!(!workspace.path("ran").exists());
    let in_clone =
        |revision| run(workspace.command().current_dir(workspace.path(".git/shallow")).args(["plan", revision]), "");
    in_clone("--base-ref=origin/next")
        .exits(2)
        .says("shallow: run `git fetch --depth=1 origin next:refs/remotes/origin/next`");
    in_clone("--base-ref=HEAD~1").exits(2).says("git fetch --unshallow");
    in_clone("--base-ref=--output=x").exits(2).says("this clone does not have it");
    plan(&home("v1.12.6"), &[BASE]).exits(2).says("needs a Git repository");
}

#[test]
fn content_that_the_clone_lacks_matters_only_for_a_manifest_that_changed() {
    let workspace =
        committed(home("v1.12.6").file("c/a.jpg", "a").file("large.json", "[]").file("c/p.yaml", policy("{}")));
    let lose = |name| format!("rm -f {name} .git/objects/$(git rev-parse HEAD:{name} | sed 's|..|&/|')");
    sh(&workspace, &["c/a.jpg", "large.json"].map(lose).join("; "));
    report(&workspace, &[BASE], "UpToDate");
    let remove = "git rm -q c/p.yaml; git -c user.name=t -c user.email=t@example.com commit-tree -p HEAD -m t $(git write-tree --missing-ok)";
    sh(&workspace, &format!("next=$({remove}); {}; git update-ref HEAD $next", lose("c/p.yaml")));
    plan(&workspace, &["--base-ref=HEAD~1"]).exits(2).says("lacks the content of its c/p.yaml");
}

#[test]
fn a_machine_config_has_the_bases_versions_and_warns_of_drift() {
    let workspace = home("v1.12.2").file("talgate.yaml", fleet(&["name: home, paths: [c], facts: t/talconfig.yaml"]));
    let workspace = committed(workspace.file("t/talconfig.yaml", TALCONFIG).file("t/talenv.yaml", "T: v1.12.2\n"));
    let workspace = workspace.file("t/talenv.yaml", "\nT: v1.12.6\n");
    let drifted = report(&workspace, &[BASE], "UpToDate");
    assert_eq!(
        warning(&drifted, "machine-config-drift")["source"],
        json!({"file": "t/talenv.yaml", "line": 2, "column": 4})
    );

    let workspace = workspace.file("c/talos.yaml", talos("v1.12.6", ""));
    for args in [&[BASE][..], &[BASE, "--facts=t/talconfig.yaml"], &[BASE, "c", "--facts=t/talconfig.yaml"]] {
        let bumped = report(&workspace, args, "Allowed");
        assert!(warning(&bumped, "machine-config-drift").is_null() && bumped["comparison"]["changes"] == json!([]));
    }
    plan(&workspace, &[]).exits(0).says("UpToDate").says("no --base-ref has a copy");
}

#[test]
fn a_label_that_git_does_not_hold_is_an_error_where_it_is_read() {
    let workspace = home("v1.12.6").file("t.yaml", format!("{TALCONFIG}  nodeLabels:\n    pool: ${{POOL}}\n"));
    let args = ["c", "--facts=t.yaml", "--var=T=v1.12.2"];
    plan(&workspace, &args).exits(0).says("`pool` is left out");
    let workspace = workspace.file("c/p.yaml", policy(r#"{rules: [{name: r, require: '!("pool" in node.labels)'}]}"#));
    plan(&workspace, &args).exits(2).says("the plan may depend on `pool`");
    plan(&workspace, &[&args[..], &["--var=POOL=gpu"]].concat()).exits(1);
}

#[test]
fn outside_a_fleet_stale_facts_are_called_out() {
    let workspace = committed(home("v1.12.6")).file("c/talos.yaml", talos("v1.12.2", ""));
    let args = ["c", "--facts=facts.json", BASE];
    let stale = report(&workspace, &args, "UpToDate");
    assert_eq!(warning(&stale, "stale-facts")["nodes"], json!(["w-1"]));
    plan(&workspace, &args).says("the verdict is Denied").says("--assume-base");
    assert!(warning(&report(&workspace, &[&args[..], &["--assume-base"]].concat(), "Denied"), "stale-facts").is_null());
}

#[test]
fn tuppr_keeps_to_no_policy() {
    let of_tuppr = talos("v1.12.6", "").replace("talgate.dev", "tuppr.home-operations.com");
    let workspace = home("v1.12.6").file("c/talos.yaml", of_tuppr);
    assert!(warning(&report(&workspace, &[], "Allowed"), "not-enforced").is_null());
    let workspace = workspace.file("c/p.yaml", policy("{rules: [{name: r, require: 'false'}]}"));
    assert_eq!(warning(&report(&workspace, &[], "Denied"), "not-enforced")["source"]["file"], "c/talos.yaml");
    plan(&workspace, &[]).says("Nothing starts. But this is not enforced: tuppr runs the upgrade");
}

/// The bump and its report, as docs/guides/renovate.md has them.
#[test]
fn the_guide_is_true_of_the_example() {
    let guide = fs::read_to_string(repository().join("docs/guides/renovate.md")).unwrap();
    let block =
        |start: &str| guide.split("```").find(|block| block.contains(start)).unwrap().split_once('\n').unwrap().1;
    let workspace = Workspace::new();
    sh(&workspace, r#"cp -R "$ROOT"/examples/repository/. ."#);
    let workspace = committed(workspace);
    talgate(&workspace, &["check", "--deny-warnings"]).exits(0);
    report(&workspace, &[BASE], "UpToDate");
    sh(&workspace, block("perl -pi").lines().next().unwrap());
    let output = plan(&workspace, &[BASE]);
    for line in block("== home").lines().filter(|line| *line != "...") {
        output.exits(0).says(line);
    }
}

#[test]
fn the_readme_leads_from_init_to_its_comment() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    let commands = readme.split("```").find_map(|block| block.strip_prefix("sh\ntalgate init")).unwrap();
    let workspace = Workspace::new();
    sh(&workspace, r#"cp -R "$ROOT"/examples/repository/. .; rm talgate.yaml"#);
    let workspace = committed(workspace);
    let binary = env!("CARGO_BIN_EXE_talgate");
    let commands = commands.replace("talgate plan", &format!(">comment '{binary}' plan {NOW}"));
    sh(&workspace, &format!("'{binary}' init{commands}"));
    let comment = fs::read_to_string(workspace.path("comment")).unwrap();
    let quoted: Vec<_> = readme.lines().filter_map(|line| line.strip_prefix("> ")).collect();
    assert!(!quoted.is_empty() && quoted.iter().all(|line| comment.contains(line.trim_matches('*'))), "{comment}");
}

#[test]
fn the_goals_of_the_base_count_as_reached() {
    let asking = |id: &str, after: &str| {
        let talos =
            json!({"version": "v1.12.2", "schematic": id.repeat(64), "rebootAfter": format!("{after}T00:00:00Z")});
        let kind = json!({"apiVersion": "talgate.dev/v1alpha1", "kind": "TalosUpgrade", "metadata": {"name": "t"}, "spec": {"talos": talos}});
        format!("{kind:#}")
    };
    let mut snapshot = workers(["w-1"]);
    snapshot["nodes"][0]["schematic"] = "c".repeat(64).into();
    snapshot["nodes"][0]["bootedAt"] = "2026-01-01T00:00:00Z".into();
    let config = TALCONFIG.replace("${T}", "v1.12.2");
    let config = format!("{config}  talosImageURL: factory.talos.dev/metal-installer/{}\n", "a".repeat(64));
    for facts in ["facts.json", "talconfig.yaml"] {
        let workspace =
            home("v1.12.2").file("talgate.yaml", fleet(&[&format!("name: home, paths: [c], facts: {facts}")]));
        let workspace = workspace.file("facts.json", snapshot.to_string()).file("talconfig.yaml", &config);
        let workspace = committed(workspace.file("c/talos.yaml", asking("a", "2026-02-01")));
        assert!(warning(&report(&workspace, &[BASE], "UpToDate"), "machine-config-drift").is_null());

        let workspace = workspace.file("c/talos.yaml", asking("a", "2026-03-04"));
        assert_eq!(report(&workspace, &[BASE], "Allowed")["waves"][0]["steps"][0]["goal"], "Reboot");
        let workspace = workspace.file("c/talos.yaml", asking("b", "2026-02-01"));
        let image = report(&workspace, &[BASE], "Allowed");
        assert_eq!(image["waves"][0]["steps"][0]["goal"], "Image");
        assert_eq!(warning(&image, "machine-config-drift").is_null(), facts == "facts.json");
    }
}

#[test]
fn a_machine_config_is_doubted_if_the_base_was_not_carried_out() {
    for (base, why) in [(talos("v1.12.6", "suspend: true"), "is suspended there"), (talos("v1.12.2", ""), "is Denied")]
    {
        let workspace = home("v1.12.6").file("talgate.yaml", fleet(&["name: home, paths: [c], facts: t.yaml"]));
        let workspace =
            committed(workspace.file("t.yaml", TALCONFIG.replace("${T}", "v1.12.6")).file("c/talos.yaml", base));
        let doubted = report(&workspace.file("c/talos.yaml", talos("v1.12.6", "")), &[BASE], "UpToDate");
        assert!(warning(&doubted, "stale-facts")["message"].as_str().unwrap().contains(why));
    }
}
