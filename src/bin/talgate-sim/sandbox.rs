//! Starts everything, in order, and stops it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tokio::sync::{mpsc, watch};

use crate::control::Control;
use crate::facts::Facts;
use crate::kube::{self, ControlPlane, Gate};
use crate::pki::{Authority, YEAR};
use crate::process::{Processes, stop_requested};
use crate::world::World;
use crate::{Result, api};

/// Under DIR: etcd's data, keys and logs.
pub const PRIVATE: &str = "sandbox-data";
const OUTPUTS: [&str; 5] = ["ready", "kubeconfig", "talosconfig", "calls.jsonl", "refused.jsonl"];
/// Above this, a pod on every node would take minutes to start.
const MOST_NODES_WITH_DAEMON_PODS: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    /// A ClusterFacts file, in YAML or JSON.
    facts: PathBuf,
    /// Where to write kubeconfig, talosconfig, calls.jsonl and, last, ready.
    dir: PathBuf,
    /// How long a reboot takes. Installs and restarts take a fraction of it.
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 1000)]
    reboot_ms: u32,
    /// Start neither the controller manager nor the scheduler.
    #[arg(long)]
    no_controllers: bool,
    /// A cluster without kube-proxy, as with Cilium.
    #[arg(long)]
    no_kube_proxy: bool,
    /// Take the Kubernetes API away while etcd has no quorum, as when a lone control plane reboots.
    #[arg(long)]
    api_needs_quorum: bool,
    /// Use PREFIX.crt and PREFIX.key, from `talosctl gen ca`, as the Talos CA.
    #[arg(long, value_name = "PREFIX")]
    ca: Option<PathBuf>,
    /// Also stop when standard input closes, so that a test that is killed leaves nothing behind.
    #[arg(long)]
    stop_with_stdin: bool,
}

pub async fn run(options: Options) -> Result {
    let stop = stop_requested(options.stop_with_stdin)?;
    let facts = Facts::read(&options.facts)?;
    let _lock = claim(&options.dir).map_err(|error| format!("{}: {error}", options.dir.display()))?;
    let mut processes = Processes::default();
    let outcome = tokio::select! {
        outcome = serve(&options, &facts, &mut processes) => outcome,
        () = stop => Ok(()),
    };
    // It is missing if the start failed.
    fs::remove_file(options.dir.join("ready")).ok();
    processes.stop().await;
    outcome
}

/// Clears what an earlier sandbox left, and nothing else.
fn claim(dir: &Path) -> Result<File> {
    fs::create_dir_all(dir)?;
    let lock = File::open(dir)?;
    lock.try_lock().map_err(|_| "another sandbox is running in this folder")?;
    let private = dir.join(PRIVATE);
    for name in OUTPUTS.into_iter().filter(|name| dir.join(name).exists()) {
        if !private.exists() {
            return Err(format!("it has a {name} that no sandbox made; choose another folder").into());
        }
        fs::remove_file(dir.join(name))?;
    }
    if private.exists() {
        fs::remove_dir_all(&private)?;
    }
    fs::DirBuilder::new().mode(0o700).create(private)?;
    Ok(lock)
}

async fn serve(options: &Options, facts: &Facts, processes: &mut Processes) -> Result {
    let authority = match &options.ca {
        Some(prefix) => Authority::read(prefix)?,
        None => Authority::generate("talos", &rcgen::PKCS_ED25519)?,
    };
    let control_plane = ControlPlane::start(&options.dir.join(PRIVATE), processes).await?;
    let daemon_pods = !options.no_controllers && facts.nodes.len() <= MOST_NODES_WITH_DAEMON_PODS;
    if !options.no_controllers {
        control_plane.start_controllers(processes, daemon_pods)?;
    }
    tokio::select! {
        outcome = populate(options, facts, authority, &control_plane, daemon_pods) => outcome?,
        failure = processes.failure() => return Err(failure.into()),
    }
    Err(processes.failure().await.into())
}

async fn populate(
    options: &Options,
    facts: &Facts,
    authority: Authority,
    control_plane: &ControlPlane,
    daemon_pods: bool,
) -> Result {
    let dir = &options.dir;
    let log = |name| File::options().create(true).append(true).open(dir.join(name));
    let calls = [log("calls.jsonl")?, log("refused.jsonl")?];
    let (stale, wakeups) = mpsc::unbounded_channel();
    let reboot_time = Duration::from_millis(options.reboot_ms.into());
    let defaults = facts.defaults(!options.no_kube_proxy);
    let world = Arc::new(World::new(control_plane.api.clone(), defaults, calls, reboot_time, stale));
    facts.nodes.iter().try_for_each(|node| world.add(node).map(drop))?;
    world.etcd.send_modify(|etcd| {
        etcd.leader = facts.etcd_leader();
        etcd.elect(&world.control_planes());
        etcd.quorum_losses = 0;
    });

    let registrations = futures::stream::iter(world.nodes()).map(Ok);
    registrations.try_for_each_concurrent(kube::CONCURRENCY, async |node| kube::report(&world, &node).await).await?;
    kube::play_kubelets(&world, wakeups);
    let first = world.control_planes().into_iter().next();
    let kube_proxy = first.is_some() && !options.no_kube_proxy;
    if let Some(first) = first {
        world.kube.create_manifests(&first, None).await?;
    }
    if kube_proxy && !daemon_pods {
        tokio::spawn(kube::play_kube_proxy(world.clone()));
    }
    world.kube.create_resources(&facts.resources).await;
    if !options.no_controllers {
        world.kube.wait_for("/api/v1/namespaces/default/serviceaccounts/default", |_| true).await?;
    }
    if kube_proxy {
        let up = world.nodes().iter().filter(|node| node.read(|machine| machine.is_up())).count() as u64;
        world.kube.wait_for(kube::KUBE_PROXY, |set| set["status"]["numberAvailable"].as_u64() >= Some(up)).await?;
    }

    let gate = watch::Sender::new(Gate::Open);
    let quorum = options.api_needs_quorum.then(|| world.etcd.subscribe());
    let kube_port = kube::open_gateway(control_plane.port, gate.subscribe(), quorum).await?;
    let talos_port = api::listen(&world, &authority).await?;
    write_private(&dir.join("kubeconfig"), &control_plane.kubeconfig(kube_port))?;
    let talosconfig = authority.talosconfig(&["os:admin".into()], YEAR, &[format!("127.0.0.1:{talos_port}")])?;
    write_private(&dir.join("talosconfig"), &talosconfig)?;
    Control { world, authority, talos_port, gate }.listen(dir).await?;
    fs::write(dir.join("ready"), "")?;
    eprintln!("The sandbox is ready in {}.", dir.display());
    Ok(())
}

pub fn write_private(path: &Path, text: &str) -> Result {
    Ok(File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?.write_all(text.as_bytes())?)
}
