//! Assembly, from observations made up here. `tests/cluster/live.rs` has the fetching.

use serde_json::{Value, json};

use super::config::{documents, install_image};
use super::etcd::{EtcdReplies, judge};
use super::*;
use crate::api::{Fact, Version};
use crate::talos::{Error, EtcdAlarm, EtcdMember, EtcdStatus, MachineConfig};

fn node(name: &str, addresses: &[(&str, &str)]) -> Arc<Value> {
    let labels = if name.starts_with("cp") { json!({"node-role.kubernetes.io/control-plane": ""}) } else { json!({}) };
    let addresses: Vec<_> = addresses.iter().map(|(kind, address)| json!({"type": kind, "address": address})).collect();
    let info = json!({"osImage": "Talos (v1.12.6)", "kubeletVersion": "v1.33.8"});
    Arc::new(
        json!({"metadata": {"name": name, "labels": labels}, "status": {"addresses": addresses, "nodeInfo": info}}),
    )
}

fn control_planes() -> Vec<Arc<Value>> {
    (1..=3).map(|n| node(&format!("cp-{n}"), &[("InternalIP", &format!("127.0.1.{n}"))])).collect()
}

fn component(name: &str, node: &str, tag: &str) -> ComponentPod {
    let spec = json!({"nodeName": node, "containers": [{"name": name, "image": format!("mirror:5000/{name}{tag}")}]});
    ComponentPod::from_pod(&json!({"metadata": {"labels": {"k8s-app": name}}, "spec": spec})).unwrap()
}

fn all_components() -> Vec<ComponentPod> {
    let names = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
    ["cp-1", "cp-2", "cp-3"].iter().flat_map(|node| names.map(|name| component(name, node, ":v1.33.8"))).collect()
}

fn facts(
    components: Result<&[ComponentPod], &str>,
    machines: Option<&BTreeMap<String, Arc<MachineFacts>>>,
) -> ClusterFacts {
    assemble(
        control_planes().iter().map(node_from_object),
        &Observed {
            components: components.as_deref().map_err(|cause| cause as _),
            machines,
            etcd: None,
            drain_blockers: &BTreeMap::new(),
        },
    )
}

#[track_caller]
fn assert_unknown<T: std::fmt::Debug>(fact: &Fact<T>, cause: &str) {
    assert!(matches!(fact, Fact::Unknown(found) if found.contains(cause)), "{fact:?}");
}

#[test]
fn a_node_has_one_address_that_is_its_own() {
    let nodes = [
        node(
            "a",
            &[("ExternalIP", "127.0.0.9"), ("InternalIP", "0::1"), ("InternalIP", "::1"), ("InternalIP", "127.0.0.2")],
        ),
        node("b", &[("Hostname", "b"), ("ExternalIP", "127.0.0.3")]),
        node("c", &[("InternalIP", "127.0.0.4")]),
        node("d", &[("InternalIP", "127.0.0.4")]),
        node("e", &[]),
    ];
    let found = targets(&nodes);
    assert_eq!((found[0].address.as_deref(), found[0].addresses.len()), (Ok("::1"), 3));
    assert_eq!(found[1].address.as_deref(), Ok("127.0.0.3"));
    for (target, cause) in found[2..].iter().zip(["Node d has the same", "Node c has the same", "no InternalIP"]) {
        assert_unknown(&target.address.clone().into(), cause);
    }
}

#[test]
fn names_the_oldest_follower() {
    let mut pods = all_components();
    pods.extend([component("kube-proxy", "cp-2", ":v1.32.12@sha256:00"), component("kube-proxy", "gone", ":v1.30.0")]);
    let found = facts(Ok(&pods), None);
    assert_eq!(found.followers, Fact::Known(Version::new(1, 32, 12)));
    assert_eq!(found.oldest_follower.as_deref(), Some("kube-proxy on cp-2"));
    pods.push(component("kube-proxy", "cp-3", "@sha256:00"));
    assert_unknown(&facts(Ok(&pods), None).followers, "kube-proxy on cp-3");
}

#[test]
fn a_missing_pod_is_unknown_unless_talos_has_it() {
    let pods = all_components();
    let found = facts(Ok(&pods[3..]), None);
    assert_unknown(&found.nodes[0].api_server, "no kube-apiserver pod on cp-1");
    assert_unknown(&found.followers, "cp-1");
    let machine = MachineFacts { components: Fact::Known(pods[..2].to_vec()), ..MachineFacts::default() };
    let found = facts(Ok(&pods[3..]), Some(&BTreeMap::from([("cp-1".into(), Arc::new(machine))])));
    assert_eq!(
        (found.nodes[0].api_server.known(), found.followers.known()),
        (found.nodes[0].kubelet.known(), Some(&Version::new(1, 33, 8)))
    );
    assert_unknown(&found.nodes[1].talos, "not been asked");
    assert_unknown(&facts(Err("forbidden"), None).nodes[0].api_server, "forbidden");
    assert_eq!(facts(Ok(&[]), None).nodes[0].api_server, Fact::Absent);
}

