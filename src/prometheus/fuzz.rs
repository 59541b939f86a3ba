//! What must hold for any reply from Prometheus.

use http::StatusCode;
use serde_json::Value;

use super::reply::samples;
use crate::api::Sample;

pub fn reply(body: &[u8]) {
    assert!(samples(StatusCode::BAD_GATEWAY, body).is_err());
    let Ok(samples) = samples(StatusCode::OK, body) else { return };
    // What talgate passes over may be too deep for this reader, or no UTF-8.
    if let Ok(reply) = serde_json::from_slice::<Value>(body) {
        assert!(
            reply["status"] == "success" && reply["warnings"][0].is_null() && reply["isPartial"] != true,
            "{reply}"
        );
        let expected = match reply["data"]["resultType"].as_str() {
            Some("scalar") => Some(1),
            Some("vector") => reply["data"]["result"].as_array().map(Vec::len),
            _ => None,
        };
        assert_eq!(Some(samples.len()), expected, "{reply}");
    }
    // NaN equals nothing, so the texts are compared.
    let stored = serde_json::to_string(&samples).unwrap();
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Vec<Sample>>(&stored).unwrap()).unwrap(), stored);
    assert!(samples.iter().all(|sample| !sample.to_string().contains(char::is_control)));
}
