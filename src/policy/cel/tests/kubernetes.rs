//! What is ours in Kubernetes' libraries: types, limits and how values are shown. `tests/cluster/cel.rs` has their results.

use super::*;

#[test]
fn they_work_on_facts_and_beside_versions() {
    Fixture::new().holds(&[
        r#"quantity(string(node.object.status.pods)).add(2).isGreaterThan(quantity("0.1k"))"#,
        r#"dyn(quantity("1")).isLessThan(dyn(quantity("2"))) && dyn(node.talos).isLessThan(dyn(step.to))"#,
        r#"["10.0.0.1"].all(ip, cidr("10.0.0.0/8").containsIP(ip) && ip.startsWith("10."))"#,
        r#"quantity("1k") in [quantity("1"), quantity("1000")] && quantity("-1").sign() == -1"#,
        r#"type(ip("::1")) != type(cidr("::1/128")) && dyn(ip("::1")) != null"#,
    ]);
}

#[test]
fn values_are_shown_as_text_without_a_password() {
    let source =
        r#"[dyn(quantity("-1.5Ki")), quantity("5m"), url("HTTPS://me:secret@a.example/b c?d#e"), cidr("10.0.0.1/8")]"#;
    assert_eq!(Fixture::new().json(source), Ok(json!(["-1536", "0.005", "https://a.example/b%20c?d#e", "10.0.0.1/8"])));
}

#[test]
fn mistakes_are_found_on_loading() {
    for (source, expected) in [
        (r#"quantity("1GB")"#, "`1GB` is not a quantity"),
        (r#"cidr("10.0.0.0")"#, "is not a CIDR"),
        (r#"url("example.com")"#, "neither an absolute URL"),
        (r#"quantity("1") == "1""#, "cannot compare quantity with string"),
        (r#"quantity("1") < quantity("2")"#, "cannot order values of type quantity"),
        (r#"ip("::1").getHost()"#, "`ip.getHost()` is not defined"),
    ] {
        let problems = Scope::default().compile(source, ExprSite::Unrestricted, Expect::Any).unwrap_err();
        assert!(problems[0].message.contains(expected), "{source}: {problems:?}");
    }
}

#[test]
fn what_cannot_be_told_is_an_error_and_work_is_paid_for() {
    for (source, expected) in [
        (r#"quantity("1") != dyn("1")"#, "cannot compare quantity with string"),
        (r#"isQuantity("1e999999999")"#, "may have 100 digits"),
        (r#"isIP(node.object.status.pods)"#, "expected string"),
        (r#"cel.bind(q, quantity("1"), lists.range(200000).all(i, q.add(q).sign() == 1))"#, "cost limit"),
    ] {
        let error = Fixture::new().error(source);
        assert!(error.contains(expected), "{source}: {error}");
    }
}
