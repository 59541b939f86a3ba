//! Against a server on loopback that says whatever a test wants. tests/cluster asks a real Prometheus.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

const TOKEN: &str = "hunter2-token";

/// The answer, and the request that the server got. With no reply, the server is silent.
async fn exchange(promql: &str, reply: Option<(u16, String)>) -> (Fact<Samples>, String) {
    let (listener, token) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&token, format!("{TOKEN}\r\n")).unwrap();
    let prometheus = Prometheus {
        url: format!("http://{}/mimir/prometheus/", listener.local_addr().unwrap()).parse().unwrap(),
        credential: Some(Credential::TokenFile(token.path().to_owned())),
        ca_file: None,
        tenant: Some((HeaderName::from_static("x-scope-orgid"), "team-a".to_owned())),
    };
    let serve = async {
        let (mut stream, mut request) = (listener.accept().await.unwrap().0, Vec::new());
        while !request.ends_with(b"&timeout=10") {
            assert_ne!(stream.read_buf(&mut request).await.unwrap(), 0);
        }
        match reply {
            Some((status, body)) => {
                let head = format!("HTTP/1.1 {status} X\r\nlocation: /other\r\ncontent-length: {}\r\n\r\n", body.len());
                // The client hangs up on a reply that is too large.
                stream.write_all((head + &body).as_bytes()).await.ok();
            }
            None => tokio::time::pause(),
        }
        (String::from_utf8(request).unwrap(), stream)
    };
    let (answer, (request, _)) = tokio::join!(prometheus.query(promql), serve);
    (answer, request)
}

fn success(kind: &str, result: Value) -> Value {
    json!({"status": "success", "data": {"resultType": kind, "result": result}})
}

fn series(job: &str, value: &str) -> Value {
    json!({"metric": {"job": job}, "value": [1.5, value]})
}

#[tokio::test]
async fn a_query_stays_text_and_its_samples_come_in_order() {
    let mut reply = success("vector", json!([series("web", "+Inf"), series("api", "1e-07")]));
    reply["infos"] = json!(["metric might not be a counter"]);
    let (answer, request) = exchange("a+b{c=\"&time=0\r\n\"}", Some((200, reply.to_string()))).await;
    let expected = json!([{"labels": {"job": "api"}, "value": 1e-7}, {"labels": {"job": "web"}, "value": "+Inf"}]);
    assert_eq!(json!(answer), expected);
    for part in [
        "POST /mimir/prometheus/api/v1/query HTTP/1.1\r\n",
        "authorization: Bearer hunter2-token\r\n",
        "x-scope-orgid: team-a\r\n",
        "\r\n\r\nquery=a%2Bb%7Bc%3D%22%26time%3D0%0D%0A%22%7D&timeout=10",
    ] {
        assert!(request.contains(part), "{request}");
    }
    let scalar = exchange("1", Some((200, success("scalar", json!([1.5, "1"])).to_string()))).await.0;
    assert_eq!(json!(scalar), json!([{"labels": {}, "value": 1.0}]));
}

#[tokio::test]
async fn whatever_is_not_a_whole_answer_is_unknown_with_its_cause() {
    let with = |name: &str, value: Value| {
        let mut reply = success("vector", json!([series("api", "0")]));
        reply[name] = value;
        reply.to_string()
    };
    let vector = |result: Value| success("vector", result).to_string();
    let error = |text: &str| json!({"status": "error", "errorType": "bad_data", "error": text}).to_string();
    for (status, body, cause) in [
        (400, error("parse error"), "400 Bad Request: parse error"),
        (200, error(&format!("no\n{TOKEN}{}", "!".repeat(9000))), "no ***!"),
        (500, with("infos", json!([])), "answered 500"),
        (200, with("warnings", json!(["a store is down"])), "may be partial: a store is down"),
        (200, with("isPartial", json!(true)), "is partial"),
        (200, with("data", Value::Null), "not from Prometheus's API"),
        (200, vector(Value::Null), "not from Prometheus's API"),
        (200, vector(json!([series("api", "NaN")])), r#"NaN for {job="api"}"#),
        (200, vector(json!([series("api", "calm")])), "not from Prometheus's API"),
        (200, vector(json!([{"metric": {}, "histogram": [1, {}]}])), "histogram"),
        (200, vector(vec![series("api", "0"); 10_001].into()), "over the limit of 10000"),
        (200, " ".repeat(LARGEST_REPLY + 1), "over the limit of 4 MiB"),
        (200, success("matrix", json!([])).to_string(), "is a matrix"),
        (200, success("string", json!([1, "0"])).to_string(), "is a string"),
        (200, format!("<html>Sign in, {TOKEN}</html>"), "not from Prometheus's API"),
        (307, with("infos", json!([])), "no redirect is followed"),
        (401, String::new(), "check the credential"),
    ] {
        let answer = exchange("up", Some((status, body))).await.0;
        let fits = |text: &str| text.contains(cause) && !text.contains(TOKEN) && text.len() < 500;
        assert!(matches!(&answer, Fact::Unknown(text) if fits(text)), "{cause}: {answer:?}");
    }
    assert_eq!(exchange("up", None).await.0, Fact::unknown("cannot ask Prometheus: no answer within 10s"));
}
