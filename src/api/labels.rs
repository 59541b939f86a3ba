//! A Node's labels or annotations, packed, since a large cluster has a million and rules look them up all the time.

use std::fmt;

use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A map of strings, in the order of its keys.
#[derive(Clone, Default)]
pub struct Labels {
    /// Each key, and then its value.
    text: String,
    entries: Vec<EntryOffsets>,
}

/// Places in the text.
#[derive(Clone, Copy)]
struct EntryOffsets {
    key: usize,
    value: usize,
    end: usize,
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        /// Up to this many, a look at each key's length and last byte beats a search among long common prefixes.
        const FEW: usize = 32;
        let (text, wanted) = (self.text.as_bytes(), key.as_bytes());
        let key_of = |entry: &EntryOffsets| &text[entry.key..entry.value];
        let entry = match self.entries.len() {
            ..=FEW => self.entries.iter().find(|&entry| {
                entry.value - entry.key == wanted.len()
                    && key_of(entry).last() == wanted.last()
                    && key_of(entry) == wanted
            })?,
            _ => &self.entries[self.entries.binary_search_by_key(&wanted, key_of).ok()?],
        };
        Some(&self.text[entry.value..entry.end])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.entries.iter().map(|entry| (&self.text[entry.key..entry.value], &self.text[entry.value..entry.end]))
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> {
        self.iter().map(|(key, _)| key)
    }

    /// Of two entries with one key, the later stays.
    fn finish(mut self) -> Self {
        let key = |entry: &EntryOffsets| &self.text.as_bytes()[entry.key..entry.value];
        // Most keys differ in their first byte.
        let order = |a: &[u8], b: &[u8]| a.first().cmp(&b.first()).then_with(|| a.cmp(b));
        self.entries.sort_unstable_by(|a, b| order(key(a), key(b)).then((b.key, b.end).cmp(&(a.key, a.end))));
        self.entries.dedup_by(|a, b| key(a).last() == key(b).last() && key(a) == key(b));
        self.text.shrink_to_fit();
        self.entries.shrink_to_fit();
        self
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut labels = Self::default();
        for (key, value) in pairs {
            let (start, key, value) = (labels.text.len(), key.as_ref(), value.as_ref());
            labels.text.extend([key, value]);
            labels.entries.push(EntryOffsets { key: start, value: start + key.len(), end: labels.text.len() });
        }
        labels.finish()
    }
}

impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self { text: String::with_capacity(512), entries: Vec::with_capacity(16) })
    }
}

impl<'de> Visitor<'de> for Labels {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut key = 0;
        while let Some(value) = map.next_key_seed(Append(&mut self.text))? {
            let end = map.next_value_seed(Append(&mut self.text))?;
            self.entries.push(EntryOffsets { key, value, end });
            key = end;
        }
        let (written, labels) = (self.entries.len(), self.finish());
        if labels.entries.len() < written { Err(A::Error::custom("a key is set twice")) } else { Ok(labels) }
    }
}

/// Reads a string onto the end of a text, and gives the new length.
struct Append<'a>(&'a mut String);

impl<'de> DeserializeSeed<'de> for Append<'_> {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<usize, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Append<'_> {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<usize, E> {
        self.0.push_str(text);
        Ok(self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::StringMap;

    #[test]
    fn behaves_as_an_ordered_map() {
        for seed in 0..200 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let size = rng.usize(..[5, 120][seed as usize % 2]);
            let mut word = || (0..rng.usize(..5)).map(|_| ['a', 'é', '"'][rng.usize(..3)]).collect::<String>();
            let pairs: Vec<_> = (0..size).map(|_| (word(), word())).collect();
            let (map, labels) = (StringMap::from_iter(pairs.clone()), Labels::from_iter(pairs.clone()));
            assert_eq!(serde_json::to_string(&labels).unwrap(), serde_json::to_string(&map).unwrap());
            let written: Vec<_> = pairs.iter().map(|(key, value)| format!("{key:?}:{value:?}")).collect();
            let read = serde_json::from_str::<Labels>(&format!("{{{}}}", written.join(",")));
            assert_eq!(read.ok().as_ref(), (map.len() == size).then_some(&labels), "seed {seed}");
            for key in (0..20).map(|_| word()) {
                assert_eq!(labels.get(&key), map.get(&key).map(String::as_str), "seed {seed}");
            }
        }
    }
}
