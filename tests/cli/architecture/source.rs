//! Reads the library's modules as tokens.

use std::fs;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::support::repository;

const ONLY_IN_TESTS: &str = r#"[cfg(test)] [cfg(fuzzing)] [cfg(any(test,fuzzing))] [cfg(all(test,feature="cluster"))]"#;

/// Without its comments, its tests and the modules inside it.
pub struct Module {
    pub path: Vec<String>,
    pub tokens: Vec<TokenTree>,
}

pub fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

pub fn lex(text: &str) -> Vec<TokenTree> {
    text.parse::<TokenStream>().unwrap().into_iter().collect()
}

pub fn is(token: &TokenTree, text: &str) -> bool {
    match token {
        TokenTree::Ident(name) => name == text,
        TokenTree::Punct(mark) => text.chars().eq([mark.as_char()]),
        _ => false,
    }
}

pub fn inside(token: &TokenTree) -> Vec<TokenTree> {
    if let TokenTree::Group(group) = token { group.stream().into_iter().collect() } else { Vec::new() }
}

pub fn ends_item(token: &TokenTree) -> bool {
    is(token, ";") || matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

pub fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// This module and all below it.
pub fn modules(path: &[String], tokens: &[TokenTree]) -> Vec<Module> {
    let mut found = vec![Module { path: path.to_vec(), tokens: Vec::new() }];
    for item in tokens.split_inclusive(ends_item) {
        let is_test = |token: &TokenTree| listed(ONLY_IN_TESTS, &token.to_string().replace(' ', ""));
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
pub fn paths(prefix: &[String], mut tokens: &[TokenTree]) -> Vec<Vec<String>> {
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
