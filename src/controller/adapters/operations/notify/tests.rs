use std::cell::RefCell;
use std::time::Duration;

use http::Response;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep};

use super::notification::{LONGEST_MESSAGE, REPEAT};
use super::retry::FailedAttempt;
use super::*;
use crate::controller::model::notice::Notice;

fn held(rule: &str, message: &str) -> Notice {
    let (upgrade, reason) = ("TalosUpgrade/talos".into(), "Waiting".into());
    Notice::Held { upgrade, reason, rule: Some(rule.into()), message: message.into(), stalled: false }
}

#[tokio::test(start_paused = true)]
async fn a_hold_that_comes_back_is_told_once_a_day() {
    let mut filter = NoticeFilter::default();
    let mut passes = |rule, node| filter.pass(&held(rule, node), &[]).is_some();
    assert_eq!([passes("p/a", "w-1"), passes("p/b", "w-1"), passes("p/a", "w-2")], [true, true, false]);
    sleep(REPEAT).await;
    assert!(passes("p/a", "w-3"));
}

#[test]
fn a_message_stays_text() {
    let text = "<!channel> @here & [a](b)\r\nActions: view";
    let notification = NoticeFilter::default().pass(&held("p/a", text), &[]).unwrap();
    let slack: serde_json::Value =
        serde_json::from_str(&notification.render(&NotifyFormat::Slack { channel: None }).1).unwrap();
    let escaped = "&lt;!channel&gt; @\u{200b}here &amp; [a]\u{200b}(b)\r\nActions: view";
    assert_eq!(slack["text"], format!("talgate: TalosUpgrade/talos is held. {escaped}"));
    assert_eq!(slack["mrkdwn"], false);
    let (headers, body) = notification.render(&NotifyFormat::Ntfy);
    assert_eq!(headers[1..], [("title", "Held"), ("priority", "default"), ("tags", "talgate")]);
    assert!(body.ends_with(text));
}

fn saying(text: &str) -> Notification {
    Notification { message: text.to_owned(), ..NoticeFilter::default().pass(&held("p/a", text), &[]).unwrap() }
}

/// Each request as its URL, its secret headers and its body. Nothing is sent.
fn requests(url: &str, text: &str) -> Vec<(String, String, Value)> {
    let request = |Destination { endpoint, format, headers }: Destination| {
        let (url, basic) = (endpoint.expose(""), endpoint.authorization().map(|it| it.to_str().unwrap()));
        let headers = headers.iter().map(|(name, value)| format!("{name}: {value}"));
        let body = saying(text).render(&format).1;
        let headers = headers.chain(basic.map(str::to_owned)).collect::<String>();
        (url, headers, serde_json::from_str(&body).unwrap_or(body.into()))
    };
    apprise::parse(url).unwrap().unwrap().into_iter().map(request).collect()
}

#[test]
fn an_apprise_url_becomes_the_services_own_request() {
    let telegram = "https://api.telegram.org/bot12:a-B/sendMessage";
    let (hook, api) = ("https://hooks.slack.com/services/T/B/x", "https://slack.com/api/chat.postMessage");
    let bearer = "authorization: Bearer tk_1";
    for (url, address, headers, fields) in [
        ("discord://1/a_b", "https://discord.com/api/webhooks/1/a_b", "", json!({"content": "talgate: hi"})),
        (
            "discord://me@1/a/?thread=7",
            "https://discord.com/api/webhooks/1/a?thread_id=7",
            "",
            json!({"username": "me"}),
        ),
        ("slack://T/B/x", hook, "", json!({"text": "talgate: hi", "channel": null})),
        ("slack://bot@T/B/x/#ops", hook, "", json!({"channel": "#ops"})),
        ("slack://xoxb-1/+C1", api, "authorization: Bearer xoxb-1", json!({"channel": "C1"})),
        ("tgram://12:a-B/-100:5", telegram, "", json!({"chat_id": "-100", "message_thread_id": 5})),
        ("tgram://bot12%3Aa-B?to=lab", telegram, "", json!({"chat_id": "@lab", "text": "talgate: hi"})),
        (
            "pover://u@t/a/b",
            "https://api.pushover.net/1/messages.json",
            "",
            json!({"user": "u", "token": "t", "device": "a,b"}),
        ),
        ("ntfy://lab", "https://ntfy.sh/lab", "", json!({})),
        ("ntfys://ntfy.sh/lab\n", "https://ntfy.sh/lab", "", json!({})),
        ("ntfy://me:p%40ss@example.com:81/lab", "http://example.com:81/lab", "Basic bWU6cEBzcw==", json!({})),
        ("ntfys://tk_1@example.com/lab", "https://example.com/lab", bearer, json!({})),
        ("ntfys://example.com/lab?token=tk_1", "https://example.com/lab", bearer, json!({})),
        ("gotifys://example.com/g/A.b", "https://example.com/g/message", "x-gotify-key: A.b", json!({"message": "hi"})),
        (
            "json://relay:8080/hooks/a?+X-Key=k",
            "http://relay:8080/hooks/a",
            "X-Key: k",
            json!({"message": "hi", "version": "1.0"}),
        ),
    ] {
        let [(sent_to, sent_with, body)] = &requests(url, "hi")[..] else { panic!("{url}") };
        assert_eq!((sent_to.as_str(), sent_with.as_str()), (address, headers), "{url}");
        fields.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(body[name], *value, "{url}: {body}"));
    }
    assert_eq!(["ntfys://example.com/a/b", "tgram://1:a/1/2?to=3"].map(|url| requests(url, "hi").len()), [2, 3]);
    assert!(apprise::parse("https://example.com/hook").is_none());
}

