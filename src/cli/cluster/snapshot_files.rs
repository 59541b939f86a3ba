//! Writes each cluster's snapshot into its `facts` file. A file is replaced whole, or not at all.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::fleet::{self, AT_ONCE, Effect, Outcome};
use super::progress;
use crate::api::{ClusterFacts, Diagnostic, Fact};
use crate::cli::exit::Exit;
use crate::cli::fleet::{Fleet, Member};
use crate::cli::gathered::Gathered;
use crate::cli::inputs::InputArgs;
use crate::cli::parallel::on_threads;
use crate::cli::stop::Stop;
use crate::load::load_facts_in;
use crate::report::words::{count, fold};

/// A snapshot that is ready to be written.
struct Taken {
    /// From the repository's root.
    name: PathBuf,
    path: PathBuf,
    text: String,
    cluster_id: Option<String>,
    lines: Vec<String>,
}

/// Why a file stays as it is.
struct Kept(Effect, String);

impl From<Diagnostic> for Kept {
    fn from(error: Diagnostic) -> Self {
        let place = error.position().map_or(String::new(), |place| format!("{place}: "));
        Self(Effect::Failed, format!("{place}{}", error.message))
    }
}

impl From<Stop> for Kept {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Unknown(error) => error.into(),
            Stop::Invalid(found) => {
                found.into_iter().find(Diagnostic::is_error).map_or_else(|| failed("it has errors"), Self::from)
            }
        }
    }
}

fn failed(cause: impl ToString) -> Kept {
    Kept(Effect::Failed, cause.to_string())
}

pub fn write_all(fleet: &Fleet, inputs: &InputArgs, take: impl Fn(&Member) -> Result<Gathered, Stop> + Sync) -> Exit {
    let bar = progress::of_clusters(fleet.members.len());
    let taken = on_threads(AT_ONCE, &fleet.members, |member| {
        let taken = prepare(fleet, member, inputs, &take);
        bar.inc(1);
        taken
    });
    bar.finish_and_clear();
    // One would be judged on the other's nodes.
    let sharing = |own: &Taken| {
        let shares =
            |other: &Taken| other.path == own.path || (own.cluster_id.is_some() && other.cluster_id == own.cluster_id);
        let members = fleet.members.iter().zip(&taken).filter(|(_, other)| other.as_ref().is_ok_and(shares));
        members.map(|(member, _)| &member.cluster.name).collect::<Vec<_>>()
    };
    let outcomes = fleet.members.iter().zip(&taken).map(|(member, taken)| {
        let (effect, lines) = match taken.as_ref().map(|taken| (taken, sharing(taken))) {
            Err(Kept(effect, cause)) => (*effect, vec![cause.clone()]),
            Ok((_, names)) if names.len() > 1 => {
                (Effect::Failed, vec![format!("{} lead to one cluster, or share one `facts` file", fold(names, 5))])
            }
            Ok((taken, _)) => match replace(&taken.path, &taken.text) {
                Ok(()) => (Effect::Changed, taken.lines.clone()),
                Err(error) => (Effect::Failed, vec![format!("cannot write {}: {error}", taken.name.display())]),
            },
        };
        Outcome { cluster: member.cluster.name.clone(), effect, lines }
    });
    fleet::report(&outcomes.collect::<Vec<_>>())
}

fn prepare(
    fleet: &Fleet,
    member: &Member,
    inputs: &InputArgs,
    take: impl Fn(&Member) -> Result<Gathered, Stop>,
) -> Result<Taken, Kept> {
    let Some(name) = member.cluster.facts.as_ref().map(|path| fleet.head.name(path)) else {
        return Err(Kept(Effect::LeftAlone, "the fleet gives it no `facts` file".to_owned()));
    };
    let (root, shown) = (&fleet.head.root, name.display());
    // The folder of a file that is not there yet may be a link too.
    name.ancestors().try_for_each(|it| root.locate(it).map(drop))?;
    let path = root.locate(&name)?;
    let mut old_id = None;
    if fs::metadata(&path).is_ok_and(|file| file.len() > 0) {
        let old = load_facts_in(root, &name, &fleet.head.variables(member, inputs).0);
        let old = old.map_err(|_| {
            failed(format!("{shown} is not a snapshot that can be read; remove it to have it replaced"))
        })?;
        if old.declared.is_some() {
            return Err(Kept(Effect::LeftAlone, format!("its facts are the machine config {shown}")));
        }
        old_id = old.facts.cluster_id;
    }
    let Gathered { facts, notes, .. } = take(member)?;
    if old_id.as_ref().zip(facts.cluster_id.as_ref()).is_some_and(|(old, new)| old != new) {
        return Err(failed(format!("{shown} is of another cluster; check the `context`, or remove the file")));
    }
    if let Some(cause) = no_node_answered(&facts) {
        return Err(failed(format!("no node's Talos version is known: {cause}")));
    }
    let text = match name.extension().is_some_and(|it| it == "yaml" || it == "yml") {
        true => serde_saphyr::to_string(&facts).map_err(failed)?,
        false => serde_json::to_string_pretty(&facts).map_err(failed)? + "\n",
    };
    let written = format!("{shown}: {}", count(facts.nodes.len(), "node"));
    let lines = [written].into_iter().chain(notes.into_iter().map(|note| format!("Warning: {note}"))).collect();
    Ok(Taken { path: fs::canonicalize(&path).unwrap_or(path), name, text, cluster_id: facts.cluster_id, lines })
}

/// As with the credential of another cluster. The old file says more.
fn no_node_answered(facts: &ClusterFacts) -> Option<&str> {
    let causes =
        facts.nodes.iter().map(|node| if let Fact::Unknown(cause) = &node.talos { Some(&**cause) } else { None });
    causes.collect::<Option<Vec<_>>>()?.first().copied()
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let permissions = fs::metadata(path).map_or(Permissions::from_mode(0o666), |old| old.permissions());
    let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}
