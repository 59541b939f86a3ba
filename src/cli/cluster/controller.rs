//! `talgate controller`.

use std::path::PathBuf;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use super::connection::{KubeArgs, cannot_start};
use super::flags::{cluster_name, lease_duration};
use crate::api::Diagnostic;
use crate::cli::diagnostics;
use crate::cli::exit::Exit;
use crate::cli::prometheus_args::PrometheusArgs;
use crate::controller::{self, Settings};
use crate::execute::OwnPod;
use crate::talos::Talosconfig;
use crate::threads::STACK;

#[derive(clap::Args)]
pub struct Args {
    /// The namespace of the Lease, and of this pod [default: the pod's, or else talgate]
    #[arg(long, value_name = "NAME", env = "POD_NAMESPACE")]
    namespace: Option<String>,
    /// This pod's name, so that a drain leaves it alone [default: in a pod, the host name]
    #[arg(long, value_name = "NAME", env = "POD_NAME")]
    pod_name: Option<String>,
    #[command(flatten)]
    cluster: KubeArgs,
    /// The talosconfig file. It may appear or be renewed later
    #[arg(long, value_name = "FILE", env = "TALOSCONFIG", default_value = "/var/run/secrets/talos.dev/config")]
    talosconfig: PathBuf,
    /// The talosconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    talos_context: Option<String>,
    /// How long a standby waits for a silent leader, which stops acting after two thirds of it
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = lease_duration)]
    lease_duration: Duration,
    /// The name in the Lease. A restart under the same one need not wait, but no two running replicas may share it
    /// [default: a new one]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// How many UpgradeRuns are kept
    #[arg(long, value_name = "COUNT", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    keep_runs: u32,
    /// Serve the admission webhook here, such as 0.0.0.0:9443 [default: off]
    #[arg(long, value_name = "IP:PORT")]
    webhook_address: Option<std::net::SocketAddr>,
    /// The name of the webhook's ValidatingWebhookConfiguration, and of the Secret that keeps its certificates
    #[arg(long, value_name = "NAME", default_value = "talgate-webhook")]
    webhook_name: String,
    /// A read-only kubeconfig with a context for each cluster that a policy follows. It may appear or be renewed later
    #[arg(long, value_name = "FILE")]
    peers_kubeconfig: Option<PathBuf>,
    /// What `follows` calls this cluster, which never waits for itself
    #[arg(long, value_name = "NAME", value_parser = cluster_name)]
    cluster_name: Option<String>,
    #[command(flatten)]
    operations: super::operations::Args,
    /// What is logged, such as debug or talgate=debug,warn
    #[arg(long, value_name = "FILTER", env = "TALGATE_LOG", default_value = "talgate=info")]
    log: String,
    #[command(flatten)]
    prometheus: PrometheusArgs,
}

pub fn run(args: Args) -> Exit {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).thread_stack_size(STACK).enable_all().build();
    let served = runtime.map_err(cannot_start).and_then(|runtime| {
        let served = runtime.block_on(serve(args));
        runtime.shutdown_background();
        served
    });
    served.map_or_else(|error| diagnostics::fail(&[error]), |()| Exit::Success)
}

async fn serve(args: Args) -> Result<(), Diagnostic> {
    let filter = EnvFilter::try_new(&args.log).map_err(|error| Diagnostic::error(format!("--log: {error}")))?;
    tracing_subscriber::fmt().json().flatten_event(true).with_env_filter(filter).with_writer(std::io::stderr).init();
    let kubernetes = args.cluster.config().await?;
    let in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    // Not the context's namespace: a second Lease there would make a second leader beside the chart's.
    let namespace = args.namespace.or_else(|| in_pod.then(|| kubernetes.default_namespace.clone()));
    let namespace = namespace.unwrap_or_else(|| "talgate".to_owned());
    let pod = args.pod_name.or_else(|| std::env::var("HOSTNAME").ok().filter(|_| in_pod));
    let new_identity = || format!("{}_{:016x}", pod.as_deref().unwrap_or("talgate"), fastrand::u64(..));
    let listener = OptionFuture::from(args.webhook_address.map(tokio::net::TcpListener::bind)).await.transpose();
    let listener = listener.map_err(|error| cannot_start(format!("--webhook-address: {error}")))?;
    let settings = Settings {
        kubernetes,
        talos: Talosconfig { path: args.talosconfig, context: args.talos_context },
        identity: args.identity.unwrap_or_else(new_identity),
        own_pod: pod.map(|name| OwnPod { namespace: namespace.clone(), name }),
        namespace,
        lease_duration: args.lease_duration,
        kept_runs: args.keep_runs,
        webhook: listener.map(|listener| controller::Webhook { listener, name: args.webhook_name }),
        prometheus: super::prometheus::open(&args.prometheus)?,
        peers_kubeconfig: args.peers_kubeconfig,
        cluster_name: args.cluster_name,
        operations: args.operations.open().await?,
    };

    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind).map_err(cannot_start)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            tracing::info!("shutting down");
            stop.cancel();
        });
    }
    let Settings { namespace, identity, .. } = &settings;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace, identity, "waiting for the Lease");
    controller::run(settings, stop).await.map_err(cannot_start)
}
