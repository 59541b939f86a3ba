//! A notification as each service takes it. A message may quote users' text, so it never becomes markup or a mention.

use serde_json::{Value, json};

use super::notification::Notification;

/// In bytes, once escaped. Discord takes 2,000 characters, also in Slack's format.
const LONGEST_TEXT: usize = 2000;
const LONGEST_FOR_PUSHOVER: usize = 1024;
/// Breaks up what would be a mention or a link.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// No `Debug`: some hold secrets.
#[derive(Clone, PartialEq)]
pub enum NotifyFormat {
    Json,
    /// What Apprise's `json://` sends.
    AppriseJson,
    Slack {
        channel: Option<String>,
    },
    Ntfy,
    Discord {
        name: Option<String>,
    },
    Telegram {
        chat: String,
        thread: Option<u64>,
    },
    Pushover {
        user: String,
        token: String,
        devices: String,
    },
    Gotify,
}

impl Notification {
    /// Headers are made of our own words alone.
    pub(super) fn render(&self, format: &NotifyFormat) -> (Vec<(&'static str, &str)>, String) {
        let (title, message) = (format!("talgate: {}", self.event), &self.message);
        let signed = format!("talgate: {message}");
        let mut body = match format {
            NotifyFormat::Json => json!(self),
            NotifyFormat::AppriseJson => {
                let kind = if self.warning { "warning" } else { "info" };
                json!({"version": "1.0", "title": title, "message": message, "type": kind, "attachments": []})
            }
            NotifyFormat::Slack { channel } => json!({
                "text": fit(&signed, LONGEST_TEXT, for_slack),
                "channel": channel,
                "mrkdwn": false,
                "unfurl_links": false,
                "unfurl_media": false,
            }),
            NotifyFormat::Ntfy => {
                let (priority, tags) = if self.warning { ("high", "talgate,warning") } else { ("default", "talgate") };
                let content = ("content-type", "text/plain; charset=utf-8");
                return (vec![content, ("title", self.event), ("priority", priority), ("tags", tags)], message.clone());
            }
            NotifyFormat::Discord { name } => json!({
                "content": fit(&signed, LONGEST_TEXT, for_discord),
                "username": name,
                "allowed_mentions": {"parse": []},
                // No previews of links.
                "flags": 4,
            }),
            NotifyFormat::Telegram { chat, thread } => json!({
                "chat_id": chat,
                "message_thread_id": thread,
                "text": fit(&signed, LONGEST_TEXT, without_mentions),
                "link_preview_options": {"is_disabled": true},
            }),
            NotifyFormat::Pushover { user, token, devices } => json!({
                "token": token,
                "user": user,
                "device": Some(devices).filter(|devices| !devices.is_empty()),
                "title": title,
                "message": fit(message, LONGEST_FOR_PUSHOVER, |c, _| c.into()),
            }),
            NotifyFormat::Gotify => {
                json!({"title": title, "message": message, "priority": if self.warning { 8 } else { 5 }})
            }
        };
        if let Value::Object(fields) = &mut body {
            fields.retain(|_, value| !value.is_null());
        }
        (vec![("content-type", "application/json")], body.to_string())
    }
}

/// Escapes each character, given the text after it, and keeps as many whole escapes as fit.
fn fit(text: &str, limit: usize, escape: fn(char, &str) -> String) -> String {
    const MORE: &str = "...";
    let (mut fitted, mut before_more) = (String::new(), 0);
    for (offset, c) in text.char_indices() {
        fitted += &escape(c, &text[offset + c.len_utf8()..]);
        if fitted.len() > limit {
            return format!("{}{MORE}", &fitted[..before_more]);
        }
        if fitted.len() + MORE.len() <= limit {
            before_more = fitted.len();
        }
    }
    fitted
}

fn without_mentions(c: char, _: &str) -> String {
    if c == '@' { format!("{c}{ZERO_WIDTH_SPACE}") } else { c.into() }
}

/// Services that copy Slack's format ignore `mrkdwn`, and ping at a bare @channel.
fn for_slack(c: char, rest: &str) -> String {
    match c {
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        ']' if rest.starts_with('(') => format!("{c}{ZERO_WIDTH_SPACE}"),
        _ => without_mentions(c, rest),
    }
}

fn for_discord(c: char, rest: &str) -> String {
    if r"\*_~`|<>#[]".contains(c) { format!(r"\{c}") } else { without_mentions(c, rest) }
}
