//! Answers the API server over TLS, in time.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::{StatusCode, header};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::Deserialize;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;

use super::answer::ReviewAnswer;
use super::reviewer::Reviewer;
use super::trust::ServedTls;
use crate::listener::accept;

const PATH: &str = "/validate";
/// The object and the old one, each up to the API server's 3 MiB.
const LARGEST_REQUEST: usize = 7 << 20;
/// For the requests that have been read and not answered.
const WAITING_BYTES: usize = 4 * LARGEST_REQUEST;
/// The chart gives the webhook 5 seconds, after which the API server admits without a word.
const DEADLINE: Duration = Duration::from_secs(4);
/// Longer than the API server keeps an idle connection, so that it is not closed under a request.
const IDLE: Duration = Duration::from_secs(120);
const MOST_CONNECTIONS: usize = 128;

struct WebhookState {
    reviewer: Reviewer,
    waiting_bytes: Semaphore,
}

/// All that is parsed of a request before its turn, since the whole can take 16 times its size.
#[derive(Deserialize)]
struct Envelope {
    request: RequestId,
}

#[derive(Deserialize)]
struct RequestId {
    uid: String,
}

/// Never ends.
pub async fn serve(listener: TcpListener, served: watch::Receiver<ServedTls>, reviewer: Reviewer) {
    let state = Arc::new(WebhookState { reviewer, waiting_bytes: Semaphore::new(WAITING_BYTES) });
    let routes = Router::new().route(PATH, post(validate).fallback(StatusCode::NOT_FOUND)).with_state(state);
    let serve = |stream| {
        let (tls, routes) = (served.borrow().clone(), routes.clone());
        async move {
            if let Some(tls) = tls
                && let Err(error) = serve_connection(stream, tls.into(), routes).await
            {
                tracing::debug!(%error, "a connection to the webhook broke");
            }
        }
    };
    accept(listener, MOST_CONNECTIONS, "the webhook cannot accept a connection", serve).await;
}

/// `axum::serve` has neither TLS nor a limit on idle time.
async fn serve_connection(stream: TcpStream, tls: TlsAcceptor, routes: Router) -> Result<(), axum::BoxError> {
    let stream = TokioIo::new(timeout(DEADLINE, tls.accept(stream)).await??);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE);
    Ok(http.serve_connection(stream, TowerToHyperService::new(routes)).await?)
}

async fn validate(State(state): State<Arc<WebhookState>>, body: Body) -> Result<Response, StatusCode> {
    let deadline = Instant::now() + DEADLINE;
    let size = body.size_hint().upper().unwrap_or(u64::MAX).min(LARGEST_REQUEST as u64);
    let room = timeout_at(deadline, state.waiting_bytes.acquire_many(size as u32)).await;
    let _room = room.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let body = timeout_at(deadline, to_bytes(body, LARGEST_REQUEST)).await;
    let body = body.map_err(|_| StatusCode::REQUEST_TIMEOUT)?.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
    let Envelope { request: RequestId { uid } } = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    let answer = timeout_at(deadline, state.reviewer.answer(&body)).await.unwrap_or_else(|_| {
        tracing::warn!(uid, "admitted a change that could not be reviewed in time");
        Ok(ReviewAnswer::unchecked(&format!("it took over {DEADLINE:?}")))
    });
    let review = answer.map_err(|_| StatusCode::BAD_REQUEST)?.to_review(&uid);
    Ok(([(header::CONTENT_TYPE, "application/json")], review.to_string()).into_response())
}
