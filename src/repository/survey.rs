//! Follows Flux Kustomizations by their own text, to tell which are worth building.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::contents::{Contents, Index, Item, sounds_like_ours};
use super::files::{Found, Unfollowed, clean};
use super::manifest::{Manifest, Role, names_our_kind, pattern, values_of};
use super::node::Node;
use super::sources::Sources;
use super::variables::Reference;

/// The builds that a Flux Kustomization may lead to, its own among them.
#[derive(Default)]
pub struct Survey {
    /// Each with its `targetNamespace`.
    pub builds: Vec<(Arc<Contents>, String)>,
    /// Whether something on the way can be told only by building, or cannot be followed and may be ours.
    pub is_open: bool,
}

/// A variable, one that was found to be unknown, or an action of a ResourceSet's template.
static BLANK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{[^}]*\}+|<unknown\.[^>]*>|<<[^>]*>>"));

pub fn has_blank(text: &str) -> bool {
    text.contains(['$', '<']) && BLANK.is_match(text)
}

/// The folder that a `path` names. Flux reads one with a leading slash from the root too.
pub fn folder_of(index: &Index, path: &str) -> Result<Found, Unfollowed> {
    let found = index.files.find(Path::new(path.trim_start_matches('/')))?;
    if found.is_folder { Ok(found) } else { Err(Unfollowed::NoFolder) }
}

/// The folders that a `path` may name once its blanks are filled in.
pub fn folders_like(index: &Index, path: &str) -> Vec<PathBuf> {
    if !has_blank(path) {
        return Vec::from_iter(folder_of(index, path).map(|found| found.path));
    }
    let parts: Vec<_> = BLANK.split(path.trim_start_matches("./").trim_matches('/')).map(regex::escape).collect();
    let like = Regex::new(&format!("^{}$", parts.join(".*"))).ok();
    let fits = |folder: &&PathBuf| like.as_ref().is_none_or(|like| like.is_match(&folder.to_string_lossy()));
    index.files.folders().iter().filter(fits).cloned().collect()
}

pub fn is_named_like_ours(kustomization: &Node) -> bool {
    sounds_like_ours([kustomization.name(), kustomization.str("spec.path")])
}

impl Survey {
    pub fn of(index: &Index, sources: &Sources<'_>, kustomization: &Node) -> Self {
        let mut survey = Self::default();
        survey.add(index, sources, kustomization, &mut HashSet::new());
        survey.complete(index, sources)
    }

    pub fn of_folder(index: &Index, sources: &Sources<'_>, folder: &Path) -> Self {
        Self { builds: vec![(index.contents(folder, &[]), String::new())], is_open: false }.complete(index, sources)
    }

    pub fn of_resource_set(index: &Index, sources: &Sources<'_>, manifest: &Manifest) -> Self {
        let mut survey = Self::default();
        survey.add_resource_set(index, manifest, &mut HashSet::new());
        survey.complete(index, sources)
    }

    fn complete(mut self, index: &Index, sources: &Sources<'_>) -> Self {
        let mut seen =
            self.builds.iter().map(|(contents, namespace)| (Arc::as_ptr(contents), namespace.clone())).collect();
        let (mut next, mut entered) = (0, HashSet::new());
        while let Some((contents, _)) = self.builds.get(next).cloned().filter(|_| index.files.spent.refusal().is_none())
        {
            next += 1;
            if !entered.insert(Arc::as_ptr(&contents)) {
                continue;
            }
            self.is_open |= contents.redirects || contents.gaps.iter().any(|gap| gap.is_suspect);
            contents.objects(Role::Flux).for_each(|(_, child)| self.add(index, sources, &child.node, &mut seen));
            contents
                .objects(Role::ResourceSet)
                .for_each(|(it, _)| self.add_resource_set(index, &it.manifest, &mut seen));
        }
        self
    }

