//! What the planner leaves unasked for speed changes no plan.

use serde_json::Value;

use super::{Case, cluster, workers};

/// The verdict, and every finding but for the workers after w-1.
fn said(case: &Case) -> (Value, Vec<(Value, Value, Vec<Value>)>) {
    let plan = case.run(&["-o", "json"]).json();
    let finding = |finding: &Value| {
        let nodes = finding["nodes"].as_array().unwrap().iter();
        let nodes = nodes.filter(|name| *name == "w-1" || name.as_str().unwrap().starts_with("cp-"));
        (finding["rule"].clone(), finding["effect"].clone(), nodes.cloned().collect())
    };
    (plan["verdict"].clone(), plan["findings"].as_array().unwrap().iter().map(finding).collect())
}

#[test]
fn built_in_rules_say_the_same_in_a_stage_of_hundreds() {
    type OfWorkers = fn(usize) -> Case;
    let cases: [(&str, OfWorkers); 5] = [
        ("outage-approval", |n| cluster(1, n, "v1.12.2", "v1.34.1").talos("v1.12.6")),
        ("etcd-quorum", |n| {
            cluster(3, n, "v1.12.2", "v1.34.1").node("cp-2", "etcd: {healthy: false}").talos("v1.12.6")
        }),
        ("control-planes-ready", |n| cluster(3, n, "v1.12.2", "v1.34.1").node("cp-3", "ready: false").talos("v1.12.6")),
        ("talos-supports-kubernetes", |n| cluster(3, n, "v1.12.2", "v1.30.1").talos("v1.13.2")),
        ("control-planes-ready", |n| {
            let case = cluster(3, n, "v1.12.2", "v1.34.1").node("cp-1", "ready: false");
            (1..=3).fold(case, |case, cp| case.node(&format!("cp-{cp}"), "apiServer: v1.34.3")).kubernetes("v1.34.3")
        }),
    ];
    for (rule, case) in cases {
        // One stage has both roles, with a worker first.
        let policy = "{stages: [{name: all, match: 'true'}], order: [{by: 'node.role != \"Worker\"'}]}";
        let [few, many] = [2, 250].map(|workers| said(&case(workers).policy(policy)));
        let holds = few.1.iter().any(|(id, effect, _)| *id == format!("builtin/{rule}") && effect != "Deferred");
        assert!(holds, "no {rule} in {few:?}");
        assert_eq!(few, many);
    }
}

#[test]
fn a_budget_on_facts_that_no_step_changes_gives_the_same_waves_as_one_that_is_asked_again() {
    for rest in ["maxUnavailable: 2", "maxUnavailable: 50%, cooldown: 7m", "maxUnavailable: 1, oneGroupAtATime: true"] {
        let waves = |also: &str| {
            let budget =
                format!("{{name: b, match: 'node.name != \"w-4\"{also}', groupBy: 'node.name < \"w-6\"', {rest}}}");
            workers(9).policy(&format!("budgets: [{budget}]")).is("Allowed").0["waves"].clone()
        };
        let fixed = waves("");
        assert!(fixed.as_array().unwrap().len() > 1, "{fixed:#}");
        assert_eq!(fixed, waves(" && node.talos >= \"v1.0.0\""));
    }
}
