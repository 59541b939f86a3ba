//! Where a value was written.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::Serialize;

/// A file's name, as the user gave it, and its text.
#[derive(Debug)]
pub struct SourceFile {
    pub name: String,
    pub text: String,
    /// The line and column at every `STRIDE` bytes, so that many positions do not each read the whole text.
    marks: OnceLock<Vec<(usize, usize)>>,
}

const STRIDE: usize = 1024;

impl SourceFile {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into(), marks: OnceLock::new() })
    }

    fn line_and_column(&self, offset: usize) -> (usize, usize) {
        let advance = |(line, column), mark: usize, end| {
            let passed = &self.text[self.text.floor_char_boundary(mark * STRIDE)..self.text.floor_char_boundary(end)];
            match passed.rsplit_once('\n') {
                Some((_, last)) => (line + passed.matches('\n').count(), 1 + last.chars().count()),
                None => (line, column + passed.chars().count()),
            }
        };
        let marks = self.marks.get_or_init(|| {
            let mut marks = vec![(1, 1)];
            for mark in 0..self.text.len() / STRIDE {
                marks.push(advance(marks[mark], mark, (mark + 1) * STRIDE));
            }
            marks
        });
        let mark = offset.min(self.text.len()) / STRIDE;
        advance(marks[mark], mark, offset)
    }
}

/// A place in a file, or a field of an object in the cluster.
#[derive(Clone, Debug)]
pub enum Location {
    File {
        file: Arc<SourceFile>,
        bytes: Range<usize>,
    },
    Object {
        object: Arc<str>,
        path: String,
    },
    /// A value in a document, and the patch or variable that set it. `at` is never one of these itself.
    Set {
        at: Arc<Location>,
        by: Arc<Location>,
    },
}

/// A location as reports give it. Lines and columns count from 1, and are 0 for an object in the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// The patch or variable that set the value.
    #[serde(rename = "setBy", skip_serializing_if = "Option::is_none")]
    pub set_by: Option<Box<Position>>,
}

/// Where a document came from. Paths look like `spec.rules[0].require`, and `""` is the document itself.
#[derive(Clone, Debug)]
pub enum Origin {
    /// `values` holds the bytes of each value: a whole scalar, or where a mapping or list starts.
    File { file: Arc<SourceFile>, values: Arc<HashMap<String, Range<usize>>> },
    /// Made of several files, by patches and variables.
    Built { whole: Location, values: Arc<HashMap<String, Location>> },
    /// `Kind/name`.
    Object(Arc<str>),
}

impl Origin {
    /// The value at `path`, or the nearest value around it that was written.
    pub fn locate(&self, path: &str) -> Location {
        let parents = path.rmatch_indices(['.', '[']).map(|(end, _)| &path[..end]);
        let mut paths = [path].into_iter().chain(parents).chain([""]);
        match self {
            Self::Object(object) => Location::Object { object: object.clone(), path: path.to_owned() },
            Self::File { file, values } => {
                let bytes = paths.find_map(|path| values.get(path));
                Location::File { file: file.clone(), bytes: bytes.cloned().unwrap_or(0..0) }
            }
            Self::Built { whole, values } => paths.find_map(|path| values.get(path)).unwrap_or(whole).clone(),
        }
    }

    /// The bytes `part` of `value`, which is the string at `path`. Where quoting or a variable makes the file's text
    /// differ from the value by more than white space, it is the whole scalar.
    pub fn locate_within(&self, path: &str, value: &str, part: Range<usize>) -> Location {
        self.locate(path).within(value, &part)
    }
}

/// YAML folds and indents white space, so the two texts are aligned on everything else.
fn find_in_scalar(raw: &str, value: &str, part: Range<usize>) -> Option<Range<usize>> {
    let visible = |&(_, c): &(usize, char)| !c.is_whitespace();
    let quote = raw.chars().next().filter(|&c| (c == '\'' || c == '"') && raw.trim_end() != value.trim_end());
    let align = |quote: Option<char>| {
        let mut written = raw.char_indices().skip(usize::from(quote.is_some())).filter(visible);
        let mut found: Option<Range<usize>> = None;
        let mut last = 0..0;
        for (offset, expected) in value.char_indices().filter(visible) {
            let (start, mut seen) = written.next()?;
            let mut end = start;
            if matches!((quote, seen), (Some('\''), '\'') | (Some('"'), '\\')) {
                (end, seen) = written.next()?;
            }
            if seen != expected {
                return None;
            }
            last = start..end + seen.len_utf8();
            if offset >= part.start && (found.is_none() || offset < part.end) {
                found = Some(found.map_or(start, |found| found.start)..last.end);
            }
        }
        Some(found.unwrap_or(last))
    };
    align(quote).or_else(|| align(None))
}

