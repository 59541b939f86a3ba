//! Each stated limit, from both sides, and inputs that try to grow without end.
//!
//! The binary runs under caps on memory and CPU time. They are far above what it needs, and only stop a runaway.

use std::fs::File;
use std::process::Command;

use crate::reports::{policy, talos, workers};
use crate::support::{Output, Workspace, run};

const MIB: usize = 1 << 20;
const NOW: &str = "2026-03-07T00:00:00Z";

fn workspace() -> Workspace {
    Workspace::new().file("facts.json", workers(["a", "b"]).to_string()).file("talos.yaml", talos("v1.12.6", ""))
}

/// `words` are read by the shell.
fn capped(workspace: &Workspace, words: &str) -> Output {
    let script = format!("ulimit -d {} && ulimit -t 60 && exec \"$0\" {words}", 1 << 20);
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_talgate")]);
    run(shell.current_dir(workspace.path("")).env_clear().env("HOME", workspace.path("")), "")
}

fn check(documents: &str) -> Output {
    capped(&workspace().file("input.yaml", documents), "check talos.yaml input.yaml")
}

fn rule(require: &str) -> String {
    policy(&format!("{{rules: [{{name: r, require: {require:?}}}]}}"))
}

/// Somebody else's document, in a file that names our group.
fn foreign(yaml: &str) -> String {
    format!("# talgate.dev\n{yaml}\n")
}

fn eval(expression: &str) -> Output {
    capped(&workspace(), &format!("eval --facts facts.json {expression:?}"))
}

fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

#[test]
fn the_size_of_a_file() {
    let workspace = workspace().file("big", "#");
    let with_size = |size: usize, words| {
        File::options().write(true).open(workspace.path("big")).unwrap().set_len(size as u64).unwrap();
        capped(&workspace, words)
    };
    with_size(64 * MIB, "check talos.yaml --var-file big").exits(0);
    with_size(64 * MIB + 1, "check talos.yaml --var-file big").exits(2).says("limit of 64 MiB").says("help:");
    with_size(64 * MIB + 1, "check big").exits(2).says("big is larger than the limit of 64 MiB");
    with_size(512 * MIB + 1, "plan talos.yaml --facts big").exits(2).says("big is larger than the limit of 512 MiB");
}

#[test]
fn an_input_without_end() {
    for words in ["check - </dev/zero", "check /dev/zero", "test /dev/zero", "migrate /dev/zero"] {
        capped(&workspace(), words).exits(2).says("larger than the limit of 64 MiB");
    }
}

#[test]
fn links_that_loop_or_multiply() {
    let mut workspace = workspace();
    for level in 0..20 {
        workspace = workspace.file(&format!("{level}/empty"), "");
        for (name, target) in [("a", format!("../{}", level + 1)), ("b", format!("../{}", level + 1))] {
            std::os::unix::fs::symlink(target, workspace.path(&format!("{level}/{name}"))).unwrap();
        }
        std::os::unix::fs::symlink("..", workspace.path(&format!("{level}/up"))).unwrap();
    }
    capped(&workspace, "check .").exits(0).says("Checked 1 document");
    std::os::unix::fs::symlink("self.yaml", workspace.path("self.yaml")).unwrap();
    capped(&workspace, "check .").exits(2).says("cannot read self.yaml").says("--exclude");
}

#[test]
fn the_nesting_of_yaml() {
    let nested = |levels| check(&foreign(&format!("{}{}", "[".repeat(levels), "]".repeat(levels))));
    nested(100).exits(0);
    nested(101).exits(2).says("limit of 100 levels");
    nested(100_000).exits(2).says("limit of 100 levels");
    check(&foreign(&"- ".repeat(100_000))).exits(2).says("limit of 100 levels");
    let through_aliases = numbered(101, |n| format!("a{0}: &a{0} [*a{n}]\n", n + 1));
    check(&foreign(&format!("a0: &a0 x\n{through_aliases}"))).exits(2).says("limit of 100 levels");
}

#[test]
fn what_aliases_add() {
    let copies = |count| {
        let sixteenth = format!("a: &a {}\nb: &b [{}]", "x".repeat(MIB / 16 - 64), "*a, ".repeat(16));
        check(&foreign(&format!("{sixteenth}\nc: [{}]", "*b, ".repeat(count))))
    };
    copies(63).exits(0);
    copies(64).exits(2).says("aliases expand to more than the limit of 64 MiB");
    let bomb = numbered(30, |n| format!("a{0}: &a{0} [{1}]\n", n + 1, format!("*a{n}, ").repeat(9)));
    check(&foreign(&format!("a0: &a0 x\n{bomb}"))).exits(2).says("aliases expand");
}

