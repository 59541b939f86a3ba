//! Builds trees from the parser's events. It resolves aliases and merges, and enforces the limits on a file's shape.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, Span, Tag};

use super::value::{MapEntry, Shape, Tree};

const MAX_DEPTH: usize = 100;

pub const MAX_VALUES: usize = 5_000_000;

/// How much aliases may add to a file, in `ExpandedSize::size`.
const MAX_ALIASED: usize = 64 << 20;

/// What a value costs besides its text.
pub const VALUE_SIZE: usize = 32;

/// Where parsing stopped, and why.
pub struct SyntaxError {
    pub cause: ParseError,
    pub offset: usize,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    /// In the parser's own words.
    #[error("this is not valid YAML or JSON: {0}")]
    Malformed(String),
    #[error("values are nested deeper than the limit of {MAX_DEPTH} levels; look for a bracket that is not closed")]
    TooDeep,
    #[error("this file has more than the limit of {MAX_VALUES} values; split it, or use JSON for facts")]
    TooManyValues,
    #[error("aliases expand to more than the limit of {} MiB; use fewer aliases inside anchors", MAX_ALIASED >> 20)]
    TooManyAliases,
    #[error("this alias is inside its anchor")]
    RecursiveAlias,
    #[error("`<<` in the mapping that ends here needs a mapping, or a list of them")]
    MergeOfNoMapping,
    #[error("nothing is open here")]
    NothingToClose,
}

pub fn parse_text(text: &str) -> (Vec<Tree<'_>>, Option<SyntaxError>) {
    let mut builder = TreeBuilder::default();
    let parsed = Parser::new_from_str(text).try_for_each(|event| {
        let (event, span) = event.map_err(|error| SyntaxError {
            cause: match error.kind() {
                ErrorKind::RecursionLimitExceeded => ParseError::TooDeep,
                _ => ParseError::Malformed(error.info().to_string()),
            },
            offset: error.marker().byte_offset().unwrap_or(0),
        })?;
        builder.take(event, span).map_err(|cause| SyntaxError { cause, offset: span.start.byte_offset().unwrap_or(0) })
    });
    (builder.documents, parsed.err())
}

/// How large and how deep a value is with its aliases expanded.
#[derive(Clone, Copy)]
struct ExpandedSize {
    size: usize,
    depth: usize,
}

/// A list or mapping whose end has not come yet.
struct OpenCollection<'a> {
    children: Vec<Tree<'a>>,
    bytes: Range<usize>,
    tagged: bool,
    anchor: usize,
    expanded: ExpandedSize,
}

#[derive(Default)]
struct TreeBuilder<'a> {
    documents: Vec<Tree<'a>>,
    open: Vec<OpenCollection<'a>>,
    anchors: HashMap<usize, (Tree<'a>, ExpandedSize)>,
    aliased: usize,
    values: usize,
}

