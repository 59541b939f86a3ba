//! Deadlines, concurrency, failover and retries.

use std::error::Error as _;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

use super::connection::Connection;
use super::endpoints::{Endpoint, Preferences, canonical};
use super::error::with_causes;
use super::proto::common::Empty;
use super::proto::cosi::resource::state_client::StateClient;
use super::proto::machine::machine_service_client::MachineServiceClient;
use super::{Error, Identity, Talosconfig};

const ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
/// A read that has been silent for so long gives up its slot, so that dead nodes wait side by side.
const SLOT_TIME: Duration = Duration::from_secs(1);
const LARGEST_MESSAGE: usize = 32 << 20;

#[derive(Clone, Debug)]
pub struct Limits {
    /// For TCP and TLS with one endpoint.
    pub connect: Duration,
    /// For one read.
    pub read: Duration,
    /// For a reboot, a configuration or a handover to be acknowledged.
    pub change: Duration,
    /// For a call that pulls or installs an image.
    pub install: Duration,
    /// Reads at work at once.
    pub concurrency: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self { connect: seconds(5), read: seconds(10), change: seconds(60), install: seconds(1800), concurrency: 128 }
    }
}

/// Clones share one connection for reads, and all settings.
#[derive(Clone)]
pub struct Client(Arc<ClientState>, Option<Fence>);

/// Whether a changing call may leave at this moment.
type Fence = Arc<dyn Fn() -> bool + Send + Sync>;

type Attempt = Result<Arc<Connection>, Error>;

struct ClientState {
    config: Talosconfig,
    limits: Limits,
    slots: Semaphore,
    preferences: watch::Sender<Preferences>,
    /// The last attempt to connect, and when it ended.
    latest: Mutex<Option<(Instant, Attempt)>>,
}

/// A connection and the node to be reached through it.
#[derive(Clone)]
pub(super) struct Route {
    pub channel: Channel,
    pub node: AsciiMetadataValue,
}

impl Route {
    pub fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.metadata_mut().insert("node", self.node.clone());
        request
    }

    pub fn machine(&self) -> MachineServiceClient<Channel> {
        MachineServiceClient::new(self.channel.clone()).max_decoding_message_size(LARGEST_MESSAGE)
    }

    pub fn state(&self) -> StateClient<Channel> {
        StateClient::new(self.channel.clone()).max_decoding_message_size(LARGEST_MESSAGE)
    }
}

/// Whether another connection could mend a failed read.
enum ReadFailure {
    /// Another endpoint would say the same.
    Node(Error),
    Connection(Error),
}

impl Client {
    /// Reads nothing and connects to nothing yet. [`Client::identity`] checks the file.
    pub fn new(config: Talosconfig, limits: Limits) -> Self {
        let slots = Semaphore::new(limits.concurrency.max(1));
        Self(
            Arc::new(ClientState { config, limits, slots, preferences: Default::default(), latest: Mutex::default() }),
            None,
        )
    }

    /// A clone that asks at the last moment before each changing call. Finding an endpoint can outlast a Lease.
    pub fn fenced(&self, may_send: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(self.0.clone(), Some(Arc::new(may_send)))
    }

    pub(super) fn may_send(&self) -> bool {
        self.1.as_ref().is_none_or(|may_send| may_send())
    }

    /// The roles and expiry of the certificate that is on disk now.
    pub fn identity(&self) -> Result<Identity, Error> {
        Ok(self.0.config.parse(&self.0.config.text()?)?.credentials.identity)
    }

    /// Talks through these addresses in place of `talos.default`, and ahead of other endpoints on port 50000.
    /// A talosconfig whose endpoints have another port is followed as it is.
    pub fn use_control_planes(&self, addresses: impl IntoIterator<Item = impl AsRef<str>>) {
        let addresses = sorted(addresses);
        self.0.preferences.send_modify(|preferences| preferences.control_planes = addresses);
    }

