//! What Talos says about one machine.

use serde_json::{Value, json};

use super::Target;
use super::components::Component;
use super::removals::removed_settings;
use crate::api::kubernetes::is_ready;
use crate::api::kubernetes::without_build;
use crate::api::{Fact, Removal, Version};
use crate::talos::{Client, ConfigSlot, Error, MachineConfig};

/// As of the moment it was asked. Nothing here but `components` changes without a reboot or a new machine config.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    pub talos: Fact<Version>,
    pub install_image: Fact<String>,
    pub schematic: Fact<String>,
    pub extensions: Fact<Vec<String>>,
    pub platform: Fact<String>,
    pub secure_boot: Fact<bool>,
    pub arch: Fact<String>,
    /// The settings in its machine config that a Kubernetes release removes.
    pub removals: Fact<Vec<Removal>>,
    /// A control plane's static pods, for when Kubernetes has no mirror of one.
    pub components: Fact<Vec<Component>>,
}

impl Machine {
    pub fn unknown(cause: &str) -> Self {
        Self {
            talos: Fact::unknown(cause),
            install_image: Fact::unknown(cause),
            schematic: Fact::unknown(cause),
            extensions: Fact::unknown(cause),
            platform: Fact::unknown(cause),
            secure_boot: Fact::unknown(cause),
            arch: Fact::Absent,
            removals: Fact::unknown(cause),
            components: Fact::unknown(cause),
        }
    }
}

pub async fn observe_machine(client: &Client, target: &Target) -> Machine {
    let node = match &target.address {
        Ok(address) => address,
        Err(cause) => return Machine::unknown(cause),
    };
    // Asked alone, so that a dead node costs one call.
    let version = match client.version(node).await {
        Ok(version) => version,
        Err(error) => return Machine::unknown(&error.to_string()),
    };
    let (name, config, extensions, platform, security, components) = tokio::join!(
        client.nodename(node),
        client.machine_config(node, ConfigSlot::Running),
        client.extensions(node),
        client.platform(node),
        client.security_state(node),
        static_components(client, node, target),
    );
    match name {
        Ok(name) if name == target.name => {}
        Ok(name) => return Machine::unknown(&format!("the machine at {node} is {name}; this Node may be stale")),
        Err(error) => return Machine::unknown(&format!("cannot tell which machine is at {node}: {error}")),
    }
    let (extensions, config) = (fact(extensions), fact(config).and_then(documents));
    Machine {
        talos: without_build(&version.tag).parse().into(),
        install_image: config.map(|documents| install_image(documents)),
        removals: config.map(|documents| removed_settings(documents, target.control_plane)),
        schematic: extensions.map(|all| {
            all.iter().find(|it| it.name == "schematic").map(|schematic| schematic.version.clone()).unwrap_or_default()
        }),
        extensions: extensions.map(|all| {
            let names: std::collections::BTreeSet<_> = all.iter().map(|it| it.name.clone()).collect();
            names.into_iter().collect()
        }),
        platform: fact(platform),
        secure_boot: fact(security).map(|security| security.secure_boot),
        arch: if version.arch.is_empty() { Fact::Absent } else { Fact::Known(version.arch) },
        components,
    }
}

/// For a call to a machine that answers: what this role or this Talos version does not give is absent.
pub(super) fn fact<T>(result: Result<T, Error>) -> Fact<T> {
    match result {
        Err(Error::PermissionDenied(_) | Error::Unsupported(_)) => Fact::Absent,
        result => result.into(),
    }
}

async fn static_components(client: &Client, node: &str, target: &Target) -> Fact<Vec<Component>> {
    if !target.control_plane {
        return Fact::Absent;
    }
    let replies = tokio::try_join!(client.static_pods(node), client.static_pod_statuses(node));
    fact(replies).map(|(pods, statuses)| {
        let component = |pod: &crate::talos::Resource| {
            let id = format!("kube-system/{}-{}", pod.id, target.name);
            let ready = statuses.iter().any(|status| status.id == id && is_ready(&json!({"status": status.spec})));
            Component::new(&pod.id, &target.name, &pod.spec, ready)
        };
        pods.iter().filter_map(component).collect()
    })
}

pub(super) fn documents(config: &MachineConfig) -> Fact<Vec<Value>> {
    let options = serde_saphyr::options! { budget: None, strict_booleans: true };
    // The parser's own message would quote the config.
    let documents = serde_saphyr::from_multiple_with_options(config.expose(), options);
    documents.map_err(|_| "the machine config cannot be parsed").into()
}

/// The one text that is taken from the machine config.
pub(super) fn install_image(documents: &[Value]) -> String {
    let image = documents.iter().find_map(|document| match document["kind"].as_str() {
        None => document["machine"]["install"]["image"].as_str(),
        Some("UnattendedInstallConfig") => document["installer"]["image"].as_str(),
        Some(_) => None,
    });
    image.unwrap_or_default().to_owned()
}
