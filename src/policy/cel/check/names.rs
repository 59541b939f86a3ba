//! Resolves variables, fields and keys, and keeps each place to what it may read.

use std::ops::Range;

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue};

use super::checker::{Checker, literal};
use crate::api::closest;
use crate::policy::cel::path::Root;
use crate::policy::cel::problem::Problem;
use crate::policy::cel::schema;
use crate::policy::cel::scope::ExprSite;
use crate::policy::cel::term::{Access, Op, Term};
use crate::policy::cel::types::Type;

const VARIABLES: &[&str] = &["step", "node", "nodes", "cluster", "now", "resources", "queries", "vars", "catalog"];
const TYPE_NAMES: &[&str] =
    &["bool", "bytes", "double", "int", "list", "map", "null_type", "optional_type", "string", "type", "uint"];

pub fn text_of(tree: &IdedExpr) -> Option<&str> {
    match &tree.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

/// Suggests the closest choice, or else lists them all after `intro`.
fn suggest<'a>(problem: Problem, word: &str, choices: impl IntoIterator<Item = &'a str>, intro: &str) -> Problem {
    let choices: Vec<_> = choices.into_iter().collect();
    match closest(word, choices.iter().copied()) {
        Some(choice) => problem.suggest(choice),
        None => problem.help(format!("{intro} {}", choices.join(", "))),
    }
}

