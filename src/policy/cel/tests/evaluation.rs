use super::*;

#[test]
fn reads_the_facts() {
    Fixture::new().holds(&[
        r#"node.name == "w-1" && node.role == "Worker" && node.zone == "a" && node.ready && !node.cordoned"#,
        r#"step.kind == "Talos" && step.reboots && step.duration == duration("10m") && step.upgrade == "talos""#,
        r#"cluster.size == 3 && cluster.unavailable == 1 && cluster.controlPlanes.map(n, n.name) == ["cp-1"]"#,
        r#"cluster.kubelet.oldest == "1.32.0" && cluster.talos.newest.prerelease == "rc.1""#,
        "!has(node.etcd) && !has(node.apiServer) && !has(nodes[0].apiServerReady) && nodes[0].etcd.leader",
        r#"node.object.spec.taints.exists(t, t.key == "gpu") && type(node.object.status.pods) == int"#,
        r#"node.object.spec == {"taints": [{"key": "gpu"}]} && [{"key": "gpu"}] == node.object.spec.taints"#,
        r#"resources.ceph.all(c, c.status.ceph.health == "HEALTH_OK") && has(resources.ceph)"#,
        r#"now.getHours() == 23 && now.getDayOfWeek("Europe/Berlin") == 0 && now.getHours("-02:00") == 21"#,
        "node in nodes && nodes.filter(n, n != node).size() == 2",
    ]);
}

#[test]
fn versions_compare_as_versions_on_either_side() {
    let fixture = Fixture::new();
    fixture.holds(&[
        r#"step.to == "1.12.6" && "1.12.6" == step.to && "v1.9.0" < step.to && step.to >= "1.12.6-rc.1""#,
        r#"step.to in ["v1.12.5", "1.12.6"] && "1.12.6" in [step.to] && [step.to] == ["1.12.6"]"#,
        r#"node.talos == node.labels["pin"] && node.labels["pin"] == dyn(node.talos) && node.labels.pin < step.to"#,
        r#"node.kubelet.minorsBehind("1.34.0") == 2 && step.target.minorsBehind(step.to) == -1"#,
        r#"string(step.to) == "v1.12.6" && step.to.minor() == 12 && step.to.patch == 6 && dyn(step.to).major == 1"#,
        r#"step.to.isLessThan(semver("1.12.10")) && step.to.isGreaterThan(step.from)"#,
        "step.to.compareTo(step.to) == 0",
        r#"isSemver("1.2.3") && !isSemver("1.2") && semver("v1.02", true) == "1.2.0""#,
        r#"[semver("1.10.0"), semver("1.9.0")].min() == "1.9.0" && nodes.map(n, n.kubelet).sort()[0].minor == 32"#,
        r#""to %s".format([step.to]) == "to v1.12.6" && sets.contains(["1.12.6"], [step.to])"#,
    ]);
    for source in ["step.to == node.labels.pool", "node.labels.pool != step.to", "step.to in [node.labels.pool]"] {
        assert!(fixture.error(source).contains("`gpu` is not a full version"));
    }
    assert!(fixture.error("step.to in dyn(node.labels)").contains("string()"));
    assert!(fixture.error("step.to == node.object.status.pods").contains("expected version"));
}

#[test]
fn a_pre_release_does_not_slip_past_a_range() {
    let fixture = Fixture::new();
    fixture.holds(&[
        r#"step.to.satisfies(">=1.11, <1.13") && step.to.satisfies("<=1.12") && !step.to.satisfies(">1.12")"#,
        r#"!nodes[2].talos.satisfies("<1.13") && nodes[2].talos.satisfies("1.13")"#,
        r#"!nodes[2].talos.satisfies("<1.13.0-0") && !nodes[2].talos.satisfies("<1.13.0, <1.12")"#,
    ]);
    for range in ["<1.13.0", ">=1.13.0", "!=1.13.0"] {
        assert!(fixture.error(&format!("nodes[2].talos.satisfies('{range}')")).contains("v1.13.0-0"));
    }
}

