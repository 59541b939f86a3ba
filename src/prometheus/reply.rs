//! Reads the reply to an instant query. Only a whole vector or scalar is an answer.

use http::StatusCode;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::api::{Labels, Sample, SampleValue};
use crate::facts::Samples;

const MOST_SAMPLES: usize = 10_000;

#[derive(Debug, thiserror::Error)]
pub enum ReplyError {
    #[error("Prometheus answered {0}, and no redirect is followed; give its final address in --prometheus-url")]
    Redirect(StatusCode),
    #[error("Prometheus answered {0}; check the credential and the tenant")]
    Refused(StatusCode),
    #[error("the reply ({0}) is not from Prometheus's API; check --prometheus-url, its path, and any proxy before it")]
    NotPrometheus(StatusCode),
    #[error("Prometheus answered {status}: {error}")]
    Failed { status: StatusCode, error: String },
    #[error("Prometheus warns, so the result may be partial: {0}")]
    Warning(String),
    #[error("the server says that the result is partial")]
    Partial,
    #[error("the result is a {0}; write a query that gives an instant vector or a scalar")]
    ResultType(String),
    #[error("a sample is a histogram; take a number from it, as histogram_quantile() does")]
    Histogram,
    #[error("the result has {0} samples, over the limit of {MOST_SAMPLES}; aggregate or filter them in the query")]
    TooMany(usize),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    status: String,
    error: Option<String>,
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics says this in place of a warning.
    #[serde(default)]
    is_partial: bool,
    data: Option<Shape>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shape {
    result_type: String,
}

#[derive(Deserialize)]
struct Body<T> {
    data: Data<T>,
}

#[derive(Deserialize)]
struct Data<T> {
    result: T,
}

#[derive(Deserialize)]
struct Series {
    metric: Labels,
    value: Option<Point>,
    histogram: Option<IgnoredAny>,
}

/// A time and a value.
type Point = (IgnoredAny, SampleValue);

/// In the order of their labels.
pub fn samples(status: StatusCode, body: &[u8]) -> Result<Samples, ReplyError> {
    let head = match (status, serde_json::from_slice::<Head>(body)) {
        _ if status.is_redirection() => return Err(ReplyError::Redirect(status)),
        (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => return Err(ReplyError::Refused(status)),
        (_, head) => head.map_err(|_| ReplyError::NotPrometheus(status))?,
    };
    if !status.is_success() || head.status != "success" {
        return Err(ReplyError::Failed { status, error: head.error.unwrap_or(head.status) });
    }
    if let Some(warning) = head.warnings.into_iter().flatten().next() {
        return Err(ReplyError::Warning(warning));
    }
    if head.is_partial {
        return Err(ReplyError::Partial);
    }
    let series: Vec<Series> = match head.data.ok_or(ReplyError::NotPrometheus(status))?.result_type.as_str() {
        "vector" => result(status, body)?,
        "scalar" => vec![Series { metric: Labels::default(), value: Some(result(status, body)?), histogram: None }],
        other => return Err(ReplyError::ResultType(other.to_owned())),
    };
    if series.len() > MOST_SAMPLES {
        return Err(ReplyError::TooMany(series.len()));
    }
    let sample = |series: Series| match (series.value, series.histogram) {
        (_, Some(_)) => Err(ReplyError::Histogram),
        (Some((_, value)), None) => Ok(Sample { labels: series.metric, value }),
        (None, None) => Err(ReplyError::NotPrometheus(status)),
    };
    let mut samples = series.into_iter().map(sample).collect::<Result<Vec<_>, _>>()?;
    samples.sort_by(|a, b| a.labels.iter().cmp(b.labels.iter()));
    Ok(samples.into())
}

fn result<T: DeserializeOwned>(status: StatusCode, body: &[u8]) -> Result<T, ReplyError> {
    serde_json::from_slice::<Body<T>>(body).map(|body| body.data.result).map_err(|_| ReplyError::NotPrometheus(status))
}
