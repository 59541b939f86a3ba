//! Machine configs: writes plausible ones, and reads what they ask a machine to run.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::version;

/// Every secret begins with this, so that a leak can be searched for.
pub const SECRET: &str = "SandboxSecret";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Component {
    Kubelet,
    ApiServer,
    ControllerManager,
    Scheduler,
    Proxy,
}

use Component::{ApiServer, ControllerManager, Kubelet, Proxy, Scheduler};

pub const STATIC_PODS: [Component; 3] = [ApiServer, ControllerManager, Scheduler];
pub const COMPONENTS: [Component; 5] = [Kubelet, ApiServer, ControllerManager, Scheduler, Proxy];

impl Component {
    /// Its name, its section and key in the main document, and the kind of its own document from Talos 1.14.
    fn names(self) -> [&'static str; 4] {
        match self {
            Kubelet => ["kubelet", "machine", "kubelet", "KubeletConfig"],
            ApiServer => ["kube-apiserver", "cluster", "apiServer", "KubeAPIServerConfig"],
            ControllerManager => {
                ["kube-controller-manager", "cluster", "controllerManager", "KubeControllerManagerConfig"]
            }
            Scheduler => ["kube-scheduler", "cluster", "scheduler", "KubeSchedulerConfig"],
            Proxy => ["kube-proxy", "cluster", "proxy", "KubeProxyConfig"],
        }
    }

    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    fn image(self, version: &str) -> String {
        let registry = if self == Kubelet { "ghcr.io/siderolabs" } else { "registry.k8s.io" };
        format!("{registry}/{}:{version}", self.name())
    }
}

#[derive(Clone, PartialEq)]
pub struct Settings {
    pub image: String,
    pub args: Vec<String>,
}

#[derive(Clone)]
pub struct Config {
    pub text: String,
    pub components: BTreeMap<Component, Settings>,
    pub kube_proxy: bool,
    pub kernel_args: Vec<String>,
    pub grub_uses_uki_cmdline: bool,
    /// The objects of each, by name.
    pub inline_manifests: Vec<(String, Vec<Value>)>,
    /// The components whose images it leaves to Talos.
    pub unpinned: Vec<Component>,
    /// The disk and environment, which Talos cannot change without a reboot.
    pub fixed_at_boot: [Value; 2],
    has_component_documents: bool,
}

