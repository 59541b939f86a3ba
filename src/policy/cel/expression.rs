//! A compiled expression. It evaluates by `fast` where that can, and otherwise by `plain`.

use std::sync::{Arc, OnceLock};

use chrono::TimeDelta;
use serde_json::Value;

use super::bindings::{Activation, Bindings};
use super::error::EvalError;
use super::explain::{self, Subexpression};
use super::key::Key;
use super::limits::{COST_LIMIT, PLAIN_OVERHEAD};
use super::meter::Meter;
use super::path::{Path, Root};
use super::paths::{self, Reads};
use super::pins::{self, Pin};
use super::plain::{self, Finish};
use super::problem::Problem;
use super::scope::{Expect, ExprSite, Scope};
use super::term::{CheckedExpr, PolicyVariable};
use super::value::ValueRef;
use super::{check, fast, lint, partial};
use crate::api::StepKind;

/// In bytes: as long as a Node's name can be.
const SHORT_KEY: usize = 253;

#[derive(Clone, Debug)]
pub struct Expression {
    pub(super) checked: Arc<CheckedExpr>,
    reads: Reads,
    warnings: Vec<Problem>,
    constant: OnceLock<Option<bool>>,
}

impl Scope {
    pub fn compile(&self, source: &str, site: ExprSite, expect: Expect) -> Result<Expression, Vec<Problem>> {
        let checked = self.check(source, site, expect)?;
        let (reads, warnings) = (paths::reads(&checked.paths), lint::warnings(&checked.term));
        Ok(Expression { checked: Arc::new(checked), reads, warnings, constant: OnceLock::new() })
    }

    /// Compiles `vars.<name>`. The name is declared even if that fails, so that one mistake is reported once.
    pub fn declare_variable(&mut self, name: &str, source: &str) -> Result<(), Vec<Problem>> {
        let (definition, outcome) = match self.check(source, ExprSite::Unrestricted, Expect::Any) {
            Ok(checked) => (Some(checked), Ok(())),
            Err(problems) => (None, Err(problems)),
        };
        self.variables.push(Arc::new(PolicyVariable {
            name: name.to_owned(),
            number: self.variables.len(),
            definition,
        }));
        outcome
    }

    fn check(&self, source: &str, site: ExprSite, expect: Expect) -> Result<CheckedExpr, Vec<Problem>> {
        let term = check::check(source, self, site, expect)?;
        Ok(CheckedExpr { source: source.to_owned(), paths: paths::paths(&term), term, plain: OnceLock::new() })
    }
}

impl Expression {
    pub fn source(&self) -> &str {
        &self.checked.source
    }

    pub fn reads(&self) -> Reads {
        self.reads
    }

    /// Whether the value stays the same while time passes, and other nodes take steps of this kind.
    pub fn outlasts(&self, kind: StepKind) -> bool {
        self.checked.paths.iter().all(|path| path.outlasts(kind))
    }

    /// Whether the value for a node stays the same through every planned step.
    pub fn is_fixed(&self) -> bool {
        self.checked.paths.iter().all(Path::is_fixed)
    }

    /// What is legal but probably wrong, such as `getMonth() == 12`.
    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    /// The value, if it is the same bool whatever the facts.
    pub fn constant(&self) -> Option<bool> {
        *self.constant.get_or_init(|| partial::constant(&self.checked))
    }

    pub fn reads_node(&self) -> bool {
        self.checked.paths.iter().any(|path| path.root == Root::Node)
    }

    pub fn reads_step(&self) -> bool {
        self.checked.paths.iter().any(|path| path.root == Root::Step)
    }

    /// Whether it reads anything but the time and the catalog.
    pub fn reads_cluster(&self) -> bool {
        self.checked.paths.iter().any(|path| path.root != Root::Now)
    }

    /// The value, if it is the same for every step of this kind on every node of this role.
    pub fn for_kind_and_role(&self, bindings: &Bindings<'_>) -> Option<bool> {
        partial::for_kind_and_role(&self.checked, bindings)
    }

