use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::load::{FactsFile, Root, Variables, load_facts_in};

const EMPTY: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";
const HEAD: &str = "clusterName: c\ntalosVersion: v1.12.2\nkubernetesVersion: 1.34.1\n";
const SECRET: &str = "ENC[AES256_GCM,data:AAAA,type:str]";

/// The first file is the one that is read. Errors come as `file:line:column message`.
fn read_with(files: &[(&str, &str)], variables: &Variables) -> Result<FactsFile, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join("repository").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let root = Root::new(&folder.path().join("repository")).unwrap();
    load_facts_in(&root, Path::new(files[0].0), variables)
        .map_err(|errors| errors.iter().map(|it| format!("{} {}\n", it.position().unwrap(), it.message)).collect())
}

fn nodes(files: &[(&str, &str)]) -> Value {
    serde_json::to_value(read_with(files, &Variables::new()).unwrap().facts.nodes).unwrap()
}

fn error(files: &[(&str, &str)]) -> String {
    read_with(files, &Variables::new()).err().unwrap()
}

fn image(node: &str) -> Value {
    nodes(&[("talconfig.yaml", &format!("{HEAD}nodes: [{{hostname: a, {node}}}]"))])[0]["installImage"].clone()
}

#[test]
fn a_node_has_what_is_wanted_and_nothing_live() {
    let config = "clusterName: c\ntalosVersion: ${T}\nkubernetesVersion: $K # comment\nnodes:\n\
                  - &a {hostname: A.example.com, controlPlane: true, nodeLabels: {n: 1}}\n- {<<: *a, hostname: b, controlPlane: no}\n";
    let env = "---\nT: v1.12.2\nK: \"v1.34.1\"\n";
    let clean = nodes(&[("t/talconfig.yaml", config), ("t/talenv.yaml", env)]);
    let labels = json!({"kubernetes.io/hostname": "a", "kubernetes.io/os": "linux", "n": "1", "node-role.kubernetes.io/control-plane": ""});
    let image = format!("factory.talos.dev/metal-installer/{EMPTY}:v1.12.2");
    let expected = json!({
        "name": "a", "role": "ControlPlane", "talos": "v1.12.2", "kubelet": "v1.34.1", "labels": labels,
        "installImage": image, "ready": null, "cordoned": null,
    });
    assert_eq!((&clean[0], &clean[1]["role"]), (&expected, &Value::Null));

    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(nodes(&[("talconfig.yaml", &saved(config)), ("talenv.yml", &saved(env))]), clean);
    assert_eq!(nodes(&[("talconfig.yaml", config), ("talenv.yaml", "T=v1.12.2\nK=v1.34.1\n")]), clean);
}

#[test]
fn a_secret_is_never_replaced_by_its_default() {
    let config = "clusterName: c\ntalosVersion: ${T:-v1.0.0}\nnodes:\n- hostname: a.${DOMAIN}\n  ipAddress: ${IP}\n";
    let files =
        [("talconfig.yaml", config), ("talenv.sops.yaml", &format!("T: {SECRET}\nDOMAIN: {SECRET}\nsops: {{}}\n"))];
    let node = &nodes(&files)[0];
    assert_eq!(node["name"], "a");
    assert_eq!(
        node["talos"]["unknown"],
        "`talosVersion` at talconfig.yaml:2:15 cannot be read: it is encrypted, or kept elsewhere"
    );
    assert_eq!(node["kubelet"]["unknown"], "talconfig.yaml has no `kubernetesVersion`");
    let given = read_with(&files, &Variables::from([("T".into(), "v1.12.6".into())])).unwrap();
    assert_eq!(given.facts.nodes[0].talos.known().unwrap().to_string(), "v1.12.6");
}

#[test]
fn labels_come_from_the_role_the_node_and_patches_in_order() {
    let config = format!(
        "{HEAD}worker: {{nodeLabels: {{pool: web, gone: x}}, patches: ['@./p/role.yaml']}}\n\
         patches: ['[{{op: add, path: /machine/nodeLabels/a~1b, value: last}}, {{op: remove, path: /machine/nodeLabels/gone}}]']\n\
         nodes:\n- hostname: a\n- hostname: b\n  nodeLabels: {{own: '{{{{ .MachineConfig }}}}'}}\n  overridePatches: true\n\
         \x20 patches: ['@missing.yaml', \"kind: KubeNodeConfig\\nannotations: {{k: v}}\"]\n"
    );
    let patch = "machine:\n  nodeLabels: {a/b: first, zone: z}\n  install: {image: 'example.com/i:v1'}\n";
    let file = read_with(&[("talconfig.yaml", &config), ("p/role.yaml", patch)], &Variables::new()).unwrap();
    let own = |node: usize| -> Vec<_> {
        file.facts.nodes[node].labels.iter().filter(|it| !it.0.starts_with("kubernetes.io")).collect()
    };
    assert_eq!(own(0), [("a/b", "last"), ("pool", "web"), ("zone", "z")]);
    assert_eq!(own(1), [("a/b", "last")]);
    assert_eq!(file.facts.nodes[0].install_image.known().unwrap(), "example.com/i:v1");
    assert_eq!(file.facts.nodes[1].annotations.get("k"), Some("v"));
    assert_eq!(
        file.notes[1..],
        [
            "missing.yaml is not there, so what it sets is not read.",
            "`own` is left out of the nodes: it comes from a template."
        ]
    );
}