impl Location {
    /// The same place, with one more patch or variable that set its value.
    #[must_use]
    pub fn set_by(&self, setter: &Self) -> Self {
        match self {
            Self::Set { at, by } => Self::Set { at: at.clone(), by: Arc::new(by.set_by(setter)) },
            _ => Self::Set { at: Arc::new(self.clone()), by: Arc::new(setter.clone()) },
        }
    }

    /// Where the value that holds in the end was written.
    pub fn last_set(&self) -> &Self {
        if let Self::Set { by, .. } = self { by.last_set() } else { self }
    }

    /// The bytes `part` of `value`, which is the string here, as far as they can be found in the file's text.
    #[must_use]
    pub fn within(&self, value: &str, part: &Range<usize>) -> Self {
        match self {
            Self::File { file, bytes } => {
                let inner = file.text.get(bytes.clone()).and_then(|raw| find_in_scalar(raw, value, part.clone()));
                let bytes = inner.map_or(bytes.clone(), |inner| bytes.start + inner.start..bytes.start + inner.end);
                Self::File { file: file.clone(), bytes }
            }
            Self::Set { at, by } => at.within(value, part).set_by(&by.within(value, part)),
            Self::Object { .. } => self.clone(),
        }
    }

    pub fn position(&self) -> Position {
        match self {
            Self::Object { object, path } => Position::new(format!("{object} {path}"), 0, 0),
            Self::Set { at, by } => Position { set_by: Some(Box::new(by.position())), ..at.position() },
            Self::File { file, bytes } => {
                let (line, column) = file.line_and_column(bytes.start);
                Position::new(&file.name, line, column)
            }
        }
    }
}

impl Position {
    pub fn new(file: impl Into<String>, line: usize, column: usize) -> Self {
        Self { file: file.into(), line, column, set_by: None }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.file)?,
            line => write!(f, "{}:{line}:{}", self.file, self.column)?,
        }
        self.set_by.iter().try_for_each(|setter| write!(f, ", set at {setter}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn underlined<'a>(raw: &'a str, value: &str, word: &str) -> Option<&'a str> {
        let start = value.find(word).unwrap();
        find_in_scalar(raw, value, start..start + word.len()).map(|bytes| &raw[bytes])
    }

    #[test]
    fn finds_a_word_in_every_style_of_scalar() {
        assert_eq!(underlined("a &&\r\n      b.cc\r\n", "a &&\n  b.cc\n", "cc"), Some("cc"));
        assert_eq!(underlined("'x == ''é'' && bad'", "x == 'é' && bad", "bad"), Some("bad"));
        assert_eq!(underlined(r#""x == \"a\" && bad""#, r#"x == "a" && bad"#, "bad"), Some("bad"));
        assert_eq!(underlined("\"a\" in\n   bad\n", "\"a\" in bad\n", "bad"), Some("bad"));
    }

    #[test]
    fn positions_count_lines_and_characters_across_marks() {
        let file = SourceFile::new("f", format!("{}{}\n\nz", "aé\n".repeat(300), "€".repeat(900)));
        let mut expected = (1, 1);
        for (offset, c) in file.text.char_indices() {
            assert_eq!(file.line_and_column(offset), expected);
            expected = if c == '\n' { (expected.0 + 1, 1) } else { (expected.0, expected.1 + 1) };
        }
        assert_eq!(file.line_and_column(usize::MAX), expected);
    }

    #[test]
    fn does_not_guess_after_a_variable_was_filled_in() {
        assert_eq!(underlined("${LIMIT} > bad", "3 > bad", "bad"), None);
    }
}
