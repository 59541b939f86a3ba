//! talgate's parsers under libFuzzer. `scripts/fuzz` builds and runs this.

#![no_main]

use std::fmt::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use talgate::fuzz::{TARGETS, Target};

/// A seed of up to so many bytes is also a word that mutations may insert.
const LONGEST_WORD: usize = 32;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    let names = Vec::from_iter(TARGETS.iter().map(|target| target.name)).join(", ");
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| panic!("the targets are {names}"))
});

/// Writes `seeds/` and `dictionary` before libFuzzer reads them.
fn prepare() {
    let Some(folder) = env::var_os("FUZZ_FOLDER") else { return };
    let (folder, mut dictionary) = (Path::new(&folder), String::new());
    for (number, seed) in TARGET.seeds().iter().enumerate() {
        fs::write(folder.join(format!("seeds/{number}")), seed).unwrap();
        if (1..=LONGEST_WORD).contains(&seed.len()) {
            let escaped: String = seed.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
            writeln!(dictionary, "\"{escaped}\"").unwrap();
        }
    }
    fs::write(folder.join("dictionary"), dictionary).unwrap();
}

libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| (TARGET.check)(input));
