//! YAML or JSON as a tree whose values know where they were written. Scalars stay text.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, Span, Tag};

use super::at;
use crate::api::{Diagnostic, SourceFile};

const MAX_DEPTH: usize = 100;
pub const MAX_VALUES: usize = 5_000_000;
/// How much aliases may add to a file, in `Measure::size`.
const MAX_ALIASED: usize = 64 << 20;
/// What a value costs besides its text.
pub const VALUE_SIZE: usize = 32;

pub const RENDER_FIRST: &str =
    "render first: helm template CHART | talgate plan -; or leave the file out with --exclude GLOB";
pub const QUOTE_IT: &str = "put the whole value in single quotes, or on its own line after |-";

#[derive(Clone, Debug)]
pub struct Tree<'a> {
    pub shape: Shape<'a>,
    /// A whole scalar, or where a mapping or list starts.
    pub bytes: Range<usize>,
    /// Whether it has a tag that says more than "this is a string, list or mapping". `bytes` then starts at the tag.
    pub tagged: bool,
}

#[derive(Clone, Debug)]
pub enum Shape<'a> {
    /// Only a `plain` scalar can be a number, a boolean or null.
    Scalar {
        text: Cow<'a, str>,
        plain: bool,
    },
    List(Rc<[Tree<'a>]>),
    /// With merges resolved. A key that was written twice is here twice.
    Map(Rc<[Entry<'a>]>),
}

pub type Entry<'a> = (Tree<'a>, Tree<'a>);

impl<'a> Tree<'a> {
    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Tree<'a>] {
        match &self.shape {
            Shape::List(items) => items,
            _ => &[],
        }
    }

    pub fn entries(&self) -> &[Entry<'a>] {
        match &self.shape {
            Shape::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, name: &str) -> Option<&Tree<'a>> {
        self.entries().iter().find(|(key, _)| key.text() == Some(name)).map(|(_, value)| value)
    }

    pub fn text_at(&self, path: &[&str]) -> Option<&str> {
        path.iter().try_fold(self, |tree, name| tree.get(name))?.text()
    }

    pub fn is_null(&self) -> bool {
        !self.tagged && matches!(&self.shape, Shape::Scalar { text, plain: true } if spells_null(text))
    }
}

pub fn spells_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

/// As kubectl reads them.
pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// What Kubernetes' YAML reader takes a plain scalar for, if not for a string or null.
pub fn other_type(text: &str) -> Option<&'static str> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let number = r"0x[0-9a-fA-F_]+|0o[0-7_]+|0b[01_]+|(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?";
        Regex::new(&format!(r"^[-+]?({number}|\.(inf|Inf|INF|nan|NaN|NAN))$")).expect("the pattern is valid")
    });
    const BOOLEANS: &str = "y Y yes Yes YES n N no No NO true True TRUE false False FALSE on On ON off Off OFF";
    let is_number = text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) && NUMBER.is_match(text);
    is_number.then_some("a number").or_else(|| BOOLEANS.split(' ').any(|it| it == text).then_some("a boolean"))
}

