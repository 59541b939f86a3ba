//! Random trees of overlays, components, patches and variables give the same documents as the real flux.
//!
//! `flux build` does one Kustomization, and with no cluster it passes over `substituteFrom`. So this test goes down the
//! tree, and moves the data of the ConfigMaps that flux has built into `substitute`, in the controller's order.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use super::support::Tree;
use crate::api::{Diagnostic, Document, Documents};
use crate::load::{Inputs, load_documents_if_any};

const OURS: &str = "talgate.dev/v1alpha1";
const FLUX: &str = "kustomize.toolkit.fluxcd.io/v1";

struct Maker {
    rng: Rng,
    files: BTreeMap<String, String>,
}

fn object(api_version: &str, kind: &str, name: &str, field: &str, value: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, field: value})
}

fn kustomization(name: &str, path: &str) -> Value {
    let spec = json!({"path": path, "interval": "1h", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "flux-system"}});
    let mut object = object(FLUX, "Kustomization", name, "spec", spec);
    object["metadata"]["namespace"] = "flux-system".into();
    object
}

impl Maker {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn some<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.rng.usize(..=most)).map(|_| make(self)).collect()
    }

    fn write(&mut self, name: &str, documents: &[Value]) {
        let is_json = self.rng.bool();
        let text = |it: &Value| if is_json { format!("{it}\n") } else { serde_saphyr::to_string(it).unwrap() };
        self.files.insert(name.to_owned(), documents.iter().map(text).collect::<Vec<_>>().join("---\n"));
    }

    fn version(&mut self) -> String {
        let patch = self.rng.u8(1..10);
        self.pick(&["v1.12.@", "${V}", "${V:=v1.11.@}", "${UNSET:-v1.10.@}", "v${V#v}", "${V%.*}.@", "v1.12.${N}"])
            .replace('@', &patch.to_string())
    }

    fn rule(&mut self) -> Value {
        let words = [
            "plain",
            "$$",
            "$${V}",
            "a$",
            "${V}",
            "${N}x",
            "${WORDS}",
            "${WORDS^}",
            "${WORDS// /-}",
            "${V:1:4}x",
            "x${#V}",
            "${UNSET:=${V}}",
            "${EMPTY:=a long default that kustomize may well fold}",
            "a: b",
            "${V/#v/w}",
            "$(date)",
            "é",
        ];
        let message = format!("m {}", self.some(6, |maker| maker.pick(&words)).join(" "));
        let message = self.pick(&[message.as_str(), message.trim(), "${quote}${N}${quote}", "line\n${V}\n"]).to_owned();
        json!({"name": format!("r{}", self.rng.u32(..)), "require": "node.name.matches('^a$')", "message": message})
    }

    fn patch(&mut self) -> Value {
        let operation = |kind: &str, path: &str, value: Value| json!({"target": {"kind": kind}, "patch": json!([{"op": "add", "path": path, "value": value}]).to_string()});
        let merge = object(OURS, "TalosUpgrade", "talos", "spec", json!({"talos": {"version": self.version()}}));
        match self.rng.u8(..6) {
            0 => operation("TalosUpgrade", "/spec/talos/version", self.version().into()),
            1 => operation("Talos.*", "/spec/parallelism", self.pick(&[json!(2), json!("${N}")])),
            2 => operation("UpgradePolicy", self.pick(&["/spec/rules/-", "/spec/rules/0"]), self.rule()),
            3 => operation("Deployment", "/spec/replicas", 3.into()),
            4 => json!({"target": {"labelSelector": "tier=a", "kind": "TalosUpgrade"}, "patch": merge.to_string()}),
            _ => json!({"target": {"name": "talos"}, "patch": merge.to_string()}),
        }
    }

    fn variables(&mut self) -> Value {
        let all = json!({"V": format!("v1.13.{}", self.rng.u8(..10)), "N": self.rng.u8(1..4).to_string(), "WORDS": self.pick(&["two words", "line\nbreak"])});
        all.as_object().unwrap().clone().into_iter().filter(|_| self.rng.bool()).collect()
    }

    fn component(&mut self, name: &str) -> String {
        let mut component =
            json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": [self.patch()]});
        if self.rng.bool() {
            let policy = object(OURS, "UpgradePolicy", name, "spec", json!({"rules": [self.rule()]}));
            self.write(&format!("{name}/policy.yaml"), &[policy]);
            component["resources"] = json!(["policy.yaml"]);
        }
        self.write(&format!("{name}/kustomization.yaml"), &[component]);
        format!("../{name}")
    }

    /// Gives the outermost folder.
    fn overlays(&mut self) -> String {
        let upgrade = object(OURS, "TalosUpgrade", "talos", "spec", json!({"talos": {"version": self.version()}}));
        let mut policy = object(OURS, "UpgradePolicy", "policy", "spec", json!({"rules": [self.rule(), self.rule()]}));
        if self.rng.u8(..6) == 0 {
            policy["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/substitute": "disabled"});
        }
        let app = object("apps/v1", "Deployment", "app", "spec", json!({"replicas": 1}));
        self.write("layer-0/all.yaml", &[app.clone(), upgrade]);
        self.write("layer-0/more/.policy.yml", &[policy]);
        let depth = self.rng.usize(..4);
        for level in 0..depth {
            let below = if level == 0 {
                json!(["all.yaml", "more/.policy.yml"])
            } else {
                json!([format!("../layer-{}", level - 1)])
            };
            let mut layer = json!({"resources": below, "patches": self.some(2, Self::patch)});
            match self.rng.u8(..6) {
                0 => layer["components"] = json!([self.component(&format!("component-{level}"))]),
                1 => layer["labels"] = json!([{"pairs": {"tier": "a"}}]),
                2 => layer["commonAnnotations"] = json!({"talgate.dev/approved": self.version()}),
                3 => layer["nameSuffix"] = "-x".into(),
                4 => {
                    let bump =
                        object(OURS, "TalosUpgrade", "talos", "spec", json!({"talos": {"version": self.version()}}));
                    self.write(&format!("layer-{level}/patch.yaml"), &[app.clone(), bump]);
                    layer["patchesStrategicMerge"] = json!(["patch.yaml"]);
                }
                _ => {}
            }
            self.write(&format!("layer-{level}/kustomization.yaml"), &[layer]);
        }
        format!("./layer-{}", depth.saturating_sub(1))
    }

    fn repository(mut self) -> Tree {
        let mut child = kustomization("up", &self.overlays());
        child["spec"]["patches"] = self.some(2, Self::patch).into();
        child["spec"]["components"] = self.some(1, |maker| maker.component("component")).into();
        for field in ["targetNamespace", "namePrefix"] {
            child["spec"].as_object_mut().unwrap().extend(self.rng.bool().then(|| (field.to_owned(), "a".into())));
        }
        let mut sources = ["complete", "listed", "generated"].map(|name| json!({"kind": "ConfigMap", "name": name}));
        self.rng.shuffle(&mut sources);
        let post_build = json!({"substitute": self.variables(), "substituteFrom": sources});
        let mut parent = kustomization("apps", "./apps");
        if self.rng.bool() {
            child["spec"]["postBuild"] = post_build;
        } else {
            let mut spec = json!({"postBuild": post_build});
            spec.as_object_mut()
                .unwrap()
                .extend(self.rng.bool().then(|| ("patches".to_owned(), json!([self.patch()]))));
            let patch = object(FLUX, "Kustomization", "any", "spec", spec).to_string();
            parent["spec"]["patches"] = json!([{"target": {"kind": "Kustomization"}, "patch": patch}]);
        }
        let complete = json!({"V": "v1.14.0", "N": "4", "WORDS": "a b", "EMPTY": "", "quote": "\""});
        let maps = [("complete", complete), ("listed", self.variables())]
            .map(|(name, data)| object("v1", "ConfigMap", name, "data", data));
        self.write("apps/maps.yaml", &maps);
        self.write("apps/up.yaml", &[child]);
        let generator = json!({"name": "generated", "literals": [format!("V=v1.15.{}", self.rng.u8(..10))], "options": {"disableNameSuffixHash": true}});
        let apps = json!({"namespace": "flux-system", "resources": ["maps.yaml", "up.yaml"], "configMapGenerator": [generator]});
        self.write("apps/kustomization.yaml", &[apps]);
        self.write("home/apps.yaml", &[parent]);
        self.files.iter().fold(Tree::new(), |tree, (name, text)| tree.file(name, text))
    }
}

