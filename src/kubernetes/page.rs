//! One page of a Kubernetes list, read an object at a time.
//!
//! Parsed, a Node is over ten times the size of its text. A whole page of them would be a controller's peak memory.

use std::fmt;

use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// Where a page leaves off.
#[derive(Debug, PartialEq, serde::Deserialize)]
pub struct PageEnd {
    #[serde(default, rename = "resourceVersion")]
    pub revision: String,
    /// Empty on the last page.
    #[serde(default, rename = "continue")]
    pub next: String,
}

/// Hands each object to `take`.
pub fn read_page<K: DeserializeOwned>(json: &str, take: &mut dyn FnMut(K)) -> serde_json::Result<PageEnd> {
    serde_json::Deserializer::from_str(json).deserialize_map(Page(Items(take)))
}

struct Page<'a, K>(Items<'a, K>);

struct Items<'a, K>(&'a mut dyn FnMut(K));

impl<'de, K: DeserializeOwned> Visitor<'de> for Page<'_, K> {
    type Value = PageEnd;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of objects")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<PageEnd, A::Error> {
        let mut end = None;
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "metadata" => end = Some(fields.next_value()?),
                "items" => fields.next_value_seed(&mut self.0)?,
                _ => fields.next_value().map(|IgnoredAny| ())?,
            }
        }
        end.ok_or_else(|| Error::missing_field("metadata"))
    }
}

impl<'de, K: DeserializeOwned> DeserializeSeed<'de> for &mut Items<'_, K> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, K: DeserializeOwned> Visitor<'de> for &mut Items<'_, K> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("objects")
    }

    /// An empty list of metadata has `items: null`.
    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(object) = items.next_element()? {
            (self.0)(object);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_is_cut_short_or_no_list_is_an_error() {
        let read = |json: &str| {
            let mut count = 0;
            read_page(json, &mut |_: serde_json::Value| count += 1).ok().map(|end| (count, end.revision, end.next))
        };
        let page = r#"{"items": [{}, {}], "kind": "NodeList", "metadata": {"resourceVersion": "7", "continue": "x"}}"#;
        assert_eq!(read(page), Some((2, "7".into(), "x".into())));
        assert_eq!(read(r#"{"metadata": {}, "items": null}"#), Some((0, String::new(), String::new())));
        for json in [&page[..page.len() - 1], &page[..14], "{}", "[]", r#"{"metadata": {}, "items": {}}"#] {
            assert_eq!(read(json), None, "{json}");
        }
    }
}
