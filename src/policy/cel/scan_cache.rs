//! What `fast::scan` keeps between evaluations: a loop's answer for each node.

use std::collections::HashMap;

use crate::facts::NodeId;

#[derive(Default)]
pub struct ScanCache {
    /// By the values of the parts that do not depend on the node.
    pub answers: HashMap<Vec<u8>, ScanAnswers>,
    pub groups: Option<NodeGroups>,
}

/// The nodes by the string that the loop compares with one of the step's own, such as their rack.
pub struct NodeGroups {
    pub revision: u64,
    /// None where it is not known, or no string.
    pub of_node: Vec<Option<String>>,
    pub members: HashMap<Option<String>, Vec<NodeId>>,
}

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
