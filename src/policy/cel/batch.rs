//! Asks conditions of many steps, once for each distinct set of the values that a condition reads.

use foldhash::HashMap;

use super::bindings::{Activation, Bindings};
use super::error::EvalError;
use super::expression::Expression;
use super::path::Path;
use super::value::{NoValue, ReadResult, ValueRef};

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
    let blocks = || (0..size).step_by(BLOCK).map(|first| first..size.min(first + BLOCK));
    let mut columns = Columns::default();
    let places: Vec<_> = questions.iter().map(|question| columns.add(question)).collect();
    let has_columns = !columns.list.is_empty();
    for block in blocks().take_while(|_| has_columns) {
        let block: Vec<_> = block.map(|step| bindings(0, step)).collect();
        columns.list.iter_mut().for_each(|column| column.read(&block, size / STEPS_PER_VALUE));
    }
    let mut tables: Vec<_> = places.into_iter().map(|places| Table::new(&places?, &columns.list, size)).collect();
    let unanswered = |_| Answers { by_step: vec![Answer::None; size], absent: Vec::new() };
    let mut all: Vec<_> = questions.iter().map(unanswered).collect();
    for block in blocks() {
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
    by_path: HashMap<String, usize>,
}

/// What one path leads to at each step, as a number for each distinct value.
struct PathColumn<'a> {
    path: &'a Path,
    /// None after a record, a map, a long list or too many values, which cost more to compare than to ask about.
    numbers: Option<Vec<u32>>,
    known: HashMap<Vec<u8>, u32>,
}

/// The answers to one question so far, with a place for each combination of its columns' values.
struct Table<'a> {
    /// Each column's numbers, and how many distinct ones it has.
    digits: Vec<(&'a [u32], usize)>,
    answers: Vec<Option<Answer>>,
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
            self.list.push(PathColumn { path, numbers: Some(Vec::new()), known: HashMap::default() });
        }
        self.by_path.get(&name).copied()
    }
}

impl PathColumn<'_> {
    /// Adds the next steps.
    fn read(&mut self, steps: &[Bindings<'_>], most_values: usize) {
        let Some(numbers) = &mut self.numbers else { return };
        let (mut previous, mut bytes) = (None, Vec::new());
        for bindings in steps {
            let end = self.path.follow(Activation::of(bindings));
            // Many facts are the same on every node, and then need no hashing.
            if previous.as_ref().is_some_and(|previous| is_plainly_equal(previous, &end)) {
                numbers.push(numbers[numbers.len() - 1]);
                continue;
            }
            let is_small = |value: ValueRef<'_>| match value {
                ValueRef::Texts(items) => items.len() <= SHORT_LIST,
                _ => value.is_simple(),
            };
            if self.known.len() > most_values || !end.1.as_ref().copied().map_or(true, is_small) {
                self.numbers = None;
                return;
            }
            bytes.clear();
            Path::fingerprint_end(&end, &mut bytes);
            let number = self.known.get(&bytes).copied().unwrap_or(self.known.len() as u32);
            if number as usize == self.known.len() {
                self.known.insert(bytes.clone(), number);
            }
            numbers.push(number);
            previous = Some(end);
        }
    }
}

/// It may say no of two that are equal.
#[inline]
fn is_plainly_equal(one: &(usize, ReadResult<'_>), other: &(usize, ReadResult<'_>)) -> bool {
    one.0 == other.0
        && match (&one.1, &other.1) {
            (Ok(ValueRef::Text(one)), Ok(ValueRef::Text(other))) => one == other,
            (Ok(ValueRef::Bool(one)), Ok(ValueRef::Bool(other))) => one == other,
            (Ok(ValueRef::Int(one)), Ok(ValueRef::Int(other))) => one == other,
            (Ok(ValueRef::Version(one)), Ok(ValueRef::Version(other))) => one == other,
            (Err(NoValue::Absent), Err(NoValue::Absent)) | (Err(NoValue::Missing), Err(NoValue::Missing)) => true,
            _ => false,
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