    /// New calls go through these addresses only if no other control plane answers. Replaces the previous list.
    pub fn avoid(&self, addresses: impl IntoIterator<Item = impl AsRef<str>>) {
        let addresses = sorted(addresses);
        self.0.preferences.send_modify(|preferences| preferences.avoided = addresses);
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// Makes a call that is safe to repeat.
    pub(super) async fn read<T, F>(&self, node: &str, call: impl Fn(Route) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        self.with_failover(node, false, call).await.map(|(value, _)| value)
    }

    /// A new connection through which the node has just answered. A changing call on an old one could be lost to a
    /// proxy that had died long before, and its outcome would be unknown for no good reason.
    pub(super) async fn proven_route(&self, node: &str) -> Result<Route, Error> {
        let ping = |route: Route| async move { route.machine().version(route.request(Empty {})).await };
        self.with_failover(node, true, ping).await.map(|(_, route)| route)
    }

    async fn with_failover<T, F>(&self, node: &str, fresh: bool, call: impl Fn(Route) -> F) -> Result<(T, Route), Error>
    where
        F: Future<Output = Result<T, Status>>,
    {
        // With an empty value, the endpoint could answer for itself.
        let target = AsciiMetadataValue::try_from(node).ok().filter(|target| !target.is_empty());
        let target = target.ok_or_else(|| Error::Unreachable(format!("{node:?} is not an address")))?;
        let mut failed = Vec::new();
        let mut attempt = 0;
        loop {
            attempt += 1;
            let began = Instant::now();
            let connection = if fresh { self.open(&failed).await } else { self.shared(&failed).await };
            let error = match connection {
                Ok(connection) => {
                    let route = || Route { channel: connection.channel.clone(), node: target.clone() };
                    match self.try_read(&connection, node, call(route())).await {
                        Ok(value) => return Ok((value, route())),
                        Err(ReadFailure::Node(error)) => return Err(error),
                        Err(ReadFailure::Connection(error)) => {
                            // A connection that merely broke says nothing against its endpoint.
                            if attempt > 1 || matches!(error, Error::PermissionDenied(_)) {
                                failed.push(connection.endpoint.clone());
                            }
                            self.discard(&connection).await;
                            error
                        }
                    }
                }
                // Every endpoint was tried, and one at least was waited for in full.
                Err(error) if began.elapsed() >= self.0.limits.connect => return Err(error),
                Err(error @ Error::Config(_)) => return Err(error),
                Err(error) => error,
            };
            if attempt == ATTEMPTS {
                return Err(error);
            }
            sleep((FIRST_BACKOFF * 2u32.pow(attempt - 1)).mul_f64(0.5 + fastrand::f64())).await;
        }
    }

    async fn try_read<T>(
        &self,
        connection: &Connection,
        node: &str,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, ReadFailure> {
        let ClientState { limits, slots, config, .. } = &*self.0;
        let slot = slots.acquire().await;
        let mut call = pin!(timeout(limits.read, call));
        let early = timeout(SLOT_TIME, &mut call).await;
        drop(slot);
        let outcome = match early {
            Ok(outcome) => outcome,
            Err(_) => call.await,
        };
        let endpoint = &connection.endpoint;
        let status = match outcome {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(status)) => status,
            Err(_) => Status::deadline_exceeded(format!("no answer from {node} within {:?}", limits.read)),
        };
        if let Some(cause) = status.source() {
            return Err(ReadFailure::Connection(Error::Unreachable(format!(
                "endpoint {endpoint}: {}",
                with_causes(cause)
            ))));
        }
        let error = Error::from_status(&status);
        Err(match &error {
            _ if error.is_from_a_worker() => {
                ReadFailure::Connection(Error::PermissionDenied(format!("endpoint {endpoint} is not a control plane")))
            }
            Error::PermissionDenied(_) if config.text().is_ok_and(|text| text != connection.config_text) => {
                ReadFailure::Connection(error)
            }
            Error::Refused(_) if status.code() == Code::Internal && !connection.is_alive(limits.connect).await => {
                ReadFailure::Connection(Error::Unreachable(format!("endpoint {endpoint} stopped answering")))
            }
            Error::Unreachable(_) if !connection.is_alive(limits.connect).await => {
                ReadFailure::Connection(Error::Unreachable(format!("endpoint {endpoint} stopped answering")))
            }
            _ => ReadFailure::Node(error),
        })
    }

    async fn open(&self, failed: &[Endpoint]) -> Attempt {
        let preferences = self.0.preferences.borrow().clone();
        Connection::open(&self.0.config, preferences, failed, self.0.limits.connect).await.map(Arc::new)
    }

    /// Everyone who waited for an attempt shares its result, so a thousand reads dial once.
    async fn shared(&self, failed: &[Endpoint]) -> Attempt {
        let asked = Instant::now();
        let mut latest = self.0.latest.lock().await;
        match &*latest {
            Some((_, Ok(open))) if open.preferences == *self.0.preferences.borrow() => return Ok(open.clone()),
            Some((ended, Err(error))) if *ended + FIRST_BACKOFF / 2 > asked => return Err(error.clone()),
            _ => {}
        }
        let result = self.open(failed).await;
        *latest = Some((Instant::now(), result.clone()));
        result
    }

    async fn discard(&self, broken: &Arc<Connection>) {
        let mut latest = self.0.latest.lock().await;
        latest.take_if(|(_, open)| open.as_ref().is_ok_and(|open| Arc::ptr_eq(open, broken)));
    }
}

fn sorted(addresses: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let mut addresses: Vec<_> = addresses.into_iter().map(|address| canonical(address.as_ref())).collect();
    addresses.sort();
    addresses
}

/// The one message of a reply. Calls are routed with `node`, so there are never more, and errors come as a status.
pub(super) fn only<T>(messages: Vec<T>) -> Result<T, Error> {
    let [message] = messages.try_into().map_err(|all: Vec<T>| Error::Malformed(format!("{} messages", all.len())))?;
    Ok(message)
}
