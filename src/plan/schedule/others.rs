//! Tells when windows, budgets and the like that read other nodes must be asked of every node again.

use crate::plan::Effect;
use crate::plan::context::Context;
use crate::plan::note::Note;
use crate::plan::state::State;
use crate::policy::ClauseId;
use crate::policy::cel::{Expression, InputFingerprint};

/// How often one pass may ask a node again. Up to 1,400 nodes, that is enough to do so after every step.
const MOST_RECOUNTED: usize = 2_000_000;

pub struct ReadsOfOthers<'a> {
    /// Each with what it read when the nodes were last counted.
    expressions: Vec<(ClauseId, &'a Expression, Option<InputFingerprint>)>,
    recounted: usize,
}

impl<'a> ReadsOfOthers<'a> {
    pub fn new(cx: &'a Context<'a>, state: &State) -> Self {
        let expressions = cx.program.scheduling_by_other_nodes().map(|(clause, it)| (clause, it, None)).collect();
        let mut reads = Self { expressions, recounted: 0 };
        reads.update(cx, state);
        reads
    }

    pub fn is_empty(&self) -> bool {
        self.expressions.is_empty()
    }

    /// Gives a clause that may now say something else of a node which has not changed itself.
    pub fn update(&mut self, cx: &Context<'_>, state: &State) -> Option<ClauseId> {
        let mut changed = None;
        for (clause, expression, read) in &mut self.expressions {
            let bindings = cx.eval(&state.cluster, 0, None, state.clock).bindings(*clause);
            let before = std::mem::replace(read, InputFingerprint::of_others(expression, &bindings));
            changed = changed.or((before.is_none() || before != *read).then_some(*clause));
        }
        changed
    }

    /// Books one count of all nodes for this clause's sake.
    pub fn book(&mut self, clause: ClauseId, state: &State) -> Result<(), Box<Note>> {
        self.recounted += state.cluster.nodes().len();
        if self.recounted <= MOST_RECOUNTED {
            return Ok(());
        }
        let message = format!(
            "This must be asked of every node again after each step, which is over the limit of {MOST_RECOUNTED} \
             times in one pass. Read only names, roles, zones and labels of other nodes here, or use a Wait rule."
        );
        Err(Box::new(Note::new(clause, Effect::Unknown, message)))
    }
}
