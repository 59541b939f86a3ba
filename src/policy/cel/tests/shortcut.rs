//! The shortcuts against plain evaluation, on random expressions over a changing cluster.

use fastrand::Rng;

use super::*;

/// `$B`, `$S`, `$I`, `$V`, `$T`, `$N` and `$L` stand for a bool, string, int, version, time, node and list of nodes.
/// `$C` is a bool that may read `n`.
const BOOLS: &[&str] = &[
    "$N.ready",
    "$N.secureBoot",
    "has($N.etcd)",
    "$N.etcd.healthy",
    "('rack' in $N.labels)",
    "$N != node",
    "$N.name == node.name",
    "$N.zone == node.zone",
    "vars.gpu",
    "$N.labels[?'rack'].hasValue()",
    "$N.object.spec.flag",
    "($B && $B)",
    "($B || $B)",
    "!($B)",
    "($B ? $B : $B)",
    "($S == $S)",
    "($S < $S)",
    "($I <= $I)",
    "($V >= $V)",
    "($V != $N.platform)",
    "($S in ['a', 'b'])",
    "($S in [$S, $S])",
    "($S in $N.extensions)",
    "($V in ['1.12.2', '1.13.0'])",
    "$S.startsWith($S)",
    "$S.contains($S + '' + $S)",
    "$S.matches('^[ab]')",
    "$V.satisfies('>=1.12, <1.13.0')",
    "(now + step.duration - timestamp('2026-03-08T00:00:00Z') > duration('100h'))",
    "($T < $T)",
    "($T - $T >= duration('30h'))",
    "$L.all(n, $C)",
    "$L.exists(n, $C)",
    "$L.exists_one(n, $C)",
    "($L.filter(n, $C).size() < 3)",
    "$L.all(n, n.zone != node.zone || $C)",
    "$L.exists(n, !($C || n.platform != node.platform))",
    "($L.filter(n, $C && node.labels['rack'] == n.labels['rack']).size() < 2)",
];
const TEXTS: &[&str] = &[
    "'a'",
    "$N.zone",
    "$N.name",
    "$N.platform",
    "$N.labels['rack']",
    "$N.labels[?'rack'].orValue($S)",
    "($B ? $S : $S)",
];
const INTS: &[&str] = &[
    "2",
    "cluster.unavailable",
    "now.getHours('Europe/Berlin')",
    "now.getDayOfWeek()",
    "now.getDayOfYear('Asia/Tokyo')",
    "(now.getMonth() + now.getDate() + now.getDayOfMonth() + now.getMinutes() + now.getFullYear() % 7)",
    "$T.getDate('America/Havana')",
    "$T.getHours('Asia/Kathmandu')",
    "$V.minor",
    "$V.minorsBehind($V)",
    "size($S)",
    "size($L)",
    "($I - $I)",
    "($I * $I / $I)",
];
const VERSIONS: &[&str] = &["$N.talos", "step.to", "cluster.talos.oldest", "catalog.kubernetesFor($V).min"];
const TIMES: &[&str] = &[
    "now",
    "now",
    "(now + step.duration)",
    "timestamp('2026-03-20T07:03:00Z')",
    "timestamp($N.annotations.due)",
    "($T - duration('7h1m'))",
];
const LISTS: &[&str] = &["nodes", "nodes", "vars.others", "cluster.controlPlanes", "$L.filter(n, $C)"];

fn write(rng: &mut Rng, template: &str, depth: usize, in_loop: bool) -> String {
    let mut parts = template.split('$');
    let mut source = parts.next().unwrap().to_owned();
    for part in parts {
        let (symbol, rest) = part.split_at(1);
        let choices = match symbol {
            "B" | "C" => BOOLS,
            "S" => TEXTS,
            "I" => INTS,
            "V" => VERSIONS,
            "T" => TIMES,
            "L" => LISTS,
            _ if in_loop => &["n", "n", "n", "node"],
            _ => &["node"],
        };
        let allowed: Vec<_> =
            choices.iter().filter(|choice| depth > 0 || !choice.replace("$N", "").contains('$')).collect();
        let choice = rng.choice(allowed).unwrap();
        source += &write(rng, choice, depth.saturating_sub(1), in_loop || symbol == "C");
        source += rest;
    }
    source
}

