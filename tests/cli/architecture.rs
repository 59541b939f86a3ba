//! Holds the library's source to what docs/contributing/architecture.md says of its modules and of permits.

use std::fs;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::support::repository;

const PURE_MODULES: [&str; 4] = ["api", "facts", "policy", "plan"];
const PURE_CRATES: &str = "base64 cel chrono chrono_tz croner regex regex_automata regex_syntax schemars serde serde_json serde_saphyr sha2 strsim thiserror";
const IMPURE_PATHS: &str = "std::env std::fs std::io std::net std::os std::process Utc::now Local::now";
const IMPURE_NAMES: &str = "async await Future Instant SystemTime sleep print println eprint eprintln dbg";
const READING_CALLS: &str = "Version Read Kubeconfig Events EtcdStatus EtcdMemberList EtcdAlarmList";
/// What a step may do without a permit: look, keep its journal, and remove its own marks.
const PORTS_WITHOUT_PERMIT: &str = "save may_act is_stopping now changed node control_planes unmark components pods \
    attached_volumes as_admin get could_relieve machine etcd static_pod kubelet_is_healthy config manifests \
    admin_kubeconfig default_boot_entry pulled_pass";

/// Without its comments, its tests and the modules inside it.
struct Module {
    path: Vec<String>,
    tokens: Vec<TokenTree>,
}

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn lex(text: &str) -> Vec<TokenTree> {
    text.parse::<TokenStream>().unwrap().into_iter().collect()
}

fn is(token: &TokenTree, text: &str) -> bool {
    match token {
        TokenTree::Ident(name) => name == text,
        TokenTree::Punct(mark) => text.chars().eq([mark.as_char()]),
        _ => false,
    }
}

fn inside(token: &TokenTree) -> Vec<TokenTree> {
    if let TokenTree::Group(group) = token { group.stream().into_iter().collect() } else { Vec::new() }
}

fn ends_item(token: &TokenTree) -> bool {
    is(token, ";") || matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// This module and all below it.
fn modules(path: &[String], tokens: &[TokenTree]) -> Vec<Module> {
    let mut found = vec![Module { path: path.to_vec(), tokens: Vec::new() }];
    for item in tokens.split_inclusive(ends_item) {
        let is_test =
            |token: &TokenTree| listed("[cfg(test)] [cfg(any(test,fuzzing))]", &token.to_string().replace(' ', ""));
        match item {
            _ if item.iter().any(is_test) => {}
            [.., keyword, name, body] if is(keyword, "mod") => {
                let path = [path, &[name.to_string()]].concat();
                let stem = format!("src/{}", path.join("/"));
                let ending = if repository().join(format!("{stem}.rs")).exists() { ".rs" } else { "/mod.rs" };
                let tokens = if is(body, ";") { lex(&read(&format!("{stem}{ending}"))) } else { inside(body) };
                found.extend(modules(&path, &tokens));
            }
            _ => found[0].tokens.extend_from_slice(item),
        }
    }
    found
}

/// Every name and path, with `a::{b, c}` as two.
fn paths(prefix: &[String], mut tokens: &[TokenTree]) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    let mut path = prefix.to_vec();
    while let [token, rest @ ..] = tokens {
        tokens = rest;
        match (token, rest) {
            (TokenTree::Ident(name), [one, two, rest @ ..]) if is(one, ":") && is(two, ":") => {
                path.push(name.to_string());
                tokens = rest;
                continue;
            }
            (TokenTree::Group(_), _) => found.extend(paths(&path, &inside(token))),
            _ if is(token, ",") => {}
            _ => found.push([&path[..], &[token.to_string()]].concat()),
        }
        path = prefix.to_vec();
    }
    found
}

/// The name and the tokens of each function that has no `Permit` among its parameters.
fn without_permit(tokens: &[TokenTree]) -> Vec<(String, Vec<TokenTree>)> {
    let items = tokens.split_inclusive(ends_item).flat_map(|item| {
        let (last, head) = item.split_last().unwrap();
        let Some(at) = head.iter().position(|token| is(token, "fn")) else { return without_permit(&inside(last)) };
        let takes_permit = head[at..].iter().flat_map(inside).any(|token| is(&token, "Permit"));
        if takes_permit { Vec::new() } else { vec![(head[at + 1].to_string(), item.to_vec())] }
    });
    items.collect()
}

/// The table of docs/contributing/architecture.md: each module, and the paths that it may use.
fn table() -> Vec<(String, Vec<String>)> {
    let mut rows: Vec<(String, _)> = Vec::new();
    let page = read("docs/contributing/architecture.md");
    for row in page.lines().skip_while(|line| !line.starts_with("| Module")).skip(2).take_while(|it| !it.is_empty()) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let name = cells[1].trim_matches('`');
        let mut allowed: Vec<_> = match cells[3] {
            "All above" => rows.iter().map(|(above, _)| above.clone()).collect(),
            list => list.split('`').skip(1).step_by(2).map(String::from).collect(),
        };
        allowed.extend([name.to_owned(), "api".to_owned()]);
        rows.push((name.to_owned(), allowed));
    }
    rows
}

