//! The Talos API of the cluster in memory.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::machine::Event;
use super::{Call, Cluster, Node, SECRET, Verb, Wire, proxy};
use crate::api::Version;
use crate::execute::component::version_of;
use crate::execute::{Component, EtcdRole, Machine, PulledPass, StaticPod, Talos};
use crate::permitted::{PatchableNode, PermittedNode, StoredInstaller};
use crate::plan::Permit;
use crate::talos::{AdminKubeconfig, Error, ImageStore, MachineConfig, Pending, RebootMode, Resource, UpgradeOptions};

impl Cluster {
    pub fn reach(&self, name: &str) -> Result<&Node, Error> {
        // A worker is reached through a control plane.
        let proxied = self.control_planes().any(|node| node.stage != "down");
        match self.nodes.get(name).filter(|node| node.stage != "down" && proxied) {
            Some(node) if node.certificate_expired => Err(Error::Tls("x509: certificate has expired".into())),
            Some(node) => Ok(node),
            None => Err(Error::Unreachable("no route".into())),
        }
    }

    fn machine(&mut self, name: &str) -> &mut Node {
        self.nodes.get_mut(name).unwrap()
    }

    /// Talos acknowledges a request that it is too busy for.
    fn drops(&mut self, name: &str) -> bool {
        let drops = self.drops_requests > 0;
        self.drops_requests -= u32::from(drops);
        drops || self.nodes[name].stage != "running"
    }
}

async fn read<T: Send + 'static>(
    wire: &impl Wire,
    name: &str,
    serve: impl FnOnce(&Cluster, &Node) -> T + Send + 'static,
) -> Result<T, Error> {
    let node = name.to_owned();
    wire.talos(Call::Read, name, move |cluster| Ok(serve(cluster, cluster.reach(&node)?))).await
}

async fn change<T: Send + 'static>(
    wire: &impl Wire,
    verb: Verb,
    name: &str,
    serve: impl FnOnce(&mut Cluster, &str) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let node = name.to_owned();
    let serve = move |cluster: &mut Cluster| cluster.reach(&node).map(drop).and_then(|()| serve(cluster, &node));
    wire.talos(Call::Change(verb), name, serve).await
}

#[tonic::async_trait]
impl<W: Wire> Talos for W {
    async fn machine(&self, node: &str) -> Result<Machine, Error> {
        read(self, node, |_, it| Machine {
            version: W::reported_version(it),
            boot_id: it.boot.to_string(),
            stage: it.stage.into(),
        })
        .await
    }

    async fn etcd(&self, node: &str) -> Result<EtcdRole, Error> {
        read(self, node, |cluster, node| EtcdRole {
            healthy_voter: node.runs_etcd() && cluster.has_quorum(),
            leads_others: cluster.etcd_leader == node.state.name && cluster.control_planes().count() > 1,
        })
        .await
    }

    async fn static_pod(&self, node: &str, component: Component) -> Result<Option<StaticPod>, Error> {
        read(self, node, move |cluster, node| {
            let (version, ready) = node.running.get(&component)?;
            let crashing = cluster.crashing == Some(component) && !ready;
            let crashes = if crashing { node.restarted_at.elapsed().as_secs() / 15 } else { 0 };
            Some(StaticPod { image: Some(format!("any:{version}")), ready: *ready, crashes })
        })
        .await
    }

    async fn kubelet_is_healthy(&self, node: &str) -> Result<bool, Error> {
        read(self, node, |_, node| node.running[&Component::Kubelet].1).await
    }

    async fn config(&self, node: &str) -> Result<(MachineConfig, Pending), Error> {
        let pending = |node: &Node| if node.staged.is_some() { Pending::Change } else { node.pending };
        read(self, node, move |_, node| (MachineConfig::new(node.config.clone()), pending(node))).await
    }

    async fn schematic(&self, node: &str) -> Result<String, Error> {
        read(self, node, |_, node| node.schematic.clone()).await
    }

    async fn default_boot_entry(&self, node: &str) -> Result<Option<Version>, Error> {
        read(self, node, |cluster, node| cluster.sd_boot.then(|| node.slot.clone())).await
    }

    async fn manifests(&self, node: &str) -> Result<Vec<Resource<Vec<Value>>>, Error> {
        read(self, node, |cluster, node| {
            let manifest = |id: &str, object| Resource { id: id.into(), version: "1".into(), spec: vec![object] };
            let mut all = vec![manifest("99-cni", json!({"kind": "Deployment", "metadata": {"name": "cni"}}))];
            all.push(manifest("00-token", json!({"kind": "Secret", "metadata": {"name": SECRET}})));
            let proxy = || manifest("10-kube-proxy", proxy(&node.configured()[&Component::Proxy]));
            all.extend((!cluster.no_proxy).then(proxy));
            all
        })
        .await
    }

    async fn admin_kubeconfig(&self, node: &str) -> Result<AdminKubeconfig, Error> {
        read(self, node, |_, _| AdminKubeconfig(SECRET.into())).await
    }

