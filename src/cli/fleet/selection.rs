//! The clusters that a command is about, and what holds between them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::branch::{Branch, Member, Reached};
use super::facts;
use crate::api::{Diagnostic, Position};
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::dry_run::{Read, fact_requests};
use crate::cli::facts::FactsArgs;
use crate::cli::gathered::{GatherError, Gathered};
use crate::cli::inputs::{Compiled, InputArgs};
use crate::cli::parallel::in_parallel;
use crate::facts::FactRequest;
use crate::policy::Program;
use crate::report::words::fold;

pub struct Fleet {
    pub head: Branch,
    /// At least one.
    pub members: Vec<Member>,
    pub(super) is_narrowed: bool,
    pub(super) named_file: Option<PathBuf>,
}

impl Fleet {
    /// For what can only be meant of one cluster.
    pub fn only(&self) -> Result<&Member, Diagnostic> {
        let [member] = &self.members[..] else {
            let names = fold(self.members.iter().map(|member| &member.cluster.name), 10);
            let error = Diagnostic::error(format!("this needs one cluster, and there are several: {names}"));
            return Err(error.help("choose one with --cluster NAME"));
        };
        Ok(member)
    }

    /// The current contexts can only be meant of such a cluster.
    pub fn is_only(&self, member: &Member) -> bool {
        matches!(&self.members[..], [only] if only.cluster.name == member.cluster.name)
    }

    pub fn names(&self) -> BTreeSet<&str> {
        self.head.document.spec.clusters.iter().map(|cluster| cluster.name.as_str()).collect()
    }

    /// Reads the members, and after them all the clusters that they follow, for which `read` is given false.
    pub fn with_followed<T: Send>(
        &self,
        read: impl Fn(&Member, bool) -> T + Sync,
        programs: impl Fn(&T) -> Vec<&Program>,
    ) -> Vec<(Member, T)> {
        let mut unread: BTreeMap<_, _> = self.head.members().map(|it| (it.cluster.name.clone(), it)).collect();
        let mut next: Vec<_> = self.members.iter().filter_map(|it| unread.remove(&it.cluster.name)).collect();
        let mut all = Vec::new();
        while !next.is_empty() {
            let (first, is_meant) = (all.len(), all.is_empty());
            let results = in_parallel(&next, |member| read(member, is_meant));
            all.extend(next.into_iter().zip(results));
            let followed =
                all[first..].iter().flat_map(|(_, it)| programs(it)).flat_map(|program| program.followed(None));
            next = followed.filter_map(|name| unread.remove(name)).collect();
        }
        all
    }

    pub fn read(
        &self,
        member: &Member,
        base: Option<&Branch>,
        inputs: &InputArgs,
        given: &FactsArgs,
        live: bool,
    ) -> (Read, Reached) {
        let branches = [(&self.head, member.clone())].into_iter().chain(base.map(|base| (base, base.twin_of(member))));
        let mut compiled = in_parallel(Vec::from_iter(branches), |(branch, entry)| branch.compile(&entry, inputs));
        let (head, reached) = compiled.remove(0);
        let compiled = compiled.pop().map(|(base, _)| base);
        let cluster = &member.cluster;
        let is_live = match &cluster.context {
            Some(_) => live || cluster.facts.is_none(),
            None => live && self.is_only(member),
        };
        let (mut changes, requests) = (Vec::new(), fact_requests(&head, compiled.as_ref()));
        let facts = if given.facts.is_some() {
            let (variables, _) = self.head.variables(member, inputs);
            given.gather(&requests, &variables).map(|mut gathered| {
                given.take_versions_from(base.map(|base| (&self.head.root, &base.root)), &variables, &mut gathered);
                gathered
            })
        } else if !is_live && given.cluster.context.is_none() {
            facts::from_file(&self.head, member, inputs, self.named_file.as_deref()).and_then(|mut gathered| {
                changes.extend(facts::meet_base(&mut gathered, member, base, inputs));
                given.with_queries(gathered, &requests)
            })
        } else if head.program.is_some() {
            from_cluster(member, &given.cluster.or_those_of(cluster, self.is_only(member)), &requests)
        } else {
            Err(GatherError::Invalid(Vec::new()))
        };
        (Read { head, base: compiled, facts, assume_base: true, changes }, reached)
    }

    /// Only the whole fleet, with no error in it, shows that nobody applies a document.
    pub fn unreached<'a>(
        &self,
        mut compiled: impl Iterator<Item = &'a Compiled>,
        reached: Vec<Reached>,
    ) -> Vec<Diagnostic> {
        if self.is_narrowed || compiled.any(|it| it.program.is_none()) {
            return Vec::new();
        }
        let reached: Reached = reached.into_iter().flatten().collect();
        // A fleet that keeps to its own folder says nothing of the rest of the repository.
        let folder = self.head.file.parent().filter(|folder| reached.iter().all(|file| file.starts_with(folder)));
        let is_near = |at: Position| folder.is_none_or(|folder| Path::new(&at.file).starts_with(folder));
        let mut warnings = self.head.repository.unreached(&reached);
        warnings.retain(|warning| warning.position().is_none_or(is_near));
        warnings
    }

    pub fn removed_since(&self, base: &Branch) -> Vec<String> {
        let kept = &self.head.document.spec.clusters;
        let before = base.document.spec.clusters.iter();
        before.filter(|old| kept.iter().all(|new| new.name != old.name)).map(|old| old.name.clone()).collect()
    }

    pub fn removal_warning(&self, name: &str) -> Diagnostic {
        let warning = Diagnostic::warning(format!("the base has a cluster {name}, which is no longer planned"));
        warning.at(self.head.document.origin.locate("spec.clusters")).help("check that it is gone or renamed")
    }

    /// One of them would be judged on the other's nodes.
    pub fn refuse_shared_ids(&self, clusters: &mut [(Member, Read)]) {
        let id = |read: &Read| read.facts.as_ref().ok()?.facts.cluster_id.clone().filter(|id| !id.is_empty());
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for (member, read) in &*clusters {
            names.entry(id(read)).or_default().push(member.cluster.name.clone());
        }
        for (member, read) in clusters {
            if let (Some(id), sharing @ [_, _, ..]) = (id(read), &names[&id(read)][..]) {
                let error =
                    Diagnostic::error(format!("{} have the facts of one cluster, whose id is {id}", fold(sharing, 5)));
                let help = "take each one's snapshot from its own cluster, and check each `context`";
                read.facts = Err(GatherError::Invalid(vec![error.at(member.locate("facts")).help(help)]));
            }
        }
    }
}

/// A CI may well lack the credentials, which says nothing against the repository.
fn from_cluster(member: &Member, given: &ClusterArgs, requests: &[FactRequest]) -> Result<Gathered, GatherError> {
    crate::cli::cluster::facts::gather(given, requests).map_err(|error| match error {
        GatherError::Invalid(errors) => {
            let causes: Vec<_> = errors.into_iter().map(|error| error.message).collect();
            let cause = format!(
                "The cluster cannot be read: {}. To plan without it, commit the output of `talgate snapshot --cluster {} \
                 --minimal`, and name that file in `facts`.",
                causes.join("; "),
                member.cluster.name
            );
            GatherError::Unreachable { source: "the live cluster".to_owned(), cause }
        }
        unreachable => unreachable,
    })
}
