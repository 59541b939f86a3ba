//! The facts in a machine config. It holds the cluster's keys, so only names that talgate knows, versions and the
//! installer image are passed on.

use serde_json::Value;

use super::components::API_SERVER;
use crate::api::{Fact, Version};
use crate::facts::image::repository;
use crate::talos::MachineConfig;

/// Each component, its section of the v1alpha1 document, and the kind of its own document from Talos 1.14.
const COMPONENTS: [(&str, &str, &str); 5] = [
    ("kubelet", "/machine/kubelet", "KubeletConfig"),
    (API_SERVER, "/cluster/apiServer", "KubeAPIServerConfig"),
    ("kube-controller-manager", "/cluster/controllerManager", "KubeControllerManagerConfig"),
    ("kube-scheduler", "/cluster/scheduler", "KubeSchedulerConfig"),
    ("kube-proxy", "/cluster/proxy", "KubeProxyConfig"),
];

pub(super) fn documents(config: &MachineConfig) -> Fact<Vec<Value>> {
    let options = serde_saphyr::options! { budget: None, strict_booleans: true };
    // The parser's own message would quote the config.
    match serde_saphyr::from_multiple_with_options::<Value>(config.expose(), options) {
        Ok(documents) if documents.iter().any(Value::is_object) => Fact::Known(documents),
        _ => Fact::unknown("the machine config cannot be parsed"),
    }
}

/// The value at this place in the v1alpha1 document, or null.
fn at<'a>(documents: &'a [Value], pointer: &str) -> &'a Value {
    let main = documents.iter().find(|document| document.is_object() && document["kind"].is_null());
    main.and_then(|main| main.pointer(pointer)).unwrap_or(&Value::Null)
}

/// The components that a node of this role configures, each with its settings, which may be null.
pub(super) fn components(documents: &[Value], control_plane: bool) -> impl Iterator<Item = (&'static str, &Value)> {
    let own = COMPONENTS.into_iter().filter(move |(name, ..)| control_plane || *name == "kubelet");
    own.map(|(name, section, kind)| {
        (name, documents.iter().find(|document| document["kind"] == kind).unwrap_or_else(|| at(documents, section)))
    })
}

pub(super) fn install_image(documents: &[Value]) -> String {
    let image = documents.iter().find_map(|document| match document["kind"].as_str() {
        None => document["machine"]["install"]["image"].as_str(),
        Some("UnattendedInstallConfig") => document["installer"]["image"].as_str(),
        Some(_) => None,
    });
    image.unwrap_or_default().to_owned()
}

/// The components that run, with an image that follows Talos's default.
pub(super) fn unpinned_images(documents: &[Value], control_plane: bool) -> Vec<String> {
    let is_unpinned = |&(name, settings): &(&str, &Value)| {
        let switch = match name {
            "kube-controller-manager" => at(documents, "/machine/controlPlane/controllerManager"),
            "kube-scheduler" => at(documents, "/machine/controlPlane/scheduler"),
            _ => settings,
        };
        settings["image"].as_str().is_none_or(str::is_empty)
            && switch["disabled"] != true
            && settings["enabled"] != false
    };
    components(documents, control_plane).filter(is_unpinned).map(|(name, _)| name.to_owned()).collect()
}

/// Whether the installer is to be given kernel arguments, which only GRUB's own command line takes.
pub(super) fn has_kernel_args(documents: &[Value]) -> bool {
    let install = at(documents, "/machine/install");
    install["extraKernelArgs"].as_array().is_some_and(|args| !args.is_empty()) && install["grubUseUKICmdline"] != true
}

pub(super) fn pinned_etcd(documents: &[Value]) -> Fact<String> {
    let Some(image) = at(documents, "/cluster/etcd/image").as_str().filter(|image| !image.is_empty()) else {
        return Fact::Known(String::new());
    };
    let tag = image[repository(image).len()..].trim_start_matches(':').split(['@', '-']).next();
    match tag.map(str::parse::<Version>) {
        Some(Ok(version)) => Fact::Known(version.to_string()),
        _ => Fact::unknown("the tag of the machine config's cluster.etcd.image is no version"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Vec<Value> {
        documents(&MachineConfig::new(text.into())).known().unwrap().clone()
    }

    #[test]
    fn an_image_is_unpinned_if_its_component_runs_and_no_document_names_it() {
        let all = ["kubelet", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"];
        assert_eq!(unpinned_images(&parsed("machine: {kubelet: {image: ''}}"), true), all);
        assert_eq!(unpinned_images(&parsed("version: v1alpha1"), false), ["kubelet"]);
        let config = parsed(
            "machine: {controlPlane: {scheduler: {disabled: true}}}\n\
             cluster: {apiServer: {image: a}, proxy: {disabled: true}}\n---\n\
             {kind: KubeletConfig, image: k}\n---\n{kind: KubeControllerManagerConfig, enabled: false}",
        );
        assert_eq!(unpinned_images(&config, true), [""; 0]);
    }

    #[test]
    fn kernel_arguments_count_unless_grub_takes_the_images_own() {
        let has = |install| has_kernel_args(&parsed(&format!("machine: {{install: {{{install}}}}}")));
        let installs =
            ["extraKernelArgs: [a]", "extraKernelArgs: []", "", "extraKernelArgs: [a], grubUseUKICmdline: true"];
        assert_eq!(installs.map(has), [true, false, false, false]);
    }

    #[test]
    fn only_the_version_of_a_pinned_etcd_is_kept() {
        let pinned = |image| pinned_etcd(&parsed(&format!("cluster: {{etcd: {{image: '{image}'}}}}")));
        for image in ["mirror:5000/etcd:v3.5.21", "etcd:3.5.21-0", "etcd:v3.5.21-arm64@sha256:ab"] {
            assert_eq!(pinned(image), Fact::Known("v3.5.21".into()), "{image}");
        }
        assert_eq!(pinned(""), Fact::Known(String::new()));
        for image in ["etcd:secret", "etcd@sha256:ab", "mirror:5000/etcd"] {
            assert!(matches!(pinned(image), Fact::Unknown(cause) if !cause.contains("secret")), "{image}");
        }
    }

    #[test]
    fn a_config_that_is_no_yaml_or_has_no_document_is_unknown_and_not_quoted() {
        for text in ["token: [secret", "secret", ""] {
            let read = documents(&MachineConfig::new(text.into()));
            assert!(matches!(&read, Fact::Unknown(cause) if !cause.contains("secret")), "{text}");
        }
    }
}
