//! Answers the API server over TLS, in time.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use chrono::{SubsecRound, Utc};
use futures::future::try_join_all;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde::Deserialize;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;

use super::FactSource;
use super::answer::Answer;
use super::change::{Change, id};
use super::review::{Cluster, review};
use super::trust::Served;
use crate::api::{API_VERSION, DOCUMENT_KINDS};
use crate::evaluator::Evaluator;

const PATH: &str = "/validate";
/// The object and the old one, each up to the API server's 3 MiB.
const LARGEST_REQUEST: usize = 7 << 20;
/// For the requests that have been read and not answered.
const WAITING_BYTES: usize = 4 * LARGEST_REQUEST;
/// The chart gives the webhook 5 seconds, after which the API server admits without a word.
const DEADLINE: Duration = Duration::from_secs(4);
/// Without the cluster, there is still time to compile the document.
const GATHERING: Duration = Duration::from_secs(2);
/// Longer than the API server keeps an idle connection, so that it is not closed under a request.
const IDLE: Duration = Duration::from_secs(120);
const MOST_CONNECTIONS: usize = 128;
/// Reviews must leave processors and memory to a run in progress.
const REVIEWS_AT_ONCE: usize = 2;

pub struct Server {
    client: kube::Client,
    facts: Arc<dyn FactSource>,
    evaluator: Evaluator,
    reviews: Arc<Semaphore>,
    waiting_bytes: Semaphore,
}

/// All that is parsed of a request before its turn, since the whole can take 16 times its size.
#[derive(Deserialize)]
struct Envelope {
    request: Label,
}

#[derive(Deserialize)]
struct Label {
    uid: String,
}

impl Server {
    pub fn new(client: kube::Client, facts: Arc<dyn FactSource>, evaluator: Evaluator) -> Self {
        let (reviews, waiting_bytes) = (Arc::new(Semaphore::new(REVIEWS_AT_ONCE)), Semaphore::new(WAITING_BYTES));
        Self { client, facts, evaluator, reviews, waiting_bytes }
    }

    /// Never ends.
    pub async fn serve(self, listener: TcpListener, served: watch::Receiver<Served>) {
        let (server, slots) = (Arc::new(self), Arc::new(Semaphore::new(MOST_CONNECTIONS)));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let Some(tls) = served.borrow().clone() else { continue };
                    let server = server.clone();
                    tokio::spawn(async move {
                        if let Err(error) = server.converse(stream, tls.into()).await {
                            tracing::debug!(%error, "a connection to the webhook broke");
                        }
                        drop(slot);
                    });
                }
                Err(error) => {
                    tracing::warn!(%error, "the webhook cannot accept a connection");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    async fn converse(
        &self,
        stream: TcpStream,
        tls: TlsAcceptor,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let stream = timeout(DEADLINE, tls.accept(stream)).await??;
        let service = service_fn(|request| async {
            let response = self.respond(request).await.unwrap_or_else(|status| {
                let mut response = Response::default();
                *response.status_mut() = status;
                response
            });
            Ok::<_, Infallible>(response)
        });
        let mut http = http1::Builder::new();
        Ok(http
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .serve_connection(TokioIo::new(stream), service)
            .await?)
    }

    async fn respond(&self, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, StatusCode> {
        if request.method() != Method::POST || request.uri().path() != PATH {
            return Err(StatusCode::NOT_FOUND);
        }
        let deadline = Instant::now() + DEADLINE;
        let size = request.body().size_hint().upper().unwrap_or(u64::MAX).min(LARGEST_REQUEST as u64);
        let room = timeout_at(deadline, self.waiting_bytes.acquire_many(size as u32)).await;
        let _room = room.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
        let reading = timeout_at(deadline, Limited::new(request.into_body(), LARGEST_REQUEST).collect());
        let body =
            reading.await.map_err(|_| StatusCode::REQUEST_TIMEOUT)?.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
        let body = body.to_bytes();
        let Envelope { request: Label { uid } } = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
        let answer = timeout_at(deadline, self.answer(&body)).await;
        let answer = answer.unwrap_or_else(|_| {
            tracing::warn!(uid, "admitted a change that could not be reviewed in time");
            Ok(Answer::unchecked(&format!("it took over {DEADLINE:?}")))
        })?;
        let response = Response::builder().header(header::CONTENT_TYPE, "application/json");
        response.body(answer.to_review(&uid).to_string().into()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    }

    async fn answer(&self, body: &[u8]) -> Result<Answer, StatusCode> {
        let turn = self.reviews.clone().acquire_owned().await;
        let asked: Value = serde_json::from_slice(body).map_err(|_| StatusCode::BAD_REQUEST)?;
        let Some(change) = Change::of(&asked["request"]) else { return Ok(Answer::default()) };
        let (document, dry_run) = (id(&change.object), asked["request"]["dryRun"] == true);
        drop(asked);
        let (documents, facts) =
            tokio::join!(timeout(GATHERING, self.documents()), timeout(GATHERING, self.facts.facts()));
        let cluster = Cluster {
            documents: documents.unwrap_or_else(|_| Err("the API server did not list the documents in time".into())),
            facts: facts.unwrap_or_else(|_| Err("the nodes' facts did not come in time".into())),
            now: Utc::now().trunc_subsecs(0),
        };
        let reviewing = self.evaluator.catch("a review by the webhook", move || {
            let _turn = turn;
            review(&change, &cluster)
        });
        let answer = reviewing.await.unwrap_or_else(|_| Answer::unchecked("the review failed; see talgate's log"));
        tracing::info!(document, dry_run, admitted = answer.refusal.is_empty(), "reviewed a change");
        Ok(answer)
    }

    /// Not from a cache: the waiver that this upgrade needs may have been stored a moment ago.
    async fn documents(&self) -> Result<Vec<Value>, String> {
        let lists = try_join_all(DOCUMENT_KINDS.map(|(_, plural)| async move {
            let failed = |error: &dyn std::fmt::Display| format!("cannot list {plural}: {error}");
            let request = Request::get(format!("/apis/{API_VERSION}/{plural}")).body(Vec::new());
            let list = self.client.request::<Value>(request.map_err(|error| failed(&error))?).await;
            let mut list = list.map_err(|error| failed(&error))?;
            let items = list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take);
            items.ok_or_else(|| failed(&"the reply is no list"))
        }));
        Ok(lists.await?.concat())
    }
}
