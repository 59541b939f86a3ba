//! The arguments that say where policies' queries are asked.

use std::path::PathBuf;

#[derive(Clone, Default, clap::Args)]
#[group(skip)]
pub struct PrometheusArgs {
    /// Where policies' queries are asked, with any path before /api/v1 [default: they are absent]
    #[arg(long, value_name = "URL", help_heading = "Prometheus")]
    pub prometheus_url: Option<String>,
    /// A file with a bearer token
    #[arg(long, value_name = "FILE", help_heading = "Prometheus", requires = "prometheus_url")]
    #[arg(conflicts_with = "prometheus_username")]
    pub prometheus_token_file: Option<PathBuf>,
    /// The user for basic authentication
    #[arg(long, value_name = "NAME", help_heading = "Prometheus")]
    #[arg(requires_all = ["prometheus_url", "prometheus_password_file"])]
    pub prometheus_username: Option<String>,
    /// A file with that user's password
    #[arg(long, value_name = "FILE", help_heading = "Prometheus", requires = "prometheus_username")]
    pub prometheus_password_file: Option<PathBuf>,
    /// A file with the CA certificates to trust, in PEM [default: the system's]
    #[arg(long, value_name = "FILE", help_heading = "Prometheus", requires = "prometheus_url")]
    pub prometheus_ca_file: Option<PathBuf>,
    /// The tenant, for Mimir, Cortex or Thanos
    #[arg(long, value_name = "ID", help_heading = "Prometheus", requires = "prometheus_url")]
    pub prometheus_tenant: Option<String>,
    /// The header that names the tenant [default: X-Scope-OrgID]
    #[arg(long, value_name = "NAME", help_heading = "Prometheus", requires = "prometheus_tenant")]
    pub prometheus_tenant_header: Option<String>,
}