fn views(targets: &[TalosTarget]) -> Vec<EtcdReplies<'_>> {
    let member = |id| EtcdMember { id, hostname: format!("CP_{id}"), peer_urls: Vec::new(), learner: false };
    let view = |(target, member_id)| EtcdReplies {
        target,
        status: Ok(EtcdStatus { member_id, leader: 2, learner: false, errors: Vec::new() }),
        members: Ok((1..=3).map(member).collect()),
        alarms: Ok(Vec::new()),
    };
    targets.iter().zip(1..).map(view).collect()
}

#[test]
fn judges_each_etcd_member() {
    let targets = targets(&control_planes());
    let mut views = views(&targets);
    views[0].status = Err(Error::Unreachable("down".into()));
    views[1].alarms = Ok(vec![EtcdAlarm { member_id: 3, name: "NOSPACE".into() }]);
    views[2].status = Err(Error::Refused("etcd is stopped".into()));
    let etcd: Vec<_> = judge(&views).into_values().map(|etcd| etcd.known().unwrap().clone()).collect();
    assert_unknown(&etcd[0].healthy, "down");
    assert_eq!((&etcd[1].healthy, etcd[1].leader, etcd[1].alarms.len()), (&Fact::Known(true), true, 0));
    assert_eq!((&etcd[2].healthy, &etcd[2].alarms[..]), (&Fact::Known(false), &["NOSPACE".to_owned()][..]));
}

#[test]
fn etcd_is_unknown_unless_members_and_control_planes_match() {
    let targets = targets(&control_planes());
    judge(&views(&targets[..2])).values().for_each(|etcd| assert_unknown(etcd, "member 3 (CP_3) is no control-plane"));
    let mut views = views(&targets);
    views[2].members.as_mut().unwrap().remove(0);
    judge(&views).values().for_each(|etcd| assert_unknown(etcd, "cp-1 has no etcd member"));
    views.iter_mut().for_each(|view| view.members = Err(Error::PermissionDenied("not authorized".into())));
    judge(&views).values().for_each(|etcd| assert_unknown(etcd, "cp-2: permission denied"));
}

#[test]
fn a_pod_blocks_a_drain_when_eviction_would_be_refused() {
    let budget = |name: &str, allowed: u32, policy: &str| {
        let spec = json!({"selector": {"matchLabels": {"app": "db"}}, "unhealthyPodEvictionPolicy": policy});
        let object = json!({"metadata": {"namespace": "n", "name": name}, "spec": spec, "status": {"disruptionsAllowed": allowed}});
        drain::DisruptionBudget::new(&object).unwrap().1
    };
    let pod = |app: &str, owner: &str| {
        let metadata =
            json!({"namespace": "n", "name": "p", "labels": {"app": app}, "ownerReferences": [{"kind": owner}]});
        json!({"metadata": metadata, "spec": {"nodeName": "w"}, "status": {"phase": "Running"}})
    };
    let blocks = |pod: Value, budgets: &[_]| drain::blocker(&pod, budgets).map(|(_, it)| (it.budget, it.overlapping));
    assert_eq!(blocks(pod("db", "Job"), &[budget("a", 0, "")]), Some(("n/a".into(), vec![])));
    assert_eq!(
        blocks(pod("db", "Job"), &[budget("a", 1, ""), budget("b", 1, "")]),
        Some(("n/a".into(), vec!["n/b".into()]))
    );
    assert_eq!(blocks(pod("db", "Job"), &[budget("a", 1, "")]), None);
    assert_eq!(blocks(pod("db", "Job"), &[budget("a", 0, "AlwaysAllow")]), None);
    assert_eq!(blocks(pod("db", "DaemonSet"), &[budget("a", 0, "")]), None);
    assert_eq!(blocks(pod("web", "Job"), &[budget("a", 0, "")]), None);
}

#[test]
fn takes_only_the_image_from_a_machine_config() {
    let image = |text: &str| documents(&MachineConfig::new(text.into())).map(|documents| install_image(documents));
    assert_eq!(image("kind: HostnameConfig\n---\nmachine: {install: {image: a}}"), Fact::Known("a".into()));
    assert_eq!(
        image("machine: {}\n---\nkind: UnattendedInstallConfig\ninstaller: {image: b}"),
        Fact::Known("b".into())
    );
    assert_eq!(image("machine: {}"), Fact::Known(String::new()));
    assert_eq!(image("key: [secret"), Fact::unknown("the machine config cannot be parsed"));
}
