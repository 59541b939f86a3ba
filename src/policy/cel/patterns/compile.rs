//! Compiles one pattern, and says what that took.

use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;

use regex_syntax::ast::parse::ParserBuilder;
use regex_syntax::ast::{self, Ast, ClassSetBinaryOp, ClassSetItem, Flag, Flags, Visitor};
use regex_syntax::hir::translate::Translator;

use super::search::{Pattern, builder};
use crate::policy::cel::limits::COST_LIMIT;

/// The crate does not tell a pattern's size, so each of these is tried in turn as its limit.
const SIZES: [usize; 6] = [SMALLEST, 32 << 10, 128 << 10, 512 << 10, 2 << 20, LARGEST];
pub const SMALLEST: usize = 8 << 10;
const LARGEST: usize = 8 << 20;
const MAX_NESTING: u32 = 32;
const WAY_OUT: &str = r"repeat less, or write [a-z0-9] for \w, which matches all of Unicode";

/// The cost of copying one of Unicode's tables.
const TABLE: usize = 300;
const ALL_CHARACTERS: usize = 0x11_0000;
/// More than `\w` has.
const WORD_CHARACTERS: usize = 160_000;
const FOLDED_PER_UNIT: usize = 8;

#[derive(Clone, Debug, thiserror::Error)]
pub enum PatternError {
    /// `reason` is in the words of the regex crates.
    #[error("`{pattern}` is not a regular expression: {reason}")]
    Malformed { pattern: String, reason: String },
    #[error(
        "compiling `{0}` is over the cost limit of {COST_LIMIT} operations; \
         use fewer classes, or leave out (?i), which looks at every character of each"
    )]
    TooCostly(String),
    #[error("`{0}` compiles to more than the limit of {limit} MiB; {WAY_OUT}", limit = LARGEST >> 20)]
    TooLarge(String),
    #[error("the patterns before this one fill the limit of {} MiB; {WAY_OUT}", .limit >> 20)]
    TotalTooLarge { limit: usize },
    #[error(
        "compiling the patterns before this one, in all documents, is over the limit of {limit} operations; {WAY_OUT}"
    )]
    TotalTooCostly { limit: usize },
}

pub type PatternResult = Result<Arc<Pattern>, PatternError>;

pub struct CompiledPattern {
    pub outcome: PatternResult,
    /// About how many bytes it takes, or took before it failed.
    pub size: usize,
    /// What its classes cost to work out, which its size does not show.
    pub classes: usize,
}

/// A `built_in` one is known to be within the limits, so it is compiled when it is first needed.
pub fn compile(pattern: &str, built_in: bool) -> CompiledPattern {
    let refuse = |error, classes| CompiledPattern { outcome: Err(error), size: SMALLEST, classes };
    let invalid =
        |reason: &dyn Display| PatternError::Malformed { pattern: pattern.to_owned(), reason: reason.to_string() };
    let syntax = match ParserBuilder::new().nest_limit(MAX_NESTING).build().parse(pattern) {
        Ok(syntax) => syntax,
        Err(error) => return refuse(invalid(error.kind()), 0),
    };
    let Ok(classes) = ast::visit(&syntax, Classes::default());
    if classes > COST_LIMIT {
        return refuse(PatternError::TooCostly(pattern.to_owned()), 0);
    }
    let tree = match Translator::new().translate(pattern, &syntax) {
        Ok(tree) => tree,
        Err(error) => return refuse(invalid(error.kind()), classes),
    };
    if built_in {
        return CompiledPattern { outcome: Ok(Arc::new(Pattern::new(None, tree))), size: SMALLEST, classes };
    }
    for size in SIZES {
        match builder(Some(size)).build_from_hir(&tree) {
            Ok(regex) => {
                return CompiledPattern { outcome: Ok(Arc::new(Pattern::new(Some(regex), tree))), size, classes };
            }
            Err(error) if error.size_limit().is_some() => {}
            Err(error) => return CompiledPattern { outcome: Err(invalid(&error)), size, classes },
        }
    }
    CompiledPattern { outcome: Err(PatternError::TooLarge(pattern.to_owned())), size: LARGEST, classes }
}

/// Adds up what the classes of a pattern cost at most.
#[derive(Default)]
struct Classes {
    tables: usize,
    characters: usize,
    ignores_case: bool,
}

impl Classes {
    fn flags(&mut self, flags: &Flags) {
        self.ignores_case |= flags.flag_state(Flag::CaseInsensitive) == Some(true);
    }

    fn add(&mut self, tables: usize, characters: usize) {
        self.tables += tables;
        self.characters += characters;
    }
}

impl Visitor for Classes {
    type Output = usize;
    type Err = Infallible;

    fn finish(self) -> Result<usize, Infallible> {
        Ok(self.tables * TABLE + if self.ignores_case { self.characters / FOLDED_PER_UNIT } else { 0 })
    }

    fn visit_pre(&mut self, syntax: &Ast) -> Result<(), Infallible> {
        match syntax {
            Ast::Flags(set) => self.flags(&set.flags),
            Ast::Group(group) => group.flags().into_iter().for_each(|flags| self.flags(flags)),
            Ast::ClassUnicode(_) => self.add(1, ALL_CHARACTERS),
            Ast::ClassPerl(_) => self.add(1, 0),
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        match item {
            ClassSetItem::Range(range) => self.add(0, (range.end.c as usize).saturating_sub(range.start.c as usize)),
            ClassSetItem::Perl(class) if !class.negated => self.add(1, WORD_CHARACTERS),
            ClassSetItem::Ascii(class) if !class.negated => {}
            ClassSetItem::Empty(_) | ClassSetItem::Literal(_) | ClassSetItem::Union(_) => {}
            _ => self.add(1, ALL_CHARACTERS),
        }
        Ok(())
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ClassSetBinaryOp) -> Result<(), Infallible> {
        self.add(1, ALL_CHARACTERS);
        Ok(())
    }
}
