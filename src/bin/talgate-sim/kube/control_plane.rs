//! Starts etcd, kube-apiserver, the controller manager and the scheduler.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use ::kube::config::{Config, KubeConfigOptions, Kubeconfig};
use base64::Engine;

use super::{Api, PATIENCE, POLL};
use crate::Result;
use crate::pki::{self, Authority, YEAR};
use crate::process::Processes;

const CONTROLLERS: &str = "disruption,deployment,replicaset,statefulset,job,garbagecollector,namespace,serviceaccount,\
                           clusterrole-aggregation";

pub struct ControlPlane {
    pub api: Api,
    pub port: u16,
    folder: PathBuf,
    ca: String,
    token: String,
}

impl ControlPlane {
    pub async fn start(folder: &Path, processes: &mut Processes) -> Result<Self> {
        let authority = Authority::generate("kubernetes", &rcgen::PKCS_ECDSA_P256_SHA256)?;
        let (certificate, key) = authority.server(vec!["127.0.0.1".into(), "localhost".into()], YEAR)?;
        let (signer, token) = (rcgen::KeyPair::generate()?, pki::token()?);
        fs::write(folder.join("ca.crt"), &authority.pem)?;
        fs::write(folder.join("server.crt"), certificate.pem())?;
        fs::write(folder.join("server.key"), key.serialize_pem())?;
        fs::write(folder.join("accounts.key"), signer.serialize_pem())?;
        fs::write(folder.join("accounts.pub"), signer.public_key_pem())?;
        fs::write(folder.join("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
        let ca = base64::prelude::BASE64_STANDARD.encode(&authority.pem);
        let mut attempt = 0;
        loop {
            attempt += 1;
            let port = launch(folder, processes, attempt)?;
            let text = kubeconfig(&ca, &token_user(&token), port);
            fs::write(folder.join("kubeconfig"), &text)?;
            let options = KubeConfigOptions::default();
            let mut config = Config::from_custom_kubeconfig(Kubeconfig::from_yaml(&text)?, &options).await?;
            (config.proxy_url, config.default_retry) = (None, false);
            let admin_kubeconfig = kubeconfig(&ca, &authority.kubernetes_admin()?.to_string(), port).into();
            let api = Api { client: config.try_into()?, pods: Default::default(), admin_kubeconfig };
            let failure = tokio::select! {
                ready = tokio::time::timeout(PATIENCE, until_ready(&api)) => {
                    ready.map_err(|_| format!("the API server did not start; see the logs in {}", folder.display()))??;
                    return Ok(Self { api, port, folder: folder.into(), ca, token });
                }
                failure = processes.failure() => failure,
            };
            // Another program can take a port between our choosing it and the server's binding it.
            if attempt == 3 || !failure.contains("address already in use") {
                return Err(failure.into());
            }
            processes.stop().await;
        }
    }

    pub fn start_controllers(&self, processes: &mut Processes, daemon_sets: bool) -> Result {
        let common = ["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"];
        let controllers = format!("--controllers={CONTROLLERS}{}", if daemon_sets { ",daemonset" } else { "" });
        let own = [&controllers, "--kube-api-qps=200", "--kube-api-burst=400"];
        processes.start("kube-controller-manager", &self.folder, &[&common[..], &own].concat())?;
        processes.start("kube-scheduler", &self.folder, &common)
    }

    pub fn kubeconfig(&self, port: u16) -> String {
        kubeconfig(&self.ca, &token_user(&self.token), port)
    }
}

/// Returns the API server's port.
fn launch(folder: &Path, processes: &mut Processes, attempt: u32) -> Result<u16> {
    let bind = || TcpListener::bind("127.0.0.1:0");
    let held = [bind()?, bind()?, bind()?];
    let (client, peer, secure) = (held[0].local_addr()?, held[1].local_addr()?, held[2].local_addr()?.port());
    drop(held);
    let etcd = [
        &format!("--data-dir=etcd-{attempt}"),
        &format!("--listen-client-urls=http://{client}"),
        &format!("--advertise-client-urls=http://{client}"),
        &format!("--listen-peer-urls=http://{peer}"),
        &format!("--initial-advertise-peer-urls=http://{peer}"),
        &format!("--initial-cluster=default=http://{peer}"),
        "--unsafe-no-fsync",
    ];
    processes.start("etcd", folder, &etcd)?;
    let api_server = [
        &format!("--etcd-servers=http://{client}"),
        &format!("--secure-port={secure}"),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--client-ca-file=ca.crt",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-key-file=accounts.pub",
        "--service-account-signing-key-file=accounts.key",
        "--service-account-issuer=https://localhost",
        "--service-cluster-ip-range=127.99.0.0/24",
        "--allow-privileged",
        // They wait for controllers that do not run here.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
    ];
    processes.start("kube-apiserver", folder, &api_server)?;
    Ok(secure)
}

async fn until_ready(api: &Api) -> Result {
    while api.client.request_text(http::Request::get("/readyz").body(Vec::new())?).await.is_err() {
        tokio::time::sleep(POLL).await;
    }
    for namespace in ["default", "kube-system"] {
        api.wait_for(&format!("/api/v1/namespaces/{namespace}"), |_| true).await?;
    }
    Ok(())
}

fn token_user(token: &str) -> String {
    format!("token: \"{token}\"")
}

fn kubeconfig(ca: &str, user: &str, port: u16) -> String {
    format!(
        "\
apiVersion: v1
kind: Config
current-context: sandbox
contexts:
  - name: sandbox
    context: {{cluster: sandbox, user: admin}}
clusters:
  - name: sandbox
    cluster:
      server: https://127.0.0.1:{port}
      certificate-authority-data: {ca}
users:
  - name: admin
    user:
      {user}
"
    )
}