fn with_variable(value: &str, documents: &str) -> Output {
    let workspace = workspace().file("vars", format!("V={value}")).file("input.yaml", documents);
    capped(&workspace, "check input.yaml --var-file vars")
}

fn message(text: &str) -> String {
    policy(&format!("{{rules: [{{name: r, require: node.ready, message: '{text}'}}]}}"))
}

#[test]
fn what_documents_expand_to() {
    const REFUSAL: &str = "the documents are over the limit of 64 MiB";
    let value = "x".repeat(MIB);
    with_variable(&value, &message(&"${V:0:1}".repeat(63))).exits(0);
    with_variable(&value, &message(&"${V}".repeat(10_000))).exits(2).says(REFUSAL).says("1 error");
    let squared = message(&format!("${{V//x/{}}}", "y".repeat(100_000)));
    with_variable(&value[..100_000], &squared).exits(2).says(REFUSAL);
    let each = |n| message(&"${V:0:1}".repeat(40)).replacen("name: ", &format!("name: n{n}"), 1) + "\n---\n";
    with_variable(&value, &numbered(3, each)).exits(2).says(REFUSAL).says("1 error");
}

#[test]
fn what_is_done_with_a_variable() {
    let require = |text: &str| rule(&format!("node.name != '{text}'"));
    with_variable(&"x".repeat(512), &require("${V##*y}")).exits(0);
    with_variable(&"x".repeat(513), &require("${V##*y}")).exits(2).says("limit of 512 bytes");
    with_variable("x", &require(&format!("${{V#{}}}", "?".repeat(200_000)))).exits(2).says("limit of 512 bytes");
    let defaults = |depth| require(&format!("{}x{}", "${U:=".repeat(depth), "}".repeat(depth)));
    check(&defaults(16)).exits(0);
    check(&defaults(17)).exits(2).says("limit of 16 levels");
}

#[test]
fn the_number_of_mistakes() {
    let mistakes = |count| check(&policy(&format!("{{{}}}", numbered(count, |n| format!("k{n}: 1, ")))));
    mistakes(1000).exits(2).says("... and 800 more").says("1000 errors");
    mistakes(20_000).exits(2).says("reading stopped at the limit of 1000 mistakes");
    let workspace = workspace().file("vars", format!("A=1\n{}", "?\n".repeat(50_000)));
    capped(&workspace, "check talos.yaml --var-file vars").exits(2).says("reading stopped");
}

#[test]
fn warnings_past_the_limit_do_not_hide_a_policy() {
    let near_misses = "{apiVersion: talgate.io/v1, kind: Other}\n---\n".repeat(1001);
    check(&format!("{near_misses}{}", rule("false"))).exits(2).says("reading stopped");
}

#[test]
fn a_huge_name_gets_no_suggestion() {
    let name = "A".repeat(200_000);
    let workspace = workspace().file("vars", format!("{name}=1")).file("in.yaml", rule(&format!("${{{name}B}}")));
    let output = capped(&workspace, "check in.yaml --var-file vars");
    assert!(output.exits(2).says("has no value").stderr.len() < 10_000);
}

#[test]
fn many_documents() {
    let one =
        |n| format!("{{apiVersion: talgate.dev/v1alpha1, kind: UpgradePolicy, metadata: {{name: p{n}}}, spec: {{}}}}");
    check(&numbered(2000, |n| one(n) + "\n---\n")).exits(0).says("Checked 2001 documents");
}

#[test]
fn the_length_of_an_expression() {
    let of_length = |length: usize| check(&rule(&format!("node.name != '{}'", "x".repeat(length - 15))));
    of_length(16 * 1024).exits(0);
    of_length(16 * 1024 + 1).exits(2).says("the limit is 16384").says("`variables`");
    check(&rule(&["node.ready"; 1170].join(" || "))).exits(0);
}

#[test]
fn the_nesting_of_an_expression() {
    let sum = |terms| eval(&vec!["1"; terms].join("+"));
    sum(64).exits(0).says("64");
    sum(65).exits(2).says("limit of 64 levels").says("`sum()`");
    for (before, after) in [("(", ")"), ("[", "]"), ("-", ""), ("", ".a"), ("", "[0]"), ("", "+1"), ("a?1:", "")] {
        let repeats = 16_000 / (before.len() + after.len());
        check(&rule(&format!("{}a{}", before.repeat(repeats), after.repeat(repeats)))).exits(2);
    }
}

