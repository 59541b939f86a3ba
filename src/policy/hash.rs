//! Short hashes of plain data.

use serde::Serialize;
use sha2::{Digest, Sha256};

/// 16 hexadecimal digits that stand for a value.
pub fn hash(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("plain data has a JSON form");
    Sha256::digest(json)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
