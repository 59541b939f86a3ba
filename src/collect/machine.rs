//! What Talos says about one machine.

use serde_json::json;

use super::TalosTarget;
use super::components::ComponentPod;
use super::config::{documents, has_kernel_args, install_image, pinned_etcd, unpinned_images};
use super::removals::removed_settings;
use crate::api::kubernetes::{is_ready, without_build};
use crate::api::time::Time;
use crate::api::{Fact, Removal, Version};
use crate::talos::{Client, Error};

/// As of the moment it was asked. Nothing here but `components` changes without a reboot or a new machine config.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineFacts {
    pub talos: Fact<Version>,
    pub install_image: Fact<String>,
    pub schematic: Fact<String>,
    pub extensions: Fact<Vec<String>>,
    pub platform: Fact<String>,
    pub secure_boot: Fact<bool>,
    pub factory: Fact<String>,
    pub uses_kernel_args: Fact<bool>,
    pub unpinned_images: Fact<Vec<String>>,
    pub pinned_etcd: Fact<String>,
    pub booted_at: Fact<Time>,
    pub arch: Fact<String>,
    /// The settings in its machine config that a Kubernetes release removes.
    pub removals: Fact<Vec<Removal>>,
    /// A control plane's static pods, for when Kubernetes has no mirror of one.
    pub components: Fact<Vec<ComponentPod>>,
}

impl MachineFacts {
    pub fn unknown(cause: &str) -> Self {
        Self {
            talos: Fact::unknown(cause),
            install_image: Fact::unknown(cause),
            schematic: Fact::unknown(cause),
            extensions: Fact::unknown(cause),
            platform: Fact::unknown(cause),
            secure_boot: Fact::unknown(cause),
            factory: Fact::unknown(cause),
            uses_kernel_args: Fact::unknown(cause),
            unpinned_images: Fact::unknown(cause),
            pinned_etcd: Fact::unknown(cause),
            booted_at: Fact::unknown(cause),
            arch: Fact::Absent,
            removals: Fact::unknown(cause),
            components: Fact::unknown(cause),
        }
    }
}

pub async fn observe_machine(client: &Client, target: &TalosTarget) -> MachineFacts {
    let node = match &target.address {
        Ok(address) => address,
        Err(cause) => return MachineFacts::unknown(&cause.to_string()),
    };
    // Asked alone, so that a dead node costs one call.
    let version = match client.version(node).await {
        Ok(version) => version,
        Err(error) => return MachineFacts::unknown(&error.to_string()),
    };
    let (name, config, extensions, platform, security, booted_at, components) = tokio::join!(
        client.nodename(node),
        client.machine_config(node),
        client.extensions(node),
        client.platform(node),
        client.security_state(node),
        client.booted_at(node),
        static_components(client, node, target),
    );
    match name {
        Ok(name) if name == target.name => {}
        Ok(name) => return MachineFacts::unknown(&format!("the machine at {node} is {name}; this Node may be stale")),
        Err(error) => return MachineFacts::unknown(&format!("cannot tell which machine is at {node}: {error}")),
    }
    let (extensions, config) = (fact(extensions), fact(config).and_then(documents));
    let (schematic, security) = (extensions.map(|all| all.iter().find(|it| it.name == "schematic")), fact(security));
    MachineFacts {
        talos: without_build(&version.tag).parse().into(),
        install_image: config.map(|documents| install_image(documents)),
        removals: config.map(|documents| removed_settings(documents, target.control_plane)),
        unpinned_images: config.map(|documents| unpinned_images(documents, target.control_plane)),
        pinned_etcd: config.and_then(|documents| pinned_etcd(documents)),
        uses_kernel_args: config.and_then(|documents| match has_kernel_args(documents) {
            true => security.map(|security| !security.booted_with_uki),
            false => Fact::Known(false),
        }),
        schematic: schematic.map(|it| it.map(|schematic| schematic.version.clone()).unwrap_or_default()),
        factory: schematic.map(|it| it.map(|schematic| factory(&schematic.author)).unwrap_or_default()),
        extensions: extensions.map(|all| {
            let names: std::collections::BTreeSet<_> = all.iter().map(|it| it.name.clone()).collect();
            names.into_iter().collect()
        }),
        booted_at: fact(booted_at),
        platform: fact(platform),
        secure_boot: security.map(|security| security.secure_boot),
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

async fn static_components(client: &Client, node: &str, target: &TalosTarget) -> Fact<Vec<ComponentPod>> {
    if !target.control_plane {
        return Fact::Absent;
    }
    let replies = tokio::try_join!(client.static_pods(node), client.static_pod_statuses(node));
    fact(replies).map(|(pods, statuses)| {
        let component = |pod: &crate::talos::Resource| {
            let id = format!("kube-system/{}-{}", pod.id, target.name);
            let ready = statuses.iter().any(|status| status.id == id && is_ready(&json!({"status": status.spec})));
            ComponentPod::new(&pod.id, &target.name, &pod.spec, ready)
        };
        pods.iter().filter_map(component).collect()
    })
}

/// The host in `Image Factory (https://factory.example/)`, with any path. Empty if the schematic does not say.
fn factory(author: &str) -> String {
    let url = author.strip_suffix(')').and_then(|author| author.rsplit_once('(')?.1.split_once("://"));
    url.map_or("", |(_, rest)| rest.trim_end_matches('/')).to_owned()
}
