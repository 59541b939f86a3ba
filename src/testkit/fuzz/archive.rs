//! Several files in one input, each after a line such as `-- apps/talos.yaml --`.

use std::fs;
use std::path::{Component, Path};

use tempfile::TempDir;

/// Text before the first such line goes into `first`. A file that cannot be written is left out.
pub fn unpack(text: &str, first: &str) -> TempDir {
    let mut files = vec![(first, String::new())];
    for line in text.split_inclusive('\n') {
        match line.strip_prefix("-- ").and_then(|rest| rest.strip_suffix(" --\n")) {
            Some(name) => files.push((name, String::new())),
            None => files.last_mut().unwrap().1.push_str(line),
        }
    }
    let folder = TempDir::new().unwrap();
    let stays_inside = |name: &str| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    for (name, content) in files.iter().filter(|(name, _)| stays_inside(name)) {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).ok();
    }
    folder
}
