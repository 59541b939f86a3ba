//! `cosi.resource.State`: gets, lists and watches a machine's resources.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tonic::{Request, Response, Result, Status};

use super::resources::{KINDS, Kind};
use super::route::{Role, broken, require};
use super::{Api, Reply, Stream};
use crate::machine::Machine;
use crate::proto::cosi::resource::event::Change;
use crate::proto::cosi::resource::state_server::State;
use crate::proto::cosi::resource::{
    Event, GetRequest, ListRequest, Resource, ResourceResponse, WatchRequest, WatchResponse,
};
use crate::world::Node;

struct Query {
    node: Arc<Node>,
    kind: &'static Kind,
    namespace: String,
    id: Option<String>,
}

#[tonic::async_trait]
impl State for Api {
    type ListStream = Stream<ResourceResponse>;
    type WatchStream = Stream<WatchResponse>;

    async fn get(&self, request: Request<GetRequest>) -> Reply<ResourceResponse> {
        let GetRequest { namespace, r#type, id } = request.get_ref();
        let query = self.query(&request, namespace, r#type, Some(id)).await?;
        match query.node.read(|machine| query.answer(machine))?.pop() {
            None => Err(Status::not_found(format!("resource {type}({namespace}/{id}) doesn't exist"))),
            resource => Ok(Response::new(ResourceResponse { resource })),
        }
    }

    async fn list(&self, request: Request<ListRequest>) -> Reply<Stream<ResourceResponse>> {
        let ListRequest { namespace, r#type } = request.get_ref();
        let query = self.query(&request, namespace, r#type, None).await?;
        let all = query.node.read(|machine| query.answer(machine))?;
        Ok(Response::new(stream::iter(all).map(|it| Ok(ResourceResponse { resource: Some(it) })).boxed()))
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Reply<Stream<WatchResponse>> {
        let WatchRequest { namespace, r#type, id, options } = request.get_ref();
        let query = self.query(&request, namespace, r#type, id.as_ref()).await?;
        let bootstrap = options.unwrap_or_default().bootstrap_contents;
        // A task of its own, so that a slow reader misses no short-lived state.
        let (sender, mut receiver) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let send = |event| drop(sender.send(Ok(WatchResponse { event })));
            tokio::select! {
                ended = query.follow(bootstrap, send) => drop(ended.map_err(|status| sender.send(Err(status)))),
                () = sender.closed() => {}
            }
        });
        Ok(Response::new(stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()))
    }
}

impl Api {
    async fn query<T>(&self, request: &Request<T>, namespace: &str, name: &str, id: Option<&String>) -> Result<Query> {
        let node = self.target(request, Role::Reader).await?;
        let kind = KINDS.iter().find(|kind| kind.name == name && node.read(|machine| machine.is_at_least(kind.since)));
        let kind = kind.ok_or_else(|| Status::permission_denied(format!("resource type {name:?} is not supported")))?;
        require(request, kind.role)?;
        Ok(Query { node, kind, namespace: namespace.into(), id: id.cloned() })
    }
}

impl Query {
    fn answer(&self, machine: &Machine) -> Result<Vec<Resource>> {
        let wanted = |id: &str| self.kind.namespace == self.namespace && self.id.as_ref().is_none_or(|it| it == id);
        self.kind.resources(&self.node, machine, wanted)
    }

    /// Ends, with an error, when the machine goes down.
    async fn follow(&self, bootstrap: bool, send: impl Fn(Vec<Event>)) -> Result<()> {
        let event =
            |change: Change, resource: &Resource| Event { resource: Some(resource.clone()), change: change.into() };
        let mut machine = self.node.subscribe();
        let (boots, mut known) = self.node.read(|machine| self.answer(machine).map(|all| (machine.boots, all)))?;
        // A client waits for this before it takes the watch as begun.
        send(Vec::new());
        match &self.id {
            Some(id) if known.is_empty() => send(vec![event(Change::Destroyed, &self.kind.tombstone(id))]),
            None if !bootstrap => {}
            _ => known.iter().for_each(|resource| send(vec![event(Change::Created, resource)])),
        }
        if bootstrap && self.id.is_none() {
            send(vec![event(Change::Bootstrapped, &self.kind.tombstone(""))]);
        }
        while machine.changed().await.is_ok() && self.node.read(|machine| machine.answers() && machine.boots == boots) {
            let now = self.node.read(|machine| self.answer(machine))?;
            let same = |a: &Resource, b: &Resource| {
                a.metadata.as_ref().map(|it| &it.id) == b.metadata.as_ref().map(|it| &it.id)
            };
            for gone in known.iter().filter(|old| !now.iter().any(|new| same(old, new))) {
                send(vec![event(Change::Destroyed, gone)]);
            }
            for new in &now {
                match known.iter().find(|old| same(old, new)) {
                    None => send(vec![event(Change::Created, new)]),
                    Some(old) if old.spec != new.spec => send(vec![event(Change::Updated, new)]),
                    Some(_) => {}
                }
            }
            known = now;
        }
        Err(broken())
    }
}
