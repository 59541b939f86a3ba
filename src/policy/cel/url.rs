//! URLs as Kubernetes reads them. The `url` crate follows browsers, which rewrite hosts, ports and paths.

use core::net::Ipv6Addr;
use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

/// What stands for itself beside letters and digits.
const IN_USER: &str = "-._~!$&'()*+,;=:%@";
const IN_HOST: &str = "-._~!$&'()*+,;=:%[]<>\"";
const IN_ESCAPED_PATH: &str = "-._~!$&'()*+,;=:%@[]/";
const ESCAPED_IN_PATH: &AsciiSet = &{
    let (kept, mut set, mut place) = (b"-._~$&+,/:;=@", NON_ALPHANUMERIC.remove(b'-'), 0);
    while place < kept.len() {
        (set, place) = (set.remove(kept[place]), place + 1);
    }
    set
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Url {
    pub scheme: String,
    /// What follows a scheme if no `/` does, as in `mailto:`.
    opaque: String,
    user: Option<String>,
    /// With the port.
    pub host: String,
    pub escaped_path: String,
    query: Option<String>,
    fragment: String,
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is neither an absolute URL nor an absolute path")]
pub struct UrlError(String);

/// Whether it can be the target of a request, in which `#` means nothing.
pub fn is_url(text: &str) -> bool {
    split(text, true).is_some()
}

pub fn parse_url(text: &str) -> Result<Url, UrlError> {
    let (rest, fragment) = text.split_once('#').unwrap_or((text, ""));
    let url = split(rest, false).filter(|_| is_url(text) && unescape(fragment).is_some());
    url.map(|url| Url { fragment: fragment.to_owned(), ..url }).ok_or_else(|| UrlError(text.to_owned()))
}

fn split(text: &str, is_request: bool) -> Option<Url> {
    if text == "*" {
        return Some(Url { escaped_path: text.to_owned(), ..Url::default() });
    }
    if text.bytes().any(|byte| byte.is_ascii_control()) {
        return None;
    }
    let is_scheme = |name: &str| name.starts_with(|c: char| c.is_ascii_alphabetic()) && has_only(name, "+-.");
    let (scheme, rest) = text.split_once(':').filter(|(name, _)| is_scheme(name)).unwrap_or(("", text));
    let (mut path, query) = rest.split_once('?').map_or((rest, None), |(path, query)| (path, Some(query.to_owned())));
    let mut url = Url { scheme: scheme.to_ascii_lowercase(), query, ..Url::default() };
    if !path.starts_with('/') {
        return (!scheme.is_empty()).then(|| Url { opaque: path.to_owned(), ..url });
    }
    let may_have_host = !scheme.is_empty() || !(is_request || path.starts_with("///"));
    if let Some(rest) = path.strip_prefix("//").filter(|_| may_have_host) {
        let authority;
        (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (user, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        if user.is_some_and(|user| !has_only(user, IN_USER) || unescape(user).is_none()) {
            return None;
        }
        (url.user, url.host) = (user.map(str::to_owned), parse_host(host)?);
    }
    let unescaped = unescape(path)?;
    url.escaped_path = match has_only(path, IN_ESCAPED_PATH) {
        true => path.to_owned(),
        false => percent_encode(&unescaped, ESCAPED_IN_PATH).to_string(),
    };
    Some(url)
}

fn parse_host(host: &str) -> Option<String> {
    let after_name = match host.strip_prefix('[') {
        Some(rest) => {
            let (address, after) = rest.rsplit_once(']')?;
            address.split_once("%25").map_or(address, |(address, _zone)| address).parse::<Ipv6Addr>().ok()?;
            after
        }
        None => host.rfind(':').map_or("", |colon| &host[colon..]),
    };
    // Only `%` itself and bytes beyond ASCII may be escaped.
    let escapes_ascii = host.split('%').skip(1).any(|rest| !rest.starts_with("25") && rest < "8");
    let is_valid = (after_name.is_empty() || after_name.strip_prefix(':').is_some_and(is_port))
        && !escapes_ascii
        && host.split(|c: char| !c.is_ascii()).all(|part| has_only(part, IN_HOST));
    unescape(host).filter(|_| is_valid).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn is_port(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn has_only(text: &str, others: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

/// None if a `%` has no two hexadecimal digits after it.
fn unescape(text: &str) -> Option<Vec<u8>> {
    let is_escape =
        |rest: &str| rest.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    text.split('%').skip(1).all(is_escape).then(|| percent_decode_str(text).collect())
}

impl Url {
    /// An IPv6 address loses its brackets.
    pub fn hostname_and_port(&self) -> (&str, &str) {
        let (name, port) = self.host.rsplit_once(':').filter(|(_, port)| is_port(port)).unwrap_or((&self.host, ""));
        (name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name), port)
    }

    /// A pair with a `;` or a broken escape is left out.
    pub fn query(&self) -> BTreeMap<String, Vec<String>> {
        let read = |text: &str| Some(String::from_utf8_lossy(&unescape(&text.replace('+', " "))?).into_owned());
        let mut query = BTreeMap::<_, Vec<_>>::new();
        for pair in self.query.iter().flat_map(|it| it.split('&')).filter(|it| !it.is_empty() && !it.contains(';')) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            if let (Some(key), Some(value)) = (read(key), read(value)) {
                query.entry(key).or_default().push(value);
            }
        }
        query
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        let parts = [&self.scheme, &self.opaque, &self.host, &self.escaped_path, &self.fragment];
        parts.into_iter().chain(&self.user).chain(&self.query).map(String::len).sum()
    }
}

/// Without the user and the password, since values are shown in reports.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scheme, opaque, host, escaped_path, query, fragment, .. } = self;
        let mark = |part: &str, mark| if part.is_empty() { "" } else { mark };
        write!(f, "{scheme}{}{opaque}{}{host}{escaped_path}", mark(scheme, ":"), mark(host, "//"))?;
        query.iter().try_for_each(|query| write!(f, "?{query}"))?;
        write!(f, "{}{fragment}", mark(fragment, "#"))
    }
}
