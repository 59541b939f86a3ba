//! `talgate-sim ctl`: one JSON request and one reply over a loopback connection.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::boot::Entry;
use crate::kube::{self, Gate};
use crate::machine::{Fault, Machine, Stage};
use crate::pki::{self, Authority, YEAR};
use crate::sandbox::{PRIVATE, write_private};
use crate::sequences::{self, Sequence};
use crate::world::{Node, World};
use crate::{Result, version};

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub enum Request {
    /// Give nodes a fault, until it is cleared.
    Fault {
        fault: Fault,
        #[arg(required = true)]
        nodes: Vec<String>,
    },
    /// Clear a fault.
    Clear {
        fault: Fault,
        #[arg(required = true)]
        nodes: Vec<String>,
    },
    /// Print the true state of etcd and of every machine, as JSON.
    State,
    /// Print how many Talos calls have come in, reads included.
    Requests,
    /// Print the same for each method, as JSON.
    Methods,
    /// Print the machine config that a node runs.
    Config { node: String },
    /// Print a new talosconfig.
    Talosconfig {
        #[arg(long = "role", default_value = "os:admin")]
        roles: Vec<String>,
        /// Negative for a certificate that has expired.
        #[arg(long, value_name = "SECONDS", default_value_t = YEAR, allow_negative_numbers = true)]
        lifetime: i64,
        /// A control plane's name or a host, to which the sandbox's port is added.
        #[arg(long = "endpoint", default_value = "127.0.0.1")]
        endpoints: Vec<String>,
    },
    /// Reboot a node, as someone at its console might, and wait until it is down.
    Reboot { node: String },
    /// Make a node run another Talos version from now on, under a new boot id.
    Revert { node: String, version: String },
    /// Take the images whose names end like this, such as kubelet:v1.35.0, out of every registry.
    Unpublish { ending: String },
    /// Put them back.
    Publish { ending: String },
    /// Add a node.
    Join {
        /// An entry of ClusterFacts' nodes, such as '{name: w-9, talos: v1.12.6}'.
        facts: String,
    },
    /// Take the Kubernetes API away from everyone who uses DIR/kubeconfig, or bring it back.
    ApiServer { gate: Gate },
}

pub async fn ask(dir: &Path, request: Request) -> Result<String> {
    let absent = |error: std::io::Error| format!("no sandbox is running in {}: {error}", dir.display());
    std::fs::metadata(dir.join("ready")).map_err(absent)?;
    let door = std::fs::read(dir.join(PRIVATE).join("control")).map_err(absent)?;
    let (address, token): (SocketAddr, String) = serde_json::from_slice(&door)?;
    let mut stream = TcpStream::connect(address).await.map_err(absent)?;
    stream.write_all(&serde_json::to_vec(&(token, request))?).await?;
    stream.shutdown().await?;
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).await?;
    Ok(serde_json::from_slice::<Result<String, String>>(&reply)??)
}

pub struct Control {
    pub world: Arc<World>,
    pub authority: Authority,
    pub talos_port: u16,
    pub gate: watch::Sender<Gate>,
}