    fn add(&mut self, index: &Index, sources: &Sources<'_>, kustomization: &Node, seen: &mut Seen) {
        let path = kustomization.str("spec.path");
        let mut folders = folders_like(index, path);
        // Every repository has a root, so that path says nothing of whose it is.
        folders.retain(|folder| *folder != *"" || sources.is_own(kustomization));
        self.is_open |= folders.is_empty()
            && (is_named_like_ours(kustomization)
                || folder_of(index, path).is_err_and(|why| why == Unfollowed::Outside));
        for folder in folders {
            let listed = kustomization.list("spec.components").iter().filter_map(Node::text);
            let joined = listed.filter_map(|component| clean(&folder.join(component)));
            let components: Vec<_> = joined.flat_map(|path| folders_like(index, &path.to_string_lossy())).collect();
            let contents = index.contents(&folder, &components);
            self.is_open |= contents.is_redirected_by(kustomization);
            self.push(contents, kustomization.str("spec.targetNamespace"), seen);
        }
    }

    fn add_resource_set(&mut self, index: &Index, manifest: &Manifest, seen: &mut Seen) {
        self.is_open |= names_our_kind(manifest.text());
        let paths = values_of(manifest.text(), "path").map(|(_, path)| path);
        let says_something = |path: &&str| BLANK.replace_all(path, "").contains(char::is_alphanumeric);
        for folder in paths.filter(says_something).flat_map(|path| folders_like(index, path)) {
            self.push(index.contents(&folder, &[]), "", seen);
        }
    }

    fn push(&mut self, contents: Arc<Contents>, namespace: &str, seen: &mut Seen) {
        if seen.insert((Arc::as_ptr(&contents), namespace.to_owned())) {
            self.builds.push((contents, namespace.to_owned()));
        }
    }

    pub fn our_files(&self) -> BTreeSet<PathBuf> {
        self.builds.iter().flat_map(|(contents, _)| contents.our_files()).cloned().collect()
    }

    /// Whether it may lead to our documents, or to a ConfigMap or Secret that is wanted.
    pub fn is_worth_building(&self, wanted: &BTreeSet<Reference>) -> bool {
        self.is_open
            || self.builds.iter().any(|(contents, _)| contents.our_files().next().is_some())
            || self.builds.iter().any(|(contents, namespace)| {
                !(wanted_objects(contents, namespace, wanted).is_empty()
                    && wanted_generators(contents, namespace, wanted).is_empty())
            })
    }
}

type Seen = HashSet<(*const Contents, String)>;

/// Whether an object may become one that is wanted. Prefixes, suffixes and hashes make a name longer.
fn may_become(wanted: &BTreeSet<Reference>, kind: &str, name: &str, namespaces: [&str; 3]) -> bool {
    let namespace = namespaces.into_iter().find(|it| !it.is_empty()).filter(|it| !has_blank(it));
    wanted.iter().any(|it| {
        it.kind == kind
            && (!name.is_empty() && it.name.contains(name)
                || has_blank(name) && BLANK.split(name).all(|part| it.name.contains(part)))
            && namespace.is_none_or(|namespace| namespace == it.namespace)
    })
}

pub fn wanted_objects<'c>(
    contents: &'c Contents,
    target_namespace: &str,
    wanted: &BTreeSet<Reference>,
) -> Vec<&'c Item> {
    if wanted.is_empty() {
        return Vec::new();
    }
    let objects = contents.objects(Role::Data).filter(|(item, object)| {
        let outer = contents.uses[item.within].namespace.as_deref().unwrap_or_default();
        may_become(wanted, object.node.kind(), object.node.name(), [target_namespace, outer, object.node.namespace()])
    });
    objects.map(|(item, _)| item).collect()
}

/// The use of each, and its index among that layer's generators.
pub fn wanted_generators(
    contents: &Contents,
    target_namespace: &str,
    wanted: &BTreeSet<Reference>,
) -> Vec<(usize, usize)> {
    let of_use = contents.uses.iter().enumerate().flat_map(|(within, used)| {
        let outer = used.namespace.as_deref().unwrap_or_default();
        let generators = used.layer.generators.iter().enumerate().filter(move |(_, (kind, entry))| {
            may_become(wanted, kind, entry.str("name"), [target_namespace, outer, entry.str("namespace")])
        });
        generators.map(move |(index, _)| (within, index))
    });
    of_use.collect()
}
