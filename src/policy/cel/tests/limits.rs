use super::*;

fn fleet(size: usize) -> Fixture {
    Fixture::of((0..size).map(|number| json!({"name": format!("n-{number}")})).collect())
}

#[test]
fn nothing_absorbs_the_cost_limit() {
    let source = "lists.range(3000).all(a, lists.range(9000000).all(b, true)) || true";
    assert!(Fixture::new().error(source).contains("cost limit"));
    let inner = ["b.ready"; 200].join(" || ");
    assert!(fleet(200).error(&format!("nodes.all(a, nodes.exists(b, {inner})) || true")).contains("cost limit"));
}

#[test]
fn growth_is_paid_for() {
    let mut fixture = Fixture::new().with("v0", &format!("'{}'", "x".repeat(10_000)));
    for number in 1..=15 {
        fixture = fixture.with(&format!("v{number}"), &format!("vars.v{0} + vars.v{0}", number - 1));
    }
    for source in [
        "size(vars.v15)",
        "vars.v2.replace('x', vars.v2)",
        "lists.range(20000).map(i, '').join(vars.v0)",
        "cel.bind(big, [vars.v8], lists.range(100).map(i, big))",
    ] {
        assert!(fixture.error(source).contains("cost limit"), "{source}");
    }
}

#[test]
fn a_few_scans_of_a_large_cluster_fit() {
    let scan = "nodes.filter(n, n.zone == node.zone && !n.ready).size() < 2";
    let fixture = fleet(500);
    assert_eq!(
        fixture.compile(scan).checked.program().run(Activation::of(&fixture.bindings()), plain::boolean),
        Ok(true)
    );
    assert!(plain::last_cost() * (50_000 / 500) * 5 < COST_LIMIT, "{}", plain::last_cost());
}

/// The deepest that compiles must evaluate, with an absent fact at the bottom, on a small stack.
#[test]
fn nesting_is_refused_before_the_stack_overflows() {
    let shapes = [
        ("(", ")"),
        ("", " + 'a'"),
        ("", ".trim()"),
        ("", ".reverse()"),
        ("[", "]"),
        ("{1: ", "}"),
        ("dyn(", ")"),
        ("true ? (", ") : ''"),
        ("false ? '' : ", ""),
        ("[1].map(x, ", ")"),
        ("[1].transformMap(k, v, true, ", ")"),
        ("cel.bind(x, 1, ", ")"),
        ("optional.none().orValue(", ")"),
    ];
    let test = move || {
        let fixture = Fixture::new();
        for (before, after) in shapes {
            let nested = |depth| format!("{}node.platform{}", before.repeat(depth), after.repeat(depth));
            let compile = |depth| fixture.scope.compile(&nested(depth), ExprSite::Unrestricted, Expect::Any);
            let deepest = (0..=MAX_DEPTH).collect::<Vec<_>>().partition_point(|&depth| compile(depth).is_ok()) - 1;
            assert!(deepest >= 12, "{before}{after}");
            assert!(matches!(fixture.json(&nested(deepest)), Err(EvalError::Absent { .. })), "{before}{after}");
            assert!(compile(500).unwrap_err()[0].message.contains("nests deeper"), "{before}{after}");
            assert!(compile(MAX_LENGTH).unwrap_err()[0].message.contains("bytes"));
        }
        let mut chained = Fixture::new().with("v", "node.platform");
        while chained.scope.compile("vars.v", ExprSite::Unrestricted, Expect::Any).is_ok() {
            assert!(matches!(chained.json("vars.v"), Err(EvalError::Absent { .. })));
            chained = chained.with("v", "vars.v");
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(test).unwrap().join().unwrap();
}

/// `node.annotations.text`, and `node.object.text` for a dynamic one.
fn with_text(text: &str) -> Fixture {
    let node = |name| json!({"name": name, "annotations": {"text": text}, "object": {"text": text}});
    Fixture::of(json!([node("a"), node("b")]))
}

/// What a plan pays for one evaluation, with the shortcuts and without.
fn costs(fixture: &Fixture, source: &str) -> [usize; 2] {
    let expression = fixture.compile(source);
    [false, true].map(|plainly| {
        let meter = Meter::new(2, 0);
        let bindings = Bindings { meter: Some(&meter), ..fixture.bindings() };
        let value = match plainly {
            true => expression.checked.program().run(Activation::of(&bindings), plain::json),
            false => expression.json(&bindings),
        };
        assert!(value.is_ok(), "{source}: {value:?}");
        meter.spent()
    })
}

#[test]
fn a_search_pays_for_reading_ahead() {
    let cost = |pattern: &str, text: String| {
        costs(&with_text(&text), &format!("size(node.annotations.text.findAll(r'{pattern}'))"))[1]
    };
    let quadratic = |length| cost(".*[^A-Z]|[A-Z]", "A".repeat(length));
    assert!(quadratic(2000) > 2000 * 2000 / 2 / BYTES_PER_UNIT, "{}", quadratic(2000));
    assert!(cost(r".*\b!|\w", "é".repeat(500)) > 500 * 1000 / 2 / BYTES_PER_UNIT);
    let linear = cost("[0-9]+", "1234 ".repeat(8000));
    assert!(linear < 8000 * 10, "{linear}");
}

#[test]
fn a_search_pays_for_the_states_that_it_needs() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..4000).map(|_| if random.bool() { 'a' } else { 'b' }).collect();
    let source = "node.annotations.text.matches('a[ab]{14}c')";
    let (hard, easy) = (costs(&with_text(&noise), source), costs(&with_text(&"b".repeat(4000)), source));
    assert!(hard.iter().all(|&cost| cost > 100_000) && easy.iter().all(|&cost| cost < 3000), "{hard:?} {easy:?}");
}

