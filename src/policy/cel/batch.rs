//! Asks conditions of many steps, once for each distinct set of the values that a condition reads.

use foldhash::HashMap;

use super::bindings::{Activation, Bindings};
use super::error::EvalError;
use super::expression::Expression;
use super::fingerprint::fingerprint;
use super::path::Path;
use super::value::{NoValue, ReadResult, ValueRef};
use crate::api::Version;

/// Comparing pays only if there are so many steps for each distinct value.
const STEPS_PER_VALUE: usize = 4;
/// A condition's table may have this many cells for each step.
const CELLS_PER_STEP: usize = 2;
/// Bounds the memory when thousands of rules each read something else.
const MOST_PATHS: usize = 256;
/// The nodes of so many steps stay in the processor's cache while each path or condition goes over them.
const BLOCK: usize = 32;
/// A list of up to so many strings is compared like one value.
const SHORT_LIST: usize = 16;

/// A condition, and the steps that it is asked of.
pub struct BatchCondition<'a> {
    pub condition: &'a Expression,
    pub wanted: Vec<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    /// It is not wanted, or it fails for another cause than an absent fact.
    None,
    Is(bool),
    /// A place in `Answers::absent`.
    Absent(u8),
}

/// What one condition gives.
pub struct Answers {
    pub by_step: Vec<Answer>,
    pub absent: Vec<EvalError>,
}

/// `bindings` is given the places of a question and of one of `size` steps. Between steps, only `node` and `step` may
/// differ.
pub fn test_all<'a>(
    questions: &[BatchCondition<'_>],
    size: usize,
    bindings: impl Fn(usize, usize) -> Bindings<'a>,
) -> Vec<Answers> {
    let mut columns = Columns::default();
    let places: Vec<_> = questions.iter().map(|question| columns.add(question)).collect();
    let steps: Vec<_> = (0..size).take_while(|_| !columns.list.is_empty()).map(|step| bindings(0, step)).collect();
    for block in steps.chunks(BLOCK) {
        columns.list.iter_mut().for_each(|column| column.read(block, size / STEPS_PER_VALUE));
    }
    let mut tables: Vec<_> = places.into_iter().map(|places| Table::new(&places?, &columns.list, size)).collect();
    let unanswered = |_| Answers { by_step: vec![Answer::None; size], absent: Vec::new() };
    let mut all: Vec<_> = questions.iter().map(unanswered).collect();
    for block in (0..size).step_by(BLOCK).map(|first| first..size.min(first + BLOCK)) {
        for (place, ((question, table), answers)) in questions.iter().zip(&mut tables).zip(&mut all).enumerate() {
            for step in block.clone().filter(|&step| question.wanted[step]) {
                let mut ask = || answers.name(question.condition.test(&bindings(place, step)));
                answers.by_step[step] = match table {
                    Some(table) => *table.answer(step).get_or_insert_with(ask),
                    None => ask(),
                };
            }
        }
    }
    all
}

impl Answers {
    fn name(&mut self, outcome: Result<bool, EvalError>) -> Answer {
        match outcome {
            Ok(holds) => Answer::Is(holds),
            Err(failure @ EvalError::Absent { .. }) => {
                let place = self.absent.iter().position(|known| *known == failure).unwrap_or(self.absent.len());
                let Ok(number) = u8::try_from(place) else { return Answer::None };
                self.absent.extend((place == self.absent.len()).then_some(failure));
                Answer::Absent(number)
            }
            Err(_) => Answer::None,
        }
    }
}

#[derive(Default)]
struct Columns<'a> {
    list: Vec<PathColumn<'a>>,
    by_path: HashMap<Path, usize>,
}

/// What one path leads to at each step, as a number for each distinct value.
struct PathColumn<'a> {
    path: Path,
    /// None after a record, a map, a long list or too many values, which cost more to compare than to ask about.
    numbers: Option<Vec<u32>>,
    /// By how many segments were followed, and what they led to.
    known: HashMap<(usize, Distinct<'a>), u32>,
}

