//! Keeps a loop over `nodes` cheap when it is asked again and again, with a few nodes changed each time.
//!
//! What a condition gives for one node depends on that node, and on the values of the parts that do not mention it,
//! such as `node.zone`. For each set of those values, the answers are kept, and only changed nodes are asked again.
//! `n.name != node.name` would make a set for each node, so the answers are kept as if no node were `node`, and that
//! one is asked afresh.

use std::collections::HashMap;

use super::{Evaluator, Local, Locals, Quick, Stop};
use crate::api::Node;
use crate::facts::Cluster;
use crate::policy::cel::BYTES_PER_UNIT;
use crate::policy::cel::datum::{Datum, Gap, fingerprint};
use crate::policy::cel::term::{Access, Macro, MacroKind, Op, Root, Term};

/// The memory that one loop may keep, in bytes.
const KEPT: usize = 16 << 20;

#[derive(Default)]
pub struct Tallies(HashMap<Vec<u8>, Tally>);

struct Tally {
    revision: u64,
    answers: Vec<Answer>,
    counts: Counts,
}

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    False,
    True,
    Absent,
    Failed,
    /// An earlier `filter()` leaves the node out.
    Dropped,
    /// An earlier `filter()` fails, which nothing makes up for.
    Broken,
}

type Counts = [usize; Answer::Broken as usize + 1];

/// A macro over `nodes`, or over what some filters leave of them.
struct Scan<'a> {
    filters: Vec<&'a Term>,
    condition: &'a Term,
}

pub(super) struct Scanned<'a> {
    counts: Counts,
    /// Why a node has no answer, if one has none.
    stop: Option<Stop<'a>>,
}

impl Scan<'_> {
    /// Of asking about one node.
    fn cost(&self) -> usize {
        self.filters.iter().map(|filter| filter.size).sum::<usize>() + self.condition.size
    }
}

impl<'a> Scanned<'a> {
    pub(super) fn quantify(&self, decisive: bool) -> Quick<'a, bool> {
        let is_decided = self.counts[usize::from(decisive)] > 0 && self.counts[Answer::Broken as usize] == 0;
        if is_decided { Ok(decisive) } else { self.stop.map_or(Ok(!decisive), Err) }
    }

    pub(super) fn count(&self) -> Quick<'a, usize> {
        self.stop.map_or(Ok(self.counts[Answer::True as usize]), Err)
    }
}

/// Whether the term is `n == node` or `n.name == node.name`, or the same with `!=`.
pub fn tests_identity(term: &Term) -> bool {
    fn named(term: &Term) -> &Op {
        match &term.op {
            Op::Field(field, Access::Get) if field.fact == "node.name" => &term.args[0].op,
            other => other,
        }
    }
    matches!(term.op, Op::Compare(relation) if relation.is_equality())
        && matches!(
            (named(&term.args[0]), named(&term.args[1])),
            (Op::Local(0), Op::Root(Root::Node)) | (Op::Root(Root::Node), Op::Local(0))
        )
}

