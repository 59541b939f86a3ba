use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::world::{SECRET, STATIC_PODS, World, v};
use crate::api::Version;
use crate::execute::component::version_of;
use crate::execute::{Component, EtcdMember, Machine, PulledPass, StaticPod, Talos};
use crate::plan::Permit;
use crate::talos::{
    AdminKubeconfig, ConfigSlot, Error, ImageStore, MachineConfig, RebootMode, Resource, UpgradeOptions,
};

const INSTALL_SECONDS: u64 = 40;

pub fn configured(config: &str, component: Component) -> Version {
    let config: Value = serde_saphyr::from_str(config).unwrap();
    let image = component.path().iter().fold(&config, |value, key| &value[key]);
    image.as_str().map_or(v("1.33.0"), |image| version_of(image).unwrap())
}

pub fn proxy(version: &Version) -> Value {
    let pod = json!({"spec": {"containers": [{"image": format!("kube-proxy:{version}")}]}});
    json!({"kind": "DaemonSet", "metadata": {"name": "kube-proxy"}, "spec": {"template": pod}})
}

impl World {
    fn answers(&self, node: &str) -> Result<(), Error> {
        if self.node(node, |node| node.stage) == "down" { Err(Error::Unreachable("no route".into())) } else { Ok(()) }
    }

    async fn call(&self, verb: &str, node: &str, effect: impl FnOnce()) -> Result<(), Error> {
        self.may_die().await;
        self.answers(node)?;
        let at = self.state().faults.iter().position(|(name, ..)| [verb, &format!("{verb} {node}")].contains(name));
        let fault = at.map(|at| self.state().faults.remove(at));
        if fault.as_ref().is_none_or(|(.., takes_effect)| *takes_effect) {
            self.note(verb, node);
            effect();
        }
        if self.state().away_after == Some(verb) {
            self.state().api_away = true;
        }
        self.may_die().await;
        fault.map_or(Ok(()), |(_, error, _)| Err(error))
    }

    fn is_dropped(&self, node: &str) -> bool {
        let busy = self.node(node, |node| node.stage != "running");
        let drops = &mut self.state().drops_requests;
        busy || std::mem::replace(drops, drops.saturating_sub(1)) > 0
    }

    /// The Node stays Ready throughout, as it does when a reboot is quick.
    pub fn go_down(&self, name: &str, staged: Option<Version>) {
        let (world, name) = (self.clone(), name.to_owned());
        tokio::spawn(async move {
            let boot = |stage| {
                let rolls_back = world.state().rolls_back;
                world.node(&name, |node| {
                    assert!(!node.installing, "rebooted under a running installer");
                    node.slot = if rolls_back { node.talos.clone() } else { node.slot.clone() };
                    (node.talos, node.boot, node.stage) = (node.slot.clone(), node.boot + 1, stage);
                });
            };
            sleep(Duration::from_secs(5)).await;
            world.node(&name, |node| node.stage = "down");
            if world.state().never_returns {
                return;
            }
            sleep(Duration::from_secs(30)).await;
            if let Some(version) = staged {
                boot("installing");
                sleep(Duration::from_secs(INSTALL_SECONDS)).await;
                world.node(&name, |node| node.slot = version);
            }
            boot("booting");
            sleep(Duration::from_secs(20)).await;
            world.node(&name, |node| node.stage = "running");
            sleep(Duration::from_secs(60)).await;
            world.node(&name, |node| node.state.boot_id = node.boot.to_string());
            world.state().log.push(format!("ready {name}"));
            world.0.changed.notify_one();
        });
    }
}

#[tonic::async_trait]
impl Talos for World {
    async fn machine(&self, node: &str) -> Result<Machine, Error> {
        self.answers(node)?;
        Ok(self.node(node, |it| Machine {
            version: it.talos.clone(),
            boot_id: it.boot.to_string(),
            stage: it.stage.into(),
        }))
    }

    async fn etcd(&self, node: &str) -> Result<EtcdMember, Error> {
        Ok(EtcdMember { healthy_voter: true, leads_others: node == "cp-1" && self.count("forfeit") == 0 })
    }

