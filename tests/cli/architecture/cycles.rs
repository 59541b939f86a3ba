//! No file uses one that uses it, by way of any others.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::TokenTree;

use super::source::{Module, ends_item, inside, is, lex, listed, modules, paths, read};

/// The methods of each are one recursive walk over a tree, so they call each other.
const RECURSIVE_WALKS: [&str; 3] = ["load::convert", "policy::cel::check", "policy::cel::fast"];

type Path = Vec<String>;

#[derive(Default)]
struct Names {
    defined: BTreeSet<String>,
    imported: Vec<Path>,
    /// Without what it only exports again.
    used: Vec<Path>,
    /// Each with the name of its type.
    methods: BTreeSet<(String, String)>,
    called_on_self: BTreeSet<(String, String)>,
}

fn calls_on_self(tokens: &[TokenTree]) -> Vec<String> {
    let here = tokens.windows(4).filter(|it| is(&it[0], "self") && is(&it[1], "."));
    let here = here.filter(|it| it[3].to_string().starts_with('(')).map(|it| it[2].to_string());
    here.chain(tokens.iter().flat_map(|token| calls_on_self(&inside(token)))).collect()
}

fn name_after(tokens: &[TokenTree], keywords: &str) -> Option<String> {
    let pair = tokens.windows(2).find(|it| listed(keywords, &it[0].to_string()) && !is(&it[1], "fn"))?;
    Some(pair[1].to_string())
}

fn names(tokens: &[TokenTree]) -> Names {
    let mut names = Names::default();
    for item in tokens.split_inclusive(ends_item) {
        let keyword =
            item.iter().position(|it| listed("use impl struct enum trait type fn const static", &it.to_string()));
        let Some((before, item)) = keyword.map(|at| item.split_at(at)) else {
            names.used.extend(paths(&[], item));
            continue;
        };
        let found = paths(&[], &item[1..]).into_iter().map(|mut path| {
            path.pop_if(|last| last == "self");
            path
        });
        let found: Vec<_> = found.filter(|path| path.len() > 1).collect();
        if is(&item[0], "use") {
            names.imported.extend(found.clone());
        } else if !is(&item[0], "impl") {
            names.defined.extend(name_after(item, "struct enum trait type fn const static"));
        } else if !item.iter().any(|token| is(token, "for")) {
            let is_type =
                |token: &&TokenTree| token.to_string().starts_with(char::is_uppercase) && token.to_string().len() > 1;
            let of = item.iter().find(is_type).map(ToString::to_string).unwrap_or_default();
            let body = inside(item.last().unwrap());
            let methods = body.split_inclusive(ends_item).filter_map(|method| name_after(method, "fn"));
            names.methods.extend(methods.map(|method| (of.clone(), method)));
            names.called_on_self.extend(calls_on_self(&body).into_iter().map(|method| (of.clone(), method)));
        }
        if !(is(&item[0], "use") && before.iter().any(|token| is(token, "pub"))) {
            names.used.extend(found);
        }
    }
    names
}

/// The module that defines what `path` names in `from`.
fn resolve(all: &BTreeMap<Path, Names>, from: &[String], path: &[String], depth: usize) -> Option<Path> {
    let ((first, rest), names) = (path.split_first()?, all.get(from).filter(|_| depth < 6)?);
    let child = [from, &path[..1]].concat();
    match first.as_str() {
        "crate" => resolve(all, &[], rest, depth),
        "self" => resolve(all, from, rest, depth),
        "super" => resolve(all, from.split_last()?.1, rest, depth),
        _ if !rest.is_empty() && all.contains_key(&child) => resolve(all, &child, rest, depth),
        _ if names.defined.contains(first) => Some(from.to_vec()),
        _ => names.imported.iter().find_map(|import| match import.split_last()? {
            (last, _) if last == first => resolve(all, from, &[import, rest].concat(), depth + 1),
            (last, parent) if last == "*" => resolve(all, from, &[parent, path].concat(), depth + 4),
            _ => None,
        }),
    }
}

/// Each use that lies on a cycle.
fn cycles(modules: &[Module]) -> Vec<String> {
    let all: BTreeMap<_, _> = modules.iter().map(|module| (module.path.clone(), names(&module.tokens))).collect();
    let uses_of = |(module, names): (&Path, &Names)| {
        let walks = RECURSIVE_WALKS.iter().any(|walk| module.join("::").starts_with(walk));
        let beside = all.iter().filter(|(other, _)| !walks && other.first() == module.first());
        let called = beside.filter(|(_, other)| {
            names.called_on_self.difference(&names.methods).any(|method| other.methods.contains(method))
        });
        let named = names.used.iter().filter_map(|path| resolve(&all, module, path, 0));
        let used = named.chain(called.map(|(other, _)| other.clone())).filter(|used| used != module);
        (module.join("::"), used.map(|used| used.join("::")).collect::<BTreeSet<_>>())
    };
    let uses: BTreeMap<_, _> = all.iter().map(uses_of).collect();
    let reach = |from: &String| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(module) = next.pop() {
            next.extend(uses[module].iter().filter(|used| seen.insert((*used).clone())));
        }
        (from.clone(), seen)
    };
    let reaches: BTreeMap<_, _> = uses.keys().map(reach).collect();
    let edges = uses.iter().flat_map(|(module, used)| used.iter().map(move |used| (module, used)));
    edges
        .filter(|(module, used)| reaches[*used].contains(*module))
        .map(|(one, other)| format!("{one} uses {other}"))
        .collect()
}

#[test]
fn the_source_has_no_cycle() {
    assert_eq!(cycles(&modules(&[], &lex(&read("src/lib.rs")))), [""; 0]);
}

#[test]
fn a_cycle_is_found_by_any_way_of_naming() {
    for back in [
        "use super::one::A;",
        "use crate::top::A;",
        "use super::one; fn g() { one::f() }",
        "impl T { fn n(&self) { self.m() } }",
    ] {
        let source = |back| {
            let one = "use super::two::B; pub struct A; pub fn f() {} impl T { fn m(&self) {} }";
            lex(&format!("mod top {{ pub use one::*; mod one {{ {one} }} mod two {{ pub struct B; {back} }} }}"))
        };
        assert_eq!(
            cycles(&modules(&[], &source(back))),
            ["top::one uses top::two", "top::two uses top::one"],
            "{back}"
        );
        assert_eq!(cycles(&modules(&[], &source(""))), [""; 0]);
    }
}
