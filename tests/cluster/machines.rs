//! What a simulated machine is after an upgrade that nobody checked: the harm that talgate's rules must keep from it.

use serde_json::{Value, json};

use crate::support::{Run, Sandbox, wait_until};

const STOCK: &str = "ghcr.io/siderolabs/installer";

/// Gives the machine once it has booted again.
fn after(sandbox: &Sandbox, node: &str, line: &str) -> Value {
    let boots = sandbox.machine(node)["boots"].clone();
    sandbox.talosctl(node, &line.split(' ').collect::<Vec<_>>()).ok();
    let mut machine = Value::Null;
    wait_until("it is back", || {
        machine = sandbox.machine(node);
        machine["boots"] != boots && machine["stage"] == "running"
    });
    machine
}

fn upgraded(sandbox: &Sandbox, node: &str, image: &str) -> Value {
    after(sandbox, node, &format!("upgrade --wait=false --image={image}"))
}

#[test]
fn a_machine_comes_back_as_its_image_its_bootloader_and_its_talos_say() {
    let sandbox = Sandbox::start_with(
        "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.10.3, kubelet: v1.33.1}
  - {name: cloud, talos: v1.12.6, platform: hcloud}
  - {name: grub, talos: v1.12.6, platform: hcloud, extraKernelArgs: [quiet]}
  - {name: unpinned, talos: v1.12.11, unpinnedImages: [kubelet]}
  - {name: private, talos: v1.12.6, extensions: [zfs], factory: factory.example}
  - {name: old, talos: v1.7.6, kubelet: v1.30.3}
",
        &["--no-controllers", "--reboot-ms=100"],
    );
    let says = |node, line: &str| sandbox.talosctl(node, &line.split(' ').collect::<Vec<_>>());
    assert!(says("cloud", "get securitystate -o yaml").ok().contains("bootedWithUKI: true"));
    assert_eq!(upgraded(&sandbox, "cloud", &format!("{STOCK}:v1.12.7"))["platform"], "metal");
    upgraded(&sandbox, "grub", &format!("{STOCK}:v1.12.7"));
    assert!(says("grub", "get cmdline").ok().contains("talos.platform=hcloud quiet"));

    assert_eq!(sandbox.machine("unpinned")["running"]["kubelet"], "ghcr.io/siderolabs/kubelet:v1.35.4");
    let moved = upgraded(&sandbox, "unpinned", &format!("{STOCK}:v1.13.9"));
    assert_eq!(moved["running"]["kubelet"], "ghcr.io/siderolabs/kubelet:v1.36.3");

    assert!(says("private", "get extensions -o yaml").ok().contains("(https://factory.example/)"));
    let image = format!("metal-installer/{}:v1.12.7", sandbox.machine("private")["schematic"].as_str().unwrap());
    assert!(says("private", &format!("image pull factory.talos.dev/{image}")).fails().contains("NotFound"));
    sandbox.fault("flaky-pull", "private");
    let pull = format!("image pull --namespace=system factory.example/{image}");
    assert!(says("private", &pull).fails().contains("503"));
    says("private", &pull).ok();
    assert_eq!(upgraded(&sandbox, "private", &format!("factory.example/{image}"))["downloads"], 2);

    assert_eq!(upgraded(&sandbox, "old", &format!("{STOCK}:v1.7.7"))["wipes"], 1);
    assert_eq!(upgraded(&sandbox, "old", &format!("{STOCK}:v1.7.7 --preserve"))["wipes"], 1);

    sandbox.fault("etcd-zombie-member", "cp-1");
    assert_eq!(upgraded(&sandbox, "cp-1", &format!("{STOCK}:v1.11.6"))["faults"][0], "etcd-down");

    // An installer keeps the default entry, which is not the one that runs after a choice in the boot menu.
    sandbox.fault("boot-menu", "cloud");
    let picked = upgraded(&sandbox, "cloud", &format!("{STOCK}:v1.12.8"));
    assert_eq!(json!([picked["talos"], picked["staged"]]), json!(["v1.12.7", "v1.12.8"]));
    assert_eq!(upgraded(&sandbox, "cloud", &format!("{STOCK}:v1.12.8"))["bootEntries"], json!(["v1.12.8", "v1.12.8"]));

    let has_persistent = || says("grub", "get mc").ok().contains("persistent");
    let patch = |mode| says("grub", &format!(r#"patch mc v1alpha1 --mode={mode} -p {{"debug":true}}"#)).ok();
    patch("try");
    assert_eq!((has_persistent(), &sandbox.machine("grub")["configPending"]), (false, &json!(true)));
    patch("no-reboot");
    assert!(has_persistent());
    after(&sandbox, "grub", "reboot --wait=false");
    assert!(!has_persistent());
}
