//! Follows one cluster's Flux Kustomizations, and builds those that can lead to our documents.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::contents::{Contents, Index};
use super::documents::{self, Object};
use super::edits::{Reader, unfollowed};
use super::files::{Unfollowed, shown};
use super::kustomize::{self, Failure};
use super::limits;
use super::manifest::{Role, is_document_kind, names_our_kind, role, split};
use super::node::Node;
use super::obstacles::{self, Remarks, Rules};
use super::selection::Selection;
use super::sources::{BOOTSTRAP, Sources};
use super::stage::{Stage, TOP};
use super::substitute::{Causes, Filler, has_variables};
use super::survey::{Survey, folder_of, has_blank, is_named_like_ours, wanted_generators, wanted_objects};
use super::trace::Inputs;
use super::variables::{Reference, Scope, Stock};
use crate::api::{Diagnostic, Documents, Location, Severity, SourceFile};
use crate::load::{SizeBudget, Variables, tree};

/// What one cluster gets from the repository.
#[derive(Default)]
pub struct Built {
    /// After an error they may be incomplete, or hold stand-ins.
    pub documents: Documents,
    pub diagnostics: Vec<Diagnostic>,
    /// The files of our documents and of their patches, from the root.
    pub files: BTreeSet<PathBuf>,
}

pub struct Cluster<'a> {
    pub index: &'a Index,
    pub sources: Sources<'a>,
    pub folder: &'a Path,
    pub by_flux: bool,
    pub given: &'a Variables,
}

/// One pass over the cluster's tree, with the ConfigMaps and Secrets that the pass before it found.
struct Round<'a> {
    cluster: &'a Cluster<'a>,
    wanted: &'a BTreeSet<Reference>,
    stock: &'a Stock,
    found: Found,
}

#[derive(Default)]
struct Found {
    asked: BTreeSet<Reference>,
    stock: Stock,
    ours: Vec<Object>,
    files: BTreeSet<PathBuf>,
    causes: Causes,
    budget: SizeBudget,
    remarks: Remarks,
    /// Each is an error unless the cluster gets all of these files another way.
    detours: Vec<(Diagnostic, BTreeSet<PathBuf>)>,
}

impl Cluster<'_> {
    pub fn build(&self) -> Built {
        let (mut wanted, mut stock) = (BTreeSet::new(), Stock::new());
        for _ in 0..limits::ROUNDS {
            let mut round = Round { cluster: self, wanted: &wanted, stock: &stock, found: Found::default() };
            round.run();
            let found = round.found;
            let content = |stock: &Stock, reference| stock.get(reference).map(|node| node.json());
            let is_settled = |it| wanted.contains(it) && content(&stock, it) == content(&found.stock, it);
            if found.asked.iter().all(is_settled) || self.index.files.spent.refusal().is_some() {
                return found.finish();
            }
            wanted.extend(found.asked);
            stock = found.stock;
        }
        let error =
            Diagnostic::error(format!("the variables do not settle within the limit of {} rounds", limits::ROUNDS));
        let help = "look for a loop: a ConfigMap or Secret whose values are made from its own";
        Built { diagnostics: vec![error.help(help)], ..Built::default() }
    }
}

impl Found {
    fn finish(self) -> Built {
        let Remarks { mut diagnostics, doubts } = self.remarks;
        let (documents, mistakes) = documents::read(&self.ours, &self.causes);
        let blocked = self.detours.into_iter().filter(|(_, files)| !files.is_subset(&self.files));
        diagnostics.extend(mistakes.into_iter().chain(blocked.map(|(error, _)| error)));
        let has_upgrade = self.ours.iter().any(|object| object.node.kind().ends_with("Upgrade"));
        diagnostics.extend(doubts.into_iter().map(|doubt| match has_upgrade {
            true => {
                let message = format!("{}; if it holds an upgrade or a policy, the plan lacks that", doubt.message);
                Diagnostic { severity: Severity::Warning, message, ..doubt }
            }
            false => Diagnostic { message: format!("no upgrade was found, and {}", doubt.message), ..doubt },
        }));
        let mut seen = BTreeSet::new();
        diagnostics.retain(|it| seen.insert((it.message.clone(), it.position())));
        Built { documents, diagnostics, files: self.files }
    }
}

fn title(kustomization: &Node) -> String {
    format!("the Kustomization `{}`", kustomization.name())
}

