//! Keeps a loop over `nodes` cheap when it is asked again and again, with a few nodes changed each time.
//!
//! What a condition gives for one node depends on that node, and on the values of the parts that do not mention it,
//! such as `node.zone`. For each set of those values, the answers are kept, and only changed nodes are asked again.
//! `n.name != node.name` would make a set for each node, so the answers are kept as if no node were `node`, and that
//! one is asked afresh.

use super::evaluator::{FastEvaluator, Local, Locals, tests_identity};
use super::groups::Grouping;
use super::result::{FastError, FastResult};
use crate::api::Node;
use crate::facts::{Cluster, NodeId};
use crate::policy::cel::fingerprint::fingerprint;
use crate::policy::cel::limits::BYTES_PER_UNIT;
use crate::policy::cel::path::Root;
use crate::policy::cel::scan_cache::{AnswerCounts, NodeAnswer, ScanAnswers, ScanCache};
use crate::policy::cel::term::{Macro, MacroKind, Op, Term};
use crate::policy::cel::value::{NoValue, ValueRef};

/// The memory that one loop may keep, in bytes.
const KEPT: usize = 16 << 20;

/// A macro over `nodes`, or over what some filters leave of them.
struct Scan<'a> {
    filters: Vec<&'a Term>,
    condition: &'a Term,
}

pub(super) struct Scanned<'a> {
    counts: AnswerCounts,
    /// Why a node has no answer, if one has none.
    stop: Option<FastError<'a>>,
}

impl Scan<'_> {
    /// Of asking about one node.
    fn cost(&self) -> usize {
        self.filters.iter().map(|filter| filter.size).sum::<usize>() + self.condition.size
    }
}

impl<'a> Scanned<'a> {
    pub(super) fn quantify(&self, decisive: bool) -> FastResult<'a, bool> {
        let is_decided = self.counts[usize::from(decisive)] > 0 && self.counts[NodeAnswer::Broken as usize] == 0;
        if is_decided { Ok(decisive) } else { self.stop.map_or(Ok(!decisive), Err) }
    }

    pub(super) fn count(&self) -> FastResult<'a, usize> {
        self.stop.map_or(Ok(self.counts[NodeAnswer::True as usize]), Err)
    }
}

