//! Serves the metrics and the probes, on the leader and on standbys alike.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::exporter::Exporter;
use crate::evaluator::Watchdog;

const MOST_CONNECTIONS: usize = 64;
/// For one request: connections are not kept, so an idle one cannot crowd out a probe for long.
const DEADLINE: Duration = Duration::from_secs(5);

/// No probe depends on the Lease, the API server or Talos: a restart mends none of them, and a rollout of the
/// Deployment must not wait for a standby to lead.
#[derive(Clone)]
pub struct Probes {
    pub watchdog: Watchdog,
    pub stop: CancellationToken,
}

pub async fn serve(listener: TcpListener, exporter: Arc<Exporter>, probes: Probes) {
    let slots = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection for metrics");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let (exporter, probes) = (exporter.clone(), probes.clone());
        tokio::spawn(async move {
            let service = service_fn(|request| {
                std::future::ready(Ok::<_, Infallible>(answer(&request, || exporter.metrics(), &probes)))
            });
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            tokio::time::timeout(DEADLINE, connection).await.ok();
            drop(slot);
        });
    }
}

fn answer<Body>(
    request: &Request<Body>,
    metrics: impl FnOnce() -> Result<String, std::fmt::Error>,
    probes: &Probes,
) -> Response<Full<Bytes>> {
    let verdict = |fault: Option<String>| match fault {
        Some(fault) => (StatusCode::SERVICE_UNAVAILABLE, fault + "\n"),
        None => (StatusCode::OK, "ok\n".to_owned()),
    };
    let (status, text) = match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => (StatusCode::METHOD_NOT_ALLOWED, String::new()),
        "/readyz" => verdict(probes.stop.is_cancelled().then(|| "shutting down".to_owned())),
        "/healthz" => verdict(probes.watchdog.stuck().inspect(|cause| tracing::error!(cause, "not healthy"))),
        "/metrics" => match metrics() {
            Ok(text) => (StatusCode::OK, text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        },
        _ => (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n".to_owned()),
    };
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    let content = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(header::CONTENT_TYPE, content);
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn stuck_work_fails_liveness_and_a_shutdown_fails_readiness() {
        let probes = Probes { watchdog: Watchdog::default(), stop: CancellationToken::new() };
        let ask = |path| answer(&Request::get(path).body(()).unwrap(), || unreachable!(), &probes).status().as_u16();
        let watch = probes.watchdog.watch("a decision", DEADLINE);
        assert_eq!(["/healthz", "/readyz"].map(ask), [200, 200]);
        tokio::time::advance(DEADLINE * 2).await;
        assert_eq!(["/healthz", "/readyz"].map(ask), [503, 200]);
        drop(watch);
        probes.stop.cancel();
        assert_eq!(["/healthz", "/readyz"].map(ask), [200, 503]);
    }
}
