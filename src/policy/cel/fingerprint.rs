//! Bytes that stand for a value, so that evaluations with equal inputs can share a result.

use super::bindings::Activation;
use super::path::Path;
use super::value::{NoValue, ReadResult, ValueRef};

/// Appends bytes that are equal only for readings that no expression can tell apart.
pub fn fingerprint(reading: &ReadResult<'_>, bytes: &mut Vec<u8>) {
    let mut put = |tag: u8, content: &[u8]| {
        bytes.push(tag);
        bytes.extend((content.len() as u32).to_le_bytes());
        bytes.extend(content);
    };
    let value = match reading {
        Ok(value) => *value,
        Err(NoValue::Missing) => return put(b'-', &[]),
        Err(NoValue::Absent) => return put(b'_', &[]),
        Err(NoValue::Unknown(cause)) => return put(b'?', cause.as_bytes()),
    };
    match value {
        ValueRef::Version(version) if version.prerelease.is_none() => {
            put(b'v', [version.major, version.minor, version.patch].map(u32::to_le_bytes).as_flattened());
        }
        ValueRef::Bool(value) => put(b'b', &[value.into()]),
        ValueRef::Int(value) => put(b'i', &value.to_le_bytes()),
        ValueRef::Text(text) => put(b's', text.as_bytes()),
        ValueRef::Null | ValueRef::Uint(_) | ValueRef::Double(_) | ValueRef::Time(_) | ValueRef::Duration(_) => {
            bytes.extend(format!("#{value:?};").bytes());
        }
        _ => {
            if let Some(record) = value.record() {
                put(b'r', record.name.as_bytes());
                record.fields.iter().for_each(|field| fingerprint(&(field.read)(&value), bytes));
            } else if let Some(size) = value.list_size() {
                put(b'l', &size.to_le_bytes());
                value.items().for_each(|item| fingerprint(&Ok(item), bytes));
            } else {
                let keys = value.keys();
                put(b'm', &keys.len().to_le_bytes());
                for key in keys {
                    fingerprint(&Ok(ValueRef::Text(key)), bytes);
                    fingerprint(&value.entry(key).ok_or(NoValue::Missing), bytes);
                }
            }
        }
    }
}

impl Path {
    /// Appends bytes that stand for what it leads to.
    pub fn fingerprint(&self, activation: Activation<'_>, bytes: &mut Vec<u8>) {
        let (segments, reading) = self.follow(activation);
        bytes.push(segments as u8);
        fingerprint(&reading, bytes);
    }
}
