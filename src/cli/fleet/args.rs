//! The arguments that name a fleet, and narrow it.

use std::path::{Path, PathBuf};

use super::branch::{Branch, Member};
use super::selection::Fleet;
use crate::api::{Diagnostic, FLEET_FILE, closest};
use crate::cli::inputs::InputArgs;
use crate::load::{Root, load_fleet};
use crate::report::words::fold;

#[derive(clap::Args)]
pub struct FleetArgs {
    /// The file that lists the clusters [default: talgate.yaml, here or at the top of the repository]
    #[arg(long, value_name = "FILE", conflicts_with = "paths", help_heading = "Fleet")]
    pub fleet: Option<PathBuf>,
    /// Only this cluster; may be repeated
    #[arg(long = "cluster", value_name = "NAME", conflicts_with = "paths", help_heading = "Fleet")]
    pub clusters: Vec<String>,
    /// Only the clusters of this group; may be repeated
    #[arg(long = "group", value_name = "NAME", conflicts_with = "paths", help_heading = "Fleet")]
    pub groups: Vec<String>,
}

impl FleetArgs {
    /// For a command that needs one or the other.
    pub fn open_unless_paths(&self, inputs: &InputArgs) -> Result<Option<Fleet>, Vec<Diagnostic>> {
        match self.open_if_any(inputs)? {
            None if inputs.paths.is_empty() => {
                let error = Diagnostic::error(format!("no PATH is given, and there is no {FLEET_FILE} with a Fleet"));
                Err(vec![error.help("name the files or folders with your upgrades, or run `talgate init`")])
            }
            fleet => Ok(fleet),
        }
    }

    pub fn open_if_any(&self, inputs: &InputArgs) -> Result<Option<Fleet>, Vec<Diagnostic>> {
        if inputs.paths.is_empty() { self.open() } else { Ok(None) }
    }

    /// None if there is no fleet, and no flag asks for one.
    pub fn open(&self) -> Result<Option<Fleet>, Vec<Diagnostic>> {
        let at_top = || Some(Root::of_work_tree(".".as_ref())?.folder().join(FLEET_FILE));
        let usual = || {
            [Some(FLEET_FILE.into()), at_top()]
                .into_iter()
                .flatten()
                .filter(|it: &PathBuf| it.symlink_metadata().is_ok())
        };
        let is_narrowed = !self.clusters.is_empty() || !self.groups.is_empty();
        for path in self.fleet.clone().map_or_else(|| usual().collect(), |path| vec![path]) {
            if let Some(head) = open(&path)? {
                let members = self.select(&head)?;
                let file = self.fleet.as_ref().map(|_| head.file.clone());
                return Ok(Some(Fleet { head, members, is_narrowed, named_file: file }));
            }
        }
        let message = match &self.fleet {
            Some(path) => format!("{} holds no Fleet", path.display()),
            None if is_narrowed => format!("--cluster and --group need a {FLEET_FILE} with a Fleet"),
            None => return Ok(None),
        };
        Err(vec![Diagnostic::error(message).help("`talgate init` writes one")])
    }

    fn select(&self, head: &Branch) -> Result<Vec<Member>, Vec<Diagnostic>> {
        let all = &head.document.spec.clusters;
        let unknown = |what, wanted: &[String], mut known: Vec<&str>| -> Vec<_> {
            known.sort_unstable();
            known.dedup();
            let error = |name: &String| {
                let help = match closest(name, known.iter().copied()) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None if known.is_empty() => format!("no cluster has a `{what}`"),
                    None => format!("it has {}", fold(&known, 10)),
                };
                Diagnostic::error(format!("{} has no {what} `{name}`", head.file.display())).help(help)
            };
            wanted.iter().filter(|name| !known.contains(&name.as_str())).map(error).collect()
        };
        let mut errors = unknown("cluster", &self.clusters, all.iter().map(|it| it.name.as_str()).collect());
        errors.extend(unknown("group", &self.groups, all.iter().filter_map(|it| it.group.as_deref()).collect()));
        let is_meant = |Member { cluster, .. }: &Member| {
            (self.clusters.is_empty() && self.groups.is_empty())
                || self.clusters.contains(&cluster.name)
                || cluster.group.as_ref().is_some_and(|group| self.groups.contains(group))
        };
        if errors.is_empty() { Ok(head.members().filter(is_meant).collect()) } else { Err(errors) }
    }
}

/// The root is the top of the Git work tree, which Flux's paths start from. Without Git it is the folder
/// that has the usual file, or else the working directory.
fn open(path: &Path) -> Result<Option<Branch>, Vec<Diagnostic>> {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let unreadable = |error| vec![Diagnostic::error(format!("cannot read {}: {error}", path.display()))];
    let folder = Root::new(folder).map_err(unreadable)?;
    let here = || Root::new(".".as_ref()).ok().filter(|it| !path.ends_with(FLEET_FILE) && it.name_for(path).is_some());
    let root = Root::of_work_tree(folder.folder()).or_else(here).unwrap_or_else(|| folder.clone());
    let file = root.name_for(folder.folder()).unwrap_or_default().join(path.file_name().unwrap_or_default());
    Ok(load_fleet(&root, &file)?.map(|document| Branch::new(root, file, document)))
}
