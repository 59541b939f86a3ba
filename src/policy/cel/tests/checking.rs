use super::*;

/// Each problem as `underlined text | message | help`.
fn render(source: &str, problems: &[Problem]) -> Vec<String> {
    let line =
        |p: &Problem| format!("{} | {} | {}", &source[p.bytes.clone()], p.message, p.help.as_deref().unwrap_or(""));
    problems.iter().map(line).collect()
}

fn problems(scope: &Scope, source: &str, place: ExprSite) -> Vec<String> {
    render(source, &scope.compile(source, place, Expect::Bool).err().unwrap_or_default())
}

fn refuses(cases: &[(&str, &str, &str)]) {
    let scope = Fixture::new().with("storage", "true").scope;
    for (source, underlined, says) in cases {
        let found = problems(&scope, source, ExprSite::Unrestricted);
        let fits = |line: &String| line.starts_with(&format!("{underlined} | ")) && line.contains(says);
        assert!(found.len() == 1 && fits(&found[0]), "{source}: {found:?}");
    }
}

#[test]
fn suggests_names() {
    refuses(&[
        ("node.ready &&\n  node.kublet.minor >= 30", "kublet", "did you mean `kubelet`?"),
        ("'é)' != '' // (ü\n && nodes.all(n, n.?redy.orValue(true))", "redy", "`ready`"),
        ("has(node.etc)", "etc", "`etcd`"),
        ("nod.ready", "nod", "`node`"),
        ("storage", "storage", "`vars.storage`"),
        ("vars.storag", "storag", "`vars.storage`"),
        ("size(resources.longhorn) > 0", "longhorn", "`resources.longhorn` is not declared"),
        ("node.name.startWith('a')", "startWith", "`startsWith`"),
        ("node.ready()", "ready", "is a field"),
        ("nodes.size > 1", "size", "`size()`"),
    ]);
}

#[test]
fn refuses_wrong_types() {
    refuses(&[
        ("node.name", "node.name", "expected bool"),
        ("true && (1 + 2) * -3", "(1 + 2) * -3", "expected bool"),
        ("!(step.to <= 1.30)", "step.to <= 1.30", "cannot compare version with double"),
        ("node.name == 1", "node.name == 1", "cannot compare string with int"),
        ("node.name in [1, 2]", "node.name in [1, 2]", "cannot compare"),
        ("step.to in ['1.2.3', 1.3]", "1.3", "cannot compare"),
        ("node.labels[1] == ''", "1", "key of type string"),
        ("step.to in {'v1.2.3': 1}", "step.to", "string(...)"),
        ("node.labels[?'a'] == 'b'", "node.labels[?'a'] == 'b'", "orValue"),
        ("'v' + step.to == ''", "'v' + step.to", "`string + version` is not defined"),
        ("size(node) > 0", "size(node)", "size(string)"),
        ("nodes.all(n, n.name)", "n.name", "expected bool"),
        ("nodes.all(n.ready)", "nodes.all(n.ready)", "all(x, expression)"),
        ("has(node.labels['a'])", "has(node.labels['a'])", " in node.labels"),
        ("(node.ready ? 1 : 'a') == 1", "node.ready ? 1 : 'a'", "different types"),
    ]);
}

#[test]
fn refuses_bad_literals() {
    refuses(&[
        ("node.role == 'controlplane'", "'controlplane'", "\"ControlPlane\""),
        ("'Master' != node.role", "'Master'", "\"Worker\", \"ControlPlane\""),
        ("step.kind in ['Talos', 'Kubernetes']", "'Kubernetes'", "never"),
        ("step.to != 'latest'", "'latest'", "`latest` is not a full version"),
        ("step.to in ['1.12.5', '1.12']", "'1.12'", "satisfies"),
        ("step.to.minorsBehind('1.x') > 0", "'1.x'", "not a full version"),
        ("semver('1') == step.to", "'1'", "not a full version"),
        ("step.to.satisfies('~1.12')", "'~1.12'", "not a range"),
        ("node.name.matches('(a')", "'(a'", "unclosed group"),
        ("step.duration < duration('1hjunk')", "'1hjunk'", "not a duration"),
        ("now < timestamp('2026-12-20')", "'2026-12-20'", "not a time"),
        ("now.getHours('Europe/Berln') < 6", "'Europe/Berln'", "Europe/Berlin"),
    ]);
}

