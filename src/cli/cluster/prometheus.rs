//! Checks the Prometheus flags, and asks queries for facts that come from a file.

use futures::StreamExt;
use http::{HeaderName, HeaderValue};

use super::connection::block_on;
use crate::api::{ClusterFacts, Diagnostic};
use crate::cli::prometheus_args::PrometheusArgs;
use crate::facts::{FactRequest, query_result, record_query};
use crate::prometheus::{Credential, Prometheus};
use crate::web::SecretUrl;

const AT_ONCE: usize = 16;

pub fn open(args: &PrometheusArgs) -> Result<Option<Prometheus>, Diagnostic> {
    let Some(url) = &args.prometheus_url else { return Ok(None) };
    // Not left to clap, which would print the URL and its password.
    let url: SecretUrl = url.parse().map_err(|cause| Diagnostic::error(format!("--prometheus-url: {cause}")))?;
    let basic = args.prometheus_username.clone().zip(args.prometheus_password_file.clone());
    let basic = basic.map(|(username, password_file)| Credential::Basic { username, password_file });
    let credential = args.prometheus_token_file.clone().map(Credential::TokenFile).or(basic);
    if credential.is_some() && url.authorization().is_some() {
        return Err(
            Diagnostic::error("--prometheus-url has a user, and another flag a credential").help("keep one of them")
        );
    }
    let tenant = args.prometheus_tenant.as_ref().map(|tenant| {
        let header = HeaderName::try_from(args.prometheus_tenant_header.as_deref().unwrap_or("X-Scope-OrgID"));
        let header = header.map_err(|_| Diagnostic::error("--prometheus-tenant-header is not the name of a header"))?;
        let is_valid = !tenant.is_empty() && HeaderValue::try_from(tenant).is_ok();
        is_valid
            .then(|| (header, tenant.clone()))
            .ok_or_else(|| Diagnostic::error("--prometheus-tenant must be one line of text"))
    });
    Ok(Some(Prometheus { url, credential, ca_file: args.prometheus_ca_file.clone(), tenant: tenant.transpose()? }))
}

/// With an address, its answers replace those that the facts have.
pub fn add_queries(
    args: &PrometheusArgs,
    requests: &[FactRequest],
    facts: &mut ClusterFacts,
) -> Result<(), Diagnostic> {
    let Some(prometheus) = &open(args)? else { return Ok(()) };
    let queries = std::collections::BTreeSet::from_iter(requests).into_iter().filter_map(|request| match request {
        FactRequest::Query(promql) => Some(promql),
        FactRequest::Objects(_) => None,
    });
    let answers = queries.map(|promql| async move { query_result(promql.clone(), prometheus.query(promql).await) });
    let results: Vec<_> = block_on(futures::stream::iter(answers).buffered(AT_ONCE).collect())?;
    results.into_iter().flatten().for_each(|result| record_query(facts, result));
    Ok(())
}
