//! The Helm chart and the manifests that are made from it.

mod image;
mod release;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;
use walkdir::WalkDir;

use self::release::{CHART, REPOSITORY};
pub use self::release::{Release, document};
use crate::support::{Run, Sandbox, tool, wait_until};

const EVERYTHING: &str = "observe=false,webhook.guardTuppr=true,networkPolicy.enabled=true,notifySecret=notify,\
    alertmanagerUrl=http://127.0.0.1:9093,metrics.serviceMonitor.enabled=true,metrics.prometheusRule.enabled=true,\
    metrics.dashboard.enabled=true,networkPolicy.webhookFrom[0].ipBlock.cidr=127.0.0.0/8,podLabels.team=platform,\
    prometheus.url=https://127.0.0.1:9090,prometheus.tenant=a,prometheus.tenantHeader=THANOS-TENANT,\
    prometheus.tokenSecret=token,prometheus.caSecret=ca,clusterName=eu,peers.kubeconfigSecret=peers,peers.reader=true,\
    extraEnv[0].name=TZ,extraEnv[0].value=UTC,extraTolerations[0].operator=Exists";

#[test]
fn the_chart_lints_and_its_schema_rejects_slips() {
    let home = TempDir::new().unwrap();
    let lint = |values: &str| tool("helm", home.path()).args(["lint", "--strict", CHART, "--set", values]).run();
    for values in ["observe=true", "webhook.enabled=false,talos.existingSecret=mine,listenAddress=[::]", EVERYTHING] {
        let output = lint(values);
        assert_eq!(output.code, 0, "{values}\n{}{}", output.stdout, output.stderr);
    }
    let read = |rule: &str| format!("rbac.extraRead[0].apiGroups[0]=apps,rbac.extraRead[0].{rule}");
    assert_eq!(lint(&read("resources[0]=statefulsets")).code, 0);
    let slips =
        ["observ=false".into(), read("resources[0]=secrets"), read("resources[0]=*"), read("resources[0]=pods/exec")];
    for values in slips {
        let output = lint(&values);
        assert!(output.code != 0 && output.stdout.contains("schema"), "{values}\n{}", output.stdout);
    }
    let chart: Value = serde_saphyr::from_str(&fs::read_to_string(format!("{CHART}/Chart.yaml")).unwrap()).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_charts_crds_and_the_plain_manifests_have_not_drifted() {
    let copy = TempDir::new().unwrap();
    let folders = ["charts", "crds", "deploy"];
    tool("cp", Path::new(REPOSITORY)).arg("-R").args(folders).arg(copy.path()).ok();
    tool(copy.path().join("deploy/generate"), copy.path()).ok();
    for root in [copy.path(), Path::new(REPOSITORY)] {
        for entry in folders.iter().flat_map(|folder| WalkDir::new(root.join(folder))).map(Result::unwrap) {
            let file = entry.path().strip_prefix(root).unwrap();
            let [generated, committed] = [copy.path(), Path::new(REPOSITORY)].map(|it| fs::read(it.join(file)).ok());
            assert!(generated == committed, "{} is out of date: run deploy/generate", file.display());
        }
    }
}

#[test]
fn it_observes_and_then_upgrades_with_only_the_charts_rights() {
    let facts = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.11.6, kubelet: v1.33.7}
  - {name: w-1, talos: v1.11.6, kubelet: v1.33.7}
";
    let release = Release::new(Sandbox::start_with(facts, &[]));
    let sandbox = &release.sandbox;
    let refusal = release.helm(&["install", "talgate", CHART]).fails();
    assert!(refusal.contains("enable machine.features.kubernetesTalosAPIAccess with os:reader"), "{refusal}");
    release.define("talos.dev/v1alpha1", "ServiceAccount", "Namespaced");
    release.install("observe=true");
    wait_until("Pod Security has let the pods in", || {
        sandbox.get("/apis/apps/v1/namespaces/talgate/deployments/talgate")["status"]["readyReplicas"] == 2
    });
    assert_eq!(
        writes(&release),
        [
            "* kubernetesupgrades/status patch",
            "* releasecatalogs/status patch",
            "* talosupgrades/status patch",
            "* upgradepolicies/status patch",
            "* validatingwebhookconfigurations talgate-webhook patch",
            "default events create",
            "talgate leases create",
            "talgate leases talgate update",
            "talgate secrets talgate-webhook create patch",
        ]
    );

    for resource in ["jobs.batch", "kustomizations.kustomize.toolkit.fluxcd.io", "helmreleases.helm.toolkit.fluxcd.io"]
    {
        let (resource, group) = resource.split_once('.').unwrap();
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {
            "user": "system:serviceaccount:talgate:talgate",
            "resourceAttributes": {"group": group, "resource": resource, "verb": "watch"},
        }});
        let ask = ["create", "--validate=false", "--filename=-", "--output=jsonpath={.status.allowed}"];
        assert_eq!(sandbox.kubectl(&ask).feed(&review.to_string()).stdout, "true", "{resource}");
    }
    let refusals = sandbox.refusals();
    let observer = release.start("observer", &[]);
    let check = |kind| format!("{{apiVersion: apps/v1, kind: {kind}, namespace: talgate, expr: 'true'}}");
    let talos = |kind| {
        let spec = "talos: {version: v1.12.6}, policy: {waitForVolumeDetach: true}";
        document("TalosUpgrade", "talos", &format!("{{{spec}, healthChecks: [{}]}}", check(kind)))
            .replace("{name: talos}", "{name: talos, annotations: {talgate.dev/approved: v1.12.6}}")
    };
    let kubernetes =
        "{kubernetes: {version: v1.34.3}, drain: {disableEviction: true}, hooks: {pre: [{name: a, image: a}]}}";
    sandbox.apply(&(talos("StatefulSet") + &document("KubernetesUpgrade", "kubernetes", kubernetes)));
    release.wait_for("talosupgrades/talos", "Observing");
    for probe in ["livenessProbe", "readinessProbe"] {
        let path = release.container()[probe]["httpGet"]["path"].as_str().unwrap().to_owned();
        wait_until(probe, || answers(&observer.metrics, &path));
    }
    assert_eq!(sandbox.refusals(), refusals, "the observer made a request that the chart does not allow");
    sandbox.apply(&talos("ControllerRevision"));
    wait_until("the status gives the missing rule", || {
        let status = &sandbox.get("/apis/talgate.dev/v1alpha1/talosupgrades/talos")["status"];
        status.to_string().contains("resources: [controllerrevisions], verbs: [get, list, watch]")
    });
    sandbox.apply(&talos("Deployment"));
    drop(observer);
    assert!(sandbox.calls().is_empty());

    // An upgrade of the chart brings back what an older CRD lacked.
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/talosupgrades.talgate.dev";
    let aging = r#"--patch=[{"op": "remove", "path": "/spec/names/categories"}]"#;
    sandbox.kubectl(&["patch", "crd", "talosupgrades.talgate.dev", "--type=json", aging]).ok();
    release.install("observe=false");
    assert_eq!(sandbox.get(crd)["spec"]["names"]["categories"], json!(["talgate"]));

    sandbox.kubectl(&["delete", "lease", "talgate", "--namespace=talgate"]).ok();
    let refusals = sandbox.refusals();
    let controller = release.start("controller", &[]);
    let mut hook = String::new();
    wait_until("the hook runs", || {
        let running =
            ["get", "pods", "-n=talgate", "-l=talgate.dev/hook", "--field-selector=status.phase=Running", "-o=name"];
        hook = sandbox.kubectl(&running).ok();
        !hook.is_empty()
    });
    let ended = r#"--patch={"status": {"phase": "Succeeded"}}"#;
    sandbox.kubectl(&["patch", hook.trim(), "-n=talgate", "--subresource=status", "--type=merge", ended]).ok();
    release.wait_for("kubernetesupgrades/kubernetes", "UpToDate");
    release.wait_for("talosupgrades/talos", "UpToDate");
    for node in sandbox.get("/api/v1/nodes")["items"].as_array().unwrap() {
        let info = &node["status"]["nodeInfo"];
        assert_eq!([&info["osImage"], &info["kubeletVersion"]], ["Talos (v1.12.6)", "v1.34.3"]);
        assert!(node["spec"]["unschedulable"].is_null());
    }
    let proxy = sandbox.get("/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy");
    assert!(proxy["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap().ends_with(":v1.34.3"));
    assert!(!controller.log().contains("forbidden"));
    assert_eq!(sandbox.refusals(), refusals, "the controller made a request that the chart does not allow");
    drop(controller);

    release.helm(&["uninstall", "talgate"]).ok();
    assert!(sandbox.get(crd)["metadata"]["deletionTimestamp"].is_null());
    assert!(sandbox.kubectl(&["get", "upgraderuns", "--output=name"]).ok().contains("upgraderun"));

    for kind in ["ServiceMonitor", "PrometheusRule"] {
        release.define("monitoring.coreos.com/v1", kind, "Namespaced");
    }
    let rendered = release.helm(&["template", "talgate", CHART, "--set", EVERYTHING]).ok();
    let plain = |mode| sandbox.kubectl(&["kustomize", &format!("{REPOSITORY}/deploy/{mode}")]).ok();
    for manifests in [rendered, plain("observe"), plain("upgrade")] {
        let output = release.dry_run(&manifests);
        assert!(output.code == 0 && !output.stderr.contains("PodSecurity"), "{}", output.stderr);
    }
}

/// Every rule of the release that grants more than reading, as `namespace resource names verbs`.
fn writes(release: &Release) -> Vec<String> {
    let listing = ["get", "clusterroles,roles", "-A", "--selector=app.kubernetes.io/name=talgate", "--output=json"];
    let roles: Value = serde_json::from_str(&release.sandbox.kubectl(&listing).ok()).unwrap();
    let texts = |list: &Value| -> Vec<String> {
        serde_json::from_value::<Option<_>>(list.clone()).unwrap().unwrap_or_default()
    };
    let mut writes = Vec::new();
    for role in roles["items"].as_array().unwrap() {
        for rule in role["rules"].as_array().unwrap() {
            let mut verbs = texts(&rule["verbs"]);
            verbs.retain(|verb| !["get", "list", "watch"].contains(&verb.as_str()));
            for resource in texts(&rule["resources"]).into_iter().filter(|_| !verbs.is_empty()) {
                let namespace = role["metadata"]["namespace"].as_str().unwrap_or("*").to_owned();
                writes
                    .push([vec![namespace, resource], texts(&rule["resourceNames"]), verbs.clone()].concat().join(" "));
            }
        }
    }
    writes.sort();
    writes
}

fn answers(address: &str, path: &str) -> bool {
    let mut reply = String::new();
    let asked = TcpStream::connect(address).and_then(|mut stream| {
        write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n")?;
        stream.read_to_string(&mut reply)
    });
    asked.is_ok() && reply.starts_with("HTTP/1.1 200")
}
