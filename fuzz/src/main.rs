//! talgate's parsers under libFuzzer. `scripts/fuzz` builds and runs this.
//!
//! It includes only the modules that the targets need, which spares it the Kubernetes and gRPC clients.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the rest of talgate is their user")]

#[path = "../../src/api/mod.rs"]
mod api;
#[path = "../../src/facts/mod.rs"]
mod facts;
#[path = "../../src/fuzz/mod.rs"]
mod fuzz;
#[path = "../../src/load/mod.rs"]
mod load;
#[path = "../../src/policy/mod.rs"]
mod policy;

#[path = "../../src/execute"]
mod execute {
    mod component;
    mod config;
    pub mod fuzz;

    use component::Component;
}

#[path = "../../src/talos"]
mod talos {
    mod config;
    mod credentials;
    mod endpoints;
    pub mod fuzz;
    mod machine_config;

    use config::Talosconfig;
    pub use machine_config::MachineConfig;

    pub use crate::stand_ins::*;
}

mod stand_ins;

use std::fmt::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use fuzz::{TARGETS, Target};

/// A seed of up to so many bytes is also a word that mutations may insert.
const LONGEST_WORD: usize = 32;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    let names = TARGETS.map(|target| target.name).join(", ");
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