impl<'a> FastEvaluator<'a> {
    /// None if this macro's answers cannot be kept.
    pub(super) fn scan(&self, term: &'a Term, locals: Locals<'_, 'a>) -> Option<Scanned<'a>> {
        let (meter, None) = (self.activation.meter?, locals) else { return None };
        let scan = self.stages(term)?;
        let key = self.key(&scan, |_| true)?;
        self.charge(self.activation.bindings?.cluster.nodes().len().saturating_mul(scan.cost())).ok()?;
        meter.with_scan_cache(term, |cache| {
            let grouping = Grouping::of(scan.filters.first().unwrap_or(&scan.condition));
            let grouping = grouping.filter(|grouping| scan.filters.is_empty() || !grouping.outside);
            match grouping.and_then(|it| Some((self.group(&it, &mut cache.groups)?, it.outside))) {
                Some((members, outside)) => self.scan_group(&scan, &members, outside),
                None => self.scan_cached(&scan, key, cache),
            }
        })
    }

    /// `outside` is what the first filter, or else the condition, gives for all other nodes.
    fn scan_group(&self, scan: &Scan<'a>, members: &[NodeId], outside: bool) -> Option<Scanned<'a>> {
        let cluster = self.activation.bindings?.cluster;
        let answers: Vec<_> = members.iter().map(|&id| self.answer(scan, cluster.node(id), false)).collect();
        let (mut counts, others) = (AnswerCounts::default(), cluster.nodes().len() - members.len());
        counts[if scan.filters.is_empty() { usize::from(outside) } else { NodeAnswer::Dropped as usize }] = others;
        answers.iter().for_each(|&answer| counts[answer as usize] += 1);
        self.saved.set(self.saved.get() + others * scan.cost());
        self.conclude_scan(scan, counts, || Some(members[answers.iter().position(|&it| it == NodeAnswer::Absent)?]))
    }

    fn scan_cached(&self, scan: &Scan<'a>, key: Vec<u8>, cache: &mut ScanCache) -> Option<Scanned<'a>> {
        let (bindings, scans) = (self.activation.bindings?, &mut cache.answers);
        let cluster = bindings.cluster;
        if scans.len() * (cluster.nodes().len() + key.len() + size_of::<ScanAnswers>()) > KEPT {
            scans.clear();
        }
        let cached = self.refresh(scans.remove(&key), scan, cluster);
        // Answers that the cost limit has cut short are not kept.
        self.charge(0).ok()?;
        let cached = scans.entry(key).or_insert(cached);

        let own = bindings.node.and_then(|node| cluster.find(&node.name));
        let own = own.map(|id| (id, self.answer(scan, cluster.node(id), false)));
        let mut counts = cached.counts;
        if let Some((id, answer)) = own {
            counts[cached.answers[id] as usize] -= 1;
            counts[answer as usize] += 1;
        }
        let answer = |id: usize| own.filter(|own| own.0 == id).map_or(cached.answers[id], |own| own.1);
        self.conclude_scan(scan, counts, || {
            let first = (0..cached.answers.len()).find(|&id| answer(id) == NodeAnswer::Absent)?;
            self.charge(first / BYTES_PER_UNIT).ok().map(|()| first)
        })
    }

    fn conclude_scan(
        &self,
        scan: &Scan<'a>,
        counts: AnswerCounts,
        first_absent: impl FnOnce() -> Option<NodeId>,
    ) -> Option<Scanned<'a>> {
        let stop = if counts[NodeAnswer::Failed as usize] + counts[NodeAnswer::Broken as usize] > 0 {
            Some(FastError::GiveUp)
        } else if counts[NodeAnswer::Absent as usize] > 0 {
            Some(self.ask(scan.condition, self.activation.bindings?.cluster.node(first_absent()?), false).err()?)
        } else {
            None
        };
        Some(Scanned { counts, stop })
    }

    /// All that `node` and `step` add to a macro's counts: the parameters, and the answers for `node` itself.
    pub(super) fn part_in_scan(&self, term: &'a Term) -> Option<Vec<u8>> {
        let part = || {
            let (scan, node) = (self.stages(term)?, self.activation.bindings?.node?);
            let mut part = self.key(&scan, |parameter| parameter.uses.is_settled())?;
            let answers = [true, false].map(|is_other_node| self.answer(&scan, node, is_other_node));
            part.extend(answers.map(|answer| answer as u8));
            let failed = answers.iter().any(|answer| matches!(answer, NodeAnswer::Failed | NodeAnswer::Broken));
            Some(part).filter(|_| !failed && self.charge(0).is_ok())
        };
        let part = part();
        self.stuck.set(false);
        part
    }

    fn stages(&self, term: &'a Term) -> Option<Scan<'a>> {
        let Op::Macro(Macro { local: 0, pairs: false, .. }) = term.op else { return None };
        let mut scan = Scan { filters: Vec::new(), condition: &term.args[1] };
        let mut range = &term.args[0];
        loop {
            range = match &range.op {
                Op::Root(Root::Nodes) => return Some(scan),
                Op::Variable(_) => self.definition(range).ok()?,
                Op::Macro(Macro { kind: MacroKind::Filter, .. }) => {
                    scan.filters.insert(0, &range.args[1]);
                    &range.args[0]
                }
                _ => return None,
            };
        }
    }

    /// The values of the parts that do not depend on the node. None if one is not a simple value, or not `allowed`.
    fn key(&self, scan: &Scan<'a>, allowed: fn(&Term) -> bool) -> Option<Vec<u8>> {
        let mut key = Vec::new();
        let mut parts = scan.filters.iter().chain([&scan.condition]);
        parts.try_for_each(|part| self.parameters(part, allowed, &mut key)).map(|()| key)
    }

    fn parameters(&self, term: &'a Term, allowed: fn(&Term) -> bool, key: &mut Vec<u8>) -> Option<()> {
        if tests_identity(term) {
            return self.activation.bindings?.node.map(drop);
        }
        if term.uses.local {
            let reads_catalog = term.function().is_some_and(|name| name.starts_with("catalog."));
            return term.args.iter().try_for_each(|arg| self.parameters(arg, allowed, key)).filter(|()| !reads_catalog);
        }
        if term.reads_facts() {
            let reading = match allowed(term).then(|| self.value(term, None))? {
                Ok(value) if value.is_simple() => Ok(self.scanned(value).ok()?),
                Err(FastError::Absent(_)) => Err(NoValue::Absent),
                _ => return None,
            };
            fingerprint(&reading, key);
        }
        Some(())
    }

    fn refresh(&self, kept: Option<ScanAnswers>, scan: &Scan<'a>, cluster: &'a Cluster) -> ScanAnswers {
        let revision = cluster.revision();
        if let Some(mut cached) = kept
            && let Some(changed) = cluster.changed_since(cached.revision)
        {
            let mut asked = 0;
            for id in changed {
                asked += 1;
                cached.counts[cached.answers[id] as usize] -= 1;
                cached.answers[id] = self.answer(scan, cluster.node(id), true);
                cached.counts[cached.answers[id] as usize] += 1;
            }
            self.saved.set(self.saved.get() + cluster.nodes().len().saturating_sub(asked) * scan.cost());
            return ScanAnswers { revision, ..cached };
        }
        let answers: Vec<_> = cluster.nodes().iter().map(|node| self.answer(scan, node, true)).collect();
        let mut counts = AnswerCounts::default();
        answers.iter().for_each(|&answer| counts[answer as usize] += 1);
        ScanAnswers { revision, answers, counts }
    }

    fn answer(&self, scan: &Scan<'a>, node: &'a Node, is_other_node: bool) -> NodeAnswer {
        for filter in &scan.filters {
            match self.ask(filter, node, is_other_node) {
                Ok(true) => {}
                Ok(false) => return NodeAnswer::Dropped,
                Err(_) => return NodeAnswer::Broken,
            }
        }
        match self.ask(scan.condition, node, is_other_node) {
            Ok(false) => NodeAnswer::False,
            Ok(true) => NodeAnswer::True,
            Err(FastError::Absent(_)) => NodeAnswer::Absent,
            Err(FastError::GiveUp) => NodeAnswer::Failed,
        }
    }

    fn ask(&self, condition: &'a Term, node: &'a Node, is_other_node: bool) -> FastResult<'a, bool> {
        self.test(condition, Some(&Local { number: 0, value: ValueRef::Node(node), is_other_node, outer: None }))
    }
}