fn node(rng: &mut Rng, number: usize) -> Value {
    let zoned = json!({"rack": "b", "topology.kubernetes.io/zone": "a"});
    let mut fact = |values: Value| match rng.u8(..16) {
        0 => json!({"unknown": "timeout"}),
        1..=3 => Value::Null,
        _ => rng.choice(values.as_array().unwrap()).unwrap().clone(),
    };
    json!({
        "name": format!("n-{number}"),
        "role": if number < 2 { "ControlPlane" } else { "Worker" },
        "talos": fact(json!(["v1.12.2", "v1.13.0-rc.1", "v1.11.0"])),
        "secureBoot": fact(json!([true, false])),
        "platform": fact(json!(["a", "1.12.2"])),
        "extensions": fact(json!([[], ["a", "b"]])),
        "etcd": fact(json!([{"healthy": true}, {"healthy": false}, {}])),
        "object": fact(json!([{"spec": {"flag": true}}, {"spec": {"flag": 1}}, {}])),
        "labels": rng.choice([json!({}), json!({"rack": "a"}), zoned]),
        "annotations": {"due": rng.choice(["2026-03-08T05:00:00+01:00", "2026-03-25T00:00:30Z", "soon"])},
    })
}

fn cluster(rng: &mut Rng) -> Fixture {
    with_variables(Fixture::of((0..5).map(|number| node(rng, number)).collect()))
}

fn with_variables(fixture: Fixture) -> Fixture {
    fixture.with("gpu", "node.platform == 'a'").with("others", "nodes.filter(n, n.name != node.name)")
}

/// Which error it is does not matter to the planner's shortcuts.
fn plainly(expression: &Expression, fixture: &Fixture) -> Option<Value> {
    expression.checked.program().run(Activation::of(&fixture.bindings()), plain::json).ok()
}

#[test]
fn nodes_with_equal_inputs_get_equal_values() {
    let mut pairs = 0;
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        // Near twins, since wholly random nodes are seldom alike.
        let model = node(rng, 4);
        let twin = |number| {
            let (mut twin, other) = (model.clone(), node(rng, number));
            let field = rng.choice(["talos", "secureBoot", "platform", "labels", "role", "annotations"]).unwrap();
            ["name", field].into_iter().for_each(|field| twin[field] = other[field].clone());
            twin
        };
        let mut fixture = with_variables(Fixture::of((0..5).map(twin).collect()));
        fixture.cluster.set_ready(rng.usize(..5), false);
        let template = ["$B", "$L.all(n, n == node || $C)", "size($L.filter(n, $C))"][seed as usize % 3];
        let source = write(rng, template, 2, false);
        let expression = fixture.compile(&source);
        let inputs = [0, 1, 2, 3].map(|node| {
            fixture.node = node;
            InputFingerprint::of([&expression], &fixture.bindings())
        });
        // Inputs are taken once, and must hold after other nodes and the time have changed.
        fixture.cluster.set_ready(4, rng.bool());
        fixture.cluster.set_version(4, StepKind::Talos, Version::new(1, 9, 0));
        fixture.now += TimeDelta::hours(rng.i64(0..500));
        let mut seen = BTreeMap::new();
        for (node, inputs) in inputs.into_iter().enumerate() {
            fixture.node = node;
            let value = plainly(&expression, &fixture);
            if let Some(earlier) = seen.insert(inputs, value.clone()) {
                assert_eq!(earlier, value, "seed {seed}: {source}");
                pairs += 1;
            }
        }
    }
    assert!(pairs > 600, "{pairs}");
}

#[test]
fn a_batch_gives_each_step_the_value_that_it_has_alone() {
    const SIZE: usize = 40;
    let mut shared = 0;
    for seed in 0..20 {
        let rng = &mut Rng::with_seed(seed);
        let fixture = with_variables(Fixture::of((0..SIZE).map(|number| node(rng, number)).collect()));
        let steps: Vec<_> = fixture
            .cluster
            .nodes()
            .iter()
            .rev()
            .map(|node| Step { to: node.talos.clone(), ..fixture.step.clone() })
            .collect();
        let bindings =
            |at: usize| Bindings { node: Some(fixture.cluster.node(at)), step: Some(&steps[at]), ..fixture.bindings() };
        let conditions: Vec<_> = (0..25).map(|_| fixture.compile(&write(rng, "$B", 2, false))).collect();
        let question = |condition| BatchCondition { condition, wanted: (0..SIZE).map(|_| rng.u8(..5) > 0).collect() };
        let questions: Vec<_> = conditions.iter().map(question).collect();
        let evaluations = std::cell::RefCell::new(vec![0; questions.len()]);
        let answers = test_all(&questions, SIZE, |place, at| {
            evaluations.borrow_mut()[place] += 1;
            bindings(at)
        });
        for (BatchCondition { condition, wanted }, answers) in questions.iter().zip(answers) {
            let alone = |at| condition.checked.program().run(Activation::of(&bindings(at)), plain::boolean);
            let is_kept = |outcome: &Result<_, _>| matches!(outcome, Ok(_) | Err(EvalError::Absent { .. }));
            let expected: Vec<_> = (0..SIZE).map(|at| Some(alone(at)).filter(|it| wanted[at] && is_kept(it))).collect();
            let given = answers.by_step.iter().map(|answer| match *answer {
                Answer::None => None,
                Answer::Is(holds) => Some(Ok(holds)),
                Answer::Absent(place) => Some(Err(answers.absent[usize::from(place)].clone())),
            });
            assert_eq!(Vec::from_iter(given), expected, "seed {seed}: {}", condition.source());
        }
        shared += evaluations.borrow().iter().filter(|&&count| count < SIZE / 2).count();
    }
    assert!(shared > 100, "{shared}");
}

