//! `machine.ImageService` and `machine.LifecycleService`, which Talos has from 1.13.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::json;
use tonic::{Request, Response, Result, Status};

use super::route::{Role, broken};
use super::{Api, Reply, Stream};
use crate::boot::Caller;
use crate::machine::Machine;
use crate::proto::common::{ContainerDriver, ContainerdInstance, ContainerdNamespace};
use crate::proto::machine::image_service_server::ImageService;
use crate::proto::machine::install_progress::Response::{ExitCode, Message};
use crate::proto::machine::lifecycle_service_server::LifecycleService;
use crate::proto::machine::{
    InstallProgress, InstallRequest, InstallResponse, PullRequest, PullResponse, pull_response,
};
use crate::registry::{self, Store};
use crate::sequences::{self, Exit};
use crate::world::Node;

#[tonic::async_trait]
impl ImageService for Api {
    type PullStream = Stream<PullResponse>;

    async fn pull(&self, request: Request<PullRequest>) -> Reply<Stream<PullResponse>> {
        let node = self.recent_target(&request, Role::Operator, "machine.ImageService").await?;
        let PullRequest { containerd, image_ref } = request.into_inner();
        self.pull_image(&node, "/machine.ImageService/Pull", containerd.unwrap_or_default(), &image_ref)?;
        let progress = pull_response::Response::PullProgress(pull_response::Progress { layer_id: "layer".into() });
        let items = [progress, pull_response::Response::Name(image_ref)];
        Ok(Response::new(stream::iter(items.map(|item| Ok(PullResponse { response: Some(item) }))).boxed()))
    }
}

#[tonic::async_trait]
impl LifecycleService for Api {
    type UpgradeStream = Stream<InstallResponse>;

    async fn upgrade(&self, request: Request<InstallRequest>) -> Reply<Stream<InstallResponse>> {
        let node = self.recent_target(&request, Role::Admin, "machine.LifecycleService").await?;
        let InstallRequest { containerd, source } = request.into_inner();
        let image = source.unwrap_or_default().image_name;
        let installer = self.change(&node, "/machine.LifecycleService/Upgrade", json!({"image": image}), || {
            if node.read(|machine| machine.installing) {
                return Err(Status::failed_precondition("another installation/upgrade is already in progress"));
            }
            let store = store(containerd.unwrap_or_default())?;
            if !node.read(|machine| machine.images.get(&store).is_some_and(|images| images.contains(&image))) {
                return Err(Status::internal(format!("installer image {image:?} not found in containerd store")));
            }
            self.0.update(&node, |machine| machine.installing = true);
            // It goes on if the caller hangs up.
            let (world, node) = (self.0.clone(), node.clone());
            Ok(tokio::spawn(async move { sequences::install(&world, &node, &image, Caller::Lifecycle).await }))
        })?;
        // A failed installer still ends the stream with OK.
        let ending = stream::once(async move {
            let outcome = tokio::select! {
                outcome = installer => outcome.ok(),
                () = node.wait_until(|machine| !Machine::answers(machine)) => None,
            };
            stream::iter(match outcome {
                Some(Ok(())) => vec![Ok(ExitCode(0))],
                Some(Err(Exit { code, cause })) => vec![Ok(Message(format!("Error: {cause}\n"))), Ok(ExitCode(code))],
                None => vec![Err(broken())],
            })
        });
        let items = stream::iter([Ok(Message("running pre-flight checks\n".into()))]).chain(ending.flatten());
        let wrap = |response| InstallResponse { progress: Some(InstallProgress { response: Some(response) }) };
        Ok(Response::new(items.map(move |item| item.map(wrap)).boxed()))
    }
}

impl Api {
    async fn recent_target<T>(&self, request: &Request<T>, role: Role, service: &str) -> Result<Arc<Node>> {
        let node = self.target(request, role).await?;
        let recent = node.read(|machine| machine.is_at_least(13));
        if recent { Ok(node) } else { Err(Status::unimplemented(format!("unknown service {service}"))) }
    }

    pub fn pull_image(&self, node: &Node, method: &str, into: ContainerdInstance, image: &str) -> Result<()> {
        self.record(node, method, json!({"image": image, "namespace": into.namespace().as_str_name()}))?;
        registry::pull(&self.0, node, store(into)?, image)
    }
}

fn store(instance: ContainerdInstance) -> Result<Store> {
    match (instance.driver(), instance.namespace()) {
        (ContainerDriver::Containerd, ContainerdNamespace::NsSystem) => Ok(Store::System),
        (ContainerDriver::Cri, ContainerdNamespace::NsSystem) => Ok(Store::CriSystem),
        (ContainerDriver::Cri, ContainerdNamespace::NsCri) => Ok(Store::CriPods),
        (_, namespace) => Err(Status::invalid_argument(format!("invalid containerd namespace {namespace:?}"))),
    }
}
