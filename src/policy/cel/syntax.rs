//! Parsing, readable syntax errors, and the bytes that each sub-expression covers.

use std::ops::Range;
use std::sync::LazyLock;

use cel::common::ast::{EntryExpr, Expr, LiteralValue, SourceInfo, operators};
use cel::{Env, IdedExpr, ParseError};

use super::limits::{MAX_DEPTH, MAX_LENGTH};
use super::problem::Problem;

/// Knows no macros: the checker reads them as the calls that were written.
static BARE: LazyLock<Env> = LazyLock::new(Env::default);

/// The parser gives the place of one token for each sub-expression. This widens that to the whole.
pub struct SourceRanges {
    tokens: SourceInfo,
    /// The source, with the insides of strings and comments blanked.
    code: Vec<u8>,
}

pub fn parse(source: &str) -> Result<(IdedExpr, SourceRanges), Problem> {
    if source.len() > MAX_LENGTH {
        let message = format!("this expression has {} bytes, and the limit is {MAX_LENGTH}", source.len());
        return Err(Problem::new(0..source.len(), message).help("move parts of it into `variables`"));
    }
    if source.trim().is_empty() {
        return Err(Problem::new(0..source.len(), "the expression is empty"));
    }
    let parser = BARE.parser().enable_ident_escape_syntax(true).max_recursion_depth(MAX_DEPTH as u16);
    // What follows the first error is mostly the parser's attempt to recover.
    let (tree, tokens) = parser.parse_with_source_info(source).map_err(|failed| {
        let too_deep = failed.errors.iter().any(|error| error.to_string().contains("Recursion limit"));
        let first = failed.errors.iter().min_by_key(|error| !error.msg.starts_with("Syntax error"));
        first.filter(|_| !too_deep).map_or_else(|| self::too_deep(source), |error| reword(source, error))
    })?;
    let mut ranges = SourceRanges { tokens, code: source.into() };
    ranges.blank_strings(&tree);
    ranges.blank_comments();
    Ok((tree, ranges))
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

/// The operands of a call, a selection, a list or a map.
pub fn children(tree: &IdedExpr) -> Vec<&IdedExpr> {
    match &tree.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => (map.entries.iter())
            .flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })
            .collect(),
        _ => Vec::new(),
    }
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl SourceRanges {
    fn token(&self, tree: &IdedExpr) -> Range<usize> {
        let (start, last) = self.tokens.offset_for(tree.id).unwrap_or_default();
        (start as usize).min(self.code.len())..(last as usize + 1).min(self.code.len())
    }

    fn blank_strings(&mut self, tree: &IdedExpr) {
        let token = self.token(tree);
        // The name in `a.?b` is a string whose token is the dot.
        if matches!(tree.expr, Expr::Literal(LiteralValue::String(_) | LiteralValue::Bytes(_))) && token.len() > 1 {
            self.code[token].fill(b'"');
        }
        children(tree).into_iter().for_each(|child| self.blank_strings(child));
    }

    fn blank_comments(&mut self) {
        for line in self.code.split_mut(|&byte| byte == b'\n') {
            if let Some(start) = line.windows(2).position(|pair| pair == b"//") {
                line[start..].fill(b' ');
            }
        }
    }

    /// The name of the field that is selected, or of the function that is called.
    pub fn name(&self, tree: &IdedExpr) -> Range<usize> {
        let token = self.token(tree);
        if self.code.get(token.start) == Some(&b'.') {
            let start = self.find(token.end, |byte| is_name(byte) || byte == b'`');
            return match self.code.get(start) {
                Some(b'`') => start..(self.find(start + 1, |byte| byte == b'`') + 1).min(self.code.len()),
                _ => start..self.find(start, |byte| !is_name(byte)),
            };
        }
        let end = self.code[..token.start].trim_ascii_end().len();
        self.code[..end].iter().rposition(|&byte| !is_name(byte)).map_or(0, |at| at + 1)..end
    }

    pub fn whole(&self, tree: &IdedExpr) -> Range<usize> {
        let token = self.token(tree);
        let own = match (&tree.expr, self.code.get(token.start)) {
            (Expr::Select(_), _) => token.start..self.name(tree).end,
            (Expr::Call(call), _) if call.func_name == operators::OPT_SELECT => token.start..self.name(tree).end,
            (Expr::Call(_), Some(b'(')) => self.name(tree).start..token.end,
            (Expr::Literal(LiteralValue::Int(number)), _) if *number.inner() < 0 => self.signed(token),
            (Expr::Literal(LiteralValue::Double(number)), _) if *number.inner() < 0.0 => self.signed(token),
            _ => token,
        };
        let parts = children(tree).into_iter().map(|child| self.whole(child));
        self.balance(parts.fold(own, |all, part| all.start.min(part.start)..all.end.max(part.end)))
    }

    fn signed(&self, token: Range<usize>) -> Range<usize> {
        self.code[..token.start].iter().rposition(|&byte| byte == b'-').unwrap_or(token.start)..token.end
    }

    /// Widens to take in the partner of every bracket.
    fn balance(&self, Range { mut start, mut end }: Range<usize>) -> Range<usize> {
        let step = |at: usize| match self.code[at] {
            b'(' | b'[' | b'{' => 1,
            b')' | b']' | b'}' => -1,
            _ => 0,
        };
        let (mut open, mut lowest) = (0, 0);
        for at in start..end {
            open += step(at);
            lowest = lowest.min(open);
        }
        open -= lowest;
        while lowest < 0 && start > 0 {
            start -= 1;
            lowest += step(start);
        }
        while open > 0 && end < self.code.len() {
            open += step(end);
            end += 1;
        }
        start..end
    }

    fn find(&self, from: usize, wanted: impl Fn(u8) -> bool) -> usize {
        (from..self.code.len()).find(|&at| wanted(self.code[at])).unwrap_or(self.code.len())
    }
}
