//! Apprise's URLs, which tuppr's users have, as requests to the services themselves. No error quotes a URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::destination::Destination;
use super::error::KeyError;
use super::format::NotifyFormat;

type Parsed = Result<Vec<Destination>, KeyError>;

/// `scheme://user@first/rest?options`, cut by hand: a token may hold a colon, and a channel starts with `#`.
struct AppriseUrl<'a> {
    /// `http` or `https`, for a server of one's own.
    protocol: &'static str,
    user: Option<&'a str>,
    /// A host, or the first token.
    first: &'a str,
    path: &'a str,
    options: &'a str,
}

/// None for the URL of a plain webhook.
pub fn parse(text: &str) -> Option<Parsed> {
    let (scheme, rest) = text.trim().split_once("://")?;
    let scheme = scheme.to_lowercase();
    let (rest, options) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (user, first) = authority.rsplit_once('@').map_or((None, authority), |(user, first)| (Some(user), first));
    let url = AppriseUrl { protocol: if scheme.ends_with('s') { "https" } else { "http" }, user, first, path, options };
    Some(match scheme.as_str() {
        "http" | "https" => return None,
        "discord" => url.discord(),
        "slack" => url.slack(),
        "tgram" => url.telegram(),
        "pover" => url.pushover(),
        "ntfy" | "ntfys" => url.ntfy(),
        "gotify" | "gotifys" => url.gotify(),
        "json" | "jsons" => url.json(),
        _ => Err(KeyError::UnknownScheme),
    })
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// For one segment of a path.
fn encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b':');
    utf8_percent_encode(text, RESERVED).to_string()
}

fn destination(url: &str, format: NotifyFormat, headers: &[(String, String)]) -> Result<Destination, KeyError> {
    Ok(Destination {
        endpoint: url.parse().map_err(|_| KeyError::MalformedAddress)?,
        format,
        headers: headers.to_vec(),
    })
}

fn header(name: &str, value: String) -> Vec<(String, String)> {
    vec![(name.to_owned(), value)]
}

