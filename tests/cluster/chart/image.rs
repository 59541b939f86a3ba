//! The Dockerfile's last stage as a folder, run under bubblewrap as the chart's pod would be.

use std::fs;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;

use super::release::REPOSITORY;
use super::{Release, answers, document};
use crate::support::{Run, Sandbox, tool, wait_until, yaml};

const BINARY: &str = env!("CARGO_BIN_EXE_talgate");
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// What the base image has, of all that a Rust program may link to.
const BASE_LIBRARIES: [&str; 4] = ["libc.so", "libm.so", "libgcc_s.so", "ld-linux"];

fn in_dockerfile(pattern: &str) -> String {
    let dockerfile = fs::read_to_string(Path::new(REPOSITORY).join("Dockerfile")).unwrap();
    Regex::new(pattern).unwrap().captures(&dockerfile).unwrap()[1].to_owned()
}

fn assemble(root: &Path) {
    let copy = |from: &str, to: &str| {
        let to = root.join(to.trim_start_matches('/'));
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::copy(from, to).unwrap();
    };
    copy(BINARY, &in_dockerfile(r"COPY --from=build \S+ (\S+)"));
    for library in Command::new("ldd").arg(BINARY).ok().split_whitespace().filter(|word| word.starts_with('/')) {
        assert!(BASE_LIBRARIES.iter().any(|name| library.contains(name)), "the base image has no {library}");
        copy(library, library);
    }
}

fn pod(release: &Release) -> Command {
    let sandbox = &release.sandbox;
    assemble(&sandbox.path("root"));
    let kubeconfig = yaml(&fs::read_to_string(sandbox.path("kubeconfig")).unwrap()).remove(0);
    let cluster = &kubeconfig["clusters"][0]["cluster"];
    let authority = BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str().unwrap()).unwrap();
    fs::write(sandbox.path("pod-ca"), authority).unwrap();
    sandbox.write("pod-namespace", "talgate");
    let (host, port) = cluster["server"].as_str().unwrap().trim_start_matches("https://").split_once(':').unwrap();

    let spec = &sandbox.get("/apis/apps/v1/namespaces/talgate/deployments/talgate")["spec"]["template"]["spec"];
    let [user, group] = ["runAsUser", "runAsGroup"].map(|field| spec["securityContext"][field].to_string());
    let talos = release.container()["volumeMounts"][0]["mountPath"].as_str().unwrap().to_owned();
    let mut bwrap = tool("bwrap", &sandbox.path("."));
    bwrap.args(["--unshare-user", "--unshare-pid", "--die-with-parent", "--uid", &user, "--gid", &group]);
    bwrap.args(["--cap-drop", "ALL", "--bind", "root", "/", "--dev", "/dev", "--chdir", "/"]);
    for (file, name) in [("pod-token", "token"), ("pod-ca", "ca.crt"), ("pod-namespace", "namespace")] {
        bwrap.args(["--ro-bind", file, &format!("{ACCOUNT}/{name}")]);
    }
    bwrap.args(["--ro-bind", "pod-talosconfig", &format!("{talos}/config"), "--remount-ro", "/"]);
    bwrap.args(["--unsetenv", "KUBECONFIG", "--unsetenv", "TALOSCONFIG", "--setenv", "HOME", "/home/nonroot"]);
    bwrap.args(["--setenv", "KUBERNETES_SERVICE_HOST", host, "--setenv", "KUBERNETES_SERVICE_PORT", port]);
    bwrap.arg("--setenv").args(in_dockerfile(r"ENV (\S+)").split('='));
    bwrap.arg(in_dockerfile(r#"ENTRYPOINT \["(.+)"\]"#));
    bwrap
}

#[test]
#[ignore = "needs bubblewrap, and a kernel that allows user namespaces"]
fn the_image_carries_out_a_rollout_with_what_its_pod_has() {
    let facts = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.12.6, kubelet: v1.34.2}
  - {name: w-1, talos: v1.12.2, kubelet: v1.34.2}
";
    let release = Release::new(Sandbox::start_with(facts, &[]));
    release.define("talos.dev/v1alpha1", "ServiceAccount", "Namespaced");
    release.install("observe=false");
    let replica = release.start_by(pod(&release), "talgate-0", &[]);
    for probe in ["livenessProbe", "readinessProbe"] {
        let path = release.container()[probe]["httpGet"]["path"].as_str().unwrap().to_owned();
        wait_until(probe, || answers(&replica.metrics, &path));
    }
    // The time zones are in the binary, since the image has none of its own to count on.
    let window = "{windows: [{name: always, start: '0 * * * *', duration: 2h, timezone: Europe/Berlin}]}";
    release.sandbox.apply(&document("UpgradePolicy", "p", window));
    release.sandbox.apply(&document("TalosUpgrade", "talos", "{talos: {version: v1.12.6}}"));
    release.sandbox.apply(&document("KubernetesUpgrade", "kubernetes", "{kubernetes: {version: v1.34.3}}"));
    release.wait_for("talosupgrades/talos", "UpToDate");
    release.wait_for("kubernetesupgrades/kubernetes", "UpToDate");
    let worker = release.sandbox.machine("w-1");
    assert_eq!((worker["talos"].as_str(), worker["installs"].as_u64()), (Some("v1.12.6"), Some(1)));
    assert!(worker["running"]["kubelet"].as_str().unwrap().ends_with("v1.34.3"));
    assert!(!replica.log().contains(r#""level":"ERROR""#), "{}", replica.log());
}
