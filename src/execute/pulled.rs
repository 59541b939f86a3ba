//! The images that this process has pulled in advance.

use std::collections::BTreeSet;

use tokio::sync::Mutex;

use crate::api::OpenPass;
use crate::plan::Image;

/// What this process has pulled in advance. Steps that start together wait for the one that pulls.
#[derive(Default)]
pub struct PulledPass {
    /// The last pass whose nodes have their installers.
    pub pass: Mutex<Option<OpenPass>>,
    pub way: Mutex<PulledImages>,
}

/// What some node has pulled.
#[derive(Default)]
pub struct PulledImages {
    pub images: BTreeSet<Image>,
    pub names: BTreeSet<String>,
}