/// The ids are those in the Image Factory's own tests.
#[test]
fn a_schematic_has_the_factorys_id_or_none() {
    for (schematic, id) in [
        ("{customization: {extraKernelArgs: [], systemExtensions: {}}}", EMPTY),
        (
            "{customization: {extraKernelArgs: [noapic, nolapic]}}",
            "9cba8e32753f91a16c1837ab8abf356af021706ef284aef07380780177d9a06c",
        ),
        (
            "{overlay: {name: rpi_generic, image: siderolabs/sbc-raspberrypi}}",
            "ee21ef4a5ef808a9b7484cc0dda0f25075021691c8c09a276591eedb638ea1f9",
        ),
        (
            "{customization: {secureboot: {includeWellKnownCertificates: true}}}",
            "fa8e05f142a851d3ee568eb0a8e5841eaf6b0ebc8df9a63df16ac5ed2c04f3e6",
        ),
    ] {
        assert_eq!(
            image(&format!("schematic: {schematic}")),
            format!("factory.talos.dev/metal-installer/{id}:v1.12.2")
        );
    }
    for other in ["{bootloader: grub}", "{extraKernelArgs: ['a: b']}", "{extraKernelArgs: ['${X}']}"] {
        assert_eq!(image(&format!("schematic: {{customization: {other}}}")), Value::Null);
    }
    assert_eq!(
        image("machineSpec: {mode: nocloud, secureboot: true}"),
        format!("factory.talos.dev/nocloud-installer-secureboot/{EMPTY}:v1.12.2")
    );
    assert_eq!(image("talosImageURL: example.com/i, schematic: {}"), "example.com/i:v1.12.2");
}

#[test]
fn one_entry_can_stand_for_several_nodes() {
    let config = format!("{HEAD}nodes: [{{hostname: cp, ipAddress: '192.0.2.1, 192.0.2.2', ignoreHostname: true}}]");
    let nodes = nodes(&[("talconfig.yaml", &config)]);
    assert_eq!([&nodes[0]["name"], &nodes[1]["name"], &nodes[2]], [&json!("cp-1"), &json!("cp-2"), &Value::Null]);
}

#[test]
fn topf_has_settings_for_each_node_and_patches_in_folders() {
    let config = format!(
        "{HEAD}clusterEndpoint: https://192.0.2.1\nschematicId: '@s.yaml'\nsecureboot: true\nnodes:\n\
         - {{host: a, role: control-plane, data: {{zone: z1}}}}\n\
         - {{host: b, role: worker, talosVersion: 1.11.6, schematicId: abc, platform: aws, data: {{zone: z2}}}}\n"
    );
    let files = [
        ("topf.yaml", config.as_str()),
        ("s.yaml", "customization: {}\n"),
        (
            "all/1.yaml.tpl",
            "machine:\n  nodeLabels:\n    zone: {{ .Node.Data.zone | quote }}\n    user: {{ env \"USER\" }}\n",
        ),
        ("worker/1.yaml", "machine: {nodeLabels: {pool: web}}\n"),
        ("node/b/1.yaml.tpl", "{{- if .Data.gpu }}\nmachine:\n  nodeLabels:\n    gpu: 'true'\n{{- end }}\n"),
    ];
    let nodes = nodes(&files);
    assert_eq!(nodes[0]["installImage"], format!("factory.talos.dev/metal-installer-secureboot/{EMPTY}:v1.12.2"));
    assert_eq!(nodes[1]["installImage"], "factory.talos.dev/aws-installer-secureboot/abc:v1.11.6");
    assert_eq!((&nodes[0]["role"], &nodes[0]["labels"]["zone"]), (&json!("ControlPlane"), &json!("z1")));
    assert_eq!(
        nodes[1]["labels"],
        json!({"kubernetes.io/hostname": "b", "kubernetes.io/os": "linux", "pool": "web", "zone": "z2"})
    );
    let unread = read_with(&files, &Variables::new()).unwrap().declared.unwrap().unread;
    assert_eq!(Vec::from_iter(unread.iter().map(|it| &it.key)), ["gpu", "user"]);
}

#[test]
fn nodes_that_cannot_be_told_are_errors() {
    for (rest, expected) in [
        ("nodes: []", "c.yaml:1:1 this file lists no `nodes`"),
        ("nodes: [{hostname: '${H}'}]", "c.yaml:4:20 this node's name is not known: the variable `H` has no value"),
        ("nodes: [{hostname: a, controlPlane: '${C}'}]", "whether a is a control plane is not known"),
        ("nodes: [{hostname: a}, {hostname: A}]", "c.yaml:4:35 two nodes are named `a`"),
        ("nodes: [{hostname: 'a b'}]", "c.yaml:4:20 this node's name has a space in it"),
        ("nodes: [{hostname: é}]", "c.yaml:4:20 this node's name is empty"),
        ("nodes: [{hostname: a_b}, {hostname: A-b_}]", "two nodes are named `a-b`"),
        ("nodes: [{hostname: .example.com}]", "c.yaml:4:20 this node's name is empty"),
        ("nodes: [{host: .example.com, role: worker}]", "this node's name is empty"),
        ("nodes: [{host: a, role: master}]", "the role of a is not known"),
        (
            "nodesProvider: ./nodes.sh\nnodes: [{host: a, role: worker}]",
            "c.yaml:4:16 a program gives some of the nodes",
        ),
        ("nodes: [{hostname: a, patches: ['@../secret.yaml']}]", "../secret.yaml leads out of the repository"),
        ("patchesDir: /etc\nnodes: [{host: a, role: worker}]", "/etc/all leads out of the repository"),
    ] {
        let error = error(&[("c.yaml", &format!("{HEAD}{rest}\n"))]);
        assert!(error.contains(expected), "{rest}: {error}");
    }
    let many = format!("{HEAD}nodes: [&a {{hostname: a}}{}]", ", *a".repeat(10_000));
    assert!(error(&[("c.yaml", &many)]).contains("limit of 10000 nodes"));
}