/// Where `text` holds an action of a Go template.
pub fn find_template(text: &str) -> Option<Range<usize>> {
    static ACTION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{\{-? *[.$(/a-z][^\n]*?\}\}").expect("the pattern is valid"));
    text.contains("{{").then(|| ACTION.find(text)).flatten().map(|found| found.range())
}

/// The documents up to the first syntax error, and that error.
pub fn parse(file: &Arc<SourceFile>) -> (Vec<Tree<'_>>, Option<Diagnostic>) {
    let (documents, fault) = parse_text(&file.text);
    (documents, fault.map(|fault| explain(file, fault)))
}

pub struct Fault {
    message: String,
    offset: usize,
}

pub fn parse_text(text: &str) -> (Vec<Tree<'_>>, Option<Fault>) {
    let mut builder = Builder::default();
    let fault = Parser::new_from_str(text).try_for_each(|event| {
        let (event, span) = event.map_err(|error| Fault {
            message: match error.kind() {
                ErrorKind::RecursionLimitExceeded => too_deep(),
                _ => format!("this is not valid YAML or JSON: {}", error.info()),
            },
            offset: error.marker().byte_offset().unwrap_or(0),
        })?;
        builder.take(event, span).map_err(|message| Fault { message, offset: span.start.byte_offset().unwrap_or(0) })
    });
    (builder.documents, fault.err())
}

fn explain(file: &Arc<SourceFile>, fault: Fault) -> Diagnostic {
    let text = &file.text;
    if let Some(action) = find_template(text) {
        let line_start = text[..action.start].rfind('\n').map_or(0, |newline| newline + 1);
        if !text[line_start..action.start].contains(['"', '\'', '#']) {
            return Diagnostic::error("this is a template, not YAML").at(at(file, &action)).help(RENDER_FIRST);
        }
    }
    let offset = text.floor_char_boundary(fault.offset.min(text.trim_end().len()));
    let start_of_line = |offset: usize| text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
    // The parser often notices a mistake one line late.
    let lines = [start_of_line(offset), start_of_line(start_of_line(offset).saturating_sub(1))];
    let help = lines.iter().find_map(|&start| likely_cause(text[start..].lines().next()?));
    Diagnostic { help: help.map(str::to_owned), ..Diagnostic::error(fault.message).at(at(file, &(offset..offset))) }
}

fn likely_cause(line: &str) -> Option<&'static str> {
    let content = line.trim_start_matches(' ');
    let value = content.split_once(": ").filter(|_| !content.starts_with(['"', '{'])).map_or("", |(_, value)| value);
    let is_one_string = |quote| value.trim_end().ends_with(quote) && value.matches(quote).count() == 2;
    let half_quoted = ['"', '\''].into_iter().any(|quote| value.starts_with(quote) && !is_one_string(quote));
    Some(match content {
        _ if content.starts_with('\t') => "indent with spaces, not tabs",
        _ if content.starts_with("```") => "remove the Markdown fence",
        _ if content.starts_with("//") => "comments start with #",
        _ if content.starts_with("<<<<<<<") || content.starts_with("=======") => "resolve the merge conflict",
        _ if content.contains('\u{a0}') => "replace the no-break space (U+00A0) with a plain one",
        _ if value.starts_with(['*', '@']) && value.contains(['/', ' ', '@']) => QUOTE_IT,
        _ if half_quoted || value.starts_with('!') || value.contains(" ? ") => QUOTE_IT,
        _ if value.starts_with(['{', '[']) && value.contains("${") => "inside {} or [], a variable needs quotes",
        _ => return None,
    })
}

/// A value's extent once its aliases are expanded.
#[derive(Clone, Copy)]
struct Measure {
    size: usize,
    depth: usize,
}

/// A list or mapping whose end has not come yet.
struct Open<'a> {
    children: Vec<Tree<'a>>,
    bytes: Range<usize>,
    tagged: bool,
    anchor: usize,
    measure: Measure,
}

#[derive(Default)]
struct Builder<'a> {
    documents: Vec<Tree<'a>>,
    open: Vec<Open<'a>>,
    anchors: HashMap<usize, (Tree<'a>, Measure)>,
    aliased: usize,
    values: usize,
}

