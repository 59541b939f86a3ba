//! Runs the commands of docs/start/quickstart.md in one shell, as its reader does.

use std::fs;
use std::path::Path;

use regex::Regex;
use tempfile::TempDir;

use crate::support::{Run, tool};

const NEXT_BLOCK: &str = "--- the next block ---";

#[test]
fn the_quickstart_ends_in_a_finished_rollout() {
    let root = env!("CARGO_MANIFEST_DIR");
    let page = fs::read_to_string(Path::new(root).join("docs/start/quickstart.md")).unwrap();
    // Commands, and what the page shows of their output.
    let block = Regex::new(r"(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?").unwrap();
    let blocks: Vec<_> = block.captures_iter(&page).collect();
    let (build, blocks) = blocks.split_first().unwrap();
    assert!(build[1].starts_with("cargo build"), "only the build may be left out, since cargo has done it");

    let mut script = "trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\nPATH=$BINARIES:$PATH\n".to_owned();
    for block in blocks {
        script += &format!("{}echo '{NEXT_BLOCK}'\n", &block[1]);
    }
    let home = TempDir::new().unwrap();
    // `timeout` signals the whole process group, so the sandbox and the controller end with the shell.
    let output = tool("timeout", home.path())
        .args(["400", "bash", "-euo", "pipefail", "-c", &script])
        .current_dir(root)
        .env("TMPDIR", home.path())
        .env("BINARIES", Path::new(env!("CARGO_BIN_EXE_talgate")).parent().unwrap())
        .ok();

    assert_eq!(output.matches(NEXT_BLOCK).count(), blocks.len(), "{output}");
    let mut compared = 0;
    for (block, printed) in blocks.iter().zip(output.split(NEXT_BLOCK)) {
        let mut lines = printed.lines().map(str::trim_end);
        for shown in block.get(2).iter().flat_map(|shown| shown.as_str().lines()).filter(|line| *line != "...") {
            assert!(lines.any(|line| line == shown), "{}\ndoes not print `{shown}`, but\n{printed}", &block[1]);
            compared += 1;
        }
    }
    assert!(compared >= 20 && output.contains("run-000001: Succeeded"), "{compared} lines were compared in\n{output}");
}
