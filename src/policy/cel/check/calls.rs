//! Matches calls with their signatures.

use std::ops::Range;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, operators};

use super::checker::{Checker, common_type};
use super::macros;
use crate::api::closest;
use crate::policy::cel::compare_op::CompareOp;
use crate::policy::cel::problem::Problem;
use crate::policy::cel::schema;
use crate::policy::cel::scope::ExprSite;
use crate::policy::cel::signatures::{SIGNATURES, Signature, overloads, spell};
use crate::policy::cel::term::{Access, Op, Term};
use crate::policy::cel::types::Type;

const NAMESPACES: &[&str] = &["catalog", "cel", "ip", "lists", "math", "optional", "sets", "strings"];

impl Checker<'_> {
    pub(super) fn call(&mut self, tree: &IdedExpr, call: &CallExpr, bytes: Range<usize>) -> Term {
        let at = self.ranges.name(tree);
        let name = call.func_name.trim_start_matches('.');
        let Some(target) = call.target.as_deref() else {
            if name == "has" {
                return self.has(&call.args, bytes);
            }
            let args = self.terms(&call.args);
            return self.function(name, false, args, at, bytes);
        };
        let namespace = self.global(target).filter(|namespace| NAMESPACES.contains(namespace));
        match namespace.filter(|&namespace| namespace != "catalog" || self.site != ExprSite::HealthCheck) {
            Some("cel") if name == "bind" => self.bind(&call.args, bytes),
            Some(namespace) => {
                let mut args = self.terms(&call.args);
                let is_list = matches!(args.as_slice(), [Term { ty: Type::List(_) | Type::Dyn, .. }]);
                if namespace == "math" && ["least", "greatest"].contains(&name) && !is_list && !args.is_empty() {
                    let ty = Type::list(common_type(args.iter().map(|arg| arg.ty.clone())));
                    args = vec![Term::new(Op::List(Vec::new()), args, ty, bytes.clone())];
                }
                self.function(&format!("{namespace}.{name}"), false, args, at, bytes)
            }
            None if macros::names().any(|known| known == name) => self.comprehension(name, target, &call.args, bytes),
            None => {
                let args = self.terms([target].into_iter().chain(&call.args));
                self.function(name, true, args, at, bytes)
            }
        }
    }

    fn has(&mut self, args: &[IdedExpr], bytes: Range<usize>) -> Term {
        match args {
            [tree @ IdedExpr { expr: Expr::Select(select), .. }] => {
                self.select(&select.operand, &select.field, self.ranges.name(tree), Access::Has, bytes)
            }
            _ => self.refuse(
                Problem::new(bytes, "has() takes one field, as in `has(node.etcd)`")
                    .help("test for a key with `in`, as in `\"example.com/rack\" in node.labels`"),
            ),
        }
    }

    pub(super) fn function(
        &mut self,
        name: &str,
        is_method: bool,
        mut args: Vec<Term>,
        at: Range<usize>,
        bytes: Range<usize>,
    ) -> Term {
        if ["orValue", "indexOf", "lastIndexOf"].contains(&name)
            && let [Term { ty: Type::Optional(item) | Type::List(item), .. }, value] = args.as_mut_slice()
            && (**item == Type::Version || name != "orValue")
        {
            self.adapt(value, item);
        }
        if name.starts_with("sets.") {
            self.align(&mut args);
        }
        let types: Vec<_> = args.iter().map(|arg| &arg.ty).collect();
        let fitting: Vec<_> =
            overloads(name, is_method).filter_map(|signature| Some((signature, signature.apply(&types)?))).collect();
        let Some(&(signature, _)) = fitting.first() else {
            self.problems.push(no_overload(name, is_method, &types, at, bytes.clone()));
            return Term::invalid(bytes);
        };
        let ty = match types.as_slice() {
            [left @ Type::List(_), right @ Type::List(_)] if name == operators::ADD => {
                left.common(right).unwrap_or(Type::list(Type::Dyn))
            }
            _ => common_type(fitting.iter().map(|(_, result)| result.clone())),
        };
        if let [Term { ty: Type::List(item), .. }] = args.as_slice()
            && ["min", "max", "sort", "isSorted", "math.least", "math.greatest"].contains(&name)
            && !item.is_ordered()
        {
            self.problems.push(Problem::new(bytes.clone(), format!("{name}() cannot order values of type {item}")));
        }
        if fitting.len() == 1 {
            args.iter_mut().zip(&signature.parameters).for_each(|(arg, parameter)| self.adapt(arg, parameter));
        }
        self.simplify(signature, args, ty, bytes)
    }

    /// Kubernetes' spellings become the operators and fields that they mean.
    fn simplify(&mut self, signature: &'static Signature, args: Vec<Term>, ty: Type, bytes: Range<usize>) -> Term {
        let on_version = args.first().is_some_and(|arg| arg.ty == Type::Version);
        match (signature.name, schema::VERSION.field(signature.name)) {
            ("isLessThan", _) if on_version => self.comparison(CompareOp::Less, args, bytes),
            ("isGreaterThan", _) if on_version => self.comparison(CompareOp::Greater, args, bytes),
            (_, Some(field)) if on_version => Term::new(Op::Field(field, Access::Get), args, ty, bytes),
            _ => self.fold(Term::new(Op::Call(signature), args, ty, bytes)),
        }
    }
}

fn no_overload(name: &str, is_method: bool, args: &[&Type], at: Range<usize>, bytes: Range<usize>) -> Problem {
    let forms = |is_method| {
        let forms = overloads(name, is_method).map(|signature| spell(name, is_method, &signature.parameters));
        forms.collect::<Vec<_>>().join(", ")
    };
    let (same, other) = (forms(is_method), forms(!is_method));
    if same.is_empty() && other.is_empty() {
        let problem = Problem::new(at, format!("there is no function `{name}`"));
        let is_field = is_method && args[0].fields().is_some_and(|all| all.iter().any(|field| field.name == name));
        let functions = SIGNATURES.iter().map(|signature| signature.name).chain(macros::names()).chain(["has"]);
        return match (name, closest(name, functions)) {
            _ if is_field => problem.help(format!("`{name}` is a field; leave out the parentheses")),
            ("len" | "length" | "count", _) => problem.suggest("size"),
            ("any" | "some", _) => problem.suggest("exists"),
            (_, Some(function)) => problem.suggest(function),
            _ => problem,
        };
    }
    let problem = Problem::new(bytes, format!("`{}` is not defined", spell(name, is_method, args)));
    match (name, args) {
        (operators::ADD, [Type::Text, _] | [_, Type::Text]) => problem.help("convert a value with `string(...)`"),
        (operators::SUBSTRACT | operators::DIVIDE, [Type::Text, _]) => {
            problem.help("a key with `-`, `.` or `/` goes in brackets, as in `node.labels[\"app-name\"]`")
        }
        ("contains", [Type::List(_) | Type::Map(..), _]) => problem.help("look in a list or map with `in`"),
        _ => problem.help(format!("the forms are {}", if same.is_empty() { other } else { same })),
    }
}