impl<'a> TreeBuilder<'a> {
    fn take(&mut self, event: Event<'a>, span: Span) -> Result<(), ParseError> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let expanded = ExpandedSize { size: VALUE_SIZE + value.len(), depth: 0 };
                let (bytes, tagged) = place(span, tag.as_deref());
                let shape =
                    Shape::Scalar { text: value, plain: matches!(style, ScalarStyle::Plain { .. }) && tag.is_none() };
                self.add(Tree { shape, bytes, tagged }, anchor_id, expanded)
            }
            Event::SequenceStart { anchor_id, tag, .. } | Event::MappingStart { anchor_id, tag, .. } => {
                let (bytes, tagged) = place(span, tag.as_deref());
                let expanded = ExpandedSize { size: VALUE_SIZE, depth: 1 };
                self.open.push(OpenCollection { children: Vec::new(), bytes, tagged, anchor: anchor_id, expanded });
                self.check_depth(0)
            }
            Event::SequenceEnd { .. } => self.close(|items| Ok(Shape::List(items.into()))),
            Event::MappingEnd { .. } => self.close(mapping),
            Event::Alias { anchor_id, .. } => {
                let (tree, expanded) = self.anchors.get(&anchor_id).cloned().ok_or(ParseError::RecursiveAlias)?;
                self.aliased += expanded.size;
                if self.aliased > MAX_ALIASED {
                    return Err(ParseError::TooManyAliases);
                }
                self.add(tree, 0, expanded)
            }
            _ => Ok(()),
        }
    }

    fn close(&mut self, shape: impl FnOnce(Vec<Tree<'a>>) -> Result<Shape<'a>, ParseError>) -> Result<(), ParseError> {
        let OpenCollection { children, mut bytes, tagged, anchor, expanded } =
            self.open.pop().ok_or(ParseError::NothingToClose)?;
        // A block mapping has no mark of its own, so its first key stands for it.
        if let Some(first) = children.first().filter(|first| bytes.is_empty() && first.bytes.start == bytes.start) {
            bytes = first.bytes.clone();
        }
        self.add(Tree { shape: shape(children)?, bytes, tagged }, anchor, expanded)
    }

    fn add(&mut self, tree: Tree<'a>, anchor: usize, expanded: ExpandedSize) -> Result<(), ParseError> {
        self.check_depth(expanded.depth)?;
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(ParseError::TooManyValues);
        }
        if anchor != 0 {
            self.anchors.insert(anchor, (tree.clone(), expanded));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.expanded.size += expanded.size;
                parent.expanded.depth = parent.expanded.depth.max(expanded.depth + 1);
                parent.children.push(tree);
            }
            None if tree.is_null() => {}
            None => self.documents.push(tree),
        }
        Ok(())
    }

    fn check_depth(&self, below: usize) -> Result<(), ParseError> {
        if self.open.len() + below > MAX_DEPTH { Err(ParseError::TooDeep) } else { Ok(()) }
    }
}

fn place(span: Span, tag: Option<&Tag>) -> (Range<usize>, bool) {
    let bytes = span.byte_range().unwrap_or(0..0);
    if tag.is_none_or(|tag| matches!(tag.core_suffix(), Some("str" | "seq" | "map"))) {
        return (bytes, false);
    }
    let tag = span.tag_span().and_then(|tag| tag.byte_range()).unwrap_or(bytes.clone());
    (tag, true)
}

fn mapping(children: Vec<Tree<'_>>) -> Result<Shape<'_>, ParseError> {
    let mut entries = Vec::with_capacity(children.len() / 2);
    let mut merged = Vec::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        match (&key.shape, &value.shape) {
            (Shape::Scalar { text, plain: true }, Shape::List(sources)) if text == "<<" => {
                merged.extend(sources.iter().cloned());
            }
            (Shape::Scalar { text, plain: true }, _) if text == "<<" => merged.push(value),
            _ => entries.push((key, value)),
        }
    }
    if merged.is_empty() {
        return Ok(Shape::Map(entries.into()));
    }
    // YAML readers disagree on what a tagged key equals. It is kept beside all others, so that the caller refuses it.
    let name = |(key, _): &MapEntry<'_>| key.text().filter(|_| !key.tagged).map(str::to_owned);
    let mut taken: HashSet<_> = entries.iter().filter_map(name).collect();
    for source in &merged {
        let Shape::Map(inherited) = &source.shape else {
            return Err(ParseError::MergeOfNoMapping);
        };
        entries.extend(inherited.iter().filter(|entry| name(entry).is_none_or(|name| !taken.contains(&name))).cloned());
        taken.extend(inherited.iter().filter_map(name));
    }
    Ok(Shape::Map(entries.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A real file of this size takes an unoptimised build minutes.
    #[test]
    fn the_value_after_the_last_is_refused() {
        let mut builder = TreeBuilder { values: MAX_VALUES - 1, ..TreeBuilder::default() };
        let value = parse_text("a").0.remove(0);
        let mut add = || builder.add(value.clone(), 0, ExpandedSize { size: 0, depth: 0 });
        assert_eq!(add(), Ok(()));
        assert!(add().unwrap_err().to_string().contains("limit of 5000000 values"));
    }
}
