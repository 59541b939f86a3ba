//! A real Prometheus on loopback, which scrapes an exporter of the test's. It wants TLS, a password and a path prefix.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Child;
use std::sync::{Arc, Mutex};

use serde_json::json;
use tempfile::TempDir;

use super::program;
use crate::support::wait_until;

pub const PASSWORD: &str = "hunter2";
const PASSWORD_HASH: &str = "$2b$04$QtTOB8Q2ulRyzExvUSGu4uvQ3mwKXovYJtjHgBOTpXsrixxZAqj0.";

/// Killed when it is dropped.
pub struct Prometheus {
    address: String,
    process: Option<Child>,
    error_rate: Arc<Mutex<f64>>,
    dir: TempDir,
}

impl Prometheus {
    pub fn start() -> Self {
        let (dir, error_rate) = (TempDir::new().unwrap(), Arc::new(Mutex::new(0.0)));
        let write = |name: &str, content: String| fs::write(dir.path().join(name), content).unwrap();
        let job = json!({"job_name": "app", "static_configs": [{"targets": [export(error_rate.clone())]}]});
        write("config.yaml", json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}).to_string());
        let tls = json!({"cert_file": "ca.crt", "key_file": "tls.key"});
        write("web.yaml", json!({"tls_server_config": tls, "basic_auth_users": {"me": PASSWORD_HASH}}).to_string());
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        write("ca.crt", certified.cert.pem());
        write("tls.key", certified.signing_key.serialize_pem());
        write("password", format!("{PASSWORD}\n"));
        let mut this = Self { address: "127.0.0.1:0".to_owned(), process: None, error_rate, dir };
        this.resume();
        this
    }

    /// At the same address, and with the same data.
    pub fn resume(&mut self) {
        let (mut command, log) = (program("prometheus"), self.dir.path().join("log"));
        command.current_dir(&self.dir).args(["--config.file=config.yaml", "--web.config.file=web.yaml"]);
        command.args(["--storage.tsdb.path=data", "--web.route-prefix=/metrics-store"]);
        command.arg(format!("--web.listen-address={}", self.address)).stderr(File::create(&log).unwrap());
        let process = self.process.insert(command.spawn().unwrap());
        wait_until("Prometheus is ready", || {
            let log = fs::read_to_string(&log).unwrap();
            assert!(process.try_wait().unwrap().is_none(), "{log}");
            let address = log.split_once(r#""Listening on" address="#).and_then(|(_, rest)| rest.split_once('\n'));
            address.map(|(address, _)| self.address = address.to_owned()).is_some() && log.contains("Server is ready")
        });
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().ok();
            process.wait().ok();
        }
    }

    /// Of the canary, from the next scrape on.
    pub fn set_error_rate(&self, rate: f64) {
        *self.error_rate.lock().unwrap() = rate;
    }

    /// talgate's, to reach it. The CA is last.
    pub fn flags(&self) -> [String; 4] {
        [
            format!("--prometheus-url=https://{}/metrics-store", self.address),
            "--prometheus-username=me".to_owned(),
            format!("--prometheus-password-file={}", self.dir.path().join("password").display()),
            format!("--prometheus-ca-file={}", self.dir.path().join("ca.crt").display()),
        ]
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Gives the exporter's address.
fn export(error_rate: Arc<Mutex<f64>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            let rate = *error_rate.lock().unwrap();
            let body = format!("error_ratio{{node=\"w-1\"}} {rate}\nerror_ratio{{node=\"w-2\"}} 0\n");
            write!(&stream, "HTTP/1.0 200 OK\r\ncontent-type: text/plain; version=0.0.4\r\n\r\n{body}").ok();
        }
    });
    address
}
