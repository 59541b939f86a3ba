//! Holds the library's source to what docs/contributing/architecture.md says of its modules and of permits.

mod cycles;
mod source;

use proc_macro2::TokenTree;

use self::source::{Module, ends_item, inside, is, lex, listed, modules, paths, read};

const PURE_MODULES: &str = "api facts policy plan controller::model controller::decide controller::status";
/// Each may use only those before it.
const CONTROLLER_LAYERS: [&str; 6] = ["model", "decide", "status", "ports", "runtime", "adapters"];
const PURE_CRATES: &str = "base64 cel chrono chrono_tz croner foldhash ipnet itoa num_bigint percent_encoding regex \
    regex_automata regex_syntax schemars serde serde_json sha2 strsim thiserror";
const IMPURE_PATHS: &str = "std::env std::fs std::io std::net std::os std::process Utc::now Local::now";
const IMPURE_NAMES: &str = "async await Future Instant SystemTime sleep print println eprint eprintln dbg";
const READING_CALLS: &str = "Version SystemStat Read Kubeconfig Events EtcdStatus EtcdMemberList EtcdAlarmList";
const PERMITS: &str = "Permit PermittedNode PatchableNode PermittedPod PermittedFollowers";
/// What a step may do without a permit: look, keep its journal, and remove its own marks.
const PORTS_WITHOUT_PERMIT: &str = "save confirm_journal may_act is_stopping now changed node control_planes unmark \
    components pods attached_volumes as_admin get could_relieve machine etcd static_pod kubelet_is_healthy config \
    manifests admin_kubeconfig default_boot_entry schematic pulled_pass protected_pods";

/// The name and the tokens of each function that has no `Permit` among its parameters.
fn without_permit(tokens: &[TokenTree]) -> Vec<(String, Vec<TokenTree>)> {
    let items = tokens.split_inclusive(ends_item).flat_map(|item| {
        let (last, head) = item.split_last().unwrap();
        let Some(at) = head.iter().position(|token| is(token, "fn")) else { return without_permit(&inside(last)) };
        let takes_permit = head[at..].iter().flat_map(inside).any(|token| listed(PERMITS, &token.to_string()));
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

fn layer(path: &str) -> Option<usize> {
    CONTROLLER_LAYERS.iter().position(|layer| starts(path, &format!("controller::{layer}")))
}

/// Whether some `Result` has a `String` for its error.
fn has_text_error(tokens: &[TokenTree]) -> bool {
    let ends_in_string = |after: &[TokenTree]| {
        let mut depth = 0;
        let mut closes = |token: &TokenTree| {
            depth += i32::from(is(token, "<")) - i32::from(is(token, ">"));
            depth == 0
        };
        let arguments = after.iter().position(&mut closes).map_or(&[][..], |end| &after[..end]);
        matches!(arguments, [.., comma, error] if is(comma, ",") && is(error, "String"))
    };
    let here = |(at, token): (usize, &TokenTree)| is(token, "Result") && ends_in_string(&tokens[at + 1..]);
    tokens.iter().enumerate().any(here) || tokens.iter().any(|token| has_text_error(&inside(token)))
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
                && (!allowed.iter().any(|it| starts(&used, it))
                    || top != "talos" && starts(&used, "talos::proto")
                    || layer(&name).is_some()
                        && starts(&used, "controller")
                        && layer(&used).is_none_or(|used| Some(used) > layer(&name)))
            {
                found.push(format!("{name} uses {used}"));
            }
            let impure = path.len() > 1 && crates.contains(&path[0].as_str()) && !listed(PURE_CRATES, &path[0])
                || IMPURE_PATHS.split(' ').any(|impure| format!("::{text}::").contains(&format!("::{impure}::")))
                || path.iter().any(|part| listed(IMPURE_NAMES, part));
            if impure && PURE_MODULES.split(' ').any(|pure| starts(&name, pure)) {
                found.push(format!("{name} is not pure: {text}"));
            }
            if text.ends_with("Permit::resume") && name != "controller::decide::transitions" {
                found.push(format!("{name} makes a permit"));
            }
        }
        if has_text_error(tokens) {
            found.push(format!("{name} has a string for an error"));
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
        (
            "controller",
            "mod decide { use crate::controller::ports::World; }",
            "controller::decide uses controller::ports::World",
        ),
        ("controller", "mod status { use super::run; }", "controller::status uses controller::run"),
        ("controller", "mod model { async fn f() {} }", "controller::model is not pure: async"),
        ("load", "fn f() { let a: Result<Vec<u8>, String>; }", "load has a string for an error"),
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
