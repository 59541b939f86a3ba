//! Shows people what an expression saw.

use std::collections::BTreeSet;

use super::bindings::Activation;
use super::error::EvalError;
use super::path::Root;
use super::term::{CheckedExpr, Op, PlainProgram, Term};
use super::value::{NoValue, ValueRef};
use super::{plain, samples};

pub fn explain(expression: &CheckedExpr, activation: Activation<'_>) -> Vec<Subexpression> {
    let mut explainer = Explainer { activation, parts: Vec::new(), opened: BTreeSet::new() };
    explainer.add(&expression.term, &expression.source, 0);
    explainer.parts
}

struct Explainer<'a> {
    activation: Activation<'a>,
    parts: Vec<Subexpression>,
    /// The variables that have been explained.
    opened: BTreeSet<usize>,
}

impl Explainer<'_> {
    fn add(&mut self, term: &Term, source: &str, depth: usize) {
        let written = source.get(term.bytes.clone()).unwrap_or(source);
        self.parts.push(Subexpression {
            depth,
            source: written.lines().map(str::trim).collect::<Vec<_>>().join(" "),
            value: PlainProgram::new(term, source).run(self.activation, plain::display),
        });
        self.add_operands(term, source, depth + 1);
    }

    fn add_operands(&mut self, term: &Term, source: &str, depth: usize) {
        let operands = match &term.op {
            Op::Variable(variable) if self.opened.insert(variable.number) => {
                return variable.definition.iter().for_each(|inner| self.add(&inner.term, &inner.source, depth));
            }
            Op::Macro(..) => &term.args[..1],
            _ => &term.args,
        };
        for (place, operand) in operands.iter().enumerate() {
            let continues = match (&term.op, &operand.op) {
                // `a && b && c` has three parts, and `node.labels["rack"]` is one.
                (Op::And, Op::And) | (Op::Or, Op::Or) => true,
                (Op::Field(..) | Op::Index(_), Op::Root(_) | Op::Field(..) | Op::Index(_)) => place == 0,
                _ => operand.bytes == term.bytes,
            };
            if continues {
                self.add_operands(operand, source, depth);
            } else if operand.reads_facts() || matches!(operand.op, Op::Variable(_)) {
                self.add(operand, source, depth);
            }
        }
    }
}

/// `now` and `nodes` are left out: the one would make every message differ, and the other says nothing in a line.
pub fn seen(expression: &CheckedExpr, activation: Activation<'_>) -> Vec<(String, String)> {
    let mut seen: Vec<(String, String)> = Vec::new();
    for path in expression.paths.iter().filter(|path| !matches!(path.root, Root::Now | Root::Nodes)) {
        let path = path.shortened(path.follow(activation).0);
        let name = path.to_string();
        if seen.iter().any(|(other, _)| *other == name) {
            continue;
        }
        let value = match path.follow(activation).1 {
            Ok(ValueRef::Samples(all)) => samples::describe(expression, &path.root, all, activation),
            Ok(ValueRef::Objects([_])) => "1 object".to_owned(),
            Ok(ValueRef::Objects(objects)) => format!("{} objects", objects.len()),
            Ok(value) => plain::convert(value, plain::display).unwrap_or_else(|failure| failure.to_string()),
            Err(NoValue::Missing) => "missing".to_owned(),
            Err(NoValue::Absent) => "absent".to_owned(),
            Err(NoValue::Unknown(_)) => "unknown".to_owned(),
        };
        seen.push((name, value));
    }
    add_loops(&expression.term, activation, &mut BTreeSet::new(), &mut seen);
    seen
}

/// For `resources.ceph.all(c, c.status.health == "OK")`, the values that `status.health` has in those objects.
fn add_loops(term: &Term, activation: Activation<'_>, opened: &mut BTreeSet<usize>, seen: &mut Vec<(String, String)>) {
    /// Of the distinct values.
    const SHOWN: usize = 5;
    let operands = match &term.op {
        Op::Variable(variable) if opened.insert(variable.number) => {
            return variable.definition.iter().for_each(|inner| add_loops(&inner.term, activation, opened, seen));
        }
        Op::Macro(..) => &term.args[..1],
        _ => &term.args,
    };
    operands.iter().for_each(|operand| add_loops(operand, activation, opened, seen));
    let (Op::Macro(..), [Term { op: Op::Root(root @ Root::Resource(_)), .. }, body @ ..]) = (&term.op, &*term.args)
    else {
        return;
    };
    let Ok(ValueRef::Objects(objects @ [_, ..])) = activation.read(root) else { return };
    let mut fields = BTreeSet::new();
    body.iter().for_each(|term| fields_of_item(term, &mut fields));
    for keys in fields {
        let mut values = Vec::new();
        for object in objects {
            let found = keys.iter().try_fold(&**object, |owner, key| owner.get(key));
            if values.len() < SHOWN && !values.contains(&found) {
                values.push(found);
            }
        }
        let show = |value: Option<_>| match value.map(|value| plain::convert(ValueRef::json(value), plain::display)) {
            Some(shown) => shown.unwrap_or_else(|failure| failure.to_string()),
            None => "missing".to_owned(),
        };
        seen.push((
            format!("{root}[*].{}", keys.join(".")),
            values.into_iter().map(show).collect::<Vec<_>>().join(" / "),
        ));
    }
}

/// The keys that lead from the outermost loop's variable to each value that the term reads.
fn fields_of_item<'a>(term: &'a Term, found: &mut BTreeSet<Vec<&'a str>>) {
    fn keys(term: &Term) -> Option<Vec<&str>> {
        match (&term.op, term.args.as_slice()) {
            (Op::Local(0), _) => Some(Vec::new()),
            (Op::Index(_), [owner, key]) => Some([keys(owner)?, vec![key.literal_text()?]].concat()),
            _ => None,
        }
    }
    match keys(term) {
        Some(keys) => found.extend((!keys.is_empty()).then_some(keys)),
        None => term.args.iter().for_each(|arg| fields_of_item(arg, found)),
    }
}

/// One sub-expression and its value, for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subexpression {
    pub depth: usize,
    pub source: String,
    pub value: Result<String, EvalError>,
}
