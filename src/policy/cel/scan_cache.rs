//! What `fast::scan` keeps between evaluations: a loop's answer for each node.

use std::collections::HashMap;

#[derive(Default)]
pub struct ScanCache(pub HashMap<Vec<u8>, ScanAnswers>);

pub struct ScanAnswers {
    pub revision: u64,
    pub answers: Vec<NodeAnswer>,
    pub counts: AnswerCounts,
}

#[derive(Clone, Copy, PartialEq)]
pub enum NodeAnswer {
    False,
    True,
    Absent,
    Failed,
    /// An earlier `filter()` leaves the node out.
    Dropped,
    /// An earlier `filter()` fails, which nothing makes up for.
    Broken,
}

pub type AnswerCounts = [usize; NodeAnswer::Broken as usize + 1];
