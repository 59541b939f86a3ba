//! Decides which faults of a build matter: those that could change the plan. A broken app elsewhere does not.

use std::collections::HashSet;
use std::path::Path;

use super::contents::Gap;
use super::edits::Part;
use super::files::{Unfollowed, shown};
use super::layer::Target;
use super::manifest::Role;
use super::node::Node;
use super::selection::Selection;
use crate::api::Diagnostic;

#[derive(Default)]
pub struct Remarks {
    pub diagnostics: Vec<Diagnostic>,
    /// What cannot be followed and may or may not be ours. Each is an error if the cluster turns out to have no upgrade.
    pub doubts: Vec<Diagnostic>,
}

pub struct Rules<'a> {
    /// Whether Flux builds it, and not kustomize alone.
    pub by_flux: bool,
    /// Whether it is the path that talgate.yaml names.
    pub is_entry: bool,
    pub ignores: &'a dyn Fn(&Path) -> bool,
}

/// False if there is an error.
pub fn check(selection: &Selection<'_>, rules: &Rules<'_>, remarks: &mut Remarks) -> bool {
    let contents = selection.contents;
    let ours: Vec<_> = contents.objects(Role::Ours).filter(|(item, _)| selection.has(&item.manifest)).collect();
    let lists_ours: HashSet<_> = ours.iter().map(|(item, _)| item.within).collect();
    let holds_ours: HashSet<_> = lists_ours.iter().flat_map(|&within| contents.lineage(within)).collect();
    let mut found: Vec<_> = selection.objects.iter().filter_map(|object| object.fault.clone()).collect();
    layers(selection, rules, &mut found);

    let matters = |gap: &Gap| {
        let used = &contents.uses[gap.within];
        let stands_for_it = used.layer.resources.iter().all(|entry| entry.target.is_err());
        holds_ours.contains(&gap.within)
            || gap.is_component && selection.reaches(gap.within)
            || stands_for_it && used.parent.is_some_and(|parent| lists_ours.contains(&parent))
    };
    let mut has_warned = selection.is_empty();
    for gap in contents.gaps.iter().filter(|gap| !gap.walked.as_deref().is_some_and(rules.ignores)) {
        let is_near =
            gap.why == Unfollowed::Remote && !ours.is_empty() || rules.is_entry && !rules.by_flux && gap.within == 0;
        if matters(gap) {
            found.push(gap.error.clone());
        } else if gap.is_suspect || is_near {
            remarks.doubts.push(gap.error.clone());
        } else if gap.why == Unfollowed::Missing && !std::mem::replace(&mut has_warned, true) {
            let message = format!("{}, so a build that the upgrades or policies need fails", gap.error.message);
            let help = "until that is mended, the cluster does not get what is planned here";
            found.push(Diagnostic { location: gap.error.location.clone(), ..Diagnostic::warning(message).help(help) });
        }
    }

    let folders: HashSet<_> = ours.iter().map(|(item, _)| item.file.path.parent()).collect();
    let beside =
        contents.items.iter().filter(|item| lists_ours.contains(&item.within) && !selection.has(&item.manifest));
    for item in beside {
        let is_object =
            |node: &Node| !node.kind().is_empty() && (node.kind().ends_with("List") || !node.name().is_empty());
        let broken = item.manifest.objects().iter().find(|object| object.fault.is_some() || !is_object(&object.node));
        if let Some(object) = broken.filter(|_| !(rules.ignores)(&item.file.path)) {
            let message = "this is no Kubernetes object, so the build that has the upgrades and policies fails";
            let diagnostic = match folders.contains(&item.file.path.parent()) {
                true => Diagnostic::error(message),
                false => Diagnostic::warning(message),
            };
            let place =
                object.fault.as_ref().and_then(|fault| fault.location.clone()).unwrap_or(object.node.at.clone());
            found.push(diagnostic.at(place).help("correct it, or let a kustomization.yaml list the files to apply"));
        }
    }

    let marks = ours.iter().filter_map(|(_, object)| object.node.mark("config.kubernetes.io/local-config"));
    found.extend(marks.filter(|mark| mark.text() != Some("false")).map(|mark| {
        let warning =
            Diagnostic::warning("kustomize leaves this document out, so it is not planned").at(mark.at.clone());
        warning.help("to apply it, remove the annotation")
    }));
    let is_sound = !found.iter().any(Diagnostic::is_error);
    remarks.diagnostics.extend(found);
    is_sound
}

fn layers(selection: &Selection<'_>, rules: &Rules<'_>, found: &mut Vec<Diagnostic>) {
    for (within, layer) in selection.layers() {
        found.extend(layer.fault.clone());
        found.extend(selection.edits(within).iter().filter_map(|edit| edit.action.as_ref().err().cloned()));
        for edit in selection.edits(within) {
            // kustomize may read what talgate cannot. But it sets no limit on what aliases expand to.
            let has_aliases = |part: &&Part| part.node.is_none() && part.text.contains('&') && part.text.contains('*');
            if selection.parts(edit).iter().any(has_aliases) {
                let error = Diagnostic::error("this patch is not valid YAML, or its aliases are over the limit");
                found.push(error.at(edit.at.clone()));
            }
        }
        if layer.kustomization.is_none() && layer.fault.is_none() && (within > 0 || !rules.by_flux) {
            let error = Diagnostic::error(format!("{} has no kustomization.yaml", shown(&layer.folder)));
            found.push(
                error.help("add one that lists its files; for a folder of plain files, talgate.yaml has `paths`"),
            );
        }
        let is_kept = |target: &Target| match target {
            Target::File(file) => file.manifests.iter().any(|manifest| selection.has(manifest)),
            Target::Folder(folder) => selection.has_folder(folder),
        };
        for entry in layer.resources.iter().filter(|entry| rules.by_flux && entry.target.as_ref().is_ok_and(is_kept)) {
            if entry.file().is_some_and(|file| (rules.ignores)(&file.path)) {
                found.push(entry.refusal(&Unfollowed::Ignored));
            } else if entry.through_link {
                let message = format!("`{}` goes through a link, and Flux's source has no links", entry.written);
                let warning = Diagnostic::warning(message).help("name what the link leads to in `resources`");
                found.push(Diagnostic { location: entry.at.clone(), ..warning });
            }
        }
    }
}
