//! `talgate eval`.

use super::exit::Exit;
use super::facts::FactsArgs;
use super::inputs::InputArgs;
use super::now::NowArg;
use super::stop::Stop;
use super::{diagnostics, output, subject};
use crate::api::time::Time;
use crate::api::{ClusterFacts, Diagnostic, Location, SourceFile};
use crate::facts::{Cluster, Step};
use crate::plan::{self, Options};
use crate::policy::cel::{Bindings, Expect, ExprSite, Expression, Problem, Scope};
use crate::policy::{Policy, Program};
use crate::report::words;

#[derive(clap::Args)]
#[command(mut_arg("paths", |arg| arg.required(false)))]
pub struct Args {
    /// A CEL expression; put -- before one that starts with -
    #[arg(value_name = "EXPR")]
    expression: String,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    facts: FactsArgs,
    /// The node that `node` stands for; `step` is its first step
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// The policy whose `vars`, `resources` and `queries` are meant [default: the one that has them]
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    #[command(flatten)]
    now: NowArg,
}

pub fn run(args: &Args) -> Exit {
    evaluate(args).unwrap_or_else(Stop::report)
}

fn evaluate(args: &Args) -> Result<Exit, Stop> {
    let program = args.inputs.compile().program()?;
    let (expression, policy) = compile(args, &program)?;
    diagnostics::print(&underlined(&args.expression, expression.warnings(), |message| Diagnostic::warning(message)));
    if args.node.is_none() && (expression.reads_node() || expression.reads_step()) {
        let error = Diagnostic::error("the expression reads `node` or `step`, and no node is named");
        return Err(error.help("pass --node NAME").into());
    }
    let facts = match expression.reads_cluster() || args.facts.facts.is_some() {
        true => args.facts.gather(&program.fact_requests(), &args.inputs.variables().0)?.facts,
        false => ClusterFacts::default(),
    };
    let cluster = Cluster::new(facts.nodes.clone());
    let named = args.node.as_ref().filter(|_| expression.reads_cluster() || args.facts.facts.is_some());
    let node = named.map(|name| subject::find_node(&cluster, name)).transpose()?;
    let now = args.now.time();
    let stepping = node.filter(|_| expression.reads_step());
    let step = stepping.map(|node| first_step(&program, &facts, &node.name, now)).transpose()?;
    let resources = policy.map(|policy| policy.select(&facts)).unwrap_or_default();

    let catalog = &program.catalog;
    let bindings = Bindings {
        cluster: &cluster,
        catalog,
        resources: &resources,
        queries: &policy.map(|policy| policy.samples(&facts)).unwrap_or_default(),
        node,
        step: step.as_ref(),
        now: Some(now),
        meter: None,
    };
    let value = expression.json(&bindings).map_err(|failure| Stop::Unknown(Diagnostic::error(failure.to_string())))?;
    Ok(output::print_json(&value, Exit::Success))
}

/// The expression, and the policy whose names it reads.
fn compile<'p>(args: &Args, program: &'p Program) -> Result<(Expression, Option<&'p Policy>), Stop> {
    let in_scope = |scope: &Scope| scope.compile(&args.expression, ExprSite::Unrestricted, Expect::Any);
    // The built-in rules come first, and their variables are their own.
    let policies = program.parts.policies.iter().skip(1);
    let policies: Vec<_> = policies.filter(|it| args.policy.as_ref().is_none_or(|name| *name == it.name)).collect();
    if let Some(name) = args.policy.as_ref().filter(|_| policies.is_empty()) {
        return Err(Diagnostic::error(format!("the inputs have no policy named `{name}`")).into());
    }
    let mut problems = match in_scope(&Scope::default()) {
        Ok(expression) => return Ok((expression, None)),
        Err(problems) => problems,
    };
    let mut fitting = Vec::new();
    for policy in policies {
        // A policy's own complaint can suggest its names.
        let rank = |problems: &[Problem]| (problems.len(), !problems.iter().any(|it| it.has_suggestion));
        match in_scope(&policy.scope) {
            Ok(expression) => fitting.push((expression, Some(policy))),
            Err(own) if rank(&own) <= rank(&problems) => problems = own,
            Err(_) => {}
        }
    }
    if fitting.len() > 1 {
        let names = words::fold(fitting.iter().filter_map(|(_, policy)| Some(&(*policy)?.name)), 5);
        let error = Diagnostic::error(format!("several policies have these names: {names}"));
        return Err(error.help("choose one with --policy NAME").into());
    }
    fitting.pop().ok_or_else(|| Stop::Invalid(underlined(&args.expression, &problems, |text| Diagnostic::error(text))))
}

fn underlined(source: &str, problems: &[Problem], level: fn(&str) -> Diagnostic) -> Vec<Diagnostic> {
    let file = SourceFile::new("<expression>", source);
    let place = |problem: &Problem| Location::File { file: file.clone(), bytes: problem.bytes.clone() };
    problems.iter().map(|it| Diagnostic { help: it.help.clone(), ..level(&it.message).at(place(it)) }).collect()
}

fn first_step(program: &Program, facts: &ClusterFacts, node: &str, now: Time) -> Result<Step, Stop> {
    let plan =
        plan::plan(program, facts, &Options { now, strict: false, trace: Some(node.to_owned()), max_facts_age: None });
    let help = format!("the plan is {:?}: {}", plan.verdict, words::headline(&plan));
    let none = || Stop::Unknown(Diagnostic::error(format!("`step` has no value: {node} has no step")).help(help));
    plan.traces.into_iter().next().map(|trace| trace.step).ok_or_else(none)
}
