//! Answers a query from the results that were recorded.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::{ClusterFacts, Fact, Query, QueryResult, Sample};

pub type Samples = Arc<[Sample]>;

/// A policy's queries, by name.
pub type Queries = BTreeMap<String, Fact<Samples>>;

/// A misspelt metric gives no samples too, so only the policy can say that none is an answer.
const EMPTY: &str =
    "the query has no samples. Check its metric and labels, or set `mayBeEmpty: true` if none is normal";

/// A query that was not made is absent.
pub fn samples_of(facts: &ClusterFacts, query: &Query) -> Fact<Samples> {
    let result = facts.queries.iter().find(|result| result.promql.trim() == query.promql.trim());
    match result.map(|result| (&result.unknown, &result.samples)) {
        Some((Some(cause), _)) => Fact::unknown(cause),
        Some((_, Some(samples))) if samples.is_empty() && !query.may_be_empty => Fact::unknown(EMPTY),
        Some((_, Some(samples))) => without_nan(samples.clone()),
        Some((None, None)) | None => Fact::Absent,
    }
}

/// Every comparison with NaN is false, so `!exists(s, s.value > 1)` would take it for calm.
pub fn without_nan(samples: Samples) -> Fact<Samples> {
    match samples.iter().find(|sample| sample.value.0.is_nan()) {
        Some(sample) => Fact::unknown(format_args!("a sample is {sample}, which a division of 0 by 0 gives")),
        None => Fact::Known(samples),
    }
}

/// It replaces an earlier result of the same query.
pub fn record_query(facts: &mut ClusterFacts, result: QueryResult) {
    facts.queries.retain(|earlier| earlier.promql.trim() != result.promql.trim());
    facts.queries.push(result);
}

/// None for a query that was not made.
pub fn query_result(promql: String, answer: Fact<Samples>) -> Option<QueryResult> {
    match answer {
        Fact::Known(samples) => Some(QueryResult { promql, samples: Some(samples), unknown: None }),
        Fact::Unknown(cause) => Some(QueryResult { promql, samples: None, unknown: Some(cause.to_string()) }),
        Fact::Absent => None,
    }
}

/// How many objects and samples expressions can loop over.
pub fn outside_items(facts: &ClusterFacts) -> usize {
    facts.resources.len() + facts.queries.iter().flat_map(|it| &it.samples).map(|samples| samples.len()).sum::<usize>()
}
