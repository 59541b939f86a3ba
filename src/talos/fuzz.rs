//! What must hold for any talosconfig.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Talosconfig;
use super::endpoints::Endpoint;

/// Seeds the fuzzer, which could not come by working credentials. `@CRT` and `@KEY` stand for them.
const USABLE: &str = "context: a\ncontexts:\n  a:\n    endpoints: [127.0.0.1, '[::1]:2', https://localhost]\n    \
                      target: localhost\n    ca: @CRT\n    crt: @CRT\n    key: @KEY\n  b: {auth: {}, proxy-url: ''}\n";

static CREDENTIALS: LazyLock<[String; 2]> = LazyLock::new(|| {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let credentials = [made.cert.pem(), made.signing_key.serialize_pem()].map(|pem| BASE64_STANDARD.encode(pem));
    assert_eq!(read(USABLE, &credentials).unwrap().len(), 4);
    credentials
});

fn read(text: &str, [crt, key]: &[String; 2]) -> Result<Vec<Endpoint>, super::Error> {
    let text = text.replace("@CRT", crt).replacen("\n    key: @KEY\n", &format!("\n    key: {key}\n"), 1);
    let context = Talosconfig { path: "config".into(), context: None }.parse(&text);
    context.map(|context| context.endpoints)
}

/// The input is a talosconfig, and also one endpoint.
pub fn talosconfig(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let endpoints = read(text, &CREDENTIALS).unwrap_or_else(|error| {
        let message = error.to_string();
        assert!(message.starts_with("config:") && !message.contains(char::is_control), "{message:?}");
        assert!(!message.contains(&CREDENTIALS[1][..100]), "the key is quoted in {message}");
        Vec::new()
    });
    for endpoint in endpoints.into_iter().chain(Endpoint::parse(text)) {
        assert_eq!(Endpoint::parse(&endpoint.to_string()), Ok(endpoint));
    }
}