#[test]
fn counted_searches_find_what_the_regex_crate_does() {
    let patterns =
        [r"a*", r"\b\w+\b", r"(?m)^b|a$", r"(a|ab)(é|b)?", r"", r".*?é", r"(?i)É[ab]{1,9}", r"\B", r"a[ab]{20}é"];
    let scope = Scope::default();
    for seed in 0..20 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let letters = &['a', 'b', ' ', '\n', 'é'][..random.usize(2..=5)];
        let text: String = (0..random.usize(..1500)).map(|_| letters[random.usize(..letters.len())]).collect();
        for source in patterns {
            let (ours, theirs) = (scope.patterns.get(source).unwrap(), regex::Regex::new(source).unwrap());
            let free = |_| Ok::<_, ()>(());
            let expected: Vec<_> = theirs.find_iter(&text).map(|found| Ok(found.as_str())).collect();
            assert_eq!(ours.find_all(&text, free).collect::<Vec<_>>(), expected, "seed {seed}: {source}");
            assert_eq!(ours.is_match(&text, free), Ok(!expected.is_empty()), "seed {seed}: {source}");
        }
    }
}

#[test]
fn whatever_reads_a_long_value_pays_for_it() {
    const LENGTH: usize = 80_000;
    let fixture = with_text(&"1".repeat(LENGTH));
    for source in [
        "node.annotations.text == node.annotations.text",
        "node.annotations.text <= node.annotations.text",
        "node.annotations.text in [node.annotations.text]",
        "node.annotations.text in node.labels",
        "node.labels[?node.annotations.text].hasValue()",
        "node.annotations.text in {'a': 1}",
        "size(node.object.text)",
        "dyn(1) == node.object.text",
        "dyn(1) < node.object.text || true",
        "dyn(1) + node.object.text == 1 || true",
        "timestamp(node.annotations.text) < now || true",
    ] {
        let costs = costs(&fixture, source);
        assert!(costs.iter().all(|&cost| cost >= LENGTH / BYTES_PER_UNIT), "{source}: {costs:?}");
    }
    let ten_times = |value: &str, test: &str| {
        let cost = |rounds| costs(&fixture, &format!("cel.bind(x, {value}, lists.range({rounds}).all(i, {test}))"))[1];
        assert!(cost(10) - cost(0) >= 10 * LENGTH / BYTES_PER_UNIT, "{test}");
    };
    let version = "semver('1.0.0-' + node.annotations.text)";
    ["x <= x", "string(x) != ''", "x.satisfies('>0.1')"].iter().for_each(|test| ten_times(version, test));
    ten_times("lists.range(5000)", "catalog.talosFor(dyn(x)) == '' || true");
    ten_times("lists.range(5000).transformMap(k, v, v)", "x.exists(k, true)");
}

#[test]
fn a_list_where_a_number_belongs_is_not_copied_into_the_error() {
    let fixture = Fixture::new();
    for source in ["1 - dyn(nodes)", "-dyn(nodes)", "{dyn(node): 1}"] {
        assert!(fixture.error(source).contains("cannot be a key, or be used in arithmetic"), "{source}");
    }
    assert!(fixture.error("1 + dyn(nodes)").contains("not defined for int and list"));
    fixture.holds(&["dyn(1) != dyn(nodes)", "dyn(1) != dyn(optional.of(1))"]);
}

#[test]
fn compiling_patterns_is_paid_for() {
    let folded = |count| format!("node.name.matches(r'(?i){}')", r"\pN{0}".repeat(count));
    let compile = |scope: &Scope, source: &str| scope.compile(source, ExprSite::Unrestricted, Expect::Bool);
    let first = Scope::default();
    assert!(compile(&first, &folded(72)).unwrap_err()[0].message.contains("leave out (?i)"));
    let refusal = (0..10).find_map(|document| Some((document, compile(&first.sibling(), &folded(70)).err()?)));
    let (document, problems) = refusal.unwrap();
    assert!(document == 6 && problems[0].message.contains("in all documents"), "{document}: {problems:?}");
}

