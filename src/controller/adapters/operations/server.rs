//! Serves the metrics and the probes, on the leader and on standbys alike.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::{StatusCode, header};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::exporter::Exporter;
use crate::evaluator::Watchdog;
use crate::listener::accept;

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
    let metrics = async move || match exporter.metrics() {
        Ok(metrics) => text(StatusCode::OK, metrics),
        Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    };
    let unknown = async || text(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n".to_owned());
    let routes = probes.routes().route("/metrics", get(metrics)).fallback_service(get(unknown));
    // `axum::serve` would limit neither the number of connections nor their time.
    let serve = |stream| {
        let service = TowerToHyperService::new(routes.clone());
        let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        async { drop(tokio::time::timeout(DEADLINE, connection).await) }
    };
    accept(listener, MOST_CONNECTIONS, "cannot accept a connection for metrics", serve).await;
}

impl Probes {
    fn routes(self) -> Router {
        let Self { watchdog, stop } = self;
        let ready = async move || verdict(stop.is_cancelled().then(|| "shutting down".to_owned()));
        let healthy = async move || verdict(watchdog.stuck().inspect(|cause| tracing::error!(cause, "not healthy")));
        Router::new().route("/readyz", get(ready)).route("/healthz", get(healthy))
    }
}

fn verdict(problem: Option<String>) -> Response {
    match problem {
        Some(problem) => text(StatusCode::SERVICE_UNAVAILABLE, problem + "\n"),
        None => text(StatusCode::OK, "ok\n".to_owned()),
    }
}

fn text(status: StatusCode, body: String) -> Response {
    (status, [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], body).into_response()
}

#[cfg(test)]
mod tests {
    use tower::ServiceExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn stuck_work_fails_liveness_and_a_shutdown_fails_readiness() {
        let probes = Probes { watchdog: Watchdog::default(), stop: CancellationToken::new() };
        let routes = probes.clone().routes();
        let ask = async |path| {
            routes
                .clone()
                .oneshot(http::Request::get(path).body(String::new()).unwrap())
                .await
                .unwrap()
                .status()
                .as_u16()
        };
        let watch = probes.watchdog.watch("a decision", DEADLINE);
        assert_eq!([ask("/healthz").await, ask("/readyz").await], [200, 200]);
        tokio::time::advance(DEADLINE * 2).await;
        assert_eq!([ask("/healthz").await, ask("/readyz").await], [503, 200]);
        drop(watch);
        probes.stop.cancel();
        assert_eq!([ask("/healthz").await, ask("/readyz").await], [200, 503]);
    }
}