    /// Its comparisons with strings that must hold for it to be true.
    pub fn pins(&self) -> Vec<Pin<'_>> {
        pins::pins(&self.checked.term)
    }

    /// Why the meter lets it be evaluated no more, if that is so.
    #[inline]
    pub fn refusal(&self, meter: &Meter) -> Option<EvalError> {
        meter.refusal(&self.checked)
    }

    pub fn test(&self, bindings: &Bindings<'_>) -> Result<bool, EvalError> {
        self.test_metered(bindings, &mut 0)
    }

    /// Adds the cost to `spent`.
    pub fn test_metered(&self, bindings: &Bindings<'_>, spent: &mut usize) -> Result<bool, EvalError> {
        self.holds(Activation::of(bindings), spent)
    }

    pub fn text(&self, bindings: &Bindings<'_>) -> Result<String, EvalError> {
        self.evaluate(Activation::of(bindings), |_| None, plain::text)
    }

    pub fn key(&self, bindings: &Bindings<'_>) -> Result<Key, EvalError> {
        let activation = Activation::of(bindings);
        // Most keys are a zone or a label.
        let short = |value: ValueRef<'_>| match value {
            ValueRef::Text(text) if text.len() <= SHORT_KEY => Some(Key::Text(text.to_owned())),
            _ => None,
        };
        self.evaluate(activation, short, plain::key)
    }

    pub fn json(&self, bindings: &Bindings<'_>) -> Result<Value, EvalError> {
        self.evaluate(Activation::of(bindings), |_| None, plain::json)
    }

    /// Evaluates a health check on one object.
    pub fn test_object(&self, object: &Arc<Value>, meter: &Meter) -> Result<bool, EvalError> {
        self.holds(Activation { bindings: None, object: Some(object), meter: Some(meter) }, &mut 0)
    }

    /// For at least this long, the value stays the same unless the facts change. `TimeDelta::MAX` is for ever.
    pub fn steady_for(&self, bindings: &Bindings<'_>, spent: &mut usize) -> TimeDelta {
        let activation = Activation::of(bindings);
        self.metered(activation, || Ok(fast::steady_for(&self.checked.term, activation, spent))).unwrap_or_default()
    }

    /// The whole expression, then its parts, depth first. Literals and the insides of macros are left out.
    pub fn explain(&self, bindings: &Bindings<'_>) -> Vec<Subexpression> {
        explain::explain(&self.checked, Activation::of(bindings).for_display())
    }

    /// The facts that it reads and their values, such as `node.talos` and `v1.12.2`, for a message.
    pub fn seen(&self, bindings: &Bindings<'_>) -> Vec<(String, String)> {
        explain::seen(&self.checked, Activation::of(bindings))
    }

    /// The same for a health check on one object.
    pub fn seen_in(&self, object: &Arc<Value>) -> Vec<(String, String)> {
        explain::seen(&self.checked, Activation { bindings: None, object: Some(object), meter: None })
    }

    fn holds(&self, activation: Activation<'_>, spent: &mut usize) -> Result<bool, EvalError> {
        self.metered(activation, || {
            fast::test(&self.checked.term, activation, spent).unwrap_or_else(|| {
                let outcome = self.run_plainly(activation, plain::boolean);
                *spent += PLAIN_OVERHEAD + plain::last_cost().min(COST_LIMIT);
                outcome
            })
        })
    }

    /// `short` gives what `finish` would, where it gives anything.
    fn evaluate<T>(
        &self,
        activation: Activation<'_>,
        short: impl Fn(ValueRef<'_>) -> Option<T>,
        finish: Finish<T>,
    ) -> Result<T, EvalError> {
        self.metered(activation, || match fast::evaluate(&self.checked.term, activation) {
            Some(Ok(value)) if let Some(finished) = short(value) => Ok(finished),
            Some(outcome) => {
                let outcome = plain::convert(outcome?, finish);
                activation.count(plain::last_cost().min(COST_LIMIT));
                outcome
            }
            None => self.run_plainly(activation, finish),
        })
    }

    fn run_plainly<T>(&self, activation: Activation<'_>, finish: Finish<T>) -> Result<T, EvalError> {
        let outcome = self.checked.program().run(activation, finish);
        if let Some(meter) = activation.meter.filter(|_| plain::last_cost() > COST_LIMIT) {
            meter.note_overrun(&self.checked);
        }
        outcome
    }

    #[inline]
    pub(super) fn metered<T>(
        &self,
        activation: Activation<'_>,
        evaluate: impl FnOnce() -> Result<T, EvalError>,
    ) -> Result<T, EvalError> {
        let Some(meter) = activation.meter else { return evaluate() };
        self.refusal(meter).map_or_else(|| meter.attribute(&self.checked, evaluate), Err)
    }
}
