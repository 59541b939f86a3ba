use super::*;

#[test]
fn explains_each_part() {
    let fixture = Fixture::new().with("old", "node.kubelet.minor < 33");
    let source = "vars.old &&\n  (node.labels['pool'] == 'cpu' || nodes.all(n, n.ready)) && node.platform != ''";
    let parts = fixture.compile(source).explain(&fixture.bindings());
    let line = |part: &Subexpression| {
        let value = part.value.clone().unwrap_or_else(|failure| failure.to_string());
        format!("{}{}: {value}", "  ".repeat(part.depth), part.source)
    };
    let expected = [
        "vars.old && (node.labels['pool'] == 'cpu' || nodes.all(n, n.ready)) && node.platform != '': false",
        "  vars.old: true",
        "    node.kubelet.minor < 33: true",
        "      node.kubelet.minor: 32",
        "  node.labels['pool'] == 'cpu' || nodes.all(n, n.ready): false",
        "    node.labels['pool'] == 'cpu': false",
        "      node.labels['pool']: \"gpu\"",
        "    nodes.all(n, n.ready): false",
        "      nodes: [cp-1, w-1, w-2]",
        "  node.platform != '': these facts do not have node.platform",
        "    node.platform: these facts do not have node.platform",
    ];
    assert_eq!(parts.iter().map(line).collect::<Vec<_>>(), expected);
}

#[test]
fn names_the_facts_that_it_saw() {
    let fixture = Fixture::new().with("held", "'hold' in node.labels");
    let source = "node.talos.minor > node.talos.patch && vars.held && node.etcd.leader && size(resources.ceph) > 1";
    let seen = fixture.compile(source).seen(&fixture.bindings());
    let seen: Vec<_> = seen.iter().map(|(fact, value)| format!("{fact} {value}")).collect();
    assert_eq!(
        seen,
        ["node.talos v1.12.2", "node.labels[\"hold\"] missing", "node.etcd missing", "resources.ceph 1 object"]
    );
}

#[test]
fn inputs_differ_only_with_what_is_read() {
    let mut fixture = Fixture::of(json!([
        {"name": "a", "labels": {"pool": "x", "rack": "1"}},
        {"name": "b", "labels": {"pool": "x", "rack": "2"}},
    ]))
    .with("rack", "node.labels.rack");
    let mut same = |source| {
        let expression = fixture.compile(source);
        let [a, b] = [0, 1].map(|node| {
            fixture.node = node;
            InputFingerprint::of([&expression], &fixture.bindings())
        });
        a == b
    };
    assert!(same("node.labels['pool'] == 'x' && now.getHours() < 6 && step.reboots"));
    assert!(same("node.name.startsWith('db') || nodes.all(n, n == node || n.labels.pool != node.labels.pool)"));
    for source in
        ["vars.rack", "node.labels[string(now)]", "[node].all(n, n.name == 'a')", "node.?labels.rack", "dyn(node).name"]
    {
        assert!(!same(source), "{source}");
    }
}

#[test]
fn knows_what_it_reads_through_variables() {
    let fixture = Fixture::new().with("down", "cluster.unavailable").with("hour", "now.getHours()");
    let reads = |source| fixture.compile(source).reads();
    assert!(reads("vars.down").other_nodes && reads("size(nodes)").other_nodes && reads("vars.hour").now);
    assert!(!reads("cluster.size").other_nodes && !reads("vars.down").now);
}
