//! The formats for pull requests, and `--max-facts-age`.

use std::fs;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{Output, Workspace, repository, run, talgate};

pub const NOW: &str = "--now=2026-03-04T12:00:00Z";
const HOSTILE: &str =
    "@ops [a](https://a.example) <script>x</script> ``` | %%{init}%% #1\n::error::x\n/merge\n\u{1b}[2J";

pub fn policy(spec: &str) -> String {
    format!("apiVersion: talgate.dev/v1alpha1\nkind: UpgradePolicy\nmetadata: {{name: p}}\nspec: {spec}\n")
}

pub fn talos(version: &str, more: &str) -> String {
    let head = "apiVersion: talgate.dev/v1alpha1\nkind: TalosUpgrade\nmetadata: {name: talos}";
    format!("{head}\nspec:\n  talos: {{version: {version}}}\n  {more}\n")
}

pub fn workers(names: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    let node = |name: Value| json!({"name": name, "talos": "v1.12.2", "kubelet": "v1.34.3"});
    let nodes: Vec<_> = names.into_iter().map(|name| node(name.into())).collect();
    json!({"apiVersion": "talgate.dev/v1alpha1", "kind": "ClusterFacts", "nodes": nodes})
}

fn cluster(facts: &Value, spec: &str) -> Workspace {
    let workspace = Workspace::new().file("facts.json", facts.to_string());
    workspace.file("c/talos.yaml", talos("v1.12.6", "")).file("c/policy.yaml", policy(spec))
}

fn plan(workspace: &Workspace, more: &[&str]) -> Output {
    workspace.run(&[&["plan", "c", "--facts=facts.json", NOW], more].concat())
}

fn hostile() -> Workspace {
    let rule = json!({"name": "<b>@ops`", "require": "node.name == ''", "otherwise": "Warn", "message": HOSTILE});
    let window = json!({"name": "<i>", "start": "0 2 * * *", "duration": "1h"});
    cluster(&workers([HOSTILE, "section x"]), &json!({"rules": [rule], "windows": [window]}).to_string())
}

#[test]
fn the_comment_in_the_docs_is_what_talgate_prints() {
    let args = "plan examples/ci/branch --base examples/ci/main --facts examples/ci/facts.yaml -o markdown";
    let output = run(talgate(repository()).args(args.split(' ')).arg(NOW), "");
    let shown = fs::read_to_string(repository().join("docs/guides/example-comment.md")).unwrap();
    assert_eq!(output.exits(0).stdout, shown, "run scripts/pictures");
}

#[test]
fn a_comment_fits_with_thousands_of_messages_and_huge_names() {
    let rule = |name: String, effect| json!({"name": name, "require": "false", "otherwise": effect, "messageExpression": "node.name + ' @ é'"});
    let many = workers((0..5000).map(|index| format!("w-{index}")));
    let huge = workers((0..40).map(|index| format!("{index}{}", "😀 @ ` ".repeat(300))));
    let rules = |count, effect| Value::from_iter((0..count).map(|i| rule(format!("{i}{}", "😀".repeat(500)), effect)));
    let budgets = json!([{"name": "all", "maxUnavailable": 50}]);
    for (facts, rules, code) in
        [(&many, rules(1, "Warn"), 0), (&huge, rules(30, "Warn"), 0), (&huge, rules(30, "Deny"), 1)]
    {
        let removed =
            Value::from_iter((0..200).map(|i| json!({"name": format!("{i}{}", "😀".repeat(200)), "require": "true"})));
        let workspace = cluster(facts, &json!({"rules": rules, "budgets": budgets}).to_string())
            .file("base/policy.yaml", policy(&json!({"rules": removed}).to_string()));
        let output = plan(&workspace, &["-o", "markdown", "--base", "base"]);
        let comment = &output.exits(code).says("more message").says("Looser: 200 edits").stdout;
        assert!(comment.len() <= 64_000, "{} bytes", comment.len());
        assert_eq!(comment.matches("<details>").count(), comment.matches("</details>").count());
        assert!(comment.ends_with("</sub>\n"));
    }
}