impl Config {
    /// As this version of Talos reads it. A complaint may quote the config, as there.
    pub fn parse(text: String, control_plane: bool, talos: &str) -> Result<Self, String> {
        let documents: Vec<Value> =
            serde_saphyr::from_multiple(&text).map_err(|error| format!("decode error: {error}"))?;
        let main = documents.iter().find(|document| document["version"] == "v1alpha1");
        let main = main.ok_or("the config has no v1alpha1 document")?;
        if main["machine"]["token"].is_null() || main["cluster"]["controlPlane"].is_null() {
            return Err("machine.token and cluster.controlPlane are required".into());
        }
        let (mut components, mut kube_proxy, mut has_component_documents) = (BTreeMap::new(), true, false);
        let mut unpinned = Vec::new();
        for component in COMPONENTS.into_iter().filter(|&component| control_plane || component == Kubelet) {
            let [_, section, key, kind] = component.names();
            let own = documents.iter().find(|document| document["kind"] == kind);
            if own.is_some() && !main[section][key].is_null() {
                return Err(format!(".{section}.{key} is already set in v1alpha1 config, and conflicts with {kind}"));
            }
            has_component_documents |= own.is_some();
            let stated = own.unwrap_or(&main[section][key]);
            kube_proxy &= component != Proxy || (stated["disabled"] != true && stated["enabled"] != false);
            let flag = |(name, value): (&String, &Value)| {
                format!("--{name}={}", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            };
            let args = stated["extraArgs"].as_object().into_iter().flatten().map(flag).collect();
            let image = match stated["image"].as_str().filter(|image| !image.is_empty()) {
                Some(image) => image.into(),
                None if own.is_some() => return Err(format!("{} image cannot be empty", component.name())),
                None => {
                    unpinned.push(component);
                    component.image(&version::default_kubernetes(talos))
                }
            };
            components.insert(component, Settings { image, args });
        }
        let install = &main["machine"]["install"];
        let kernel_args = items(&install["extraKernelArgs"]).filter_map(Value::as_str).map(String::from).collect();
        let grub_uses_uki_cmdline = install["grubUseUKICmdline"] == true
            || documents.iter().any(|document| document["kind"] == "UnattendedInstallConfig");
        // Talos takes a config whose manifest does not parse, and leaves that manifest out.
        let manifest = |inline: &Value| {
            let objects: Vec<Value> = serde_saphyr::from_multiple(inline["contents"].as_str()?).ok()?;
            Some((inline["name"].as_str()?.into(), objects.into_iter().filter(Value::is_object).collect()))
        };
        Ok(Self {
            inline_manifests: items(&main["cluster"]["inlineManifests"]).filter_map(manifest).collect(),
            fixed_at_boot: [main["machine"]["type"].clone(), main["machine"]["env"].clone()],
            components,
            kube_proxy,
            kernel_args,
            grub_uses_uki_cmdline,
            unpinned,
            has_component_documents,
            text,
        })
    }

    /// Takes the images that it leaves out from another version of Talos.
    pub fn under(&self, talos: &str) -> Self {
        let mut config = self.clone();
        for (component, settings) in config.components.iter_mut().filter(|(it, _)| self.unpinned.contains(it)) {
            settings.image = component.image(&version::default_kubernetes(talos));
        }
        config
    }

    /// Whether this version of Talos accepts it.
    pub fn validate(&self, talos: &str) -> Result<(), String> {
        if self.has_component_documents && version::minor(talos) < Some(14) {
            return Err("error decoding document: a component's kind is not registered".into());
        }
        if self.grub_uses_uki_cmdline && !self.kernel_args.is_empty() {
            return Err("install.extraKernelArgs and install.grubUseUKICmdline can't be used together".into());
        }
        let mut checked = self.components.iter().filter(|(it, _)| **it != Proxy && !self.unpinned.contains(it));
        checked.try_for_each(|(_, settings)| version::check_kubernetes(talos, version::of_image(&settings.image)))
    }

    pub fn images(&self) -> BTreeMap<Component, &str> {
        self.components.iter().map(|(component, settings)| (*component, settings.image.as_str())).collect()
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// What a made-up config says.
pub struct Recipe<'a> {
    pub control_plane: bool,
    pub talos: &'a str,
    /// The fields of `machine.install` beside the disk.
    pub install: Vec<(&'a str, Value)>,
    /// Of the kubelet, the API server and the followers.
    pub versions: [&'a String; 3],
    pub unpinned: Vec<Component>,
    pub kube_proxy: bool,
}

pub fn generate(recipe: &Recipe) -> String {
    let &Recipe { control_plane, talos, versions: [kubelet, api_server, followers], kube_proxy, .. } = recipe;
    let own_documents = version::minor(talos) >= Some(14);
    let (mut machine, mut cluster, mut documents) = (String::new(), String::new(), String::new());
    for (component, version) in COMPONENTS.into_iter().zip([kubelet, api_server, followers, followers, followers]) {
        if component != Kubelet && !control_plane {
            continue;
        }
        let [_, _, key, kind] = component.names();
        let (image, off) = (component.image(version), component == Proxy && !kube_proxy);
        let pinned = !recipe.unpinned.contains(&component);
        if own_documents && pinned {
            let off = if off { "enabled: false\n" } else { "" };
            documents += &format!("---\napiVersion: v1alpha1\nkind: {kind}\nimage: {image}\n{off}");
        } else if pinned || off {
            let image = if pinned { format!("        image: {image}\n") } else { String::new() };
            let off = if off { "        disabled: true\n" } else { "" };
            let section = if component == Kubelet { &mut machine } else { &mut cluster };
            *section += &format!("    {key}:\n{image}{off}");
        }
    }
    let kind = if control_plane { "controlplane" } else { "worker" };
    let installer = recipe.install.iter().map(|(key, value)| format!("        {key}: {value}\n"));
    let installer = installer.collect::<Vec<_>>().concat();
    format!(
        "\
version: v1alpha1 # Made up by the sandbox.
machine:
    type: {kind}
    token: {SECRET}.machinetoken
    ca:
        crt: U2FuZGJveCBDQQ==
        key: {SECRET}MachineCAKey000
{machine}    install:
        disk: /dev/sda
{installer}cluster:
    id: sandbox
    secret: {SECRET}ClusterSecret00
    controlPlane:
        endpoint: https://127.0.0.1:6443
    clusterName: sandbox
    token: {SECRET}.bootstraptoken
{cluster}---
# A document that has nothing to do with upgrades.
apiVersion: v1alpha1
kind: ExtensionServiceConfig
name: tailscale
environment:
    - TS_AUTHKEY={SECRET}Tailscale
{documents}"
    )
}
