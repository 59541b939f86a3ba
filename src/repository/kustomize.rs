//! Runs the real kustomize on a staged tree.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, mpsc};
use std::thread;

use sha2::{Digest, Sha256};

use super::cache::Cache;
use super::limits::{BUILD_SIZE, BUILD_TIME};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("neither kustomize nor kubectl is on PATH")]
    NotInstalled,
    #[error("kustomize cannot be run: {0}")]
    Io(Arc<io::Error>),
    #[error("kustomize took longer than the limit of {} s", BUILD_TIME.as_secs())]
    TooSlow,
    #[error("kustomize wrote more than the limit of {} MiB", BUILD_SIZE >> 20)]
    TooLarge,
    #[error("kustomize says: {0}")]
    Refused(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

type Outcome = Result<Arc<str>, Failure>;

/// Builds `folder` among `files`. The same files are built once, whichever cluster or revision they are of.
pub fn build(files: &BTreeMap<String, Vec<u8>>, folder: &str) -> Outcome {
    static BUILT: LazyLock<Cache<[u8; 32], Outcome>> = LazyLock::new(Cache::default);
    if cfg!(fuzzing) {
        return Ok(without_patches(files).into());
    }
    let mut digest = Sha256::new().chain_update(folder);
    for (name, content) in files {
        digest.update(format!("\n{name} {}\n", content.len()));
        digest.update(content);
    }
    BUILT.get(digest.finalize().into(), || run(files, folder))
}

fn run(files: &BTreeMap<String, Vec<u8>>, folder: &str) -> Outcome {
    let scratch = tempfile::Builder::new().prefix("talgate-").tempdir()?;
    let root = fs::canonicalize(scratch.path())?;
    for (name, content) in files {
        let path = root.join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, content)?;
    }
    let log = root.join("stderr");
    let mut child = start(&root.join(folder), &log)?;
    let (sender, receiver) = mpsc::channel();
    let stdout = child.stdout.take().ok_or_else(|| io::Error::from(ErrorKind::BrokenPipe))?;
    thread::spawn(move || {
        let mut bytes = Vec::new();
        sender.send(stdout.take(BUILD_SIZE + 1).read_to_end(&mut bytes).map(|_| bytes))
    });
    let output = match receiver.recv_timeout(BUILD_TIME) {
        Ok(Ok(bytes)) if bytes.len() as u64 > BUILD_SIZE => Err(Failure::TooLarge),
        Ok(read) => read.map_err(Failure::from),
        Err(_) => Err(Failure::TooSlow),
    };
    if output.is_err() {
        child.kill()?;
    }
    let (status, output) = (child.wait()?, output?);
    if status.success() {
        return Ok(String::from_utf8_lossy(&output).into());
    }
    let said = String::from_utf8_lossy(&fs::read(log)?).replace(&format!("{}/", root.display()), "");
    // Its warnings start with #.
    let lines: Vec<_> = said.lines().filter(|line| !line.starts_with('#')).collect();
    Err(Failure::Refused(if lines.is_empty() { status.to_string() } else { lines.join("\n") }))
}

/// With no flag, it runs no plugin and no Helm, and loads no file from outside a kustomization's folder.
fn start(folder: &Path, log: &Path) -> Result<Child, Failure> {
    for (program, verb) in [("kustomize", "build"), ("kubectl", "kustomize")] {
        let mut command = Command::new(program);
        command.arg(verb).arg(folder).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(log)?);
        match command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            started => return Ok(started?),
        }
    }
    Err(Failure::NotInstalled)
}

/// Stands in for kustomize under the fuzzer, where starting it would take nearly all of the time.
fn without_patches(files: &BTreeMap<String, Vec<u8>>) -> String {
    let manifests = files.iter().filter(|(name, _)| !name.ends_with("kustomization.yaml"));
    Vec::from_iter(manifests.map(|(_, content)| String::from_utf8_lossy(content))).join("\n---\n")
}
