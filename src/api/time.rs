//! Instants and durations as documents spell them.

use chrono::{DateTime, Datelike, SecondsFormat, TimeDelta, Utc};

pub type Time = DateTime<Utc>;

/// The longest duration that a document may state.
pub const LONGEST_DURATION: TimeDelta = TimeDelta::days(366);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum TimeError {
    #[error("`{0}` is not a time with an offset, such as 2026-12-20T00:00:00+01:00")]
    NotATime(String),
    #[error("`{0}` is not a duration, such as 45s, 10m, 1h30m or 3d; the largest unit is d")]
    NotADuration(String),
    #[error("`{0}` is longer than the limit of {limit}", limit = format_duration(LONGEST_DURATION))]
    TooLong(String),
}

pub fn parse_time(text: &str) -> Result<Time, TimeError> {
    DateTime::parse_from_rfc3339(text).map(|time| time.to_utc()).map_err(|_| TimeError::NotATime(text.to_owned()))
}

/// Whether RFC 3339 can spell it. serde takes others too, to which no duration can be added.
pub fn has_plain_year(time: &Time) -> bool {
    (0..=9999).contains(&time.year())
}

pub fn format_time(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Parses a duration as Kubernetes writes them, such as `90s`, `1h30m` or `1.5h`, and with days of 24h: `1d12h`.
pub fn parse_duration(text: &str) -> Result<TimeDelta, TimeError> {
    let invalid = || TimeError::NotADuration(text.to_owned());
    if text == "0" {
        return Ok(TimeDelta::zero());
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut milliseconds = 0.0;
    let mut rest = text;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or_else(invalid)?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let scale = match unit {
            "d" => 86_400_000.0,
            "h" => 3_600_000.0,
            "m" => 60_000.0,
            "s" => 1000.0,
            "ms" => 1.0,
            _ => return Err(invalid()),
        };
        milliseconds += number.parse::<f64>().map_err(|_| invalid())? * scale;
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    TimeDelta::try_milliseconds(milliseconds.round() as i64)
        .filter(|duration| *duration <= LONGEST_DURATION)
        .ok_or_else(|| TimeError::TooLong(text.to_owned()))
}

/// A spelling in hours and less, which Go and `parse_duration` read back.
pub fn format_duration(duration: TimeDelta) -> String {
    let total = duration.num_milliseconds().max(0);
    let parts = [(total / 3_600_000, "h"), (total / 60_000 % 60, "m"), (total / 1000 % 60, "s"), (total % 1000, "ms")];
    let text: String = parts.iter().filter(|(n, _)| *n > 0).map(|(n, unit)| format!("{n}{unit}")).collect();
    if text.is_empty() { "0s".to_owned() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_durations() {
        assert_eq!(parse_duration("1h30m"), Ok(TimeDelta::minutes(90)));
        assert_eq!(parse_duration("1.5h").map(format_duration).as_deref(), Ok("1h30m"));
        assert_eq!(parse_duration("1d12h"), Ok(TimeDelta::hours(36)));
        assert_eq!(parse_duration("4h0m0s"), Ok(TimeDelta::hours(4)));
    }

    #[test]
    fn refuses_what_is_not_a_duration() {
        for text in ["", "10", "1w", "367d", "d", "1hjunk", "-1h", "h", "1 h", "1..2h", "99999999999999999999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