#[test]
fn users_text_stays_text_in_a_comment() {
    let comment = plan(&hostile(), &["-o", "markdown"]).exits(0).stdout.clone();
    let chart = Regex::new(r"(?s)```mermaid\n(.*?)```").unwrap().captures(&comment).unwrap()[1].to_owned();
    let task = Regex::new(r"^  \d+\. Talos on [\w?.-]+ :[\d :-]+, \d+s$").unwrap();
    assert_eq!(chart.lines().filter(|line| task.is_match(line)).count(), 2, "{chart}");
    let code = Regex::new(r"(?s:```mermaid.*?```|  ```\n.*?  ```\n)|```` .*? ````|`` .*? ``|`[^`\n]*`").unwrap();
    let live = code.replace_all(&comment, "");
    for text in ["@", "](", "https:", "<script", "<b>", "<i>", "#1", "\u{1b}", "::", "/merge", "%%"] {
        assert!(!live.contains(text), "{text:?} in {live}");
    }
}

#[test]
fn users_text_stays_text_in_the_other_formats() {
    let workspace = hostile();
    let output = plan(&workspace, &["-o", "github", "--report=html=p.html", "--report=sarif=p.sarif"]);
    let errors = output.exits(0).stdout.lines().filter(|line| line.starts_with("::error") || line.starts_with('/'));
    assert_eq!(errors.count(), 0, "{}", output.stdout);
    output.says("title=Warn%3A p/<b>@ops`::@ops").says("%25%25{init}");
    let page = fs::read_to_string(workspace.path("p.html")).unwrap();
    assert!(page.contains("&lt;script&gt;") && page.contains("p/&lt;i&gt;"));
    assert!(!page.contains("<script") && !page.contains("<i>") && !page.contains("href=") && !page.contains("src="));
    assert!(fs::read_to_string(workspace.path("p.sarif")).unwrap().contains(r"\\[a\\](https"));
}

#[test]
fn a_rule_is_annotated_on_its_line_and_a_built_in_one_on_the_target() {
    let workspace =
        cluster(&workers(["w-1"]), "\n  rules:\n    - {name: never, require: 'false', message: Not today.}");
    plan(&workspace, &["-o", "github"])
        .exits(1)
        .says("::error file=c/policy.yaml,line=6,col=7,title=Deny%3A p/never::Not today.%0ANodes: w-1");

    let workspace =
        cluster(&workers(["w-1"]), "{}").file("c/talos.yaml", "").file("c/a b,c.yaml", talos("v1.12.1", ""));
    plan(&workspace, &["-o", "github"])
        .exits(1)
        .says("::error file=c/a b%2Cc.yaml,line=5,col=20,title=Deny%3A builtin/no-downgrade::");
    let run = &plan(&workspace, &["-o", "sarif"]).exits(1).json()["runs"][0];
    let result = &run["results"][0];
    assert_eq!(
        run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"],
        "builtin/no-downgrade"
    );
    let place = json!({"artifactLocation": {"uri": "c/a%20b%2Cc.yaml"}, "region": {"startLine": 5, "startColumn": 20}});
    assert_eq!((&result["level"], &result["locations"][0]["physicalLocation"]), (&json!("error"), &place));
}

#[test]
fn a_built_in_rule_is_annotated_on_the_upgrade_that_breaks_it() {
    let upgrades = fs::read_to_string(repository().join("examples/ci/branch/upgrades.yaml")).unwrap();
    let facts = fs::read(repository().join("examples/ci/facts.yaml")).unwrap();
    let workspace = Workspace::new().file("facts.json", facts).file("c/u.yaml", upgrades.replace("v1.35.2", "v1.34.1"));
    let output = plan(&workspace, &["-o", "github"]);
    let mut errors = output.exits(1).says("::error").stdout.lines().filter(|line| line.starts_with("::error"));
    assert!(errors.all(|line| line.starts_with("::error file=c/u.yaml,line=15,")), "{}", output.stdout);
}

