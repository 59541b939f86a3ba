//! Gives the same expressions to talgate and to kube-apiserver, which must fail or succeed alike, with equal values.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Run, Sandbox, wait_until};

/// Inputs are parted by `|`.
const QUANTITIES: &str = "0|1|-1|+1|007|500m|1000m|1.0|1.5|1.5G|1.5Gi|16Gi|99Ti|100Ti|1Pi|8Ei|-8Ei|0.5Ki|1k|1e3|1E3|1E|1e-3|\
    1e+2|1.G|.5|0.9n|1e-12|5u|9E|10E|9223372036854775807|123456789012345678|9999999999999999999999999999999999999G|\
    |.|-|Mi|Ei|e3|1K|1ki|1 |1,3G|1e|1e1.5|1Mi1|1.1.M|Three";
const URLS: &str = "https://example.com|HTTPS://Example.COM:443/a/../b|https://user:pass@example.com:80/p?q=v#f|/path|\
    //host/path|///path|*|mailto:me@example.com?subject=a|https://[::1]:80/|https://[::1]|https://[::1|https://a:b:c/|\
    https://example.com:/|https://example.com#f|https://example.com/a b/é|https://example.com/a%2Fb|\
    https://example.com/a%2Fb c|https://example.com/[a]!|https://example.com/%zz|/a#%zz|https://exa mple.com|\
    https://é.example|https://%41.example|https://%C3%A9.example|https://a@b@c/|https://a b@c/|file:///etc|\
    /?a=1&a=2&b&c=x+y%21&&d=%zz&e=1;f=2|/?|../relative|example.com|:80|1a://b|";
const IPS: &str = "10.0.0.1|0.0.0.0|127.0.0.9|169.254.1.1|224.0.0.1|224.0.1.1|255.255.255.255|::|::1|fe80::1|febf::1|ff02::1|\
    ff12::1|ff05::1|fd00::1|2001:DB8::ABCD|2001:db8:0:0:1:0:0:1|2001:db8:0:1:1:1:1:1|::1.2.3.4|::ffff:1.2.3.4|\
    ::ffff:102:304|fe80::1%eth0|010.0.0.1|10.0.1|10.0.0.256|:::1|00001::|10.0.0.1/8|";
const CIDRS: &str = "10.0.0.0/8|10.1.2.3/16|10.1.2.3/32|0.0.0.0/0|::/0|2001:db8::1/32|10.0.0.0/33|::/129|10.0.0.0/08|\
    10.0.0.0/+8|10.0.0.0|010.0.0.0/8|::ffff:1.2.3.4/120|fe80::1%eth0/64";

/// In each, `@` stands for every one of the inputs.
const FORMS: &[(&str, &[&str])] = &[
    (
        QUANTITIES,
        &[
            "isQuantity(@)",
            "quantity(@).asInteger()",
            "quantity(@).asApproximateFloat()",
            "[sign(quantity(@)), quantity(@).compareTo(quantity('1k')), quantity(@).sub(1).add(quantity('1m')).compareTo(quantity('0'))]",
            "[quantity(@).isInteger(), quantity(@).add(1).isInteger(), quantity(@).sub(quantity('1E')).isInteger(), \
              quantity(@) == quantity('1000'), quantity(@).isLessThan(quantity('1')), quantity(@).isGreaterThan(quantity('1Gi'))]",
        ],
    ),
    (
        URLS,
        &[
            "isURL(@)",
            "[url(@).getScheme(), url(@).getHost(), url(@).getHostname(), url(@).getPort(), url(@).getEscapedPath()]",
            "url(@).getQuery()",
            "url(@) == url('https://example.com')",
        ],
    ),
    (
        IPS,
        &[
            "isIP(@)",
            "[string(ip(@)), string(ip(@).family())]",
            "[ip.isCanonical(@), ip(@).isUnspecified(), ip(@).isLoopback(), ip(@).isLinkLocalMulticast(), \
              ip(@).isLinkLocalUnicast(), ip(@).isGlobalUnicast(), ip(@) == ip('0::1'), cidr('::/0').containsIP(ip(@))]",
            "cidr('10.0.0.0/8').containsIP(@)",
        ],
    ),
    (
        CIDRS,
        &[
            "isCIDR(@)",
            "[string(cidr(@)), string(cidr(@).masked()), string(cidr(@).ip()), string(cidr(@).prefixLength())]",
            "[cidr(@) == cidr(@).masked(), cidr(@).containsIP('10.1.0.1'), cidr(@).containsCIDR(cidr('10.1.0.0/16'))]",
            "cidr('10.1.0.0/16').containsCIDR(@)",
        ],
    ),
];

/// The API server takes no new rule with `sort` and its like before 1.35, and none on a list of strings of unknown length.
const LISTS_AND_SETS: &[&str] = &[
    "[[1, 2, 2].isSorted(), [2.0, 1.5].isSorted(), [1].filter(x, x > 1).isSorted()]",
    "[[1, 2, 3].sum(), [1].filter(x, x > 1).sum(), [3, 1, 2].min(), [3, 1, 2].max()]",
    "[[1.5, 2.25].sum(), [1.5, -2.0].min()]",
    "[duration('1m'), duration('30s')].sum() == duration('90s')",
    "[duration('1m'), duration('30s')].min() == duration('30s')",
    "[1].filter(x, x > 1).min()",
    "[1].filter(x, x > 1).max()",
    "[9223372036854775807, 1].sum()",
    "[[1, 2, 1].indexOf(1), [1, 2, 1].lastIndexOf(1), [1].indexOf(2), [1].lastIndexOf(2)]",
    "[sets.contains([1, 2], [2, 2]), sets.contains([1], [1, 2]), sets.contains([1], [1].filter(x, x > 1))]",
    "[sets.equivalent([1, 2], [2, 1, 1]), sets.equivalent([1], [1, 2]), sets.intersects([1, 2], [2]), sets.intersects([1], [2])]",
    "sets.contains([quantity('1k')], [quantity('1000')])",
];