impl Checker<'_> {
    /// The name, if the tree is one that no macro binds.
    pub(super) fn global<'t>(&self, tree: &'t IdedExpr) -> Option<&'t str> {
        match &tree.expr {
            Expr::Ident(name) if self.locals.iter().all(|(local, _)| local != name) => {
                Some(name.trim_start_matches('.'))
            }
            _ => None,
        }
    }

    pub(super) fn identifier(&mut self, name: &str, bytes: Range<usize>) -> Term {
        if let Some(local) = self.locals.iter().rposition(|(local, _)| local == name) {
            return Term::new(Op::Local(local), Vec::new(), self.locals[local].1.clone(), bytes);
        }
        let name = name.trim_start_matches('.');
        let (root, ty) = match (name, self.site == ExprSite::HealthCheck) {
            _ if TYPE_NAMES.contains(&name) => {
                return Term::new(Op::TypeName(name.to_owned()), Vec::new(), Type::Meta, bytes);
            }
            ("object", true) => (Root::Object, Type::Dyn),
            ("status", true) => (Root::Status, Type::Dyn),
            ("node", false) => (Root::Node, Type::Record(&schema::NODE)),
            ("step", false) => (Root::Step, Type::Record(&schema::STEP)),
            ("nodes", false) => (Root::Nodes, Type::list(Type::Record(&schema::NODE))),
            ("cluster", false) => (Root::Cluster, Type::Record(&schema::CLUSTER)),
            ("now", false) => (Root::Now, Type::Time),
            _ => return self.refuse(self.unknown_variable(name, bytes)),
        };
        self.permit(&root, None, &bytes);
        Term::new(Op::Root(root), Vec::new(), ty, bytes)
    }

    fn unknown_variable(&self, name: &str, bytes: Range<usize>) -> Problem {
        let problem = Problem::new(bytes.clone(), format!("there is no variable `{name}` here"));
        let locals = self.locals.iter().map(|(local, _)| local.as_str());
        if self.site == ExprSite::HealthCheck {
            return match name {
                "spec" | "metadata" | "data" | "kind" | "apiVersion" => problem.suggest(format!("object.{name}")),
                "self" => problem.suggest("object"),
                _ => suggest(problem, name, locals.chain(["object", "status"]), "a health check can read"),
            };
        }
        let owner = [&schema::NODE, &schema::STEP].into_iter().find_map(|record| record.field(name));
        match (name, owner) {
            ("vars" | "resources" | "queries", _) => {
                Problem::new(bytes, format!("`{name}` needs a name, as in `{name}.example`"))
            }
            ("catalog", _) => Problem::new(bytes, "`catalog` has only the functions kubernetesFor() and talosFor()"),
            _ if self.scope.variable(name).is_some() => problem.suggest(format!("vars.{name}")),
            _ if self.scope.resources.contains(name) => problem.suggest(format!("resources.{name}")),
            _ if self.scope.queries.contains(name) => problem.suggest(format!("queries.{name}")),
            (_, Some(field)) => problem.suggest(field.fact),
            ("variables", _) => problem.suggest("vars"),
            ("True" | "False", _) => problem.suggest(name.to_lowercase()),
            _ => {
                let names = locals.chain(VARIABLES.iter().copied());
                suggest(problem, name, names, "a string needs quotes; the variables are")
            }
        }
    }

    fn permit(&mut self, root: &Root, through: Option<&str>, bytes: &Range<usize>) {
        let (who, help) = match (root, self.site) {
            (Root::Now, ExprSite::DenyOrSkip) => {
                ("a Deny or Skip rule", "time passes, so use `otherwise: Wait`, a window or a freeze")
            }
            (Root::Now, ExprSite::Schedule | ExprSite::Budget) => {
                ("this field", "only a Wait or Warn rule can; use a rule with `otherwise: Wait`")
            }
            (Root::Step, ExprSite::Budget) => ("a budget", "a budget also counts nodes that have no step; use `node`"),
            (Root::Query(_), ExprSite::Budget) => (
                "a budget",
                "it is asked while a node is cordoned, and the drain may have moved Prometheus; use a Wait rule",
            ),
            (Root::Step, ExprSite::Audit) => ("an audit", "it is asked whether or not a step is planned; use `node`"),
            (Root::Step | Root::Node, ExprSite::Stage) => {
                ("a stage's `require`", "it is asked of the whole stage, also while it soaks; use a Wait rule")
            }
            _ => return,
        };
        let route = through.map(|name| format!(", which `vars.{name}` reads")).unwrap_or_default();
        self.problems.push(Problem::new(bytes.clone(), format!("{who} cannot read `{root}`{route}")).help(help));
    }

    /// `vars.<name>`, `resources.<name>` or `queries.<name>`, if the owner is one of the three.
    fn declared(&mut self, owner: &IdedExpr, name: &str, at: &Range<usize>, bytes: &Range<usize>) -> Option<Term> {
        let owner = self.global(owner).filter(|_| self.site != ExprSite::HealthCheck)?;
        let scope = self.scope;
        let (section, names): (_, Vec<_>) = match owner {
            "resources" if scope.resources.contains(name) => {
                let root = Root::Resource(name.to_owned());
                return Some(Term::new(Op::Root(root), Vec::new(), Type::list(Type::Dyn), bytes.clone()));
            }
            "resources" => ("resources", scope.resources.iter().map(String::as_str).collect()),
            "queries" if scope.queries.contains(name) => {
                let (root, ty) = (Root::Query(name.to_owned()), Type::list(Type::Record(&schema::SAMPLE)));
                self.permit(&root, None, bytes);
                return Some(Term::new(Op::Root(root), Vec::new(), ty, bytes.clone()));
            }
            "queries" => ("queries", scope.queries.iter().map(String::as_str).collect()),
            "vars" => match scope.variable(name) {
                Some(variable) => {
                    let expression = variable.definition.as_ref();
                    for root in [Root::Now, Root::Step, Root::Node]
                        .into_iter()
                        .chain(scope.queries.iter().cloned().map(Root::Query))
                    {
                        if expression.is_some_and(|expression| expression.paths.iter().any(|path| path.root == root)) {
                            self.permit(&root, Some(name), bytes);
                        }
                    }
                    let ty = expression.map_or(Type::Dyn, |expression| expression.term.ty.clone());
                    return Some(Term::new(Op::Variable(variable.clone()), Vec::new(), ty, bytes.clone()));
                }
                None => ("variables", scope.variables.iter().map(|variable| variable.name.as_str()).collect()),
            },
            _ => return None,
        };
        let problem = Problem::new(at.clone(), format!("`{owner}.{name}` is not declared"));
        self.problems.push(match closest(name, names) {
            Some(choice) => problem.suggest(format!("{owner}.{choice}")),
            None => {
                problem.help(format!("declare it under the policy's `{section}`, before any variable that reads it"))
            }
        });
        Some(Term::invalid(bytes.clone()))
    }

    /// A declared name always exists. `has()` and `.?` still read it, so that they fail if its value does.
    fn access_declared(&mut self, term: Term, access: Access) -> Term {
        let bytes = term.bytes.clone();
        if access == Access::Get {
            return term;
        }
        let optional = self.function("optional.of", false, vec![term], bytes.clone(), bytes.clone());
        match access {
            Access::Has => self.function("hasValue", true, vec![optional], bytes.clone(), bytes),
            _ => optional,
        }
    }

    pub(super) fn select(
        &mut self,
        owner: &IdedExpr,
        name: &str,
        at: Range<usize>,
        access: Access,
        bytes: Range<usize>,
    ) -> Term {
        if let Some(term) = self.declared(owner, name, &at, &bytes) {
            return self.access_declared(term, access);
        }
        if let Expr::Select(package) = &owner.expr
            && self.global(&package.operand) == Some("google")
            && package.field == "protobuf"
            && ["Timestamp", "Duration"].contains(&name)
        {
            return Term::new(Op::TypeName(format!("google.protobuf.{name}")), Vec::new(), Type::Meta, bytes);
        }
        let owner = self.term(owner);
        let key = literal(LiteralValue::String(name.to_owned().into()), at);
        self.lookup(owner, key, access, bytes)
    }

    pub(super) fn index(&mut self, owner: &IdedExpr, key: &IdedExpr, access: Access, bytes: Range<usize>) -> Term {
        let at = self.ranges.whole(key);
        if let Some(term) = text_of(key).and_then(|name| self.declared(owner, name, &at, &bytes)) {
            return self.access_declared(term, access);
        }
        let (owner, key) = (self.term(owner), self.term(key));
        self.lookup(owner, key, access, bytes)
    }

    fn lookup(&mut self, owner: Term, key: Term, access: Access, bytes: Range<usize>) -> Term {
        let (container, is_optional) = match &owner.ty {
            Type::Optional(inner) => (&**inner, true),
            ty => (ty, false),
        };
        let result = |ty: Type| match access {
            Access::Has => Type::Bool,
            Access::Get if !is_optional => ty,
            _ => Type::optional(ty),
        };
        let ty = match (container, container.fields(), key.literal_text()) {
            (_, Some(fields), Some(name)) => match fields.iter().find(|field| field.name == name) {
                Some(field) if is_optional => (field.ty)(),
                Some(field) => return Term::new(Op::Field(field, access), vec![owner], result((field.ty)()), bytes),
                None => {
                    let problem =
                        Problem::new(key.bytes.clone(), format!("{} has no field `{name}`", self.quote(&owner)));
                    self.problems.push(suggest(problem, name, fields.iter().map(|field| field.name), "its fields are"));
                    return Term::invalid(bytes);
                }
            },
            (Type::Map(keys, value), ..) => {
                self.require_key(&key, keys);
                (**value).clone()
            }
            (Type::List(item), _, None) => {
                self.require(&key, &Type::Int);
                (**item).clone()
            }
            (Type::Dyn, ..) => Type::Dyn,
            (ty, _, name) => {
                let what = name.map_or("cannot be indexed".to_owned(), |name| format!("has no field `{name}`"));
                let problem = Problem::new(key.bytes.clone(), format!("{}, of type {ty}, {what}", self.quote(&owner)));
                self.problems.push(match (ty, name) {
                    (_, Some("size" | "length")) => problem.suggest("size()"),
                    (Type::List(_), _) => problem.help("ask about its items with `all()` or `exists()`"),
                    _ => problem,
                });
                return Term::invalid(bytes);
            }
        };
        let ty = result(ty);
        Term::new(Op::Index(access), vec![owner, key], ty, bytes)
    }
}