/// None if flux fails.
fn by_flux(tree: &Tree) -> Option<(Documents, Vec<Diagnostic>)> {
    let root = tree.0.path();
    let mut queue =
        VecDeque::from([
            serde_saphyr::from_str::<Value>(&fs::read_to_string(root.join("home/apps.yaml")).unwrap()).unwrap()
        ]);
    let mut objects: Vec<Value> = Vec::new();
    while let Some(mut next) = queue.pop_front() {
        if let Some(sources) = next["spec"]["postBuild"]["substituteFrom"].as_array() {
            let data = sources
                .iter()
                .map(|source| &objects.iter().find(|it| it["metadata"]["name"] == source["name"]).unwrap()["data"]);
            let all = data.chain([&next["spec"]["postBuild"]["substitute"]]).filter_map(Value::as_object).flatten();
            next["spec"]["postBuild"] = json!({"substitute": all.collect::<BTreeMap<_, _>>().into_iter().map(|(k, v)| (k.clone(), v.clone())).collect::<Value>()});
        }
        fs::write(root.join("next.json"), next.to_string()).unwrap();
        let (name, path) = (next["metadata"]["name"].as_str().unwrap(), next["spec"]["path"].as_str().unwrap());
        let arguments = [
            "build",
            "kustomization",
            name,
            "--path",
            path,
            "--kustomization-file=next.json",
            "--dry-run",
            "--strict-substitute",
        ];
        let output = Command::new("flux")
            .current_dir(root)
            .args(arguments)
            .arg("--kubeconfig=/dev/null")
            .output()
            .expect("flux is on PATH");
        let text = output.status.success().then(|| String::from_utf8(output.stdout).unwrap())?;
        let built: Vec<Value> = text
            .split("\n---\n")
            .filter(|it| !it.is_empty())
            .map(|it| serde_saphyr::from_str(&format!("{it}\n")).unwrap())
            .collect();
        queue.extend(built.iter().filter(|it| it["apiVersion"] == FLUX).cloned());
        objects.extend(built);
    }
    // What is left in them is text.
    for object in &mut objects {
        object["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/substitute": "disabled"});
    }
    fs::write(root.join("applied.json"), json!({"kind": "List", "items": objects}).to_string()).unwrap();
    Some(load_documents_if_any(&Inputs { paths: vec![root.join("applied.json")], ..Inputs::default() }))
}