impl Round<'_> {
    fn run(&mut self) {
        let Cluster { index, folder, by_flux, sources, .. } = self.cluster;
        if !by_flux {
            return drop(self.apply(None, folder, &[], true));
        }
        let at = Location::File { file: SourceFile::new(shown(folder), ""), bytes: 0..0 };
        let mut first = Node::map([], &at);
        first.set(&["metadata", "name"], Node::string(BOOTSTRAP, &at));
        let mut children = self.apply(Some(&first), folder, &[], true);
        // A path that holds its own Kustomization is built as that one says, with its patches and variables.
        let builds_entry =
            |it: &Node| sources.is_own(it) && folder_of(index, it.str("spec.path")).is_ok_and(|it| it.path == *folder);
        if children.iter().any(builds_entry) {
            children.retain(builds_entry);
            self.found = Found::default();
        }
        let mut queue: VecDeque<_> = children.into_iter().map(|child| (child, 1)).collect();
        let mut seen: HashMap<_, Node> = HashMap::new();
        while let Some((kustomization, depth)) = queue.pop_front().filter(|_| index.files.spent.refusal().is_none()) {
            let key = (kustomization.namespace().to_owned(), kustomization.name().to_owned());
            if let Some(first) = seen.get(&key) {
                self.report_twin(first, &kustomization);
                continue;
            }
            if depth > limits::DEPTH || seen.len() >= limits::KUSTOMIZATIONS {
                let what = format!(
                    "{} Flux Kustomizations that lead to upgrades or their variables, {} deep",
                    limits::KUSTOMIZATIONS,
                    limits::DEPTH
                );
                return self.report(limits::exceeded(&what).at(kustomization.place("metadata.name")));
            }
            queue.extend(self.follow(&kustomization).into_iter().map(|child| (child, depth + 1)));
            seen.insert(key, kustomization);
        }
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        self.found.remarks.diagnostics.push(diagnostic);
    }

    /// Two files that define one Kustomization would take turns in the cluster.
    fn report_twin(&mut self, first: &Node, second: &Node) {
        let spec = |node: &Node| {
            let fields = ["path", "components", "patches", "postBuild", "targetNamespace", "sourceRef.name"];
            fields.map(|name| node.get(&format!("spec.{name}")).map(Node::json))
        };
        let place = first.place("metadata.name").position();
        if place != second.place("metadata.name").position() && spec(first) != spec(second) {
            let error = Diagnostic::error(format!("{} is defined differently at {place}", title(second)));
            self.report(error.at(second.place("metadata.name")).help("keep one of them, or rename one"));
        }
    }

    /// Builds a Kustomization if that is worth it and can be done, and gives those that it applies.
    fn follow(&mut self, kustomization: &Node) -> Vec<Node> {
        let Cluster { index, sources, .. } = self.cluster;
        let survey = Survey::of(index, sources, kustomization);
        // With `kubeConfig` it applies to another cluster.
        if !survey.is_worth_building(self.wanted) || kustomization.get("spec.kubeConfig").is_some() {
            return Vec::new();
        }
        let (folder, components) = match self.destination(kustomization) {
            Ok(destination) => destination,
            Err(error) => {
                let files = survey.our_files();
                let leaves =
                    folder_of(index, kustomization.str("spec.path")).is_err_and(|why| why == Unfollowed::Outside);
                if !files.is_empty() {
                    self.found.detours.push((error, files));
                } else if leaves || is_named_like_ours(kustomization) {
                    self.found.remarks.doubts.push(error);
                }
                return Vec::new();
            }
        };
        let is_suspended = tree::boolean(kustomization.str("spec.suspend")) == Some(true);
        if is_suspended && !survey.our_files().is_empty() {
            let warning =
                Diagnostic::warning(format!("{} is suspended; it is planned as if it were not", title(kustomization)));
            self.report(warning.at(kustomization.place("spec.suspend")));
        }
        self.apply(Some(kustomization), &folder, &components, false)
    }

    /// A Kustomization's folder and components.
    fn destination(&self, kustomization: &Node) -> Result<(PathBuf, Vec<PathBuf>), Diagnostic> {
        let Cluster { index, sources, .. } = self.cluster;
        let targets = kustomization.list("spec.patches").iter().filter_map(|patch| patch.get("target"));
        let fields = ["spec.path", "spec.components", "spec.sourceRef.name"].map(|path| kustomization.get(path));
        for node in fields.into_iter().flatten().chain(targets).flat_map(Node::descendants) {
            if let Some(cause) = node.text().and_then(|text| self.found.causes.of(text)) {
                return Err(cause.error.clone().at(node.at.clone()));
            }
        }
        if !sources.is_own(kustomization) {
            let (kind, name) = (kustomization.str("spec.sourceRef.kind"), kustomization.str("spec.sourceRef.name"));
            let message = format!(
                "{} builds from the {kind} `{name}`, which is not known to be this repository",
                title(kustomization)
            );
            let help = "if it is, name the folder with `kustomize` or `paths` in talgate.yaml; if not, plan in that repository";
            return Err(Diagnostic::error(message).at(kustomization.place("spec.sourceRef.name")).help(help));
        }
        if let Some(old) = kustomization.get("spec.patchesStrategicMerge").or(kustomization.get("spec.patchesJson6902"))
        {
            return Err(Diagnostic::error("Flux 2.7 has removed this field").at(old.at.clone()).help("use `patches`"));
        }
        let path = kustomization.str("spec.path");
        let folder = folder_of(index, path).map_err(|why| {
            let error = unfollowed(path, Some(&kustomization.place("spec.path")), &why);
            if has_blank(path) {
                error.help("give the Kustomization that applies this one a `postBuild`")
            } else {
                error
            }
        })?;
        let may_be_missing = tree::boolean(kustomization.str("spec.ignoreMissingComponents")) == Some(true);
        let mut components = Vec::new();
        for component in kustomization.list("spec.components") {
            let written = component.text().unwrap_or_default();
            match index.files.follow(&folder.path, written) {
                Ok(found) if found.is_folder => components.push(found.path),
                Err(Unfollowed::Missing) if may_be_missing => {}
                other => {
                    let why = other.err().unwrap_or(Unfollowed::NoFolder);
                    return Err(unfollowed(written, Some(&component.at), &why));
                }
            }
        }
        Ok((folder.path, components))
    }

    /// Takes what a build applies, and gives the Flux Kustomizations in it.
    fn apply(&mut self, flux: Option<&Node>, folder: &Path, components: &[PathBuf], is_entry: bool) -> Vec<Node> {
        let built = self.build(flux, folder, components, is_entry);
        let filled = built.and_then(|objects| self.fill_in(flux.filter(|_| !is_entry), objects));
        let mut children = Vec::new();
        for mut object in filled.unwrap_or_else(|error| {
            self.report(error);
            Vec::new()
        }) {
            for (key, value) in
                flux.and_then(|it| it.get("spec.commonMetadata.annotations")).map_or(&[][..], Node::entries)
            {
                object.node.set(&["metadata", "annotations", key.text().unwrap_or_default()], value.clone());
            }
            match role(&object.node) {
                Role::Flux => children.push(object.node),
                Role::Data => drop(self.found.stock.insert(Reference::of(&object.node), Arc::new(object.node))),
                _ => self.found.ours.push(object),
            }
        }
        children
    }

    /// Each object that matters, as text and with its places. An obstacle is reported, and gives none.
    fn build(
        &mut self,
        flux: Option<&Node>,
        folder: &Path,
        components: &[PathBuf],
        is_entry: bool,
    ) -> Result<Vec<(String, Node)>, Diagnostic> {
        let Cluster { index, sources, .. } = self.cluster;
        let contents = index.contents(folder, components);
        let added = flux.map(|flux| Reader { files: &index.files, folder }.of_flux(flux)).unwrap_or_default();
        let patterns = flux.and_then(|flux| sources.patterns(flux));
        let ignores = |file: &Path| flux.is_some() && sources.ignores(patterns.as_deref(), file);
        let mut selection = Selection::new(&contents, &added);
        self.select(&mut selection, flux, &ignores);
        let rules = Rules { by_flux: flux.is_some(), is_entry, ignores: &ignores };
        if !obstacles::check(&selection, &rules, &mut self.found.remarks) || selection.is_empty() {
            return Ok(Vec::new());
        }
        let patches = selection.layers().into_iter().flat_map(|(within, _)| selection.edits(within));
        self.found.files.extend(patches.filter_map(|edit| edit.file.clone()));

        let stage = Stage::new(&index.files, &selection, flux, components)?;
        let own_file = contents.uses[0].layer.kustomization.as_ref().map(|node| node.at.clone());
        let place = flux.and_then(|flux| flux.get("spec.path")).map(|path| path.at.clone()).or(own_file);
        let output = index.files.spent.refusal().cloned().map_or(Ok(()), Err).and_then(|()| {
            kustomize::build(&stage.files, TOP).map_err(|failure| match failure {
                Failure::NotInstalled => Diagnostic::error(failure.to_string())
                    .help("install either, as with `brew install kustomize`; see https://kubectl.docs.kubernetes.io/installation/kustomize/"),
                _ => {
                    let message = format!("{} cannot be built: {}", shown(folder), stage.translate(&failure.to_string()));
                    Diagnostic { location: place.clone(), ..Diagnostic::error(message) }
                }
            })
        })?;
        let place = place.unwrap_or_else(|| Location::File { file: SourceFile::new(shown(folder), ""), bytes: 0..0 });
        let inputs = Inputs::of(&index.files, &selection, place.clone());
        let mut objects = Vec::new();
        for text in split(&output).map(|bytes| &output[bytes]).filter(|text| !text.is_empty()) {
            let unreadable = || Diagnostic::error("what kustomize made of this cannot be read").at(place.clone());
            let mut node = Node::parse(text, &place).ok_or_else(unreadable)?;
            if is_document_kind(node.kind()) || matches!(role(&node), Role::Flux | Role::Data) {
                inputs.trace(&mut node);
                objects.push((text.to_owned(), node));
            }
        }
        Ok(objects)
    }

    fn select<'c>(&mut self, selection: &mut Selection<'c>, flux: Option<&Node>, ignores: &dyn Fn(&Path) -> bool) {
        let (Cluster { index, sources, .. }, contents): (_, &'c Contents) = (self.cluster, selection.contents);
        // An ignored file that a kustomization lists is an obstacle. One that a walk would find is simply not there.
        let is_there =
            |within: usize, file: &Path| contents.uses[within].layer.kustomization.is_some() || !ignores(file);
        for (item, _) in contents.objects(Role::Ours).filter(|(item, _)| is_there(item.within, &item.file.path)) {
            selection.keep(item.within, &item.manifest);
            self.found.files.insert(item.file.path.clone());
        }
        let Some(flux) = flux else { return selection.complete() };
        let is_redirected = contents.is_redirected_by(flux);
        for (item, child) in contents.objects(Role::Flux) {
            let may_lead = || Survey::of(index, sources, &child.node).is_worth_building(self.wanted);
            if (is_redirected && child.fault.is_none() || may_lead()) && is_there(item.within, &item.file.path) {
                selection.keep(item.within, &item.manifest);
            }
        }
        for (item, set) in contents.objects(Role::ResourceSet) {
            let message = format!(
                "the ResourceSet `{}` leads to upgrades or policies, and talgate renders no template",
                set.node.name()
            );
            let error = Diagnostic::error(message).at(set.node.place("metadata.name"));
            let error = error.help(
                "in talgate.yaml, name their folder with `kustomize` or `paths`, and their variables with `varFiles`",
            );
            self.found.remarks.doubts.extend(names_our_kind(item.manifest.text()).then(|| error.clone()));
            self.found.detours.push((error, Survey::of_resource_set(index, sources, &item.manifest).our_files()));
        }
        let namespace = flux.str("spec.targetNamespace");
        for item in wanted_objects(contents, namespace, self.wanted) {
            if is_there(item.within, &item.file.path) {
                selection.keep(item.within, &item.manifest);
            }
        }
        for (within, generator) in wanted_generators(contents, namespace, self.wanted) {
            selection.keep_generator(within, generator);
        }
        selection.complete();
    }

    /// With no Kustomization in Git to go by, our documents get the cluster's `vars`, and other objects stay as they are.
    fn fill_in(&mut self, flux: Option<&Node>, objects: Vec<(String, Node)>) -> Result<Vec<Object>, Diagnostic> {
        let is_disabled =
            |node: &Node| node.mark("kustomize.toolkit.fluxcd.io/substitute").and_then(Node::text) == Some("disabled");
        let needs_variables = objects.iter().any(|(text, node)| has_variables(text) && !is_disabled(node));
        let (scope, why_not) = match flux {
            None => (
                Scope::given(self.cluster.given),
                "no Kustomization in Git sets variables here; give them in this cluster's `vars` in talgate.yaml"
                    .to_owned(),
            ),
            Some(flux) => {
                self.found.asked.extend(Reference::all(flux).map(|(it, _)| it).filter(|_| needs_variables));
                let why_not =
                    format!("Flux does so only if {} has a `postBuild` with at least one variable", title(flux));
                (Scope::of(flux, self.stock, self.cluster.given)?, why_not)
            }
        };
        let mut filled = Vec::new();
        for (text, node) in objects {
            let is_ours = is_document_kind(node.kind());
            if !has_variables(&text) || is_disabled(&node) || !scope.is_active() || flux.is_none() && !is_ours {
                let unfilled = (!is_disabled(&node)).then(|| why_not.clone());
                filled.push(Object { node, unfilled });
                continue;
            }
            let Found { causes, budget, remarks, .. } = &mut self.found;
            let mut filler = Filler { scope: &scope, causes, budget, warnings: Vec::new(), longest: None };
            filled.push(Object { node: filler.object(&text, node)?, unfilled: None });
            remarks.diagnostics.extend(filler.warnings.into_iter().filter(|_| is_ours));
        }
        Ok(filled)
    }
}