#[test]
fn a_value_that_outlasts_a_kind_of_step_is_not_changed_by_one() {
    let (mut lasting, mut changed) = (0, 0);
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let mut fixture = Fixture::new().with("gpu", "cluster.size > 2").with("others", "nodes");
        let span = rng.choice(["talos", "apiServer", "kubelet"]).unwrap();
        let source = write(rng, &format!("[cluster.{span}.oldest.minor, $I]"), 1, false);
        let (expression, kind) = (fixture.compile(&source), rng.choice(StepKind::ALL).unwrap());
        let before = plainly(&expression, &fixture);
        fixture.cluster.set_version(0, kind, Version::new(1, 2, 0));
        fixture.cluster.set_ready(0, false);
        fixture.now += TimeDelta::minutes(rng.i64(1..30_000));
        let is_same = plainly(&expression, &fixture) == before;
        assert!(is_same || !expression.outlasts(kind), "seed {seed}: {source}");
        lasting += usize::from(expression.outlasts(kind));
        changed += usize::from(!is_same);
    }
    assert!(lasting > 30 && changed > 30, "{lasting}, {changed}");
}

#[test]
fn a_value_is_steady_for_as_long_as_is_promised() {
    let mut leaps = 0;
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let mut fixture = cluster(rng);
        let template = ["$B", "$I", "$T < $T || $B", "$T - $T >= duration('30h') ? $I : $I"][seed as usize % 4];
        let source = write(rng, template, 2, false);
        let expression = fixture.compile(&source);
        // From leap to leap, across Havana's change of clocks at midnight.
        for _ in 0..8 {
            let (value, steady) = (plainly(&expression, &fixture), expression.steady_for(&fixture.bindings(), &mut 0));
            let (start, seconds) = (fixture.now, steady.num_seconds().min(90 * 86_400));
            leaps += usize::from((61..90 * 86_400).contains(&seconds));
            for later in [rng.i64(0..seconds.max(1)), (seconds - 1).max(0)] {
                fixture.now = start + TimeDelta::seconds(later);
                assert_eq!(plainly(&expression, &fixture), value, "seed {seed} at {start}: {source}");
            }
            fixture.now = start + TimeDelta::seconds(seconds.max(60));
        }
    }
    assert!(leaps > 400, "{leaps}");
}

#[test]
fn a_wait_for_a_date_takes_one_leap() {
    let fixture = Fixture::new();
    let steady = |source| fixture.compile(source).steady_for(&fixture.bindings(), &mut 0);
    assert_eq!(steady("now > timestamp('2026-10-07T23:30:00Z') && now.getMinutes() < 9"), TimeDelta::days(214));
    assert_eq!(steady("now.getMonth('Europe/Berlin') > 9"), TimeDelta::minutes(23 * 60 + 30));
    assert_eq!(steady("now < timestamp('2026-01-01T00:00:00Z')"), TimeDelta::MAX);
}

#[test]
fn a_pinned_condition_is_false_for_other_values() {
    let mut excluded = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let fixture = cluster(rng);
        let templates = ["$B && $S == 'a'", "'b' == $S || $S in ['a', 'c']", "$S in ['b'] && $B || $S == 'a'"];
        let source = write(rng, templates[seed as usize % 3], 1, false);
        let (expression, bindings) = (fixture.compile(&source), fixture.bindings());
        if expression.pins().iter().any(|pin| pin.read(&bindings).is_some_and(|value| !pin.values.contains(&value))) {
            assert_eq!(plainly(&expression, &fixture), Some(json!(false)), "seed {seed}: {source}");
            excluded += 1;
        }
    }
    assert!(excluded > 30, "{excluded}");
}