impl AppriseUrl<'_> {
    fn options(&self) -> impl Iterator<Item = (String, String)> {
        self.options.split('&').filter_map(|it| it.split_once('=')).map(|(name, value)| (decoded(name), decoded(value)))
    }

    fn option(&self, name: &str) -> Option<String> {
        self.options().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
    }

    fn segments(&self) -> Vec<String> {
        self.path.split('/').filter(|segment| !segment.is_empty()).map(decoded).collect()
    }

    /// The segments from this one on, and those of the option `to`.
    fn targets(&self, from: usize) -> Vec<String> {
        let listed = self.segments().into_iter().skip(from).chain(self.option("to")).collect::<Vec<_>>().join(",");
        listed.split([',', ' ']).filter(|target| !target.is_empty()).map(str::to_owned).collect()
    }

    /// With its user and password.
    fn server(&self) -> String {
        format!("{}://{}{}", self.protocol, self.user.map(|user| format!("{user}@")).unwrap_or_default(), self.first)
    }

    fn discord(&self) -> Parsed {
        let segments = self.segments();
        let token = segments
            .first()
            .filter(|_| !self.first.is_empty())
            .ok_or(KeyError::Incomplete("discord://WEBHOOK_ID/TOKEN"))?;
        let thread = self.option("thread").map(|id| format!("?thread_id={}", encoded(&id))).unwrap_or_default();
        let url = format!("https://discord.com/api/webhooks/{}/{}{thread}", encoded(self.first), encoded(token));
        let name = self.option("botname").or(self.user.map(decoded));
        Ok(vec![destination(&url, NotifyFormat::Discord { name }, &[])?])
    }

    fn slack(&self) -> Parsed {
        let (url, headers, targets) = match self.segments().as_slice() {
            _ if self.first.starts_with("xox") => {
                let targets = Some(self.targets(0)).filter(|targets| !targets.is_empty());
                let headers = header("authorization", format!("Bearer {}", decoded(self.first)));
                ("https://slack.com/api/chat.postMessage".into(), headers, targets.unwrap_or(vec!["#general".into()]))
            }
            [second, third, ..] => {
                let tokens = [self.first, second, third].map(encoded).join("/");
                (format!("https://hooks.slack.com/services/{tokens}"), Vec::new(), self.targets(2))
            }
            _ => return Err(KeyError::Incomplete("slack://TOKEN_A/TOKEN_B/TOKEN_C, or slack://BOT_TOKEN/#CHANNEL")),
        };
        // `+` marks a channel's id.
        let channel = |target: &String| match target.strip_prefix('+') {
            Some(id) => id.to_owned(),
            None if target.starts_with(['#', '@']) => target.clone(),
            None => format!("#{target}"),
        };
        let channels: Vec<_> =
            if targets.is_empty() { vec![None] } else { targets.iter().map(channel).map(Some).collect() };
        channels.into_iter().map(|channel| destination(&url, NotifyFormat::Slack { channel }, &headers)).collect()
    }

    fn telegram(&self) -> Parsed {
        let (token, chats) = (decoded(self.first.strip_prefix("bot").unwrap_or(self.first)), self.targets(0));
        if !token.contains(':') || chats.is_empty() {
            return Err(KeyError::Incomplete("tgram://BOT_TOKEN/CHAT_ID; talgate does not look up the bot's owner"));
        }
        let url = format!("https://api.telegram.org/bot{}/sendMessage", encoded(&token));
        let for_all = self.option("topic").or_else(|| self.option("thread"));
        let to_chat = |target: &String| {
            let (chat, thread) = target.split_once(':').map_or((&**target, for_all.as_deref()), |(a, b)| (a, Some(b)));
            let thread = thread.map(str::parse).transpose().map_err(|_| KeyError::TelegramTopic)?;
            let chat =
                if chat.parse::<i64>().is_ok() { chat.into() } else { format!("@{}", chat.trim_start_matches('@')) };
            destination(&url, NotifyFormat::Telegram { chat, thread }, &[])
        };
        chats.iter().map(to_chat).collect()
    }

    fn pushover(&self) -> Parsed {
        let user = self.user.filter(|user| !user.is_empty() && !self.first.is_empty());
        let (user, token) = (decoded(user.ok_or(KeyError::Incomplete("pover://USER_KEY@TOKEN"))?), decoded(self.first));
        let format = NotifyFormat::Pushover { user, token, devices: self.targets(0).join(",") };
        Ok(vec![destination("https://api.pushover.net/1/messages.json", format, &[])?])
    }

    fn ntfy(&self) -> Parsed {
        let mut topics = self.targets(0);
        // With no topic after it, the first part is one itself.
        let is_public = self.option("mode").map_or(topics.is_empty(), |mode| mode.eq_ignore_ascii_case("cloud"));
        if is_public && !["", "ntfy.sh"].contains(&self.first) {
            topics.insert(0, decoded(self.first));
        }
        if topics.is_empty() {
            return Err(KeyError::Incomplete("ntfy://TOPIC, or ntfys://HOST/TOPIC"));
        }
        let is_token = |user: &&str| self.option("auth").map_or(user.starts_with("tk_"), |auth| auth == "token");
        let token = self.option("token").or_else(|| self.user.filter(is_token)?.rsplit(':').next().map(decoded));
        let user = self.user.filter(|_| token.is_none());
        let server = match is_public {
            true => AppriseUrl { protocol: "https", first: "ntfy.sh", user, ..*self }.server(),
            false => AppriseUrl { user, ..*self }.server(),
        };
        let headers = token.map(|token| header("authorization", format!("Bearer {token}"))).unwrap_or_default();
        topics
            .iter()
            .map(|topic| destination(&format!("{server}/{}", encoded(topic)), NotifyFormat::Ntfy, &headers))
            .collect()
    }

    fn gotify(&self) -> Parsed {
        let (below, token) =
            self.path.trim_end_matches('/').rsplit_once('/').ok_or(KeyError::Incomplete("gotifys://HOST/TOKEN"))?;
        let url = format!("{}{below}/message", self.server());
        Ok(vec![destination(&url, NotifyFormat::Gotify, &header("x-gotify-key", decoded(token)))?])
    }

    /// An option such as `+Authorization=...` is a header.
    fn json(&self) -> Parsed {
        let headers = self.options().filter_map(|(name, value)| Some((name.strip_prefix('+')?.to_owned(), value)));
        let url = format!("{}{}", self.server(), self.path);
        Ok(vec![destination(&url, NotifyFormat::AppriseJson, &headers.collect::<Vec<_>>())?])
    }
}
