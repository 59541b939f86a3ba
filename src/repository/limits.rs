//! How much of a repository is followed. docs/reference/repository.md lists the same.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::api::Diagnostic;

pub const FILES: usize = 100_000;
pub const FILE_SIZE: u64 = 16 << 20;
const TEXT: usize = 512 << 20;
const VALUES: usize = 3_000_000;
/// Kustomization files in one build, each counted as often as it is included.
pub const LAYERS: usize = 10_000;
/// Flux Kustomizations that are followed for one cluster.
pub const KUSTOMIZATIONS: usize = 500;
/// Of bases within bases, of Flux Kustomizations within others, and of patches within patches.
pub const DEPTH: usize = 32;
/// Variables may come from objects that need variables themselves.
pub const ROUNDS: usize = 12;
pub const BUILD_TIME: Duration = Duration::from_secs(30);
pub const BUILD_SIZE: u64 = 16 << 20;

pub fn exceeded(what: &str) -> Diagnostic {
    Diagnostic::error(format!("the repository is over the limit of {what}"))
        .help("in talgate.yaml, name the folder of the upgrades and policies with `kustomize` or `paths`")
}

/// What has been read of one repository.
#[derive(Default)]
pub struct Spent {
    files: AtomicUsize,
    text: AtomicUsize,
    values: AtomicUsize,
    refusal: OnceLock<Diagnostic>,
}

/// Each is false once any limit has been passed.
impl Spent {
    pub fn file(&self) -> bool {
        self.add(&self.files, 1, FILES, || format!("{FILES} files and folders"))
    }

    pub fn text(&self, bytes: usize) -> bool {
        self.add(&self.text, bytes, TEXT, || format!("{} MiB of manifests", TEXT >> 20))
    }

    pub fn values(&self, count: usize) -> bool {
        self.add(&self.values, count, VALUES, || format!("{VALUES} values in the manifests that talgate parses"))
    }

    fn add(&self, counter: &AtomicUsize, amount: usize, most: usize, what: impl FnOnce() -> String) -> bool {
        if counter.fetch_add(amount, Ordering::Relaxed) + amount > most {
            self.refuse(&what());
        }
        self.refusal().is_none()
    }

    pub fn refuse(&self, what: &str) {
        self.refusal.get_or_init(|| exceeded(what));
    }

    pub fn refusal(&self) -> Option<&Diagnostic> {
        self.refusal.get()
    }
}