impl<'a> Evaluator<'a> {
    /// None if this macro's answers cannot be kept.
    pub(super) fn scan(&self, term: &'a Term, locals: Locals<'_, 'a>) -> Option<Scanned<'a>> {
        let (meter, None) = (self.world.meter?, locals) else { return None };
        let scan = self.stages(term)?;
        let key = self.key(&scan, |_| true)?;
        meter.with_tallies(term, |tallies| self.tally(&scan, key, tallies))
    }

    fn tally(&self, scan: &Scan<'a>, key: Vec<u8>, Tallies(tallies): &mut Tallies) -> Option<Scanned<'a>> {
        let bindings = self.world.bindings?;
        let cluster = bindings.cluster;
        if tallies.len() * (cluster.nodes().len() + key.len() + size_of::<Tally>()) > KEPT {
            tallies.clear();
        }
        self.charge(cluster.nodes().len().saturating_mul(scan.cost())).ok()?;
        let tally = self.refresh(tallies.remove(&key), scan, cluster);
        // Answers that the cost limit has cut short are not kept.
        self.charge(0).ok()?;
        let tally = tallies.entry(key).or_insert(tally);

        let own = bindings.node.and_then(|node| cluster.find(&node.name));
        let own = own.map(|id| (id, self.answer(scan, cluster.node(id), false)));
        let mut counts = tally.counts;
        if let Some((id, answer)) = own {
            counts[tally.answers[id] as usize] -= 1;
            counts[answer as usize] += 1;
        }
        let answer = |id: usize| own.filter(|own| own.0 == id).map_or(tally.answers[id], |own| own.1);
        let stop = if counts[Answer::Failed as usize] + counts[Answer::Broken as usize] > 0 {
            Some(Stop::GiveUp)
        } else if counts[Answer::Absent as usize] > 0 {
            let first = (0..tally.answers.len()).find(|&id| answer(id) == Answer::Absent)?;
            self.charge(first / BYTES_PER_UNIT).ok()?;
            Some(self.ask(scan.condition, cluster.node(first), false).err()?)
        } else {
            None
        };
        Some(Scanned { counts, stop })
    }

    /// All that `node` and `step` add to a macro's counts: the parameters, and the answers for `node` itself.
    pub(super) fn part_in_scan(&self, term: &'a Term) -> Option<Vec<u8>> {
        let part = || {
            let (scan, node) = (self.stages(term)?, self.world.bindings?.node?);
            let mut part = self.key(&scan, |parameter| parameter.uses.is_settled())?;
            let answers = [true, false].map(|is_stranger| self.answer(&scan, node, is_stranger));
            part.extend(answers.map(|answer| answer as u8));
            let failed = answers.iter().any(|answer| matches!(answer, Answer::Failed | Answer::Broken));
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
            return self.world.bindings?.node.map(drop);
        }
        if term.uses.local {
            let reads_catalog = term.function().is_some_and(|name| name.starts_with("catalog."));
            return term.args.iter().try_for_each(|arg| self.parameters(arg, allowed, key)).filter(|()| !reads_catalog);
        }
        if term.reads_facts() {
            let reading = match allowed(term).then(|| self.value(term, None))? {
                Ok(datum) if datum.is_simple() => Ok(self.scanned(datum).ok()?),
                Err(Stop::Absent(_)) => Err(Gap::Absent),
                _ => return None,
            };
            fingerprint(&reading, key);
        }
        Some(())
    }

    fn refresh(&self, kept: Option<Tally>, scan: &Scan<'a>, cluster: &'a Cluster) -> Tally {
        let revision = cluster.revision();
        if let Some(mut tally) = kept
            && let Some(changed) = cluster.changed_since(tally.revision)
        {
            let mut asked = 0;
            for id in changed {
                asked += 1;
                tally.counts[tally.answers[id] as usize] -= 1;
                tally.answers[id] = self.answer(scan, cluster.node(id), true);
                tally.counts[tally.answers[id] as usize] += 1;
            }
            self.saved.set(self.saved.get() + cluster.nodes().len().saturating_sub(asked) * scan.cost());
            return Tally { revision, ..tally };
        }
        let answers: Vec<_> = cluster.nodes().iter().map(|node| self.answer(scan, node, true)).collect();
        let mut counts = Counts::default();
        answers.iter().for_each(|&answer| counts[answer as usize] += 1);
        Tally { revision, answers, counts }
    }

    fn answer(&self, scan: &Scan<'a>, node: &'a Node, is_stranger: bool) -> Answer {
        for filter in &scan.filters {
            match self.ask(filter, node, is_stranger) {
                Ok(true) => {}
                Ok(false) => return Answer::Dropped,
                Err(_) => return Answer::Broken,
            }
        }
        match self.ask(scan.condition, node, is_stranger) {
            Ok(false) => Answer::False,
            Ok(true) => Answer::True,
            Err(Stop::Absent(_)) => Answer::Absent,
            Err(Stop::GiveUp) => Answer::Failed,
        }
    }

    fn ask(&self, condition: &'a Term, node: &'a Node, is_stranger: bool) -> Quick<'a, bool> {
        self.test(condition, Some(&Local { number: 0, value: Datum::Node(node), is_stranger, outer: None }))
    }
}