/// Equal only for readings that no expression can tell apart.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Distinct<'a> {
    Text(&'a str),
    Bool(bool),
    Int(i64),
    Version(&'a Version),
    Texts(&'a [String]),
    Absent,
    Missing,
    Other(Box<[u8]>),
}

/// The answers to one question so far, with a place for each combination of its columns' values.
struct Table<'a> {
    /// Each column's numbers, and how many distinct ones it has.
    digits: Vec<(&'a [u32], usize)>,
    answers: Vec<Option<Answer>>,
}

impl<'a> Columns<'a> {
    /// The places of the columns that the question reads, if they are worth making.
    fn add(&mut self, question: &BatchCondition<'_>) -> Option<Vec<usize>> {
        question.wanted.iter().filter(|&&wanted| wanted).nth(STEPS_PER_VALUE)?;
        question
            .condition
            .checked
            .paths
            .iter()
            .filter(|path| path.is_own())
            .map(|path| self.place(path, question.wanted.len()))
            .collect()
    }

    fn place(&mut self, path: &Path, size: usize) -> Option<usize> {
        // One column for a version serves all its parts.
        let path = path.shortened(path.segments.len());
        if !self.by_path.contains_key(&path) && self.list.len() < MOST_PATHS {
            self.by_path.insert(path.clone(), self.list.len());
            self.list.push(PathColumn {
                path: path.clone(),
                numbers: Some(Vec::with_capacity(size)),
                known: HashMap::default(),
            });
        }
        self.by_path.get(&path).copied()
    }
}

impl<'a> PathColumn<'a> {
    /// Adds the next steps.
    fn read(&mut self, steps: &'a [Bindings<'a>], most_values: usize) {
        let Some(numbers) = &mut self.numbers else { return };
        let (known, mut previous) = (&mut self.known, None);
        for bindings in steps {
            let number = self.path.visit_end(Activation::of(bindings), |segments, reading| match &previous {
                // Many facts are the same on every node, and then need no hashing.
                Some(((taken, value), number)) if *taken == segments && Distinct::is(value, reading) => Some(*number),
                _ => {
                    let end = (segments, Distinct::of(reading).filter(|_| known.len() <= most_values)?);
                    let new = known.len() as u32;
                    let number = known.get(&end).copied().unwrap_or_else(|| *known.entry(end.clone()).or_insert(new));
                    Some(previous.insert((end, number)).1)
                }
            });
            let Some(number) = number else {
                self.numbers = None;
                return;
            };
            numbers.push(number);
        }
    }
}

impl<'a> Distinct<'a> {
    /// It may say no of one that is.
    #[inline]
    fn is(&self, reading: &ReadResult<'_>) -> bool {
        match (self, reading) {
            (Self::Text(one), Ok(ValueRef::Text(other))) => std::ptr::eq(*one, *other) || one == other,
            (Self::Bool(one), Ok(ValueRef::Bool(other))) => one == other,
            (Self::Int(one), Ok(ValueRef::Int(other))) => one == other,
            (Self::Version(one), Ok(ValueRef::Version(other))) => one == other,
            (Self::Absent, Err(NoValue::Absent)) | (Self::Missing, Err(NoValue::Missing)) => true,
            _ => false,
        }
    }

    /// None for what costs more to compare than to ask about.
    #[inline]
    fn of(reading: &ReadResult<'a>) -> Option<Self> {
        Some(match *reading {
            Ok(ValueRef::Text(text)) => Self::Text(text),
            Ok(ValueRef::Bool(value)) => Self::Bool(value),
            Ok(ValueRef::Int(value)) => Self::Int(value),
            Ok(ValueRef::Version(version)) => Self::Version(version),
            Ok(ValueRef::Texts(items)) if items.len() <= SHORT_LIST => Self::Texts(items),
            Ok(value) if !value.is_simple() => return None,
            Err(NoValue::Absent) => Self::Absent,
            Err(NoValue::Missing) => Self::Missing,
            _ => {
                let mut bytes = Vec::new();
                fingerprint(reading, &mut bytes);
                Self::Other(bytes.into())
            }
        })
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

    #[inline]
    fn answer(&mut self, step: usize) -> &mut Option<Answer> {
        let place = self.digits.iter().fold(0, |place, (numbers, values)| place * values + numbers[step] as usize);
        &mut self.answers[place]
    }
}
