//! Parsing, and readable syntax errors.

mod fast;
mod ranges;
mod tree;

use std::sync::LazyLock;

use cel::common::ast::SourceInfo;
use cel::{Env, IdedExpr, ParseError};

use super::limits::{MAX_DEPTH, MAX_LENGTH};
use super::problem::Problem;

pub use self::ranges::SourceRanges;
pub use self::tree::children;

/// Knows no macros: the checker reads them as the calls that were written.
static BARE: LazyLock<Env> = LazyLock::new(Env::default);

pub fn parse(source: &str) -> Result<(IdedExpr, SourceRanges), Problem> {
    if source.len() > MAX_LENGTH {
        let message = format!("this expression has {} bytes, and the limit is {MAX_LENGTH}", source.len());
        return Err(Problem::new(0..source.len(), message).help("move parts of it into `variables`"));
    }
    if source.trim().is_empty() {
        return Err(Problem::new(0..source.len(), "the expression is empty"));
    }
    let (tree, tokens) = fast::parse(source).map_or_else(|| parse_fully(source), Ok)?;
    let ranges = SourceRanges::new(source, &tree, tokens);
    Ok((tree, ranges))
}

fn parse_fully(source: &str) -> Result<(IdedExpr, SourceInfo), Problem> {
    let parser = BARE.parser().enable_ident_escape_syntax(true).max_recursion_depth(MAX_DEPTH as u16);
    // What follows the first error is mostly the parser's attempt to recover.
    parser.parse_with_source_info(source).map_err(|failed| {
        let too_deep = failed.errors.iter().any(|error| error.to_string().contains("Recursion limit"));
        let first = failed.errors.iter().min_by_key(|error| !error.msg.starts_with("Syntax error"));
        first.filter(|_| !too_deep).map_or_else(|| self::too_deep(source), |error| reword(source, error))
    })
}

pub fn too_deep(source: &str) -> Problem {
    Problem::new(0..source.len(), format!("this expression nests deeper than the limit of {MAX_DEPTH} levels"))
        .help("each operator in a chain such as `a + b + c` is a level; use a list with `join()` or `sum()`")
}

fn reword(source: &str, error: &ParseError) -> Problem {
    let (line, column) = (error.pos.0.max(1) as usize - 1, error.pos.1.max(1) as usize - 1);
    let line_start: usize = source.split_inclusive('\n').take(line).map(str::len).sum();
    let start = source[line_start..].char_indices().nth(column).map_or(source.len(), |(at, _)| line_start + at);
    let rest = &source[start..];
    let Some(first) = rest.chars().next().filter(|_| !rest.trim().is_empty()) else {
        let end = source.trim_end().len();
        let last = source[..end].char_indices().next_back().map_or(0, |(at, _)| at);
        return Problem::new(last..end, "syntax error: the expression ends too soon")
            .help("look for a missing operand or closing bracket");
    };
    let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
    let token = &rest[..word.max(first.len_utf8())];
    let bytes = start..start + token.len();
    if matches!(first, '"' | '\'') && (error.msg.contains("token recognition") || error.msg.starts_with("invalid")) {
        let end = start + rest.lines().next().map_or(0, str::len);
        return Problem::new(start..end, "syntax error: this string is not closed, or has an unknown escape")
            .help(r#"write a backslash as `\\`, or use a raw string such as r"\d+""#);
    }
    if !error.msg.starts_with("Syntax error") {
        return Problem::new(bytes, format!("syntax error: {}", error.msg));
    }
    let problem = Problem::new(bytes, format!("syntax error: unexpected `{}`", token.escape_debug()));
    match token {
        "=" => problem.help("compare with `==`"),
        "&" | "and" | "AND" => problem.help("write `&&`"),
        "|" | "or" | "OR" => problem.help("write `||`"),
        _ if source[..start].trim_end().ends_with("not") || token == "not" => problem.help("negate with `!(...)`"),
        _ => problem,
    }
}

/// Whether the fast parser takes this source. If it does, the crate's must give the same tree, with the same places.
#[cfg(any(test, fuzzing))]
pub fn assert_parsers_agree(source: &str) -> bool {
    use cel::common::ast::Expr;

    fn outline(tree: &IdedExpr, tokens: &SourceInfo) -> String {
        let own = match &tree.expr {
            Expr::Call(call) => format!("{} {}", call.func_name, call.target.is_some()),
            Expr::Select(select) => format!(".{} {}", select.field, select.test),
            Expr::List(list) => format!("{:?}", list.optional_indices),
            leaf => format!("{leaf:?}"),
        };
        let parts: String = children(tree).into_iter().map(|child| outline(child, tokens)).collect();
        format!("({own} {:?} {parts})", tokens.offset_for(tree.id))
    }
    let Some((tree, tokens)) = fast::parse(source) else { return false };
    let full = parse_fully(source).map(|(tree, tokens)| outline(&tree, &tokens)).map_err(|problem| problem.message);
    assert_eq!(Ok(outline(&tree, &tokens)), full, "{source}");
    true
}

#[cfg(test)]
mod tests {
    use super::assert_parsers_agree;

    #[test]
    fn it_takes_the_common_forms() {
        let sources = [
            r#"a.namespace[?"k"].orValue('') in [-1, 0] && !has(b.?c) || x.all(n, n.matches("\\d")) ? f() : g(1) % 2"#,
            "a || b || c || d || e && f && g && h && i && j",
            "\n  a <= 1 - 2 * (3 + b) == true\n",
        ];
        assert_eq!(sources.map(assert_parsers_agree), [true; 3]);
    }

    #[test]
    fn it_agrees_with_the_crate_on_any_run_of_tokens() {
        let operands = r#"a b1 _ in inx if null true 0 -7 007 1u 0x1 1.5 1e3 "" '' 'a"' "\\" "\"" r"a" `a` [] f() é"#;
        let symbols = "|| && == != < <= > >= in + - * / % ! ? : . .? [ [? ] ( ) , { } // = &";
        let [operands, symbols] = [operands, symbols].map(|words| Vec::from_iter(words.split(' ')));
        let random = &mut fastrand::Rng::with_seed(1);
        let mut taken = 0;
        for _ in 0..100_000 {
            let mut source = String::new();
            for place in 0..random.usize(1..8) {
                let words = if (place % 2 == 0) == (random.u8(..8) > 0) { &operands } else { &symbols };
                source.extend([*random.choice(words).unwrap(), random.choice(["", " ", " ", "\n", "\x0c"]).unwrap()]);
            }
            taken += usize::from(assert_parsers_agree(&source));
        }
        assert!(taken > 5000, "{taken}");
    }

    #[test]
    fn it_leaves_what_is_too_deep_to_the_crate() {
        let shapes = [
            ("(", "a", ")"),
            ("[", "a", "]"),
            ("", "a", ".b"),
            ("", "a", "+b"),
            ("a?b:", "c", ""),
            ("f(", "a", ").b.c+d"),
        ];
        for (before, middle, after) in shapes {
            let takes =
                |&times: &usize| assert_parsers_agree(&[&before.repeat(times), middle, &after.repeat(times)].concat());
            assert!(matches!((1..100).rfind(takes), Some(5..40)), "{before}{middle}{after}");
        }
    }
}