fn plain(documents: &Documents) -> BTreeMap<String, Value> {
    fn each<Spec: serde::Serialize>(list: &[Document<Spec>]) -> impl Iterator<Item = (String, Value)> {
        list.iter().map(|it| (it.name.clone(), json!([it.annotations, it.spec])))
    }
    each(&documents.talos_upgrades).chain(each(&documents.policies)).collect()
}

#[test]
fn random_trees_give_the_documents_that_flux_gives() {
    let seeds = std::env::var("TALGATE_FLUX_SEEDS").map_or(30, |count| count.parse().unwrap());
    let mut compared = 0;
    for seed in 0..seeds {
        let tree = Maker { rng: Rng::with_seed(seed), files: BTreeMap::new() }.repository();
        let ours = tree.flux();
        let theirs = by_flux(&tree).filter(|(_, mistakes)| !mistakes.iter().any(Diagnostic::is_error));
        let documents = (!ours.diagnostics.iter().any(Diagnostic::is_error)).then(|| plain(&ours.documents));
        assert_eq!(documents, theirs.map(|(documents, _)| plain(&documents)), "seed {seed}: {:#?}", ours.said());
        compared += u64::from(documents.is_some_and(|documents| documents.len() >= 2));
    }
    assert!(compared * 3 >= seeds * 2, "only {compared} trees could be built");
}
