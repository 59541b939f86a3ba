//! Every call that changes a node. Each takes a permit, and is sent at most once.

use std::error::Error as _;
use std::time::Duration;

use tonic::{Code, Status};

use super::client::Route;
use super::error::{known_cause, with_causes};
use super::proto::common::{ContainerDriver, ContainerdInstance, ContainerdNamespace, Empty};
use super::proto::machine as wire;
use super::proto::machine::image_service_client::ImageServiceClient;
use super::proto::machine::lifecycle_service_client::LifecycleServiceClient;
use super::proto::machine::{install_progress, pull_response};
use super::{Client, Error, MachineConfig};
use crate::api::Minor;
use crate::permitted::{NodeState, PatchableNode, PermittedNode, StoredInstaller};
use crate::plan::Permit;

/// What `LifecycleService.Upgrade` reports as Internal when it has not started the installer.
const BEFORE_THE_INSTALLER: [&str; 6] = [
    "failed to get system disk",
    "system disk not found",
    "failed to create lease",
    "not found in containerd store",
    "failed to create container",
    "failed to create task",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageStore {
    /// Talos's own containerd, in memory, where `MachineService.Upgrade` looks. Only [`Client::pull`] reaches it.
    Talos,
    /// For the kubelet, and for [`Client::install`].
    System,
    /// For pods, the control plane's included.
    Cri,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RebootMode {
    /// By kexec where the node can.
    #[default]
    Default,
    PowerCycle,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UpgradeOptions {
    pub reboot_mode: RebootMode,
    /// Reboot first, and install early in that boot.
    pub stage: bool,
    /// Skip Talos's own etcd check.
    pub force: bool,
}

impl Client {
    /// Returns the new leader's name, which is empty if the node did not lead.
    pub async fn forfeit_etcd_leadership(&self, node: &PermittedNode<'_>) -> Result<String, Error> {
        let call = |to: Route| async move { to.machine().etcd_forfeit_leadership(to.request(Empty {})).await };
        let reply = self.send_once(address(node)?, self.limits().change, call).await?;
        Ok(reply.into_inner().messages.into_iter().map(|reply| reply.member).collect())
    }

    /// `MachineService.ImagePull`, which Talos deprecates from 1.13.
    pub async fn pull_legacy(&self, _: &Permit, node: &str, store: ImageStore, image: &str) -> Result<(), Error> {
        let request = wire::ImagePullRequest { namespace: store.instance().namespace, reference: image.into() };
        let call = |to: Route| async move { to.machine().image_pull(to.request(request)).await };
        self.send_once(node, self.limits().install, call).await.map(drop)
    }

    /// `ImageService.Pull`, from Talos 1.13. Returns the name under which the image is stored, for [`Client::install`].
    pub async fn pull(&self, _: &Permit, node: &str, store: ImageStore, image: &str) -> Result<String, Error> {
        let request = wire::PullRequest { containerd: Some(store.instance()), image_ref: image.into() };
        let call = |to: Route| async move {
            let mut stream = ImageServiceClient::new(to.channel.clone()).pull(to.request(request)).await?.into_inner();
            while let Some(item) = stream.message().await? {
                if let Some(pull_response::Response::Name(name)) = item.response {
                    return Ok(name);
                }
            }
            Err(Status::cancelled("the pull ended without naming the image"))
        };
        self.send_once(node, self.limits().install, call).await
    }

    /// `MachineService.Upgrade`. `Ok` only says that Talos has acknowledged it: it then drains, installs and reboots,
    /// or drops the request if it is busy.
    pub async fn upgrade_legacy(&self, node: &PermittedNode<'_>, options: UpgradeOptions) -> Result<(), Error> {
        let request = wire::UpgradeRequest {
            image: node.installer().ok_or_else(|| Error::Refused("the permit names no installer".into()))?.into(),
            // Without it, Talos before 1.8 erases the node's data. Later it is kept, and the flag may skip the etcd check.
            preserve: node.version_before().line() < Minor { major: 1, minor: 8 },
            stage: options.stage,
            force: options.force,
            reboot_mode: options.reboot_mode.number(),
        };
        let call = |to: Route| async move { to.machine().upgrade(to.request(request)).await };
        self.send_once(address(node)?, self.limits().install, call).await.map(drop).map_err(of_own_pull)
    }

    /// `LifecycleService.Upgrade`, from Talos 1.13: writes an image that was pulled into the system store to the other
    /// boot slot. It does not reboot. `Ok` means that the installer exited with code 0.
    pub async fn install(&self, node: &PermittedNode<'_>, image: &StoredInstaller) -> Result<(), Error> {
        let source = wire::install_request::Source { image_name: image.name().into() };
        let request = wire::InstallRequest { containerd: Some(ImageStore::System.instance()), source: Some(source) };
        let call = |to: Route| async move {
            let mut client = LifecycleServiceClient::new(to.channel.clone());
            let mut stream = client.upgrade(to.request(request)).await?.into_inner();
            let mut output = String::new();
            loop {
                let item = match stream.message().await {
                    Ok(Some(item)) => item,
                    Err(refusal) if output.is_empty() => return Err(refusal),
                    Ok(None) | Err(_) => return Err(Status::cancelled("the installer's exit code did not arrive")),
                };
                match item.progress.and_then(|progress| progress.response) {
                    Some(install_progress::Response::ExitCode(code)) => return Ok((code, output)),
                    Some(install_progress::Response::Message(text)) => output.push_str(&text),
                    None => {}
                }
            }
        };
        match self.send_once(address(node)?, self.limits().install, call).await? {
            (0, _) => Ok(()),
            // The installer validates the machine config, and may quote it.
            (code, output) => Err(Error::InstallerFailed { code, cause: known_cause(&output) }),
        }
    }

    /// Talos neither drains nor checks etcd first.
    pub async fn reboot(&self, node: &PermittedNode<'_>, mode: RebootMode) -> Result<(), Error> {
        let request = wire::RebootRequest { mode: mode.number() };
        let call = |to: Route| async move { to.machine().reboot(to.request(request)).await };
        self.send_once(address(node)?, self.limits().change, call).await.map(drop)
    }

    /// Replaces the whole machine config, never with a reboot. The last writer wins.
    pub async fn apply_config(&self, node: &PatchableNode<'_>, config: &MachineConfig) -> Result<(), Error> {
        let request = wire::ApplyConfigurationRequest {
            data: config.expose().into(),
            mode: wire::ApplyMode::NoReboot.into(),
            dry_run: false,
            try_mode_timeout: None,
        };
        let call =
            |to: Route| async move { to.machine().apply_configuration(to.request(request)).await.map_err(redacted) };
        self.send_once(address(node)?, self.limits().change, call).await.map(drop)
    }

    async fn send_once<T, F>(&self, node: &str, limit: Duration, call: impl FnOnce(Route) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let outcome = self.send_by(self.proven_route(node).await?, node, limit, call).await;
        if let Err(Error::OutcomeUnknown(cause)) = &outcome {
            tracing::warn!(address = node, cause, "a call that changes a node has no known outcome");
        }
        outcome
    }

    async fn send_by<T, F>(
        &self,
        route: Route,
        node: &str,
        limit: Duration,
        call: impl FnOnce(Route) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        if !self.may_send() {
            return Err(Error::Unreachable(format!("the Lease ran out before {node} was reached")));
        }
        let watchdog = self.silence(route.clone());
        tokio::select! {
            biased;
            outcome = call(route) => outcome.map_err(|status| after_sending(&status)),
            () = watchdog => Err(Error::OutcomeUnknown(format!("{node} stopped answering"))),
            () = tokio::time::sleep(limit) => Err(Error::OutcomeUnknown(format!("no reply within {limit:?}"))),
        }
    }

    /// Ends when the node has missed three questions in a row. A proxy that loses power closes no connection, and
    /// apid hangs up on frequent HTTP/2 pings.
    async fn silence(&self, to: Route) {
        let (mut missed, period) = (0, self.limits().read);
        while missed < 3 {
            tokio::time::sleep(period).await;
            let answer = tokio::time::timeout(period, to.machine().version(to.request(Empty {}))).await;
            missed = if matches!(answer, Ok(Ok(_))) { 0 } else { missed + 1 };
        }
    }
}

fn address(node: &NodeState) -> Result<&str, Error> {
    node.address.as_deref().ok_or_else(|| Error::Unreachable(format!("{} has no address", node.name)))
}

/// `MachineService.Upgrade` first pulls its installer, and reports every failure under one code.
fn of_own_pull(error: Error) -> Error {
    match error {
        Error::Refused(cause) if cause.starts_with("error validating installer image") => {
            // containerd's own ending for an image that the registry does not have.
            if cause.trim_end().ends_with(": not found") { Error::NotFound(cause) } else { Error::PullFailed(cause) }
        }
        other => other,
    }
}

/// Without Talos's words, which may quote the machine config. It keeps whether the call may have taken effect.
fn redacted(status: Status) -> Status {
    let said = format!("{:?}: {}", status.code(), known_cause(status.message()));
    match after_sending(&status) {
        _ if status.source().is_some() => status,
        Error::OutcomeUnknown(_) => Status::cancelled(said),
        _ => Status::new(status.code(), said),
    }
}

/// Only an answer from the node itself shows that a call was not carried out.
fn after_sending(status: &Status) -> Error {
    if let Some(cause) = status.source() {
        return Error::OutcomeUnknown(with_causes(cause));
    }
    let error = Error::from_status(status);
    // A proxy or gRPC itself reports a broken stream as Internal or Unknown too.
    let broken = match status.code() {
        Code::Internal => !BEFORE_THE_INSTALLER.iter().any(|cause| status.message().contains(cause)),
        Code::Unknown => status.message().contains("grpc-status"),
        _ => false,
    };
    match error {
        Error::Unreachable(cause) | Error::Tls(cause) => Error::OutcomeUnknown(cause),
        Error::Refused(cause) if broken => Error::OutcomeUnknown(cause),
        refusal => refusal,
    }
}

impl ImageStore {
    fn instance(self) -> ContainerdInstance {
        let (driver, namespace) = match self {
            Self::Talos => (ContainerDriver::Containerd, ContainerdNamespace::NsSystem),
            Self::System => (ContainerDriver::Cri, ContainerdNamespace::NsSystem),
            Self::Cri => (ContainerDriver::Cri, ContainerdNamespace::NsCri),
        };
        ContainerdInstance { driver: driver.into(), namespace: namespace.into() }
    }
}

impl RebootMode {
    fn number(self) -> i32 {
        match self {
            Self::Default => wire::RebootMode::Default.into(),
            Self::PowerCycle => wire::RebootMode::Powercycle.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_nodes_own_answer_counts_as_a_refusal() {
        let reset = Status::from_error(Box::new(std::io::Error::from(std::io::ErrorKind::ConnectionReset)));
        for lost in [reset, Status::unavailable("EOF"), Status::internal("RST_STREAM"), Status::cancelled("")] {
            assert!(matches!(after_sending(&lost), Error::OutcomeUnknown(_)), "{lost}");
        }
        for refused in [
            Status::unknown("error validating etcd"),
            Status::failed_precondition("already in progress"),
            Status::internal("upgrade failed: failed to create container: no space left on device"),
        ] {
            assert!(matches!(after_sending(&refused), Error::Refused(_)), "{refused}");
        }
    }

    #[test]
    fn only_a_missing_installer_is_final_for_the_old_call() {
        let refused =
            |cause| of_own_pull(Error::Refused(format!("error validating installer image \"a:v1\": {cause}")));
        assert!(matches!(refused("failed to resolve reference \"a:v1\": a:v1: not found"), Error::NotFound(_)));
        assert!(matches!(refused("lookup a: no such host"), Error::PullFailed(_)));
        assert!(matches!(of_own_pull(Error::Refused("error validating etcd".into())), Error::Refused(_)));
    }

    #[test]
    fn withholding_a_complaint_does_not_turn_a_cut_reply_into_a_refusal() {
        let sent = |message: &str| after_sending(&redacted(Status::unknown(message)));
        assert!(matches!(sent("protocol error: missing grpc-status trailer"), Error::OutcomeUnknown(_)));
        assert!(matches!(sent("key: SECRET"), Error::Refused(cause) if !cause.contains("SECRET")));
    }

    #[tokio::test]
    async fn no_call_leaves_once_the_fence_is_closed() {
        let client =
            Client::new(crate::talos::Talosconfig { path: "unread".into(), context: None }, Default::default());
        let channel = tonic::transport::Channel::from_static("http://127.0.0.1:1").connect_lazy();
        for open in [true, false] {
            let (route, mut sent) = (Route { channel: channel.clone(), node: "a".parse().unwrap() }, false);
            let call = |_| {
                sent = true;
                async { Ok(()) }
            };
            let outcome = client.fenced(move || open).send_by(route, "a", Duration::from_secs(1), call).await;
            assert_eq!((sent, matches!(outcome, Err(Error::Unreachable(_)))), (open, !open));
        }
    }
}