#[test]
fn a_wrong_url_is_named_without_its_secrets() {
    for (url, advice) in [
        ("mailto://me:hunter2@example.com", "through a relay"),
        ("discord://hunter2", "WEBHOOK_ID/TOKEN"),
        ("slack://hunter2/b", "TOKEN_C"),
        ("tgram://1:hunter2", "CHAT_ID"),
        ("tgram://1:hunter2/1:x", "is a number"),
        ("pover://hunter2", "USER_KEY@TOKEN"),
        ("gotify://hunter2", "HOST/TOKEN"),
        ("ntfys://ntfy.sh", "TOPIC"),
        ("json://hunter2 x/", "malformed"),
    ] {
        let error = apprise::parse(url).unwrap().err().unwrap().to_string();
        assert!(error.contains(advice) && !error.contains("hunter2"), "{url}: {error}");
    }
}

#[test]
fn a_message_fits_after_it_is_escaped_and_no_escape_is_cut() {
    for (url, field, limit, unit) in [
        ("slack://T/B/x", "text", 2000, "&lt;@\u{200b}"),
        ("discord://1/a", "content", 2000, "\\<@\u{200b}"),
        ("tgram://1:a/1", "text", 2000, "<@\u{200b}"),
        ("pover://u@t", "message", 1024, "<@"),
    ] {
        let body = requests(url, &"<@".repeat(LONGEST_MESSAGE / 2)).remove(0).2;
        let text = body[field].as_str().unwrap();
        assert!((limit - 10..=limit).contains(&text.len()), "{url}: {}", text.len());
        let rest = text.trim_start_matches("talgate: ").trim_start_matches(unit);
        assert!(["...", "&lt;...", "\\<...", "<..."].contains(&rest), "{url}: {rest}");
    }
    assert_eq!(requests("discord://1/a", "hi")[0].2["allowed_mentions"], json!({"parse": []}));
}

#[tokio::test(start_paused = true)]
async fn no_attempt_comes_before_retry_after_not_even_the_next_notifications() {
    let now = "2026-03-04T12:00:00Z".parse().unwrap();
    let replies =
        [(429, "90"), (503, "Wed, 04 Mar 2026 12:02:00 GMT"), (429, "soon"), (429, "99999"), (404, ""), (200, "")];
    let (start, attempts) = (Instant::now(), RefCell::new(Vec::new()));
    let attempt = || async {
        let (status, wait) = replies[attempts.borrow().len()];
        attempts.borrow_mut().push(start.elapsed().as_secs());
        let reply = Response::builder().status(status).header("retry-after", wait).body(Default::default());
        FailedAttempt::of(&reply.unwrap(), now).map_or(Ok(()), Err)
    };
    let mut retries = Retries::default();
    assert_eq!(retries.run(attempt).await.unwrap_err().to_string(), "the webhook answered 429 Too Many Requests");
    assert_eq!(retries.run(attempt).await.unwrap_err().to_string(), "the webhook answered 404 Not Found");
    assert!(retries.run(attempt).await.is_ok());
    assert_eq!(*attempts.borrow(), [0, 90, 210, 240, 3840, 3840]);
}

/// What a server on loopback receives, and what comes of its reply.
async fn exchange(destination: impl Fn(&str) -> Destination, reply: &str) -> (String, Result<(), FailedAttempt>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (destination, notification) = (destination(&listener.local_addr().unwrap().to_string()), saying("hi"));
    let serve = async {
        let (mut stream, mut request) = (listener.accept().await.unwrap().0, Vec::new());
        while !request.ends_with(b"}") {
            assert_ne!(stream.read_buf(&mut request).await.unwrap(), 0);
        }
        stream.write_all(reply.as_bytes()).await.unwrap();
        String::from_utf8(request).unwrap()
    };
    tokio::join!(serve, destination.send(&notification))
}

#[tokio::test]
async fn a_request_carries_its_token_and_a_refusal_its_wait() {
    let gotify = |address: &str| apprise::parse(&format!("gotify://{address}/key")).unwrap().unwrap().remove(0);
    let (request, outcome) = exchange(gotify, "HTTP/1.1 429 Wait\r\nretry-after: 1.5\r\n\r\n").await;
    assert!(request.starts_with("POST /message ") && request.contains("x-gotify-key: key\r\n"), "{request}");
    assert_eq!(outcome.unwrap_err().retry_after, Some(Duration::from_millis(1500)));

    let slack = |address: &str| Destination { format: NotifyFormat::Slack { channel: None }, ..gotify(address) };
    assert!(exchange(slack, "HTTP/1.1 200 OK\r\n\r\nok").await.1.is_ok());
    assert!(exchange(slack, "HTTP/1.1 200 OK\r\n\r\n{\"ok\": false}").await.1.unwrap_err().is_final);
}