fn starts(path: &str, prefix: &str) -> bool {
    format!("{path}::").starts_with(&format!("{prefix}::"))
}

/// The path from the crate's root, if it starts there or at a parent.
fn in_crate(module: &[String], path: &[String]) -> Option<String> {
    let ups = path.iter().take_while(|part| *part == "super").count();
    match path {
        [_] => None,
        [root, rest @ ..] if root == "crate" => Some(rest.join("::")),
        _ => (ups > 0).then(|| [&module[..module.len() - ups], &path[ups..]].concat().join("::")),
    }
}

fn departures(modules: &[Module]) -> Vec<String> {
    let (table, manifest, proto) = (table(), read("Cargo.toml").replace('-', "_"), read("proto/machine.proto"));
    let dependencies = manifest.split("\n[").find(|section| section.starts_with("dependencies]")).unwrap();
    let crates: Vec<_> = dependencies.lines().filter_map(|line| Some(line.split_once(" = ")?.0)).collect();
    let calls = proto.lines().filter_map(|line| Some(line.trim().strip_prefix("rpc ")?.split_once('(')?.0));
    let changing: Vec<_> = calls.filter(|call| !listed(READING_CALLS, call)).map(str::to_lowercase).collect();

    let mut found = Vec::new();
    for Module { path: module, tokens } in modules {
        let (Some(top), name) = (module.first(), module.join("::")) else { continue };
        let Some((_, allowed)) = table.iter().find(|(row, _)| row == top) else {
            found.push(format!("{name} is not in the table"));
            continue;
        };
        for path in paths(&[], tokens) {
            let text = path.join("::");
            if let Some(used) = in_crate(module, &path)
                && (!allowed.iter().any(|it| starts(&used, it)) || top != "talos" && starts(&used, "talos::proto"))
            {
                found.push(format!("{name} uses {used}"));
            }
            let impure = path.len() > 1 && crates.contains(&path[0].as_str()) && !listed(PURE_CRATES, &path[0])
                || IMPURE_PATHS.split(' ').any(|impure| format!("::{text}::").contains(&format!("::{impure}::")))
                || path.iter().any(|part| listed(IMPURE_NAMES, part));
            if impure && PURE_MODULES.contains(&top.as_str()) {
                found.push(format!("{name} is not pure: {text}"));
            }
            if text.ends_with("Permit::resume") && name != "controller::decide::transitions" {
                found.push(format!("{name} makes a permit"));
            }
        }
        for (function, tokens) in without_permit(tokens) {
            let changes = |path: &Vec<String>| path.last().is_some_and(|it| changing.contains(&it.replace('_', "")));
            if top == "talos" && paths(&[], &tokens).iter().any(changes)
                || name == "execute::ports" && !listed(PORTS_WITHOUT_PERMIT, &function)
            {
                found.push(format!("{name}::{function} takes no permit"));
            }
        }
    }
    found
}

#[test]
fn the_source_keeps_to_the_architecture() {
    let modules = modules(&[], &lex(&read("src/lib.rs")));
    assert!(modules.iter().any(|module| module.path == ["talos", "change"] && !module.tokens.is_empty()));
    assert_eq!(departures(&modules), [""; 0]);
}

#[test]
fn each_kind_of_departure_is_found() {
    for (module, source, expected) in [
        ("load", "use crate::{api::Node, facts::{Step}};", "load uses facts::Step"),
        ("report", "mod a { fn f() { g!(super::super::policy::hash(1)) } }", "report::a uses policy::hash"),
        ("talos", "use crate::plan::{Permit, Plan};", "talos uses plan::Plan"),
        ("execute", "use crate::controller::*;", "execute uses controller::*"),
        ("cli", "use crate::talos::proto;", "cli uses talos::proto"),
        ("novel", "", "novel is not in the table"),
        ("facts", "use std::{fmt, fs};", "facts is not pure: std::fs"),
        ("policy", "fn f() { chrono::Utc::now(); }", "policy is not pure: chrono::Utc::now"),
        ("plan", "async fn f() {}", "plan is not pure: async"),
        ("plan", "struct S(kube::Client);", "plan is not pure: kube::Client"),
        ("cli", "fn f() { Permit::resume(a, b); }", "cli makes a permit"),
        ("talos", "impl C { fn f(&self) { to.machine().image_pull(x) } }", "talos::f takes no permit"),
        ("execute", "mod ports { trait T { fn wipe(&self); } }", "execute::ports::wipe takes no permit"),
    ] {
        assert_eq!(departures(&modules(&[module.to_owned()], &lex(source))), [expected]);
        let in_tests = format!("#[cfg(test)] mod tests {{ {source} }}");
        assert_eq!(departures(&modules(&["plan".to_owned()], &lex(&in_tests))), [""; 0]);
    }
}