    async fn is_installing(&self, node: &PermittedNode<'_>) -> Result<bool, Error> {
        read(self, &node.name, |_, node| node.installing).await
    }

    async fn pull(&self, _: &Permit, node: &str, _: ImageStore, image: &str) -> Result<String, Error> {
        change(self, Verb::Pull, node, |cluster, node| {
            if cluster.pulls_fail {
                // Control planes meet an outage, and workers a missing image.
                return Err(match cluster.nodes[node].state.control_plane {
                    true => Error::Refused("the registry does not answer".into()),
                    false => Error::NotFound("not found".into()),
                });
            }
            cluster.note(Verb::Pull, node, node, Vec::new());
            Ok(())
        })
        .await?;
        sleep(Duration::from_secs(self.pace().pull)).await;
        self.talos(Call::Outcome, node, |_| Ok(())).await.map(|()| image.to_owned())
    }

    async fn forfeit_etcd_leadership(&self, node: &PermittedNode<'_>) -> Result<(), Error> {
        change(self, Verb::Forfeit, &node.name, |cluster, node| {
            let heir = cluster.control_planes().find(|other| other.state.name != node && other.runs_etcd());
            cluster.etcd_leader = heir.map_or(node, |heir| &heir.state.name).to_owned();
            cluster.note(Verb::Forfeit, node, node, Vec::new());
            Ok(())
        })
        .await
    }

    async fn upgrade(&self, node: &PermittedNode<'_>, options: UpgradeOptions) -> Result<(), Error> {
        let image = node.installer().unwrap();
        let (version, image) = (version_of(image).unwrap(), image.to_owned());
        change(self, Verb::Upgrade, &node.name, move |cluster, name| {
            let etcd_objects = cluster.control_planes().count() == 2 || !cluster.control_planes().all(Node::runs_etcd);
            if etcd_objects && cluster.nodes[name].state.control_plane && !options.force {
                return Err(Error::Refused("error validating etcd for upgrade".into()));
            }
            if !cluster.drops(name) {
                cluster.note(Verb::Upgrade, name, name, vec![(None, version.clone())]);
                let (pace, node) = (cluster.pace, cluster.machine(name));
                (node.stage, node.image) = ("upgrading", image);
                match options.stage {
                    true => node.after(pace.shutdown, Event::Off(Some(version))),
                    false => node.after(pace.install, Event::Installed(version)),
                }
            }
            Ok(())
        })
        .await
    }

    async fn install(&self, node: &PermittedNode<'_>, image: &StoredInstaller) -> Result<(), Error> {
        let (version, image) = (version_of(image.name()).unwrap(), image.name().to_owned());
        let boot = change(self, Verb::Install, &node.name, move |cluster, name| {
            if cluster.nodes[name].installing {
                return Err(Error::Refused("another installation/upgrade is already in progress".into()));
            }
            cluster.note(Verb::Install, name, name, vec![(None, version.clone())]);
            let (pace, node) = (cluster.pace, cluster.machine(name));
            (node.installing, node.exit_code, node.image) = (true, None, image);
            node.after(pace.install, Event::Installed(version));
            Ok(node.boot)
        })
        .await?;
        sleep(Duration::from_secs(self.pace().install + 1)).await;
        let name = node.name.clone();
        let outcome = move |cluster: &mut Cluster| match cluster
            .reach(&name)
            .ok()
            .filter(|node| node.boot == boot)
            .and_then(|node| node.exit_code)
        {
            Some(0) => Ok(()),
            Some(code) => Err(Error::InstallerFailed { code, cause: "the disk is full" }),
            None => Err(Error::OutcomeUnknown("the installer's exit code did not arrive".into())),
        };
        self.talos(Call::Outcome, &node.name, outcome).await
    }

    async fn reboot(&self, node: &PermittedNode<'_>, _: RebootMode) -> Result<(), Error> {
        change(self, Verb::Reboot, &node.name, |cluster, name| {
            if !cluster.drops(name) {
                cluster.note(Verb::Reboot, name, name, Vec::new());
                let (pace, node) = (cluster.pace, cluster.machine(name));
                assert!(!node.installing, "{name} was rebooted under a running installer");
                node.stage = "rebooting";
                node.after(pace.shutdown, Event::Off(None));
            }
            Ok(())
        })
        .await
    }

    async fn apply_config(&self, node: &PatchableNode<'_>, config: &MachineConfig) -> Result<(), Error> {
        let text = config.expose().to_owned();
        change(self, Verb::Patch, &node.name, |cluster, name| {
            let (pace, node) = (cluster.pace, cluster.machine(name));
            let before = node.configured();
            node.config = text;
            let changed = node.configured().into_iter().filter(|(component, version)| before[component] != *version);
            let moves = changed.map(|(component, version)| (Some(component), version)).collect();
            if node.stage == "running" {
                node.after(pace.restart, Event::Restarting);
            }
            cluster.note(Verb::Patch, name, name, moves);
            Ok(())
        })
        .await
    }

    fn pulled_pass(&self) -> &PulledPass {
        Wire::pulled_pass(self)
    }
}
