//! The Talos API over mutual TLS.

mod lifecycle;
mod machine;
mod resources;
mod route;
mod state;
mod typed;

use std::net::SocketAddr;
use std::sync::Arc;

use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tonic::service::Routes;
use tower::ServiceExt;

use crate::Result;
use crate::machine::Fault;
use crate::pki::{Authority, YEAR};
use crate::proto::cosi::resource::state_server::StateServer;
use crate::proto::machine::image_service_server::ImageServiceServer;
use crate::proto::machine::lifecycle_service_server::LifecycleServiceServer;
use crate::proto::machine::machine_service_server::MachineServiceServer;
use crate::world::{Node, World};
use route::Caller;

type Stream<T> = futures::stream::BoxStream<'static, tonic::Result<T>>;
type Reply<T> = tonic::Result<tonic::Response<T>>;

#[derive(Clone)]
struct Api(Arc<World>);

#[derive(Clone)]
struct Door {
    world: Arc<World>,
    routes: Routes,
    valid: TlsAcceptor,
    expired: TlsAcceptor,
    /// The control plane that it belongs to and goes down with. 127.0.0.1 has none, like a load balancer.
    owner: Option<Arc<Node>>,
}

/// Listens on one port of 127.0.0.1 and of each control plane's address, and returns the port.
pub async fn listen(world: &Arc<World>, authority: &Authority) -> Result<u16> {
    let api = Api(world.clone());
    let routes = Routes::new(MachineServiceServer::new(api.clone()))
        .add_service(ImageServiceServer::new(api.clone()))
        .add_service(LifecycleServiceServer::new(api.clone()))
        .add_service(StateServer::new(api))
        .prepare();
    let mut names = ["127.0.0.1", "localhost", "talos.default"].map(String::from).to_vec();
    names.extend(world.control_planes().iter().map(|node| node.address.to_string()));
    let (valid, expired) = (authority.acceptor(names.clone(), YEAR)?, authority.acceptor(names, -3600)?);
    let door = Door { world: world.clone(), routes, valid, expired, owner: None };
    let front = TcpListener::bind("127.0.0.1:0").await?;
    let port = front.local_addr()?.port();
    for node in world.control_planes() {
        match TcpListener::bind(SocketAddr::new(node.address, port)).await {
            Ok(listener) => drop(tokio::spawn(Door { owner: Some(node), ..door.clone() }.accept(listener))),
            // macOS has only 127.0.0.1, and nothing but a talosconfig made to order needs the others.
            Err(error) => eprintln!("warning: {} cannot be an endpoint: {error}", node.name),
        }
    }
    tokio::spawn(door.accept(front));
    Ok(port)
}

impl Door {
    async fn accept(self, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            let door = self.clone();
            tokio::spawn(async move {
                let Some(owner) = &door.owner else { return door.serve(stream).await };
                tokio::select! {
                    biased;
                    () = owner.wait_until(|machine| !machine.answers()) => Ok(()),
                    outcome = door.serve(stream) => outcome,
                }
            });
        }
    }

    async fn serve(&self, stream: TcpStream) -> Result {
        stream.set_nodelay(true)?;
        if let Some(owner) = &self.owner {
            owner.wait_until(|machine| !machine.has(Fault::Silent)).await;
        }
        let expired = self.owner.as_ref().is_some_and(|owner| owner.read(|m| m.has(Fault::ExpiredCertificate)));
        let tls = match if expired { &self.expired } else { &self.valid }.accept(stream).into_fallible().await {
            Ok(tls) => tls,
            Err((_, mut stream)) => {
                // Closing with input unread would reset the connection, and the client might miss the alert.
                stream.shutdown().await?;
                tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
                return Ok(());
            }
        };
        let certificate = tls.get_ref().1.peer_certificates().and_then(<[_]>::first).ok_or("no client certificate")?;
        let (_, certificate) = x509_parser::parse_x509_certificate(certificate)?;
        let roles = certificate.subject().iter_organization().filter_map(|role| role.as_str().ok());
        let caller = Caller { role: roles.filter_map(route::Role::parse).max(), endpoint: self.owner.clone() };
        let (routes, world) = (self.routes.clone(), self.world.clone());
        let service = hyper::service::service_fn(move |mut request: http::Request<_>| {
            let method = request.uri().path().rsplit('.').next().unwrap_or_default().to_owned();
            world.requests.send_modify(|counts| *counts.entry(method).or_default() += 1);
            request.extensions_mut().insert(caller.clone());
            routes.clone().oneshot(request)
        });
        let mut server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        server.max_concurrent_streams(None).max_pending_accept_reset_streams(usize::MAX);
        Ok(server.serve_connection(TokioIo::new(tls), service).await?)
    }
}
