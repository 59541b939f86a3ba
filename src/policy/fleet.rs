//! The order in which a fleet's clusters follow each other, and the mistakes that only the whole fleet shows.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::Program;
use crate::api::{Diagnostic, Location, closest};

#[derive(Clone, Copy)]
pub struct NamedProgram<'a> {
    pub name: &'a str,
    /// None after an error.
    pub program: Option<&'a Program>,
    pub base: Option<&'a Program>,
}

/// Clusters are named by their place in the list that was given.
pub struct PromotionOrder {
    /// A cluster follows only those of earlier levels.
    pub levels: Vec<Vec<usize>>,
    /// For each cluster.
    pub errors: Vec<Vec<Diagnostic>>,
}

/// For each cluster, those that it follows.
type Edges = Vec<BTreeSet<usize>>;

/// `clusters` has all that any of them follows. `names` are those of the whole fleet.
pub fn promotion_order(clusters: &[NamedProgram<'_>], names: &BTreeSet<&str>) -> PromotionOrder {
    let places: HashMap<_, _> = clusters.iter().enumerate().map(|(place, it)| (it.name, place)).collect();
    let followed = |name, program: Option<&Program>| -> BTreeSet<usize> {
        let followed = program.into_iter().flat_map(|program| program.followed(Some(name)));
        followed.filter_map(|name| places.get(name).copied()).collect()
    };
    let mut edges: Edges = clusters.iter().map(|it| followed(it.name, it.program)).collect();
    let mut errors: Vec<_> = clusters.iter().map(|cluster| unknown_names(cluster, names)).collect();
    let ordered: BTreeSet<_> = levels(&edges).into_iter().flatten().collect();
    let cycles: Vec<_> =
        (0..clusters.len()).filter(|place| !ordered.contains(place)).filter_map(|place| cycle(&edges, place)).collect();
    for cycle in cycles {
        errors[cycle[0]].push(cycle_error(&cycle, clusters));
        edges[cycle[0]].clear();
    }
    // The base's plans need their own evidence first, unless the pull request turns the order round.
    let with_base = clusters.iter().zip(&edges).map(|(it, own)| own | &followed(it.name, it.base));
    let both = Some(levels(&with_base.collect())).filter(|levels| levels.iter().flatten().count() == clusters.len());
    PromotionOrder { levels: both.unwrap_or_else(|| levels(&edges)), errors }
}

/// Without the clusters that are in a cycle, or follow one.
fn levels(edges: &Edges) -> Vec<Vec<usize>> {
    let mut followers = vec![Vec::new(); edges.len()];
    for (place, followed) in edges.iter().enumerate() {
        followed.iter().for_each(|&first| followers[first].push(place));
    }
    let mut awaited: Vec<_> = edges.iter().map(BTreeSet::len).collect();
    let mut level: Vec<_> = (0..edges.len()).filter(|&place| awaited[place] == 0).collect();
    let mut levels = Vec::new();
    while !level.is_empty() {
        let mut next = Vec::new();
        for &follower in level.iter().flat_map(|&place| &followers[place]) {
            awaited[follower] -= 1;
            next.extend((awaited[follower] == 0).then_some(follower));
        }
        next.sort_unstable();
        levels.push(std::mem::replace(&mut level, next));
    }
    levels
}

/// A shortest one, from `start` on.
fn cycle(edges: &Edges, start: usize) -> Option<Vec<usize>> {
    let (mut came_from, mut queue) = (vec![None; edges.len()], VecDeque::from([start]));
    while let Some(place) = queue.pop_front() {
        if edges[place].contains(&start) {
            let mut cycle: Vec<_> = std::iter::successors(Some(place), |&it| came_from[it]).collect();
            cycle.reverse();
            return Some(cycle);
        }
        for &next in &edges[place] {
            if came_from[next].is_none() {
                came_from[next] = Some(place);
                queue.push_back(next);
            }
        }
    }
    None
}

fn mentions<'a>(cluster: &NamedProgram<'a>) -> impl Iterator<Item = &'a (String, Location)> {
    cluster.program.into_iter().flat_map(|program| &program.parts.follows).flat_map(|follow| &follow.clusters)
}

fn unknown_names(cluster: &NamedProgram<'_>, names: &BTreeSet<&str>) -> Vec<Diagnostic> {
    let error = |(name, place): &(String, Location)| {
        let help = match closest(name, names.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "add it to the fleet, or remove it here".to_owned(),
        };
        Diagnostic::error(format!("the fleet has no cluster `{name}` to follow")).at(place.clone()).help(help)
    };
    mentions(cluster).filter(|(name, _)| !names.contains(name.as_str())).map(error).collect()
}

fn cycle_error(cycle: &[usize], clusters: &[NamedProgram<'_>]) -> Diagnostic {
    const NAMED: usize = 8;
    let name = |&place: &usize| clusters[place].name;
    let (own, next) = (&clusters[cycle[0]], name(&cycle[1]));
    let others = cycle[1..].iter().take(NAMED).map(name).chain((cycle.len() > NAMED + 1).then_some("…"));
    let chain = others.chain([own.name]).collect::<Vec<_>>().join(", which follows ");
    let error = Diagnostic::error(format!("these clusters would wait for each other: {} follows {chain}", own.name));
    let location = mentions(own).find(|(name, _)| name == next).map(|(_, place)| place.clone());
    let help = "remove one of them; a `follows` that names several clusters cannot also apply to each of those";
    Diagnostic { location, ..error.help(help) }
}