#[test]
fn errors_in_documents_reach_the_pull_request() {
    let workspace = cluster(&workers(["w-1"]), "\n  rules:\n    - {name: typo, require: node.talso == ''}");
    plan(&workspace, &["-o", "github"]).exits(2).says("::error file=c/policy.yaml,line=6,");
    plan(&workspace, &["-o", "markdown"]).exits(2).says("talgate: Invalid").says("at `c/policy.yaml:6:");
    plan(&workspace, &["-o", "html"]).exits(2).says("<small>c/policy.yaml:6:");
    assert_eq!(plan(&workspace, &["-o", "json"]).exits(2).stdout, "");
    let run = &plan(&workspace, &["-o", "sarif"]).exits(2).json()["runs"][0];
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
    assert_eq!(run["results"][0]["locations"][0]["physicalLocation"]["region"]["startLine"], 6);
}

#[test]
fn a_quoted_line_gives_the_runner_no_command() {
    let workspace =
        cluster(&workers(["w-1"]), "{}").file("c/talos.yaml", talos(r###""x\n::add-mask::y ##[group]""###, ""));
    let output = plan(&workspace, &["-o", "github"]);
    let log = &output.exits(2).says("error: c/talos.yaml:5:").stderr;
    assert!(log.lines().count() == 1 && !log.contains("##[") && !output.stdout.contains("##["), "{log}");
}

#[test]
fn waves_with_no_time_get_none() {
    let workspace =
        cluster(&workers(["w-1", "w-2"]), "{rules: [{name: hold, require: node.name == 'w-1', otherwise: Wait}]}");
    let page = plan(&workspace, &["-o", "html"]);
    page.exits(0).says("The order is known, the times are not.").says("w-2: Talos v1.12.2 → v1.12.6, time not known");
    assert_eq!(page.stdout.matches("step Talos untimed").count(), 1);
    let comment = plan(&workspace, &["-o", "markdown"]);
    assert!(!comment.says("No time can be given for 1 wave").says("Talos on w-1").stdout.contains("Talos on w-2"));
}

#[test]
fn a_report_that_cannot_be_written_is_an_error() {
    let workspace = cluster(&workers(["w-1"]), "{}");
    plan(&workspace, &["--report=html=missing/p.html"]).exits(2).says("cannot write the output: missing/p.html");
    plan(&workspace, &["--report=pdf=p.pdf"]).exits(2).says("one of text, json, markdown");
    plan(&workspace, &["--report=json=-"]).exits(2).says("-o FORMAT");
}

#[test]
fn a_report_that_is_saved_among_the_inputs_does_not_spoil_the_next_plan() {
    let workspace = cluster(&workers(["w-1"]), "{}");
    let first = plan(&workspace, &["-o", "json", "--report=json=c/plan.json"]).exits(0).json();
    let checked = workspace.run(&["check", "c", "-o", "json"]).exits(0).json();
    assert_eq!([&first["kind"], &checked["kind"]], ["PlanReport", "CheckReport"]);
    let workspace = workspace.file("c/check.json", checked.to_string());
    assert_eq!(plan(&workspace, &["-o", "json"]).exits(0).json(), first);
}

#[test]
fn facts_of_a_wrong_or_unstated_age_are_unknown() {
    for (observed, fault) in [
        (json!("2026-03-04T11:00:00Z"), None),
        (json!("2026-03-04T10:59:59Z"), Some("more than 1h ago")),
        (json!("2099-01-01T00:00:00Z"), Some("more than 1h ahead")),
        (Value::Null, Some("no `observedAt`")),
    ] {
        let mut facts = workers(["w-1"]);
        facts["observedAt"] = observed;
        let output = plan(&cluster(&facts, "{}"), &["--max-facts-age=1h", "-o", "json"]);
        let Some(fault) = fault else {
            output.exits(0);
            continue;
        };
        let plan = output.exits(3).says(fault).json();
        assert_eq!((&plan["waves"], &plan["findings"][0]["rule"]), (&json!([]), &json!("builtin/known-facts")));
    }
}
