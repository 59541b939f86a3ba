//! Finds and reads a talosconfig as talosctl does.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Error;
use super::context_error::{ContextError, quoted};
use super::credentials::Credentials;
use super::endpoints::Endpoint;

const IN_CLUSTER: &str = "/var/run/secrets/talos.dev/config";
const LARGEST: usize = 16 << 20;

/// Where the credentials are. The file is read again for each connection, because certificates are renewed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Talosconfig {
    pub path: PathBuf,
    /// Default: the file's current context.
    pub context: Option<String>,
}

pub(super) struct TalosContext {
    pub endpoints: Vec<Endpoint>,
    pub credentials: Credentials,
}

#[derive(Deserialize)]
struct TalosconfigFile {
    context: Option<String>,
    contexts: Option<BTreeMap<String, ContextEntry>>,
}

#[derive(Deserialize)]
struct ContextEntry {
    endpoints: Option<Vec<String>>,
    target: Option<String>,
    ca: Option<String>,
    crt: Option<String>,
    key: Option<String>,
    auth: Option<BTreeMap<String, Option<IgnoredAny>>>,
    #[serde(rename = "proxy-url")]
    proxy_url: Option<String>,
}

impl Talosconfig {
    /// `explicit` if given, else the first that exists of `$TALOSCONFIG`, `~/.talos/config` and a pod's mounted one.
    pub fn find(explicit: Option<&Path>, context: Option<&str>) -> Option<Self> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from);
        let home = variable("TALOS_HOME").or_else(|| Some(std::env::home_dir()?.join(".talos")));
        let defaults = [variable("TALOSCONFIG"), home.map(|home| home.join("config")), Some(IN_CLUSTER.into())];
        let path =
            explicit.map(Path::to_owned).or_else(|| defaults.into_iter().flatten().find(|path| path.exists()))?;
        Some(Self { path, context: context.map(str::to_owned) })
    }

    pub(super) fn text(&self) -> Result<String, Error> {
        let text = fs::File::open(&self.path).and_then(|file| io::read_to_string(file.take(LARGEST as u64 + 1)));
        match text.map_err(|error| self.error(error))? {
            text if text.len() <= LARGEST => Ok(text),
            _ => Err(self.error(format!(
                "it is larger than the limit of {} MiB; `talosctl config new` makes one with a single context",
                LARGEST >> 20
            ))),
        }
    }

    pub fn context_names(&self) -> Result<Vec<String>, Error> {
        Ok(self.contexts(&self.text()?)?.1.into_keys().collect())
    }

    /// With the name of the current one.
    fn contexts(&self, text: &str) -> Result<(Option<String>, BTreeMap<String, ContextEntry>), Error> {
        // The parser's own message would quote the private key.
        let file: Option<TalosconfigFile> = serde_saphyr::from_str(text).map_err(|error| {
            let place = error.location().map(|at| format!(":{}:{}", at.line(), at.column())).unwrap_or_default();
            Error::Config(format!("{}{place}: this is not a valid talosconfig", self.path.display()))
        })?;
        let (current, contexts) = file.map_or((None, None), |file| (file.context, file.contexts));
        let contexts = contexts.filter(|contexts| !contexts.is_empty());
        Ok((current, contexts.ok_or_else(|| self.error("it has no contexts; `talosctl config merge` adds one"))?))
    }

    pub(super) fn parse(&self, text: &str) -> Result<TalosContext, Error> {
        let (current, contexts) = self.contexts(text)?;
        let name = self.context.clone().or(current).unwrap_or_default();
        let entry = contexts.get(&name).ok_or_else(|| {
            let names: Vec<_> = contexts.keys().map(|name| quoted(name)).collect();
            self.error(format!(
                "it has no context {}; choose one of [{}] with --talos-context",
                quoted(&name),
                names.join(", ")
            ))
        })?;
        entry.context().map_err(|problem| self.error(format!("context {} {problem}", quoted(&name))))
    }

    pub(super) fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::Config(format!("{}: {problem}", self.path.display()))
    }
}

impl ContextEntry {
    fn context(&self) -> Result<TalosContext, ContextError> {
        match self.auth.iter().flatten().find(|(_, settings)| settings.is_some()) {
            Some((method, _)) if method == "siderov1" => return Err(ContextError::Omni),
            Some((method, _)) => return Err(ContextError::OtherAuth(method.clone())),
            None => {}
        }
        if stated(&self.proxy_url).is_some() {
            return Err(ContextError::Proxy);
        }
        let (Some(ca), Some(crt), Some(key)) = (stated(&self.ca), stated(&self.crt), stated(&self.key)) else {
            return Err(ContextError::NoCredentials);
        };
        let endpoints = self.endpoints.iter().flatten().map(String::as_str).chain(stated(&self.target));
        let endpoints = endpoints.map(Endpoint::parse).collect::<Result<_, _>>()?;
        Ok(TalosContext { endpoints, credentials: Credentials::decode(ca, crt, key)? })
    }
}

fn stated(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(text: &str) -> String {
        Talosconfig { path: "config".into(), context: None }.parse(text).err().unwrap().to_string()
    }

    #[test]
    fn unusable_contexts_are_refused_with_the_way_out() {
        let context = |body: &str| problem(&format!("context: a\ncontexts:\n  a: {body}\n"));
        assert!(context("{auth: {siderov1: {identity: me}}}").contains("Omni"));
        assert!(context("{auth: {basic: {username: me}}}").contains("auth \"basic\""));
        assert!(context("{auth: {}, endpoints: []}").contains("needs ca, crt and key"));
        assert!(context("{ca: '!', crt: '!', key: '!'}").contains("ca that is not base64"));
        assert!(problem("context: b\ncontexts: {a: {}}").contains(r#"no context "b"; choose one of ["a"]"#));
        assert!(problem("").contains("no contexts"));
    }

    #[test]
    fn a_file_past_the_limit_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |size: usize| {
            file.as_file().set_len(size as u64).unwrap();
            Talosconfig { path: file.path().into(), context: None }.text().map(|text| text.len())
        };
        assert_eq!(read(LARGEST), Ok(LARGEST));
        assert!(read(LARGEST + 1).unwrap_err().to_string().contains("limit of 16 MiB"));
    }

    #[test]
    fn a_key_that_a_stray_quote_draws_into_another_value_is_not_quoted() {
        let drawn = format!("'a\n      key: {}c2VjcmV0'", "A".repeat(60));
        for text in [
            format!("context: {drawn}\ncontexts: {{a: {{}}}}"),
            format!("context: a\ncontexts:\n  ? {drawn}\n  : {{}}"),
            format!("context: a\ncontexts:\n  a: {{ca: a, crt: a, key: a, endpoints: [{drawn}]}}"),
        ] {
            let message = problem(&text);
            assert!(message.contains("\"a key: AAA") && !message.contains("c2VjcmV0"), "{message}");
        }
    }

    #[test]
    fn a_syntax_error_has_a_position_and_does_not_quote_the_key() {
        let message = problem("contexts:\n  a:\n    key: [c2VjcmV0]\n");
        assert!(message.starts_with("config:3:") && !message.contains("c2VjcmV0"), "{message}");
    }
}
