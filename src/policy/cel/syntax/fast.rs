//! A shortcut for the CEL that people commonly write, since the crate's parser would take a third of a small plan's time.
//!
//! It gives what the crate's parser would, or it gives up. It writes no error messages.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, ListExpr, LiteralValue, SelectExpr, SourceInfo, operators};

use super::tree::{children, is_name};
use crate::policy::cel::limits::MAX_DEPTH;

/// Near the limit, the crate's parser decides what is too deep.
const DEEPEST: usize = MAX_DEPTH / 2;
/// The loosest first. Each chain of these becomes a balanced tree.
const LOGICAL: [(&str, &str); 2] = [("||", operators::LOGICAL_OR), ("&&", operators::LOGICAL_AND)];
/// The loosest first.
const BINARY: [&[(&str, &str)]; 3] = [
    &[
        ("==", operators::EQUALS),
        ("!=", operators::NOT_EQUALS),
        ("<=", operators::LESS_EQUALS),
        (">=", operators::GREATER_EQUALS),
        ("<", operators::LESS),
        (">", operators::GREATER),
        ("in ", operators::IN),
    ],
    &[("+", operators::ADD), ("-", operators::SUBSTRACT)],
    &[("*", operators::MULTIPLY), ("/", operators::DIVIDE), ("%", operators::MODULO)],
];
const KEYWORDS: [&str; 4] = ["true", "false", "null", "in"];
/// They may name a field, but no variable.
const RESERVED: [&str; 17] = [
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

struct Parser<'a> {
    source: &'a str,
    /// Never at white space.
    at: usize,
    depth: usize,
    tokens: SourceInfo,
}

pub fn parse(source: &str) -> Option<(IdedExpr, SourceInfo)> {
    let mut parser = Parser { source, at: 0, depth: 0, tokens: SourceInfo::default() };
    source.is_ascii().then(|| parser.advance(0))?;
    let tree = parser.expression()?;
    (parser.rest().is_empty() && is_within(&tree, DEEPEST)).then_some((tree, parser.tokens))
}

fn is_within(tree: &IdedExpr, levels: usize) -> bool {
    levels > 0 && children(tree).into_iter().all(|child| is_within(child, levels - 1))
}

fn call(id: u64, name: &str, target: Option<IdedExpr>, args: Vec<IdedExpr>) -> IdedExpr {
    IdedExpr { id, expr: Expr::Call(CallExpr { func_name: name.to_owned(), target: target.map(Box::new), args }) }
}

