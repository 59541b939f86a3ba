//! The reply to an admission request, within what the API server passes on.

use serde_json::{Value, json};

use crate::report::words::{clip, printable};

/// The API server may cut a warning at 256 characters, and drops what comes after 4,096 in all.
const LONGEST_WARNING: usize = 256;
const MOST_WARNINGS: usize = 12;
const LONGEST_LINE: usize = 1000;
const MOST_LINES: usize = 24;

#[derive(Debug, Default)]
pub struct ReviewAnswer {
    /// The lines of the reason. Without any, the request is admitted.
    pub refusal: Vec<String>,
    pub warnings: Vec<String>,
}

impl ReviewAnswer {
    pub fn unchecked(cause: &str) -> Self {
        Self { refusal: Vec::new(), warnings: vec![format!("admitted without a check: {cause}")] }
    }

    /// An AdmissionReview.
    pub fn to_review(&self, uid: &str) -> Value {
        let warnings = fit(&self.warnings, "talgate: ", MOST_WARNINGS, LONGEST_WARNING);
        let mut response = json!({"uid": uid, "allowed": self.refusal.is_empty(), "warnings": warnings});
        if !self.refusal.is_empty() {
            let message = fit(&self.refusal, "", MOST_LINES, LONGEST_LINE).join("\n");
            response["status"] = json!({"code": 403, "reason": "Forbidden", "message": message});
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

/// kubectl prints these as they are, and a control character would make the API server drop a warning.
fn fit(lines: &[String], prefix: &str, most: usize, longest: usize) -> Vec<String> {
    let shown = if lines.len() > most { most - 1 } else { most };
    let rest = (lines.len() > most).then(|| format!("and {} more; `talgate plan` lists them all", lines.len() - shown));
    let line = |line: &String| clip(&printable(&format!("{prefix}{line}")), longest - 1);
    lines.iter().take(shown).chain(&rest).map(line).collect()
}