impl Control {
    pub async fn listen(self, dir: &Path) -> Result {
        let (listener, token) = (TcpListener::bind("127.0.0.1:0").await?, pki::token()?);
        write_private(&dir.join(PRIVATE).join("control"), &json!([listener.local_addr()?, token]).to_string())?;
        let control = Arc::new(self);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(control.clone().converse(stream, token.clone()));
            }
        });
        Ok(())
    }

    async fn converse(self: Arc<Self>, mut stream: TcpStream, token: String) -> Result {
        let mut request = Vec::new();
        stream.read_to_end(&mut request).await?;
        let (given, request): (String, Request) = serde_json::from_slice(&request)?;
        let reply = if given == token { self.answer(request).await } else { Err("this is another sandbox".into()) };
        Ok(stream.write_all(&serde_json::to_vec(&reply.map_err(|error| error.to_string()))?).await?)
    }

    async fn answer(&self, request: Request) -> Result<String> {
        let world = &self.world;
        match request {
            Request::Fault { fault, nodes } => self.change(&nodes, |machine| machine.inject(fault)).await?,
            Request::Clear { fault, nodes } => {
                self.change(&nodes, |machine| drop(machine.faults.remove(&fault))).await?
            }
            Request::State => return Ok(format!("{:#}\n", self.state())),
            Request::Requests => return Ok(format!("{}\n", world.requests.borrow().values().sum::<u64>())),
            Request::Methods => return Ok(format!("{}\n", serde_json::to_string(&*world.requests.borrow())?)),
            Request::Config { node } => return Ok(self.node(&node)?.read(|machine| machine.config.text.clone())),
            Request::Talosconfig { roles, lifetime, endpoints } => {
                let endpoint = |host: &String| match world.find(host) {
                    Some(node) => SocketAddr::new(node.address, self.talos_port).to_string(),
                    None => format!("{host}:{}", self.talos_port),
                };
                return self.authority.talosconfig(
                    &roles,
                    lifetime,
                    &endpoints.iter().map(endpoint).collect::<Vec<_>>(),
                );
            }
            Request::Reboot { node } => {
                let node = self.node(&node)?;
                let (boots, busy) = node.read(|m| (m.boots, m.stage != Stage::Running || m.has(Fault::DroppedCall)));
                if busy {
                    return Err(format!("{} is busy, and would drop the request", node.name).into());
                }
                sequences::start(world, &node, Sequence::Reboot);
                node.wait_until(|machine| machine.stage == Stage::Off || machine.boots > boots).await;
                kube::report(world, &node).await?;
            }
            Request::Revert { node, version } => {
                version::minor(&version).ok_or(format!("{version:?} is not a version such as v1.12.6"))?;
                let revert = |machine: &mut Machine| {
                    machine.disk.write(Entry { version: version.clone(), ..machine.booted.clone() });
                    (machine.booted, machine.boot_id) = (machine.disk.default.clone(), crate::machine::random_id());
                    machine.boots += 1;
                };
                self.change(&[node], revert).await?;
            }
            Request::Unpublish { ending } => world.unpublished.send_modify(|all| all.extend([ending])),
            Request::Publish { ending } => world.unpublished.send_modify(|all| all.retain(|it| *it != ending)),
            Request::Join { facts } => {
                let node = world.add(&serde_saphyr::from_str(&facts).map_err(|error| error.to_string())?)?;
                self.change(std::slice::from_ref(&node.name), |_| ()).await?;
            }
            Request::ApiServer { gate } => {
                self.gate.send_replace(gate);
                // Lets the open connections see it before the reply goes out.
                tokio::task::yield_now().await;
            }
        }
        Ok(String::new())
    }

    fn node(&self, name: &str) -> Result<Arc<Node>> {
        Ok(self.world.named(name).ok_or(format!("there is no node named {name:?}"))?)
    }

    /// Returns once Kubernetes shows the change too.
    async fn change(&self, names: &[String], change: impl Fn(&mut Machine)) -> Result {
        for node in names.iter().map(|name| self.node(name)).collect::<Result<Vec<_>>>()? {
            self.world.update(&node, &change);
            kube::report(&self.world, &node).await?;
        }
        Ok(())
    }

    fn state(&self) -> Value {
        let describe = |node: &Node, machine: &Machine| {
            let running = machine.processes.iter().map(|(component, process)| (component, &process.settings.image));
            json!({
                "address": node.address,
                "talos": machine.booted.version,
                "schematic": machine.booted.schematic,
                "extensions": machine.booted.extensions,
                "factory": (!machine.booted.schematic.is_empty()).then_some(&machine.booted.factory),
                "platform": machine.booted.platform,
                "kernelArgs": machine.booted.kernel_args,
                "bootloader": machine.disk.bootloader,
                "bootEntries": machine.disk.entries().map(|entry| &entry.version).collect::<Vec<_>>(),
                "bootedEntryKept": machine.disk.entries().any(|entry| entry.serial == machine.booted.serial),
                "staged": machine.unbooted().map(|entry| &entry.version),
                "stage": machine.stage,
                "ready": machine.node_is_ready(),
                "bootId": machine.boot_id,
            "bootedAt": machine.boot_time(),
                "boots": machine.boots,
                "installs": machine.installs,
                "applies": machine.applies,
                "wipes": machine.wipes,
                "etcdLeaves": machine.etcd_leaves,
                "images": machine.images,
                "downloads": machine.downloads,
                "configPending": machine.config.text != machine.saved.text,
                "persistentConfig": machine.shows_saved_config(),
                "unpinnedImages": machine.config.unpinned.iter().map(|it| it.name()).collect::<Vec<_>>(),
                "configured": machine.config.images(),
                "running": running.collect::<std::collections::BTreeMap<_, _>>(),
                "faults": machine.faults.keys().collect::<Vec<_>>(),
            })
        };
        let entry = |node: &Arc<Node>| (node.name.clone(), node.read(|machine| describe(node, machine)));
        let etcd = self.world.etcd.borrow();
        json!({
            "etcd": {"leader": etcd.leader, "quorumLosses": etcd.quorum_losses},
            "nodes": self.world.nodes().iter().map(entry).collect::<Map<_, _>>(),
        })
    }
}
