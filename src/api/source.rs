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
    File { file: Arc<SourceFile>, bytes: Range<usize> },
    Object { object: Arc<str>, path: String },
}

/// A location as reports give it. Lines and columns count from 1, and are 0 for an object in the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

/// Where a document came from. Paths look like `spec.rules[0].require`, and `""` is the document itself.
#[derive(Clone, Debug)]
pub enum Origin {
    /// `values` holds the bytes of each value: a whole scalar, or where a mapping or list starts.
    File { file: Arc<SourceFile>, values: Arc<HashMap<String, Range<usize>>> },
    /// `Kind/name`.
    Object(Arc<str>),
}

impl Origin {
    /// The value at `path`, or the nearest value around it that was written.
    pub fn locate(&self, path: &str) -> Location {
        match self {
            Self::Object(object) => Location::Object { object: object.clone(), path: path.to_owned() },
            Self::File { file, values } => {
                let parents = path.rmatch_indices(['.', '[']).map(|(end, _)| &path[..end]);
                let bytes = [path].into_iter().chain(parents).chain([""]).find_map(|path| values.get(path));
                Location::File { file: file.clone(), bytes: bytes.cloned().unwrap_or(0..0) }
            }
        }
    }

    /// The bytes `part` of `value`, which is the string at `path`. Where quoting or a variable makes the file's text
    /// differ from the value by more than white space, it is the whole scalar.
    pub fn locate_within(&self, path: &str, value: &str, part: Range<usize>) -> Location {
        let mut location = self.locate(path);
        if let Location::File { file, bytes } = &mut location
            && let Some(inner) = file.text.get(bytes.clone()).and_then(|raw| find_in_scalar(raw, value, part))
        {
            *bytes = bytes.start + inner.start..bytes.start + inner.end;
        }
        location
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
    pub fn position(&self) -> Position {
        match self {
            Self::Object { object, path } => Position { file: format!("{object} {path}"), line: 0, column: 0 },
            Self::File { file, bytes } => {
                let (line, column) = file.line_and_column(bytes.start);
                Position { file: file.name.clone(), line, column }
            }
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.file),
            line => write!(f, "{}:{line}:{}", self.file, self.column),
        }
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