#[test]
fn a_plan_pays_once_for_a_computed_pattern_whatever_came_before() {
    let fixture = Fixture::new();
    let expression = fixture.compile("node.name.matches('^' + step.upgrade) || node.name.matches(node.zone + '$')");
    let plan = || {
        let meter = Meter::new(3, 0);
        [(); 2].map(|()| {
            let before = meter.spent();
            assert_eq!(expression.test(&Bindings { meter: Some(&meter), ..fixture.bindings() }), Ok(false));
            meter.spent() - before
        })
    };
    let [first, second] = plan();
    assert!(first > 4000 && second < 200, "{first}, {second}");
    assert_eq!(plan(), [first, second]);
}

/// How many nodes the expression has a value for, and why it has none for the next.
fn ask_of_each(fixture: &Fixture, expression: &Expression, meter: &Meter) -> (usize, String) {
    let outcomes = fixture.cluster.nodes().iter().map(|node| {
        expression.test(&Bindings { node: Some(node), meter: Some(meter), ..fixture.bindings() }).map(drop)
    });
    let (values, failures): (Vec<_>, Vec<_>) = outcomes.partition(Result::is_ok);
    (values.len(), failures.into_iter().find_map(Result::err).map(|it| it.to_string()).unwrap_or_default())
}

#[test]
fn nested_scans_end_at_the_limit_of_one_expression() {
    let fixture = fleet(100);
    for condition in ["a.name != b.name + node.name", "a.name != node.name || b.ready"] {
        let nested = fixture.compile(&format!("nodes.all(a, nodes.all(b, {condition}))"));
        let (single, meter) = (fixture.compile("nodes.all(n, n.ready)"), scaled_down(100, 500));
        let (values, failure) = ask_of_each(&fixture, &nested, &meter);
        assert!(
            (1..5).contains(&values) && failure.contains("cost limit of 240000 operations in one plan"),
            "{failure}"
        );
        assert_eq!(ask_of_each(&fixture, &single, &meter), (100, String::new()));
    }
}

#[test]
fn expressions_that_each_stay_under_their_limit_end_at_that_of_the_plan() {
    let fixture = fleet(100);
    let rules: Vec<_> =
        (0..50).map(|n| fixture.compile(&format!("nodes.all(n, n.name != node.name + '{n}')"))).collect();
    let meter = scaled_down(100, 1000);
    let outcomes: Vec<_> = rules.iter().map(|rule| ask_of_each(&fixture, rule, &meter)).collect();
    assert_eq!((outcomes[0].0, outcomes[49].0), (100, 0));
    assert!(outcomes[49].1.contains("together are over") && outcomes[49].1.contains("`nodes.all(n, n.name"));
    assert!(meter.spent() < 320_000, "{}", meter.spent());
}

#[test]
fn kept_answers_cost_a_plan_nothing() {
    let mut fixture = fleet(5000);
    let (scan, meter) =
        (fixture.compile("size(nodes.filter(n, n.zone == node.zone && !n.ready)) < 2"), Meter::new(5000, 0));
    for node in 0..5000 {
        fixture.node = node;
        fixture.cluster.set_ready(node, false);
        assert_eq!(scan.test(&Bindings { meter: Some(&meter), ..fixture.bindings() }), Ok(true));
        fixture.cluster.set_ready(node, true);
    }
    assert!(meter.spent() < 5000 * 100, "{}", meter.spent());
}

#[test]
fn the_work_of_other_threads_counts_and_that_of_explaining_does_not() {
    let (fixture, meter) = (fleet(20), scaled_down(20, 1500));
    let nested = fixture.compile("nodes.all(a, nodes.all(b, a.name != node.name || b.ready))");
    nested.explain(&Bindings { meter: Some(&meter), ..fixture.bindings() });
    assert_eq!(meter.spent(), 0);
    let forks = [meter.fork(), meter.fork()];
    assert!(forks.iter().all(|fork| ask_of_each(&fixture, &nested, fork).0 == 20));
    let spent = forks[0].spent() + forks[1].spent();
    meter.join(forks);
    assert!(meter.spent() == spent && nested.refusal(&meter).is_some(), "{spent}");
}

/// A meter with limits so low that a test meets them at once.
fn scaled_down(nodes: usize, divisor: usize) -> Meter {
    let meter::CostLimits { plan, one_loop, expression } = meter::CostLimits::new(nodes, 0);
    Meter::with(meter::CostLimits { plan: plan / divisor, one_loop, expression: expression / divisor })
}