#[test]
fn the_cost_of_an_expression() {
    eval("size(lists.range(2400000))").exits(0).says("2400000");
    eval("size(lists.range(2500001)) > 0 || true").exits(3).says("cost limit of 10000000").says("loop within a loop");
    let doubling = format!("size({}s{})", "cel.bind(s, s.replace('x', s), ".repeat(8), ")".repeat(8));
    eval(&format!("cel.bind(s, 'xxxx', {doubling})")).exits(3).says("cost limit");
}

#[test]
fn a_check_does_not_multiply_the_cost() {
    check(&rule(&["size(lists.range(2400000)) < 1"; 400].join("||"))).exits(0);
    let eightfold = |n| format!(", {{name: v{}, expression: {}}}", n + 1, vec![format!("vars.v{n}"); 8].join("&&"));
    let variables = format!("[{{name: v0, expression: 'true'}}{}]", numbered(11, eightfold));
    let spec = format!("{{variables: {variables}, rules: [{{name: r, require: vars.v11}}]}}");
    check(&policy(&spec)).exits(0).says("can never fail");
}

#[test]
fn the_size_of_patterns() {
    let matches = |pattern: &str| format!("node.name.matches('{pattern}')");
    let nested = |depth| check(&rule(&matches(&format!("{}a{}", "(".repeat(depth), ")".repeat(depth)))));
    nested(32).exits(0);
    nested(33).exits(2).says("nested");
    check(&rule(&matches("(a{1000}){1000}"))).exits(2).says("limit of 8 MiB").says("repeat less");
    let large = |count| numbered(count, |n| matches(&format!("{n}(a{{1000}}){{70}}")) + " || ") + "false";
    check(&rule(&large(8))).exits(0);
    check(&rule(&large(300))).exits(2).says("fill the limit of 64 MiB");
    eval("lists.range(900).exists(n, 'a'.matches(string(n) + '(a{1000}){70}'))").exits(3).says("cost limit");
}

fn plan(spec: &str, now: &str) -> Output {
    let workspace = workspace().file("policy.yaml", policy(spec));
    capped(&workspace, &format!("plan talos.yaml policy.yaml --facts facts.json --now {now}"))
}

/// Reading this annotation costs 100,000 units.
fn plan_with_long_annotation(otherwise: &str, require: &str) -> Output {
    let mut facts = workers(["a"]);
    facts["nodes"][0]["annotations"] = serde_json::json!({"long": "x".repeat(800_000)});
    let spec = format!("{{rules: [{{name: r, otherwise: {otherwise}, require: {require:?}}}]}}");
    let workspace = workspace().file("facts.json", facts.to_string()).file("policy.yaml", policy(&spec));
    capped(&workspace, &format!("plan talos.yaml policy.yaml --facts facts.json --now {NOW}"))
}

#[test]
fn the_search_for_a_time() {
    let until = |minute| {
        let clock = format!("now.getHours() * 60 + now.getMinutes() == {minute}");
        plan_with_long_annotation("Wait", &format!("node.annotations.long.startsWith('y') || {clock}"))
    };
    until(480).exits(0).says("08:00");
    until(520).exits(3).says("/r").says("limit of 100020000 operations").says("a window");
}

#[test]
fn an_expression_meets_the_cost_limit_once_in_a_plan() {
    let rules =
        "{rules: [{name: r, otherwise: Warn, require: \"size(lists.range(node.name == 'a' ? 3000000 : 1)) < 0\"}]}";
    let output = plan(rules, NOW);
    output.exits(0).says("cost limit").says("Nodes: a, b");
    assert!(!output.stdout.contains("Requires"), "{}", output.stdout);
}

#[test]
fn a_search_that_reads_its_text_again_and_again() {
    let search = |call: &str| plan_with_long_annotation("Deny", &format!("size(node.annotations.long.{call}) > 0"));
    search("find('^x{1700}')").exits(0);
    search("findAll('.*[^x]|x', 3)").exits(0);
    // The first search fills the lazy DFA's cache, and the worst price is then too high.
    search("find('x{9000}y|x$')").exits(3).says("cost limit").says("a search of a long text");
}

/// Costs 9,000,000 units, and little time.
fn nearly_over(text: &str) -> String {
    format!("[{}].all(i, !{text}.startsWith('y'))", ["0"; 90].join(","))
}

/// Each has an annotation that costs 100,000 units to read.
fn large_nodes() -> serde_json::Value {
    let mut facts = workers(["a", "b", "c", "d", "e", "f", "g", "h"]);
    for node in facts["nodes"].as_array_mut().unwrap() {
        node["annotations"] = serde_json::json!({"long": node["name"].as_str().unwrap().repeat(800_000)});
    }
    facts
}