/// There is an id for the operator between each two operands.
fn balanced(name: &str, ids: &[u64], operands: &mut impl Iterator<Item = IdedExpr>) -> Option<IdedExpr> {
    let middle = ids.len() / 2;
    let Some(&id) = ids.get(middle) else { return operands.next() };
    let args = vec![balanced(name, &ids[..middle], operands)?, balanced(name, &ids[middle + 1..], operands)?];
    Some(call(id, name, None, args))
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn advance(&mut self, length: usize) {
        self.at = self.source.len() - self.rest()[length..].trim_ascii_start().len();
    }

    /// Takes the next so many bytes as a token, and gives its id.
    fn token(&mut self, length: usize) -> u64 {
        let start = self.at;
        self.tokens.add_offset(start as u64, start as u32, (start + length - 1) as u32);
        self.advance(length);
        start as u64
    }

    fn take(&mut self, symbol: &str) -> Option<u64> {
        self.rest().starts_with(symbol).then(|| self.token(symbol.trim_ascii_end().len()))
    }

    fn skip(&mut self, symbol: char) -> Option<()> {
        self.rest().starts_with(symbol).then(|| self.advance(1))
    }

    fn word(&self) -> &'a str {
        let rest = self.rest();
        &rest[..rest.bytes().position(|byte| !is_name(byte)).unwrap_or(rest.len())]
    }

    fn descend(&mut self) -> Option<()> {
        self.depth += 1;
        (self.depth <= DEEPEST).then_some(())
    }

    fn expression(&mut self) -> Option<IdedExpr> {
        let depth = self.depth;
        self.descend()?;
        let mut tree = self.logical(0)?;
        if let Some(id) = self.take("?") {
            let yes = self.logical(0)?;
            self.skip(':')?;
            tree = call(id, operators::CONDITIONAL, None, vec![tree, yes, self.expression()?]);
        }
        self.depth = depth;
        Some(tree)
    }

    fn logical(&mut self, level: usize) -> Option<IdedExpr> {
        let Some((symbol, name)) = LOGICAL.get(level) else { return self.binary(0) };
        let first = self.logical(level + 1)?;
        let (mut ids, mut others) = (Vec::new(), Vec::new());
        while let Some(id) = self.take(symbol) {
            ids.push(id);
            others.push(self.logical(level + 1)?);
        }
        balanced(name, &ids, &mut [first].into_iter().chain(others))
    }

    fn binary(&mut self, level: usize) -> Option<IdedExpr> {
        let Some(symbols) = BINARY.get(level) else { return self.unary() };
        let mut tree = self.binary(level + 1)?;
        while let Some((id, name)) = symbols.iter().find_map(|(symbol, name)| Some((self.take(symbol)?, name))) {
            self.descend()?;
            tree = call(id, name, None, vec![tree, self.binary(level + 1)?]);
        }
        Some(tree)
    }

    fn unary(&mut self) -> Option<IdedExpr> {
        match self.take("!") {
            Some(id) => Some(call(id, operators::LOGICAL_NOT, None, vec![self.member()?])),
            None => self.member(),
        }
    }

    fn member(&mut self) -> Option<IdedExpr> {
        let (depth, mut tree) = (self.depth, self.primary()?);
        while self.rest().starts_with(['.', '[']) {
            self.descend()?;
            let (is_index, id) = (self.rest().starts_with('['), self.token(1));
            let is_optional = self.skip('?').is_some();
            tree = if is_index {
                let name = if is_optional { operators::OPT_INDEX } else { operators::INDEX };
                let key = self.expression()?;
                self.skip(']').map(|()| call(id, name, None, vec![tree, key]))?
            } else {
                self.field(id, tree, is_optional)?
            };
        }
        self.depth = depth;
        Some(tree)
    }

    fn field(&mut self, id: u64, owner: IdedExpr, is_optional: bool) -> Option<IdedExpr> {
        let name = self.word();
        if !name.starts_with(|c: char| !c.is_ascii_digit()) || KEYWORDS.contains(&name) {
            return None;
        }
        self.advance(name.len());
        if is_optional {
            let name = IdedExpr { id, expr: Expr::Literal(LiteralValue::String(name.to_owned().into())) };
            return Some(call(id, operators::OPT_SELECT, None, vec![owner, name]));
        }
        Some(match self.take("(") {
            Some(id) => call(id, name, Some(owner), self.items(')')?),
            None => {
                let select = SelectExpr { operand: Box::new(owner), field: name.to_owned(), test: false };
                IdedExpr { id, expr: Expr::Select(select) }
            }
        })
    }

    fn primary(&mut self) -> Option<IdedExpr> {
        let word = self.word();
        let (length, value) = match (self.rest().bytes().next()?, word) {
            (b'(', _) => {
                self.advance(1);
                let inner = self.expression()?;
                return self.skip(')').map(|()| inner);
            }
            (b'[', _) => {
                return Some(IdedExpr { id: self.token(1), expr: Expr::List(ListExpr::new(self.items(']')?)) });
            }
            (quote @ (b'"' | b'\''), _) => self.text(quote.into())?,
            (b'0'..=b'9', _) => self.int("")?,
            (b'-', _) => {
                self.at += 1;
                self.int("-")?
            }
            (_, "true" | "false") => (word.len(), LiteralValue::Boolean((word == "true").into())),
            _ if word.is_empty() || KEYWORDS.contains(&word) || RESERVED.contains(&word) => return None,
            _ => {
                let id = self.token(word.len());
                return Some(match self.take("(") {
                    Some(id) => call(id, word, None, self.items(')')?),
                    None => IdedExpr { id, expr: Expr::Ident(word.to_owned()) },
                });
            }
        };
        Some(IdedExpr { id: self.token(length), expr: Expr::Literal(value) })
    }

    fn int(&self, sign: &str) -> Option<(usize, LiteralValue)> {
        let digits = self.word();
        let number: i64 = format!("{sign}{digits}").parse().ok()?;
        let stands_alone = !self.rest()[digits.len()..].trim_ascii_start().starts_with(['.', '[']);
        stands_alone.then(|| (digits.len(), LiteralValue::Int(number.into())))
    }

    /// The only escape that it takes is `\\`.
    fn text(&self, quote: char) -> Option<(usize, LiteralValue)> {
        let (inside, _) = self.rest()[1..].split_once(quote)?;
        let text = inside.split(r"\\").map(|part| Some(part).filter(|part| !part.contains(['\\', '\n', '\r'])));
        Some((inside.len() + 2, LiteralValue::String(text.collect::<Option<Vec<_>>>()?.join(r"\").into())))
    }

    fn items(&mut self, close: char) -> Option<Vec<IdedExpr>> {
        let mut items = Vec::new();
        while self.skip(close).is_none() {
            if !items.is_empty() {
                self.skip(',')?;
            }
            items.push(self.expression()?);
        }
        Some(items)
    }
}