    async fn static_pod(&self, node: &str, component: Component) -> Result<Option<StaticPod>, Error> {
        let running = self.node(node, |node| node.running.get(&component).cloned());
        let crashes =
            if self.state().crashing == Some(component) { self.0.started.elapsed().as_secs() / 30 } else { 0 };
        Ok(running.map(|(version, ready)| StaticPod { image: Some(format!("any:{version}")), ready, crashes }))
    }

    async fn kubelet_is_healthy(&self, _: &str) -> Result<bool, Error> {
        Ok(self.state().crashing != Some(Component::Kubelet))
    }

    async fn config(&self, node: &str, slot: ConfigSlot) -> Result<MachineConfig, Error> {
        let text = self
            .node(node, |it| it.staged.clone().filter(|_| slot == ConfigSlot::Persistent).unwrap_or(it.config.clone()));
        Ok(MachineConfig::new(text))
    }

    async fn manifests(&self, node: &str) -> Result<Vec<Resource<Vec<Value>>>, Error> {
        let manifest = |id: &str, object| Resource { id: id.into(), version: "1".into(), spec: vec![object] };
        let mut all = vec![manifest("99-cni", json!({"kind": "Deployment", "metadata": {"name": "cni"}}))];
        all.push(manifest("00-token", json!({"kind": "Secret", "metadata": {"name": SECRET}})));
        let version = self.node(node, |node| configured(&node.config, Component::Proxy));
        all.extend((!self.state().no_proxy).then(|| manifest("10-kube-proxy", proxy(&version))));
        Ok(all)
    }

    async fn admin_kubeconfig(&self, _: &str) -> Result<AdminKubeconfig, Error> {
        Ok(AdminKubeconfig(SECRET.into()))
    }

    async fn is_installing(&self, _: &Permit, node: &str) -> Result<bool, Error> {
        Ok(self.node(node, |node| node.installing))
    }

    async fn pull(&self, _: &Permit, node: &str, _: ImageStore, image: &str) -> Result<String, Error> {
        self.call("pull", node, || ()).await.map(|()| image.to_owned())
    }

    async fn forfeit_etcd_leadership(&self, _: &Permit, node: &str) -> Result<(), Error> {
        self.call("forfeit", node, || ()).await
    }

    async fn upgrade(&self, _: &Permit, node: &str, image: &str, options: UpgradeOptions) -> Result<(), Error> {
        if self.is_dropped(node) {
            return Ok(());
        }
        let version = version_of(image).unwrap();
        let effect = || {
            self.node(node, |node| node.stage = "upgrading");
            self.node(node, |node| node.slot = if options.stage { node.slot.clone() } else { version.clone() });
            self.go_down(node, options.stage.then(|| version.clone()));
        };
        self.call("upgrade", node, effect).await
    }

    async fn install(&self, _: &Permit, node: &str, image: &str) -> Result<(), Error> {
        let (name, version) = (node.to_owned(), version_of(image).unwrap());
        let effect = || {
            self.node(node, |node| node.installing = true);
            self.later(INSTALL_SECONDS, move |world| {
                world.node(&name, |it| (it.installing, it.slot) = (false, version))
            });
        };
        self.call("install", node, effect).await?;
        sleep(Duration::from_secs(INSTALL_SECONDS + 1)).await;
        self.may_die().await;
        Ok(())
    }

    async fn reboot(&self, _: &Permit, node: &str, _: RebootMode) -> Result<(), Error> {
        if self.is_dropped(node) {
            return Ok(());
        }
        let effect = || {
            self.node(node, |node| node.stage = "rebooting");
            self.go_down(node, None);
        };
        self.call("reboot", node, effect).await
    }

    async fn apply_config(&self, _: &Permit, node: &str, config: &MachineConfig) -> Result<(), Error> {
        let (name, text) = (node.to_owned(), config.expose().to_owned());
        let effect = || {
            self.node(node, |node| node.config = text.clone());
            self.later(1, move |world| {
                let crashing = world.state().crashing;
                world.node(&name, |node| {
                    node.state.kubelet = Some(configured(&text, Component::Kubelet));
                    for component in STATIC_PODS {
                        let version = configured(&text, component);
                        let ready = crashing != Some(component) || version == v("1.33.0");
                        node.running.entry(component).and_modify(|pod| *pod = (version, ready));
                    }
                });
            });
        };
        self.call("patch", node, effect).await
    }

    fn pulled_pass(&self) -> &PulledPass {
        &self.0.pulled_pass
    }
}