#[test]
fn what_stays_under_the_cost_limit_is_not_paid_for_without_end() {
    let workspace = workspace().file("facts.json", large_nodes().to_string());
    let plan = |count: usize, fields: &str| {
        let rules = numbered(count, |n| format!("{{name: r{n}, {fields}}}, "));
        std::fs::write(workspace.path("policy.yaml"), policy(&format!("{{rules: [{rules}]}}"))).unwrap();
        capped(&workspace, &format!("plan talos.yaml policy.yaml --facts facts.json --now {NOW}"))
    };
    let costly = nearly_over("node.annotations.long");
    plan(4, &format!("require: {costly:?}")).exits(0);
    plan(5, &format!("require: {costly:?}")).exits(3).says("together are over the cost limit").says("with `[0,0,");
    let message = format!("otherwise: Warn, require: 'false', messageExpression: \"{costly} ? 'a' : 'b'\"");
    plan(4, &message).exits(0);
    plan(9, &message).exits(3).says("together are over the cost limit");
}

#[test]
fn a_health_check_over_the_cost_limit_is_unknown() {
    let check = |objects: usize, expr: &str| {
        let mut facts = workers(["a"]);
        let object = |n: usize| {
            let metadata = serde_json::json!({"name": n.to_string()});
            serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "long": "x".repeat(800_000)})
        };
        facts["resources"] = (0..objects).map(object).collect();
        let upgrade = talos("v1.12.6", &format!("healthChecks: [{{apiVersion: v1, kind: Pod, expr: {expr:?}}}]"));
        let workspace = workspace().file("facts.json", facts.to_string()).file("talos.yaml", upgrade);
        capped(&workspace, &format!("plan talos.yaml --facts facts.json --now {NOW}"))
    };
    check(13, &nearly_over("object.long")).exits(0).says("Allowed");
    check(15, &nearly_over("object.long")).exits(3).says("cost limit of 120000000 operations in one plan");
    check(1, "size(lists.range(3000000)) > 0").exits(3).says("cost limit of 10000000");
}

#[test]
fn the_length_of_a_message_or_key() {
    let text = |length| format!("'{}'", "x".repeat(length));
    let warning = |field: &str| plan(&format!("{{rules: [{{name: r, otherwise: Warn, {field}}}]}}"), NOW);
    let message = |length| warning(&format!("require: 'false', messageExpression: {:?}", text(length)));
    message(4096).exits(0).says(&"x".repeat(4096));
    message(4097).exits(0).says("x...x");
    warning(&format!("require: \"semver(node.name + {}) > step.to\"", text(5000))).says("x...x").says("full version");
    let key = |length| plan(&format!("{{order: [{{by: {:?}}}]}}", text(length)), NOW);
    key(4096).exits(0);
    key(4097).exits(3).says("limit of 4096 bytes");
}

#[test]
fn the_longest_durations() {
    let window = |duration| format!("{{windows: [{{name: w, start: '0 0 1 1 *', duration: {duration}}}]}}");
    plan(&window("8784h"), NOW).exits(0);
    plan(&window("8784h1s"), NOW).exits(2).says("limit of 8784h");
    plan(&window(&format!("{}h", "9".repeat(100_000))), NOW).exits(2).says("limit of 8784h");
    plan("{estimates: {talos: 168h}}", NOW).exits(0);
    plan("{estimates: {talos: 168h1s}}", NOW).exits(2).says("at most 168h");
    let maintenance = |duration| {
        let more = format!("maintenance: {{windows: [{{start: '0 0 * * *', duration: {duration}}}]}}");
        capped(&workspace().file("talos.yaml", talos("v1.12.6", &more)), "check talos.yaml")
    };
    maintenance("168h").exits(0);
    maintenance("168h1s").exits(2).says("at most 168h");
}

#[test]
fn a_window_that_is_far_away() {
    let window = |start: &str| format!("{{windows: [{{name: w, start: '{start}', duration: 1h}}]}}");
    plan(&window("0 0 29 2 *"), "2027-03-01T00:00:00Z").exits(0).says("2028-02-29");
    plan(&window("0 0 29 2 *"), "2027-02-27T00:00:00Z").exits(1).says("366 days");
    plan(&window("0 0 30 2 *"), "2027-03-01T00:00:00Z").exits(2).says("never fires");
    plan(&window(&format!("{}0 0 * * *", "0,".repeat(20_000))), "2027-03-01T00:00:00Z").exits(0);
    plan(&window("0 0 * * *"), "9999-12-31T23:59:59Z").exits(1);
}