#[test]
fn rewords_syntax_errors() {
    refuses(&[
        ("node.name = 'a'", "=", "`==`"),
        ("'é' != '' &&\n 'é' == '' and true", "and", "`&&`"),
        ("(node.ready && ", "&", "ends too soon"),
        ("node.name == 'a", "'a", "not closed"),
        (r"node.name.matches('\d')", r"'\d')", "raw string"),
        ("node.ready ? true", "e", "ends too soon"),
        ("", "", "empty"),
    ]);
}

#[test]
fn reports_every_mistake_once() {
    let mut scope = Scope::default();
    assert!(scope.declare_variable("loop", "vars.loop").is_err());
    let found =
        problems(&scope, "node.redy && vars.loop.x && step.kind == 'talos' && nope.a.b(1)", ExprSite::Unrestricted);
    let underlined: Vec<_> = found.iter().filter_map(|line| line.split(" | ").next()).collect();
    assert_eq!(underlined, ["redy", "'talos'", "nope", "b"]);
}

#[test]
fn keeps_each_place_to_its_variables() {
    let scope = Fixture::new().with("hour", "now.getHours()").with("late", "vars.hour > 20 && step.reboots").scope;
    let only = |source, place| problems(&scope, source, place).join("\n");
    assert!(only("now.getHours() < 6", ExprSite::DenyOrSkip).contains("`otherwise: Wait`"));
    assert!(only("vars.late", ExprSite::DenyOrSkip).contains("`now`, which `vars.late` reads"));
    assert!(only("vars['late']", ExprSite::Schedule).contains("`now`"));
    assert!(only("vars.late", ExprSite::Budget).contains("a budget cannot read `step`"));
    assert!(only("!spec.unschedulable", ExprSite::HealthCheck).contains("`object.spec`"));
    assert!(only("node.ready", ExprSite::HealthCheck).contains("no variable `node`"));
    assert!(only("status.ready", ExprSite::Unrestricted).contains("no variable `status`"));
    assert_eq!(only("vars.late", ExprSite::Unrestricted) + &only("[1].all(now, now == 1)", ExprSite::DenyOrSkip), "");
}

#[test]
fn warns_of_values_that_the_calendar_never_has() {
    let warnings = |source| render(source, Fixture::new().compile(source).warnings());
    assert!(warnings("now.getMonth() == 12")[0].starts_with("12 | getMonth() is never 12"));
    assert!(warnings("now.getDayOfWeek('UTC') in [6, 7]")[0].starts_with("7 | "));
    assert!(warnings("string(step.to) > 'v1.9.0'")[0].contains("as text"));
    assert!(warnings("now.getMonth() == 11 && now.getHours() < 24 && step.duration.getHours() < 48").is_empty());
}

#[test]
fn warns_of_a_version_as_text_that_lacks_its_v() {
    let warnings = |source: &str| render(source, Fixture::new().compile(source).warnings());
    for source in
        ["string(step.to) != '1.12.6'", "string(step.to) in ['v1.1.0', '1.2.0']", "string(step.to).startsWith('1.')"]
    {
        assert!(warnings(source)[0].contains("begins with v"), "{source}");
        assert!(warnings(&source.replace("'1", "'v1")).is_empty(), "{source}");
    }
    assert!(warnings("step.to != '1.12.6' && string(step.to.minor) != '12'").is_empty());
}

#[test]
fn finds_constants() {
    let fixture = Fixture::new().with("yes", "1 < 2");
    let constant = |source| fixture.compile(source).constant();
    assert_eq!(["true", "node.ready || true", "1 == 1", "vars.yes"].map(constant), [Some(true); 4]);
    assert_eq!(["!vars.yes && node.ready", "node.ready ? false : 1 > 2"].map(constant), [Some(false); 2]);
    assert_eq!(["node.ready && true", "1 / 0 == 1", "catalog.talosFor('1.2.3') == ''"].map(constant), [None; 3]);
}

#[test]
fn no_damaged_expression_panics_or_points_outside_itself() {
    let source =
        r#"nodes.all(n, n.?zone.orValue("é") in ['a', r"\d"] ? {1: -2.5}[?1].hasValue() : !has(n.`a-b`)) // é"#;
    let fixture = Fixture::new();
    for (at, character) in source.char_indices() {
        for damaged in [source[..at].to_owned(), format!("{}{}", &source[..at], &source[at + character.len_utf8()..])] {
            let problems =
                fixture.scope.compile(&damaged, ExprSite::Unrestricted, Expect::Bool).err().unwrap_or_default();
            assert!(problems.iter().all(|problem| damaged.get(problem.bytes.clone()).is_some()), "{damaged}");
        }
    }
}
