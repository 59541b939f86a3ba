//! Opens one connection, to the best endpoint that answers.

use std::io;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::AsyncBufReadExt;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tonic::transport::Channel;
use tonic::{Code, Request};

use super::credentials::Credentials;
use super::endpoints::{Endpoint, Preferences};
use super::error::with_causes;
use super::proto::common::Empty;
use super::proto::machine::machine_service_client::MachineServiceClient;
use super::{Error, Talosconfig};

/// How long an endpoint has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// It never reconnects by itself, so each new connection passes through [`Connection::open`] and reads the file.
pub(super) struct Connection {
    pub endpoint: Endpoint,
    pub channel: Channel,
    /// What it was made from. When either has changed, a new connection may do better.
    pub config_text: String,
    pub preferences: Preferences,
}

impl Connection {
    /// The endpoints in `failed` are passed over, unless there are no others.
    pub async fn open(
        config: &Talosconfig,
        preferences: Preferences,
        failed: &[Endpoint],
        limit: Duration,
    ) -> Result<Self, Error> {
        let config_text = config.text()?;
        let context = config.parse(&config_text)?;
        let expires = context.credentials.identity.expires;
        if expires < chrono::Utc::now() {
            return Err(Error::Tls(format!(
                "the client certificate in {} expired at {expires}",
                config.path.display()
            )));
        }
        let mut tiers = preferences.tiers(&context.endpoints);
        if tiers.iter().flatten().any(|endpoint| !failed.contains(endpoint)) {
            tiers.iter_mut().for_each(|tier| tier.retain(|endpoint| !failed.contains(endpoint)));
        }
        let mut errors = Vec::new();
        for mut tier in tiers {
            fastrand::shuffle(&mut tier);
            let mut attempts = FuturesUnordered::new();
            for (endpoint, place) in tier.into_iter().zip(0..) {
                attempts.push(attempt(endpoint, &context.credentials, HEAD_START * place, limit));
            }
            while let Some((endpoint, result)) = attempts.next().await {
                match result {
                    Ok(channel) => return Ok(Self { endpoint, channel, config_text, preferences }),
                    Err(error) => errors.push((endpoint, error)),
                }
            }
        }
        Err(summary(&errors)
            .unwrap_or_else(|| config.error("it has no endpoints; `talosctl config endpoint` sets them")))
    }

    /// Whether the endpoint itself still answers, which tells a dead node from a dead proxy.
    pub async fn is_alive(&self, limit: Duration) -> bool {
        let mut client = MachineServiceClient::new(self.channel.clone());
        match timeout(limit, client.version(Request::new(Empty {}))).await {
            Ok(Ok(_)) => true,
            Ok(Err(status)) => status.code() == Code::PermissionDenied,
            Err(_) => false,
        }
    }
}

async fn attempt(
    endpoint: Endpoint,
    credentials: &Credentials,
    delay: Duration,
    limit: Duration,
) -> (Endpoint, io::Result<Channel>) {
    sleep(delay).await;
    let result = timeout(limit, dial(&endpoint, credentials)).await;
    (endpoint, result.unwrap_or_else(|_| Err(io::Error::other(format!("no answer within {limit:?}")))))
}

async fn dial(endpoint: &Endpoint, credentials: &Credentials) -> io::Result<Channel> {
    let name = ServerName::try_from(endpoint.host.clone()).map_err(io::Error::other)?;
    let tcp = TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await?;
    tcp.set_nodelay(true)?;
    let mut tls = TlsConnector::from(credentials.tls.clone()).connect(name, tcp).await?;
    // In TLS 1.3 a server refuses our certificate after the handshake. Its HTTP/2 greeting shows that it did not.
    if tls.fill_buf().await?.is_empty() {
        return Err(io::Error::other("it closed the connection"));
    }
    let mut stream = Some(TokioIo::new(tls));
    let once = tower::service_fn(move |_| std::future::ready(stream.take().ok_or(io::Error::other("connection lost"))));
    // The scheme http keeps tonic from adding TLS of its own.
    Channel::from_shared(format!("http://{endpoint}"))
        .map_err(io::Error::other)?
        .origin(format!("https://{endpoint}").parse().map_err(io::Error::other)?)
        .connect_with_connector(once)
        .await
        .map_err(|error| io::Error::other(with_causes(&error)))
}

/// Sorted, so that the same failure reads the same each time.
fn summary(errors: &[(Endpoint, io::Error)]) -> Option<Error> {
    let tls = |error: &io::Error| error.get_ref()?.downcast_ref::<rustls::Error>().map(explain);
    let line = |(endpoint, error): &(Endpoint, io::Error)| {
        format!("endpoint {endpoint}: {}", tls(error).unwrap_or_else(|| error.to_string()))
    };
    let mut lines: Vec<_> = errors.iter().map(line).collect();
    lines.sort();
    let kind = if errors.iter().any(|(_, error)| tls(error).is_some()) { Error::Tls } else { Error::Unreachable };
    (!lines.is_empty()).then(|| kind(lines.join("; ")))
}

fn explain(error: &rustls::Error) -> String {
    use rustls::CertificateError::{BadSignature, ExpiredContext, UnknownIssuer};
    match error {
        rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => {
            "its certificate is not signed by the talosconfig's CA".into()
        }
        rustls::Error::InvalidCertificate(ExpiredContext { .. }) => "its certificate has expired".into(),
        rustls::Error::AlertReceived(alert) => format!("it refused the client certificate ({alert:?})"),
        other => other.to_string(),
    }
}