#[test]
fn nothing_hides_an_unknown_or_absent_fact() {
    let fixture = Fixture::new();
    let unknown = EvalError::Unknown { fact: "node.schematic".to_owned(), cause: "denied".to_owned() };
    for (field, failure) in [("schematic", unknown), ("platform", EvalError::Absent { fact: "node.platform".into() })] {
        for form in [
            "has(node.F)",
            "node.?F.orValue('') == ''",
            "node[?'F'].hasValue()",
            "optional.of(node).F.hasValue()",
            "has(optional.of(node).F)",
            "dyn(node).?F.hasValue()",
            "{'n': node}.?n.F.orValue('')",
            "node.labels[?node.F].hasValue()",
            "'x' != node.F",
            "node.F in []",
            "[node.F] == []",
            "[?node.?F]",
            "{'a': node.F}",
        ] {
            assert_eq!(fixture.json(&form.replace('F', field)), Err(failure.clone()), "{form}");
        }
    }
    assert!(matches!(fixture.json("has(resources.forbidden)"), Err(EvalError::Unknown { .. })));
    assert!(matches!(fixture.json("resources.?skipped.orValue([])"), Err(EvalError::Absent { .. })));
    assert!(matches!(fixture.json("step == step"), Err(EvalError::Absent { .. })));
    let node = fixture.json("node").unwrap();
    assert_eq!((&node["schematic"], &node["platform"]), (&json!({"unknown": "denied"}), &json!({"absent": true})));
}

#[test]
fn logic_absorbs_what_it_does_not_need() {
    Fixture::new().with("broken", "1 / 0").holds(&[
        "!(node.schematic == '' && false) && (node.platform == '' || true)",
        "nodes.exists(n, n.schematic == '' || n.name == 'w-2')",
        "node.labels[?'rack'].orValue('none') == 'none' && node.labels[?'pool'].orValue(node.schematic) == 'gpu'",
        "true || vars.broken == 1",
    ]);
}

#[test]
fn a_real_failure_wins_over_an_absent_fact() {
    let fixture = Fixture::new().with("absent", "node.platform");
    for (absent, real) in [("node.platform", "node.schematic"), ("vars.absent", "node.labels['rack']")] {
        for form in [
            "$1 == $2",
            "$1 == '' && $2 == ''",
            "$1 == '' || $2 == ''",
            "$1.contains($2)",
            "size([$1, $2]) > 0",
            "{'a': $1, 'b': $2}",
            "[1, 2].all(i, (i == 1 ? $1 : $2) == '')",
            "[1, 2].filter(i, (i == 1 ? $1 : $2) == '')",
            "[1, 2].map(i, i == 1 ? $1 : $2)",
            "cel.bind(x, 1, $1 + $2)",
        ] {
            for (first, second) in [(absent, real), (real, absent)] {
                let source = form.replace("$1", first).replace("$2", second);
                assert_eq!(fixture.json(&source), fixture.json(real), "{source}");
            }
        }
    }
    let absorbed = "(node.schematic == '' || true) && node.platform == ''";
    assert!(matches!(fixture.json(absorbed), Err(EvalError::Absent { .. })));
}

