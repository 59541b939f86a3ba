//! The bytes that each sub-expression covers.

use std::cell::RefCell;
use std::mem::{Discriminant, discriminant};
use std::ops::Range;

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, SourceInfo, operators};
use foldhash::HashMap;

use super::tree::{children, is_name};

/// The parser gives the place of one token for each sub-expression. This widens that to the whole.
pub struct SourceRanges {
    tokens: SourceInfo,
    /// The source, with the insides of strings and comments blanked.
    code: Vec<u8>,
    /// Each is asked for again by all that are around it.
    wholes: RefCell<HashMap<Identity, Range<usize>>>,
}

/// The name in `a.?b` can have the id of its call.
type Identity = (u64, Discriminant<Expr>);

impl SourceRanges {
    pub(super) fn new(source: &str, tree: &IdedExpr, tokens: SourceInfo) -> Self {
        let mut ranges = Self { tokens, code: source.into(), wholes: RefCell::default() };
        ranges.blank_strings(tree);
        ranges.blank_comments();
        ranges
    }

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
        if matches!(tree.expr, Expr::Ident(_)) {
            return self.token(tree);
        }
        let key = (tree.id, discriminant(&tree.expr));
        if let Some(known) = self.wholes.borrow().get(&key) {
            return known.clone();
        }
        let whole = self.widen(tree);
        self.wholes.borrow_mut().insert(key, whole.clone());
        whole
    }

    fn widen(&self, tree: &IdedExpr) -> Range<usize> {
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
