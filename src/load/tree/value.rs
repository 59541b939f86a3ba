//! A parsed value, and where it was written.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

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
    Map(Rc<[MapEntry<'a>]>),
}

pub type MapEntry<'a> = (Tree<'a>, Tree<'a>);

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

    pub fn entries(&self) -> &[MapEntry<'a>] {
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