#[test]
fn failures_are_worded_for_people() {
    let fixture = Fixture::new();
    assert_eq!(
        fixture.error("node.labels['rack'] == 'a'"),
        r#"`node.labels` has no key "rack"; where it may be missing, write `node.labels[?"rack"].orValue("")`"#
    );
    assert_eq!(fixture.error("node.etcd.healthy"), r#"`node` has no "etcd"; test for it with has()"#);
    assert_eq!(fixture.error("nodes[3]"), "`nodes` has no index 3");
    assert_eq!(fixture.error("node.object.status.pods > 'a'"), "cannot order int and string");
    assert_eq!(fixture.error("node.object.spec && true"), "expected bool, but the value has type map");
    let peer = fixture.json("nodes.all(n, n.schematic == '')");
    assert_eq!(peer, Err(EvalError::Unknown { fact: "node.schematic".into(), cause: "w-1: denied".into() }));
    let unbound = Bindings { node: None, ..fixture.bindings() };
    assert_eq!(fixture.compile("node.ready").test(&unbound), Err(EvalError::Error("`node` has no value here".into())));
}

#[test]
fn maps_iterate_in_sorted_order() {
    Fixture::new().holds(&[
        "node.labels.map(k, k) == ['pin', 'pool', 'topology.kubernetes.io/zone']",
        "{'e': 1, 'b': 1, 'd': 1, 'a': 1, 'c': 1, 'f': 1}.map(k, k).join() == 'abcdef'",
        "{10: 'b', 9: 'a', 11: 'c'}.transformList(k, v, v).join() == 'abc'",
    ]);
}

#[test]
fn has_the_library_of_kubernetes() {
    Fixture::new().holds(&[
        "[1, 2, 3].sum() == 6 && [2, 1].min() == 1 && [1, 2].max() == 2 && [1, 1, 2].isSorted() && ![2, 1].isSorted()",
        "[1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && node.extensions.indexOf('x') == -1",
        "[1, 2, 1].distinct() == [1, 2] && [[1], [2]].flatten().reverse() == [2, 1]",
        "lists.range(3).slice(1, 2) == [1]",
        "nodes.sortBy(n, n.kubelet).first().value().name == 'w-1' && nodes.reverse().last().value() == nodes[0]",
        "sets.equivalent([1, 1], [1]) && sets.intersects(node.extensions, ['zfs']) && !sets.contains([1], [1, 2])",
        "'a1b22'.find('[0-9]+') == '1' && 'a1b22'.findAll('[0-9]+') == ['1', '22']",
        "'a1b2'.findAll('\\\\d', 1) == ['1']",
        "node.name.matches('^' + node.name) && node.extensions + ['x'] == ['zfs', 'x']",
        "node.labels.exists(k, v, k == 'pool' && v == 'gpu') && [5, 6].all(i, v, v == i + 5)",
        "{'a': 1, 'b': 2}.transformMap(k, v, v > 1, v * 2) == {'b': 4} && [1, 2].existsOne(i, v, v == 2)",
        "cel.bind(x, 2, cel.bind(y, x + 1, x * y)) == 6 && [1].all(node, [2].all(node, node == 2))",
        "math.greatest(1, 3, 2) == 3 && math.least([2, 1]) == 1 && math.abs(-1) == 1 && math.ceil(1.5) == 2.0",
        "math.floor(1.5) + math.round(1.5) + math.trunc(1.5) == 4.0 && math.sign(-2) == -1",
        "math.isFinite(1.0) && !math.isNaN(1.0) && math.isInf(1.0 / 0.0)",
        "timestamp('2026-01-01T00:30:00+01:00').getHours() == 23 && {'a-b': 1}.`a-b` == 1",
    ]);
}

#[test]
fn a_duration_is_read_whole() {
    for text in ["1hjunk", "1h30", "1h2d", "1d", "1h.m", "1h1.2.3s", ""] {
        assert!(Fixture::new().error(&format!("duration('{text}' + '')")).contains("is not a duration"), "{text}");
    }
}

#[test]
fn asks_the_catalog() {
    let fixture = Fixture::new();
    let line = fixture.catalog.talos_line("1.12".parse().unwrap()).unwrap();
    let support = json!({"min": format!("v{}.0", line.min), "max": format!("v{}.0", line.max)});
    assert_eq!(fixture.json("catalog.kubernetesFor(step.to)"), Ok(support));
    assert_eq!(fixture.json("catalog.talosFor(catalog.kubernetesFor(step.to).max)"), Ok(json!("1.12")));
    assert_eq!(fixture.json("catalog.talosFor('1.99.0')"), Ok(json!("")));
    let advice = fixture.catalog.talos_line("1.99".parse().unwrap()).unwrap_err().to_string();
    assert_eq!(fixture.json("catalog.kubernetesFor('1.99.0').min"), Err(EvalError::Release(advice)));
}

#[test]
fn a_health_check_sees_the_object_and_its_status() {
    let check = |source, object| {
        Scope::default()
            .compile(source, ExprSite::HealthCheck, Expect::Bool)
            .unwrap()
            .test_object(&Arc::new(object), &Meter::new(0, 1))
    };
    let object = json!({"spec": {"replicas": 3}, "status": {"ready": 3, "conditions": [{"type": "Ready"}]}});
    assert_eq!(check("status.ready == object.spec.replicas && status.ready / 2 == 1", object.clone()), Ok(true));
    assert_eq!(check("status.conditions.filter(c, c.type == 'Ready').all(c, has(c.status))", object), Ok(false));
    assert_eq!(check("!has(status.phase)", json!({})), Ok(true));
    assert_eq!(
        check("status.phase != 'Running'", json!({})),
        Err(EvalError::Error("`status` has no key \"phase\"".into()))
    );
}

#[test]
fn keys_order_as_numbers_do() {
    let fixture = Fixture::new();
    let key = |source| fixture.compile(source).key(&fixture.bindings()).unwrap();
    let rising = ["-1e300", "-2", "-1.5", "0", "0.5", "1u", "9007199254740992", "9007199254740993", "1e300"].map(key);
    assert!(rising.windows(2).all(|pair| pair[0] < pair[1]));
    assert_eq!((key("2"), key("-0.0")), (key("2.0"), key("0u")));
}
