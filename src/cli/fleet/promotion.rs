//! Plans a fleet's clusters, each after those that it follows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::branch::Member;
use crate::api::{Diagnostic, Evidence, FleetCluster, Peers};
use crate::cli::dry_run::{HeadAndBase, Planned, Read};
use crate::cli::parallel::in_parallel;
use crate::plan::Options;
use crate::policy::{NamedProgram, Program, promotion_order};

pub struct PlannedCluster {
    pub cluster: FleetCluster,
    pub follows: Vec<String>,
    /// It follows only clusters of lower levels.
    pub level: usize,
    pub outcome: Result<Planned, Vec<Diagnostic>>,
}

type Known = BTreeMap<String, HeadAndBase<Arc<Evidence>>>;

/// In the order of `clusters`, which has all that any of them follows. `names` are those of the whole fleet.
pub fn plan_in_order(clusters: Vec<(Member, Read)>, names: &BTreeSet<&str>, options: &Options) -> Vec<PlannedCluster> {
    let programs: Vec<_> = clusters
        .iter()
        .map(|(member, read)| NamedProgram {
            name: &member.cluster.name,
            program: read.head.program.as_ref(),
            base: read.base_program(),
        })
        .collect();
    let order = promotion_order(&programs, names);
    let followed =
        programs.iter().flat_map(|it| it.program.into_iter().chain(it.base)).flat_map(|it| it.followed(None));
    let followed: BTreeSet<_> = followed.map(str::to_owned).collect();

    let mut waiting: Vec<_> = clusters.into_iter().zip(order.errors).map(Some).collect();
    let (mut planned, mut known) = (BTreeMap::new(), Known::new());
    for (level, places) in order.levels.into_iter().enumerate() {
        let due: Vec<_> = places.iter().filter_map(|&place| waiting[place].take()).collect();
        let results = in_parallel(due, |((Member { cluster, .. }, mut read), errors)| {
            let name = cluster.name.as_str();
            let follows = read.head.program.iter().flat_map(|it| it.followed(Some(name))).map(str::to_owned).collect();
            let peers = HeadAndBase {
                head: peers(name, read.head.program.as_ref(), &known, |it| &it.head),
                base: peers(name, read.base_program(), &known, |it| &it.base),
            };
            read.head.found.extend(errors);
            let outcome = read.prepare(peers, options).map(|ready| ready.plan(options));
            let evidence = followed.contains(name).then(|| evidence(name, outcome.as_ref().ok()));
            (PlannedCluster { cluster, follows, level, outcome }, evidence)
        });
        for (place, (cluster, evidence)) in places.into_iter().zip(results) {
            known.extend(evidence.map(|evidence| (cluster.cluster.name.clone(), evidence)));
            planned.insert(place, cluster);
        }
    }
    planned.into_values().collect()
}

fn peers(
    name: &str,
    program: Option<&Program>,
    known: &Known,
    side: fn(&HeadAndBase<Arc<Evidence>>) -> &Arc<Evidence>,
) -> Peers {
    let followed = program.into_iter().flat_map(|program| program.followed(Some(name)));
    let evidence = followed.filter_map(|other| Some((other.to_owned(), side(known.get(other)?).clone())));
    Peers { own_name: Some(name.to_owned()), evidence: evidence.collect() }
}

fn evidence(name: &str, planned: Option<&Planned>) -> HeadAndBase<Arc<Evidence>> {
    let HeadAndBase { head, base } = planned.map(Planned::evidence).unwrap_or_default();
    let or_none = |evidence: Option<Evidence>| {
        Arc::new(
            evidence.unwrap_or_else(|| Evidence::none(format!("It has no plan; see `talgate plan --cluster {name}`."))),
        )
    };
    HeadAndBase { head: or_none(head), base: or_none(base) }
}
