//! Asks conditions of many steps, once for each distinct set of the values that a condition reads.
//!
//! Steps are the outer loop throughout: fetching a node from memory takes longer than reading all its facts.

use std::collections::HashMap;

use super::bindings::{Activation, Bindings};
use super::expression::Expression;
use super::path::Path;
use super::value::ValueRef;

/// Comparing pays only if there are so many steps for each distinct value.
const STEPS_PER_VALUE: usize = 4;
/// A condition's table may have this many cells for each step.
const CELLS_PER_STEP: usize = 2;
/// Bounds the memory when thousands of rules each read something else.
const MOST_PATHS: usize = 256;

/// A condition, and the steps that it is asked of.
pub struct BatchCondition<'a> {
    pub condition: &'a Expression,
    pub wanted: Vec<bool>,
}

/// For each question and each of `size` steps, the value. None where there is none, or it is not wanted.
///
/// `bindings` is given the places of a question and a step. Between steps, only `node` and `step` may differ.
pub fn test_all<'a>(
    questions: &[BatchCondition<'_>],
    size: usize,
    bindings: impl Fn(usize, usize) -> Bindings<'a>,
) -> Vec<Vec<Option<bool>>> {
    let mut columns = Columns::default();
    let places: Vec<_> = questions.iter().map(|question| columns.add(question)).collect();
    if !columns.list.is_empty() {
        for bindings in (0..size).map(|step| bindings(0, step)) {
            columns.list.iter_mut().for_each(|column| column.read(Activation::of(&bindings), size / STEPS_PER_VALUE));
        }
    }
    let mut values = vec![vec![None; size]; questions.len()];
    let tables = places.into_iter().map(|places| Table::new(&places?, &columns.list, size));
    let all = questions.iter().zip(tables).zip(&mut values).enumerate();
    let mut asked: Vec<_> = all.filter(|(_, ((question, _), _))| question.wanted.contains(&true)).collect();
    for step in 0..size {
        for (place, ((question, table), values)) in &mut asked {
            let ask = || question.condition.test(&bindings(*place, step)).ok();
            values[step] = match table {
                _ if !question.wanted[step] => None,
                Some(table) => *table.answer(step).get_or_insert_with(ask),
                None => ask(),
            };
        }
    }
    values
}

#[derive(Default)]
struct Columns<'a> {
    list: Vec<PathColumn<'a>>,
    by_path: HashMap<String, usize>,
}

/// What one path leads to at each step, as a number for each distinct value.
struct PathColumn<'a> {
    path: &'a Path,
    /// None after a record, a list, a map or too many values, which cost more to compare than to ask about.
    numbers: Option<Vec<usize>>,
    known: HashMap<Vec<u8>, usize>,
    bytes: Vec<u8>,
    previous: Vec<u8>,
}

/// The answers to one question so far, with a place for each combination of its columns' values.
struct Table<'a> {
    /// Each column's numbers, and how many distinct ones it has.
    digits: Vec<(&'a [usize], usize)>,
    answers: Vec<Option<Option<bool>>>,
}

impl<'a> Columns<'a> {
    /// The places of the columns that the question reads, if they are worth making.
    fn add(&mut self, question: &BatchCondition<'a>) -> Option<Vec<usize>> {
        question.wanted.iter().filter(|&&wanted| wanted).nth(STEPS_PER_VALUE)?;
        question.condition.checked.paths.iter().filter(|path| path.is_own()).map(|path| self.place(path)).collect()
    }

    fn place(&mut self, path: &'a Path) -> Option<usize> {
        let name = path.to_string();
        if !self.by_path.contains_key(&name) && self.list.len() < MOST_PATHS {
            self.by_path.insert(name.clone(), self.list.len());
            let (known, bytes, previous) = Default::default();
            self.list.push(PathColumn { path, numbers: Some(Vec::new()), known, bytes, previous });
        }
        self.by_path.get(&name).copied()
    }
}

impl PathColumn<'_> {
    /// Adds the next step.
    fn read(&mut self, activation: Activation<'_>, most_values: usize) {
        let Some(numbers) = &mut self.numbers else { return };
        let end = self.path.follow(activation);
        if self.known.len() > most_values || !end.1.as_ref().copied().map_or(true, ValueRef::is_simple) {
            self.numbers = None;
            return;
        }
        std::mem::swap(&mut self.bytes, &mut self.previous);
        self.bytes.clear();
        Path::fingerprint_end(&end, &mut self.bytes);
        // Many facts are the same on every node, and then need no hashing.
        let repeated = numbers.last().filter(|_| self.bytes == self.previous);
        let number = repeated.or_else(|| self.known.get(&self.bytes)).copied().unwrap_or(self.known.len());
        if number == self.known.len() {
            self.known.insert(self.bytes.clone(), number);
        }
        numbers.push(number);
    }
}

impl<'a> Table<'a> {
    fn new(places: &[usize], columns: &'a [PathColumn<'_>], size: usize) -> Option<Self> {
        let digit = |&place: &usize| Some((columns[place].numbers.as_deref()?, columns[place].known.len()));
        let mut digits: Vec<_> = places.iter().map(digit).collect::<Option<_>>()?;
        digits.retain(|&(_, values)| values > 1);
        let cells = digits.iter().try_fold(1_usize, |cells, &(_, values)| cells.checked_mul(values))?;
        (cells <= CELLS_PER_STEP * size).then(|| Self { digits, answers: vec![None; cells] })
    }

    fn answer(&mut self, step: usize) -> &mut Option<Option<bool>> {
        &mut self.answers[self.digits.iter().fold(0, |place, (numbers, values)| place * values + numbers[step])]
    }
}
