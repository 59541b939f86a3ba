//! Tells the Flux source that is this repository from the others, and what Flux leaves out of it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::cache::Cache;
use super::contents::{Contents, Index};
use super::files::clean;
use super::manifest::Role;
use super::node::Node;

/// What `flux bootstrap` and the Flux Operator call the cluster's source, and its first Kustomization.
pub const BOOTSTRAP: &str = "flux-system";
const SOURCE_GROUP: &str = "source.toolkit.fluxcd.io";
/// What source-controller leaves out unless it is told otherwise.
const IGNORED: &str = ".github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml \
    codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml";

/// What the whole repository says of sources. It is looked for only when a name alone does not tell.
#[derive(Default)]
pub struct Declarations {
    found: OnceLock<Declared>,
    ignores: Cache<(PathBuf, String), Arc<Gitignore>>,
}

#[derive(Default)]
pub struct Declared {
    /// The `sync` of each FluxInstance, or of the Helm values for one.
    pub syncs: Vec<Node>,
    repositories: Vec<Node>,
}

impl Declarations {
    pub fn get(&self, index: &Index) -> &Declared {
        self.found.get_or_init(|| {
            let is_instance =
                |text: &str| text.contains("sync:") && (text.contains("instance:") || text.contains("FluxInstance"));
            let may_declare =
                |text: &str| is_instance(text) || text.contains(SOURCE_GROUP) && text.contains("GitRepository");
            let mut declared = Declared::default();
            for file in index.files.search(|_, text| may_declare(text)) {
                for object in file.manifests.iter().filter(|it| may_declare(it.text())).flat_map(|it| it.objects()) {
                    let node = &object.node;
                    let syncs = ["spec.sync", "spec.values.instance.sync", "instance.sync"].map(|path| node.get(path));
                    declared.syncs.extend(syncs.into_iter().flatten().filter(|it| it.get("url").is_some()).cloned());
                    declared.repositories.extend(node.is(SOURCE_GROUP, "GitRepository").then(|| node.clone()));
                }
            }
            declared
        })
    }
}

/// As one cluster sees them.
pub struct Sources<'a> {
    index: &'a Index,
    declarations: &'a Declarations,
    entry: Arc<Contents>,
    /// The source of a Kustomization that builds the cluster's own path is the cluster's own.
    named: BTreeSet<String>,
    others: OnceCell<BTreeSet<String>>,
}

/// The host and path, however the address is written.
fn address(url: &str) -> String {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let rest = rest.split_once('@').map_or(rest, |(_, rest)| rest).trim_end_matches('/');
    rest.trim_end_matches(".git").replace(":22/", "/").replace(':', "/").to_lowercase()
}

impl<'a> Sources<'a> {
    pub fn new(index: &'a Index, declarations: &'a Declarations, folder: &Path) -> Self {
        let entry = index.contents(folder, &[]);
        let builds_entry = |node: &&Node| {
            let path = clean(Path::new(node.str("spec.path").trim_start_matches('/')));
            path.is_some_and(|path| path == folder || path != *"" && folder.starts_with(path))
        };
        let own = entry.objects(Role::Flux).map(|(_, object)| &object.node).filter(builds_entry);
        let named = own.map(|node| node.str("spec.sourceRef.name")).chain([BOOTSTRAP, ""]).map(str::to_owned).collect();
        Self { index, declarations, entry, named, others: OnceCell::new() }
    }

    /// Whether a Flux Kustomization builds from this repository.
    pub fn is_own(&self, kustomization: &Node) -> bool {
        let name = kustomization.str("spec.sourceRef.name");
        self.named.contains(name) || self.others.get_or_init(|| self.other_names()).contains(name)
    }

    /// Those that a FluxInstance gives, and those of GitRepositories for the same address and branch.
    fn other_names(&self) -> BTreeSet<String> {
        let Declared { syncs, repositories } = self.declarations.get(self.index);
        let synced = syncs.iter().map(|it| (address(it.str("url")), it.str("ref").trim_start_matches("refs/heads/")));
        let revision = |node: &'a Node| {
            let pins = ["commit", "name", "semver", "tag", "branch"].map(|key| node.str(&format!("spec.ref.{key}")));
            let pin = pins.into_iter().find(|pin| !pin.is_empty()).unwrap_or_default();
            (address(node.str("spec.url")), pin.trim_start_matches("refs/heads/"))
        };
        let named = repositories.iter().filter(|node| self.named.contains(node.name())).map(revision);
        let own: Vec<_> = synced.chain(named).collect();
        let is_main = |branch| ["", "main", "master"].contains(&branch);
        let is_same = |node| {
            let (url, pin) = revision(node);
            own.iter().any(|(own, branch)| *own == url && (pin == *branch || branch.is_empty() && is_main(pin)))
        };
        let (same, different): (Vec<_>, Vec<_>) = repositories.iter().partition(|node| is_same(node));
        let different: BTreeSet<_> = different.into_iter().map(Node::name).collect();
        let same = same.into_iter().map(Node::name).filter(|name| !different.contains(name));
        syncs.iter().map(|sync| sync.str("name")).chain(same).map(str::to_owned).collect()
    }

    /// The `ignore` of a Kustomization's source, if the cluster's own path defines that.
    pub fn patterns(&self, kustomization: &Node) -> Option<String> {
        let texts = self.entry.items.iter().map(|item| &item.manifest).filter(|it| it.text().contains("ignore:"));
        let sources =
            texts.filter(|it| it.text().contains(SOURCE_GROUP)).flat_map(|it| it.objects()).map(|it| &it.node);
        let (kind, name) = (kustomization.str("spec.sourceRef.kind"), kustomization.str("spec.sourceRef.name"));
        let mut named = sources.filter(|node| node.is(SOURCE_GROUP, kind) && node.name() == name);
        Some(named.next()?.get("spec.ignore")?.text()?.to_owned())
    }

    /// Whether Flux never sees a file. The last pattern that matches it, or a folder above it, decides.
    pub fn ignores(&self, patterns: Option<&str>, file: &Path) -> bool {
        let nested = file.ancestors().skip(1).filter_map(|folder| {
            Some((folder, self.index.files.open(folder, ".sourceignore").ok()?.source.text.clone()))
        });
        let mut lists: Vec<_> =
            patterns.map(|text| (Path::new(""), text.to_owned())).into_iter().chain(nested).collect();
        if lists.is_empty() {
            lists.push((Path::new(""), IGNORED.split_whitespace().collect::<Vec<_>>().join("\n")));
        }
        let verdict = lists.into_iter().find_map(|(folder, text)| {
            let matcher = self.declarations.ignores.get((folder.to_owned(), text.clone()), || compile(&text));
            let found = matcher.matched_path_or_any_parents(file.strip_prefix(folder).ok()?, false);
            (!found.is_none()).then(|| found.is_ignore())
        });
        verdict.unwrap_or(false)
    }
}

fn compile(patterns: &str) -> Arc<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    // As in Git, a pattern that is not valid matches nothing.
    patterns.lines().for_each(|line| drop(builder.add_line(None, line)));
    Arc::new(builder.build().unwrap_or_else(|_| Gitignore::empty()))
}