#[test]
fn the_fast_path_equals_plain_evaluation() {
    let (mut asked, mut answered) = (0, 0);
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let mut fixture = cluster(rng);
        let source = write(rng, ["$B", "$L.all(n, $C)", "$L.filter(n, $C).size()", "$I"][seed as usize % 4], 3, false);
        let expression = fixture.compile(&source);
        let (mut earlier, meter) = (fixture.cluster.clone(), Meter::new(5, 0));
        for _ in 0..20 {
            fixture.node = rng.usize(..5);
            fixture.now += TimeDelta::minutes(rng.i64(..).rem_euclid(30_000));
            match rng.u8(..8) {
                0 => std::mem::swap(&mut fixture.cluster, &mut earlier),
                1 => earlier = fixture.cluster.clone(),
                2 => fixture.cluster.set_version(rng.usize(..5), StepKind::Talos, Version::new(1, rng.u32(11..14), 0)),
                _ => (0..rng.u8(..6)).for_each(|_| fixture.cluster.set_ready(rng.usize(..5), rng.bool())),
            }
            let bindings = Bindings { meter: Some(&meter), ..fixture.bindings() };
            let activation = Activation::of(&bindings);
            asked += 1;
            if let Some(quick) = fast::evaluate(&expression.checked.term, activation) {
                let quick = quick.and_then(|value| plain::convert(value, plain::json));
                assert_eq!(quick, expression.checked.program().run(activation, plain::json), "seed {seed}: {source}");
                answered += 1;
            }
        }
    }
    assert!(answered * 2 > asked, "{answered} of {asked}");
}

#[test]
fn a_record_from_a_list_names_its_node_in_an_unknown_fact() {
    let member = |name| json!({"name": name, "role": "ControlPlane", "etcd": {"healthy": {"unknown": "silent"}}});
    let fixture = Fixture::of(json!([member("a"), member("b")]));
    let etcd = fixture.json("nodes[0].etcd").unwrap();
    assert_eq!(etcd["healthy"], json!({"unknown": "a: silent"}));
    assert_eq!(fixture.json("nodes[0]").unwrap()["etcd"], etcd);
}

#[test]
fn common_rules_take_the_fast_path() {
    let fixture = Fixture::new();
    for source in [
        r#"node.labels["pool"] != "a" || node.role == "ControlPlane" || node.talos >= "v1.12.2""#,
        r#"node.kubelet.minorsBehind(cluster.apiServer.oldest) <= 1 || !node.name.matches("^node-0[0-9]00$")"#,
        r#"node.ready && !(node.labels["pool"] in ["a", "b"]) && step.from.minor == step.to.minor"#,
        "nodes.filter(n, n.zone == node.zone && !n.ready).size() < 2",
        r#"now.getHours("Europe/Berlin") < 6 && now > timestamp("2026-01-01T00:00:00Z")"#,
        "step.image.contains('/' + node.platform) == node.secureBoot",
        "resources.ceph.all(c, c.status.ceph.health == 'HEALTH_OK')",
    ] {
        assert!(
            fast::evaluate(&fixture.compile(source).checked.term, Activation::of(&fixture.bindings())).is_some(),
            "{source}"
        );
    }
}

#[test]
fn a_value_stays_while_what_it_reads_of_other_nodes_does() {
    let (mut stayed, mut changed) = (0, 0);
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let mut fixture = with_variables(Fixture::of((0..6).map(|number| node(rng, number)).collect()));
        let source = write(rng, "$B", 2, false);
        let expression = fixture.compile(&source);
        let look = |fixture: &Fixture| {
            let bindings = fixture.bindings();
            (InputFingerprint::of_others(&expression, &bindings), expression.test(&bindings).ok())
        };
        for other in (2..6).filter(|_| expression.reads().other_nodes) {
            let (read, value) = look(&fixture);
            fixture.cluster.set_ready(other, rng.bool());
            fixture.cluster.set_version(other, StepKind::Talos, Version::new(1, rng.u32(10..14), 2));
            fixture.cluster.set_booted(other, fixture.now, Some("a"));
            let (read_after, value_after) = look(&fixture);
            let is_same = read.is_some() && read == read_after;
            assert!(!is_same || value == value_after, "seed {seed}: {source}");
            (stayed, changed) = (stayed + usize::from(is_same), changed + usize::from(value != value_after));
        }
    }
    assert!(stayed > 100 && changed > 10, "{stayed} {changed}");
}

#[test]
fn a_scan_of_the_own_rack_costs_what_the_rack_does() {
    let cost = |size: usize| {
        let node =
            |number: usize| json!({"name": format!("n-{number}"), "labels": {"rack": (number / 10).to_string()}});
        let mut fixture = Fixture::of((0..size).map(node).collect());
        let expression = fixture.compile("nodes.all(n, n.labels.rack != node.labels.rack || n.ready)");
        let meter = Meter::new(size, 0);
        for id in 0..size {
            fixture.node = id;
            for ready in [false, true] {
                fixture.cluster.set_ready(id, ready);
                assert_eq!(expression.test(&Bindings { meter: Some(&meter), ..fixture.bindings() }), Ok(ready));
            }
        }
        meter.spent()
    };
    assert!(cost(1000) <= 11 * cost(100));
}