fn expressions() -> Vec<String> {
    let mut all: Vec<_> = LISTS_AND_SETS.iter().map(|it| it.to_string()).collect();
    for (inputs, forms) in FORMS {
        // Not a literal, so that a wrong one fails when it is evaluated, and not on loading.
        let inputs = inputs.split('|').map(|input| format!("{} + ''", json!(input)));
        all.extend(inputs.flat_map(|input| forms.iter().map(move |form| form.replace('@', &input))));
    }
    all
}

/// True, unless the expression fails.
fn evaluates(expression: &str) -> String {
    format!("size([{expression}]) == 1")
}

/// None for each that fails.
fn ours(sandbox: &Sandbox, expressions: &[String]) -> Vec<Option<Value>> {
    let rules = expressions
        .iter()
        .enumerate()
        .map(|(index, it)| json!({"name": index.to_string(), "require": evaluates(it), "otherwise": "Warn"}));
    let document = |kind, spec| json!({"apiVersion": "talgate.dev/v1alpha1", "kind": kind, "metadata": {"name": "p"}, "spec": spec});
    sandbox.write("policy.json", &document("UpgradePolicy", json!({"rules": rules.collect::<Vec<_>>()})).to_string());
    sandbox.write("upgrade.json", &document("TalosUpgrade", json!({"talos": {"version": "v1.13.2"}})).to_string());
    sandbox.write("node.json", r#"{"nodes": [{"name": "w-1", "talos": "v1.13.1", "kubelet": "v1.34.1"}]}"#);
    let run = |arguments: &[&str]| serde_json::from_str::<Value>(&sandbox.talgate(arguments).ok()).unwrap();
    let plan = run(&["plan", "policy.json", "upgrade.json", "--facts=node.json", "--output=json"]);
    let findings = plan["findings"].as_array().unwrap().iter();
    let failed: BTreeSet<usize> =
        findings.filter_map(|it| it["rule"].as_str()?.strip_prefix("p/")?.parse().ok()).collect();
    let sound = expressions.iter().enumerate().map(|(index, it)| if failed.contains(&index) { "null" } else { it });
    let values = Vec::from_iter(sound)
        .chunks(40)
        .map(|some| run(&["eval", &format!("[{}]", some.join(", "))]))
        .collect::<Vec<_>>();
    let values = values.iter().flat_map(|some| some.as_array().unwrap());
    values.map(|value| Some(value.clone()).filter(|value| !value.is_null())).collect()
}

/// What the API server says of each rule that is false or fails, as the validation rules of a CRD.
fn objections(sandbox: &Sandbox, rules: &[String]) -> Vec<Option<String>> {
    let validations =
        rules.iter().enumerate().map(|(index, rule)| json!({"rule": rule, "message": format!("case {index}")}));
    let schema = json!({"type": "object", "x-kubernetes-validations": validations.collect::<Vec<_>>()});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let spec = json!({"group": "example.com", "scope": "Cluster", "names": {"kind": "Case", "plural": "cases"}, "versions": [version]});
    let create =
        |path, object: Value| sandbox.kubectl(&["create", "--raw", path, "--filename=-"]).feed(&object.to_string());
    let crd = json!({"metadata": {"name": "cases.example.com"}, "spec": spec});
    let created = create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd);
    assert_eq!(created.code, 0, "{}", created.stderr);
    let mut said = String::new();
    wait_until("the rules are asked", || {
        let object = json!({"apiVersion": "example.com/v1", "kind": "Case", "metadata": {"name": "a"}});
        said = create("/apis/example.com/v1/cases", object).stderr;
        said.contains("is invalid")
    });
    let about = |index| said.lines().find(|line| line.ends_with(&format!(": case {index}"))).map(str::to_owned);
    (0..rules.len()).map(about).collect()
}

#[test]
fn kubernetes_libraries_give_what_the_api_server_gives() {
    let sandbox = Sandbox::start("nodes: [{name: cp-1, role: ControlPlane}]");
    let expressions = expressions();
    let values = ours(&sandbox, &expressions);
    let rule = |(it, value): (&String, &Option<Value>)| {
        value.as_ref().map_or_else(|| evaluates(it), |value| format!("{it} == {value}"))
    };
    let rules: Vec<_> = expressions.iter().zip(&values).map(rule).collect();
    let mut differences = Vec::new();
    for ((rule, value), objection) in rules.iter().zip(&values).zip(objections(&sandbox, &rules)) {
        match (value, objection) {
            (Some(_), Some(objection)) => differences.push(format!("{rule}\n    {objection}")),
            (None, None) => differences.push(format!("{rule}\n    fails only in talgate")),
            (Some(_), None) | (None, Some(_)) => {}
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    let failures = values.iter().filter(|value| value.is_none()).count();
    println!("{} expressions, of which {failures} fail in both", values.len());
    assert!(failures > 50 && failures < values.len() / 2, "{failures}");
}
