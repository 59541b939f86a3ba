//! Which parts of a Node object the documents can read, so that only those are kept parsed.
//!
//! When in doubt it keeps more: a value whose use it cannot follow is kept whole. So no expression can tell the excerpt of a Node
//! from the Node.

use std::collections::BTreeMap;
use std::sync::Arc;

use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};
use cel::{Env, IdedExpr};
use serde_json::Value;

use crate::api::{LabelSelector, Selection};
use crate::controller::model::documents::Stored;
use crate::facts::{is_of_nodes, selects};
use crate::policy::Program;
use crate::policy::cel::children;

/// The fields of a policy that hold CEL.
const EXPRESSIONS: [&str; 6] = ["expression", "match", "require", "messageExpression", "by", "groupBy"];

#[derive(Debug, PartialEq)]
pub struct NodeReads {
    parts: FieldTree,
    /// Policies' `resources`, whose objects an expression may pass around under any name.
    whole: Vec<Selection>,
}

#[derive(Debug, PartialEq)]
enum FieldTree {
    All,
    Fields(BTreeMap<String, FieldTree>),
}

/// How an expression comes by a Node object.
#[derive(Clone, Copy, PartialEq)]
enum ExpressionSite {
    /// As the field `object` of a node.
    Policy,
    /// As the variables `object` and `status`.
    HealthCheck,
}

/// What a selection goes by, and what the built-in rules read.
impl Default for NodeReads {
    fn default() -> Self {
        let mut parts = FieldTree::Fields(BTreeMap::new());
        for path in [
            &["apiVersion"][..],
            &["kind"],
            &["metadata", "name"],
            &["spec", "taints"],
            &["status", "nodeInfo", "osImage"],
        ] {
            parts.add(path);
        }
        Self { parts, whole: Vec::new() }
    }
}

impl NodeReads {
    /// `program` is what `stored` compile to.
    pub fn of(program: &Program, stored: &[Arc<Stored>]) -> Self {
        let mut reads = Self::default();
        for policy in stored.iter().filter(|stored| stored.subject.kind == "UpgradePolicy") {
            let entries = policy.spec.as_object().into_iter().flat_map(|spec| spec.values());
            for entry in entries.filter_map(Value::as_array).flatten() {
                let sources = EXPRESSIONS.iter().filter_map(|field| entry[field].as_str());
                sources.for_each(|source| reads.parts.add_expression(source, ExpressionSite::Policy));
            }
        }
        let checks = program.upgrades.iter().flat_map(|upgrade| &upgrade.health_checks);
        for check in checks.filter(|check| is_of_nodes(&check.selection)) {
            reads.parts.add_expression(check.expression.source(), ExpressionSite::HealthCheck);
            for label in check.selection.label_selector.iter().flat_map(LabelSelector::requirements) {
                reads.parts.add(&["metadata", "labels", &label.key]);
            }
        }
        let resources = program.parts.policies.iter().flat_map(|policy| policy.resources.values());
        reads.whole = resources.filter(|selection| is_of_nodes(selection)).cloned().collect();
        reads
    }

    pub fn excerpt(&self, node: Value) -> Value {
        if self.whole.iter().any(|selection| selects(selection, &node)) { node } else { self.parts.of(node) }
    }
}

impl FieldTree {
    fn add(&mut self, path: &[&str]) {
        match (path.split_first(), self) {
            (None, parts) => *parts = Self::All,
            (Some(_), Self::All) => {}
            (Some((&name, rest)), Self::Fields(fields)) => {
                fields.entry(name.to_owned()).or_insert(Self::Fields(BTreeMap::new())).add(rest);
            }
        }
    }

    fn of(&self, value: Value) -> Value {
        match (self, value) {
            (Self::Fields(wanted), Value::Object(fields)) => {
                let kept = |(name, value): (String, Value)| wanted.get(&name).map(|parts| (name, parts.of(value)));
                Value::Object(fields.into_iter().filter_map(kept).collect())
            }
            (_, value) => value,
        }
    }

    fn add_expression(&mut self, source: &str, site: ExpressionSite) {
        // With no macros, `has()` and the loops stay the calls that were written.
        match Env::default().parser().enable_ident_escape_syntax(true).parse(source) {
            Ok(tree) => self.add_reads(&tree, &[], site),
            Err(_) => self.add(&[]),
        }
    }

    /// `then` are the fields that are selected from the tree's value, before anything else is done with it.
    fn add_reads(&mut self, tree: &IdedExpr, then: &[&str], site: ExpressionSite) {
        let operands: Vec<&IdedExpr> = match &tree.expr {
            Expr::Ident(name) if site == ExpressionSite::HealthCheck => {
                return match name.trim_start_matches('.') {
                    "object" => self.add(then),
                    "status" => self.add(&[&["status"], then].concat()),
                    _ => {}
                };
            }
            Expr::Ident(_) | Expr::Literal(_) => return,
            Expr::Select(select) => return self.add_field(&select.operand, &select.field, then, site),
            Expr::Call(call) => match (lookup(call), call.func_name == operators::INDEX) {
                (Some((owner, Expr::Literal(LiteralValue::String(key)))), certain) => {
                    // A message shows an optional's whole value.
                    return self.add_field(owner, key.inner(), if certain { then } else { &[] }, site);
                }
                (Some((owner, Expr::Literal(_))), _) => vec![owner],
                // The owner may be a node, and the field that is not named its `object`.
                (lookup, _) if site == ExpressionSite::Policy && (lookup.is_some() || binds_keys_and_values(call)) => {
                    return self.add(&[]);
                }
                _ => children(tree),
            },
            Expr::List(_) | Expr::Map(_) => children(tree),
            _ => return self.add(&[]),
        };
        operands.into_iter().for_each(|operand| self.add_reads(operand, &[], site));
    }

    fn add_field(&mut self, owner: &IdedExpr, field: &str, then: &[&str], site: ExpressionSite) {
        if site == ExpressionSite::Policy && field == "object" {
            self.add(then);
        }
        self.add_reads(owner, &[&[field], then].concat(), site);
    }
}

/// The owner and the key of `a[b]`, `a[?b]` or `a.?b`.
fn lookup(call: &CallExpr) -> Option<(&IdedExpr, &Expr)> {
    let [owner, key] = call.args.as_slice() else { return None };
    let lookups = [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT];
    lookups.contains(&call.func_name.as_str()).then_some((owner, &key.expr))
}

/// As `a.all(key, value, ...)` does.
fn binds_keys_and_values(call: &CallExpr) -> bool {
    let names = call.args.iter().take_while(|argument| matches!(argument.expr, Expr::Ident(_)));
    call.target.is_some() && call.args.len() >= 3 && names.count() >= 2
}

#[cfg(test)]
mod tests;