impl<'a> Builder<'a> {
    fn take(&mut self, event: Event<'a>, span: Span) -> Result<(), String> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let measure = Measure { size: VALUE_SIZE + value.len(), depth: 0 };
                let (bytes, tagged) = place(span, tag.as_deref());
                let shape =
                    Shape::Scalar { text: value, plain: matches!(style, ScalarStyle::Plain { .. }) && tag.is_none() };
                self.add(Tree { shape, bytes, tagged }, anchor_id, measure)
            }
            Event::SequenceStart { anchor_id, tag, .. } | Event::MappingStart { anchor_id, tag, .. } => {
                let (bytes, tagged) = place(span, tag.as_deref());
                let measure = Measure { size: VALUE_SIZE, depth: 1 };
                self.open.push(Open { children: Vec::new(), bytes, tagged, anchor: anchor_id, measure });
                self.check_depth(0)
            }
            Event::SequenceEnd { .. } => self.close(|items| Ok(Shape::List(items.into()))),
            Event::MappingEnd { .. } => self.close(mapping),
            Event::Alias { anchor_id, .. } => {
                let (tree, measure) = self.anchors.get(&anchor_id).cloned().ok_or("this alias is inside its anchor")?;
                self.aliased += measure.size;
                if self.aliased > MAX_ALIASED {
                    return Err(format!(
                        "aliases expand to more than the limit of {} MiB; use fewer aliases inside anchors",
                        MAX_ALIASED >> 20
                    ));
                }
                self.add(tree, 0, measure)
            }
            _ => Ok(()),
        }
    }

    fn close(&mut self, shape: impl FnOnce(Vec<Tree<'a>>) -> Result<Shape<'a>, String>) -> Result<(), String> {
        let Open { children, mut bytes, tagged, anchor, measure } = self.open.pop().ok_or("nothing is open here")?;
        // A block mapping has no mark of its own, so its first key stands for it.
        if let Some(first) = children.first().filter(|first| bytes.is_empty() && first.bytes.start == bytes.start) {
            bytes = first.bytes.clone();
        }
        self.add(Tree { shape: shape(children)?, bytes, tagged }, anchor, measure)
    }

    fn add(&mut self, tree: Tree<'a>, anchor: usize, measure: Measure) -> Result<(), String> {
        self.check_depth(measure.depth)?;
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(format!(
                "this file has more than the limit of {MAX_VALUES} values; split it, or use JSON for facts"
            ));
        }
        if anchor != 0 {
            self.anchors.insert(anchor, (tree.clone(), measure));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.measure.size += measure.size;
                parent.measure.depth = parent.measure.depth.max(measure.depth + 1);
                parent.children.push(tree);
            }
            None if tree.is_null() => {}
            None => self.documents.push(tree),
        }
        Ok(())
    }

    fn check_depth(&self, below: usize) -> Result<(), String> {
        if self.open.len() + below > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
    }
}

fn too_deep() -> String {
    format!("values are nested deeper than the limit of {MAX_DEPTH} levels; look for a bracket that is not closed")
}

fn place(span: Span, tag: Option<&Tag>) -> (Range<usize>, bool) {
    let bytes = span.byte_range().unwrap_or(0..0);
    if tag.is_none_or(|tag| matches!(tag.core_suffix(), Some("str" | "seq" | "map"))) {
        return (bytes, false);
    }
    let tag = span.tag_span().and_then(|tag| tag.byte_range()).unwrap_or(bytes.clone());
    (tag, true)
}

fn mapping(children: Vec<Tree<'_>>) -> Result<Shape<'_>, String> {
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
    // Readers differ on what a tagged key equals. So it hides none and is never hidden, and its user can refuse it.
    let name = |(key, _): &Entry<'_>| key.text().filter(|_| !key.tagged).map(str::to_owned);
    let mut taken: HashSet<_> = entries.iter().filter_map(name).collect();
    for source in &merged {
        let Shape::Map(inherited) = &source.shape else {
            return Err("`<<` in the mapping that ends here needs a mapping, or a list of them".to_owned());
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
        let mut builder = Builder { values: MAX_VALUES - 1, ..Builder::default() };
        let value = parse_text("a").0.remove(0);
        let mut add = || builder.add(value.clone(), 0, Measure { size: 0, depth: 0 });
        assert_eq!(add(), Ok(()));
        assert!(add().unwrap_err().contains("limit of 5000000 values"));
    }
}
