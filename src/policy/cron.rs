//! The `start` of a window. croner matches it, once what only tuppr's dialect has is spelt out.

use chrono::DateTime;
use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};

/// The least and the greatest value of a field, and the names of its values, starting with the least.
struct CronField(u32, u32, &'static [&'static str]);

/// Sunday is both 0 and 7.
const FIELDS: [CronField; 5] = [
    CronField(0, 59, &[]),
    CronField(0, 23, &[]),
    CronField(1, 31, &[]),
    CronField(1, 12, &["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]),
    CronField(0, 7, &["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]),
];

/// The zone of a leading `CRON_TZ=` or `TZ=`, and the rest.
pub fn split_zone(text: &str) -> (Option<&str>, &str) {
    let Some(rest) = ["CRON_TZ=", "TZ="].iter().find_map(|prefix| text.trim_start().strip_prefix(prefix)) else {
        return (None, text);
    };
    let (zone, fields) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    (Some(zone.trim_matches(['"', '\''])), fields)
}

#[derive(Debug, thiserror::Error)]
pub enum CronError {
    #[error("`{text}` is not five-field cron (minute, hour, day, month, weekday), such as \"0 2 * * SAT\": {cause}")]
    Malformed { text: String, cause: croner::errors::CronError },
    #[error("`{0}` never fires; the day, the month and the weekday must all match")]
    NeverFires(String),
}

pub fn parse(text: &str) -> Result<Cron, CronError> {
    let parser =
        CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).dom_and_dow(true).sloppy_ranges(true);
    let fields: Vec<_> = text.split_whitespace().collect();
    let plain = match fields.len() == FIELDS.len() {
        true => fields.iter().zip(&FIELDS).map(|(field, range)| range.spell_out(field)).collect::<Vec<_>>().join(" "),
        false => text.to_owned(),
    };
    let cron = parser.build().parse(&plain).map_err(|cause| CronError::Malformed { text: text.to_owned(), cause })?;
    match cron.find_next_occurrence(&DateTime::UNIX_EPOCH, true) {
        Ok(_) => Ok(cron),
        Err(_) => Err(CronError::NeverFires(text.to_owned())),
    }
}

impl CronField {
    fn spell_out(&self, field: &str) -> String {
        let items = field.split(',').filter(|item| !item.is_empty());
        items.map(|item| self.wrapped(item).unwrap_or_else(|| item.replace('?', "*"))).collect::<Vec<_>>().join(",")
    }

    /// The values of a range that runs past the field's end, such as `22-2`.
    fn wrapped(&self, item: &str) -> Option<String> {
        let Self(least, most, _) = *self;
        let (ends, step) = item.split_once('/').unwrap_or((item, "1"));
        let (first, last) = ends.split_once('-')?;
        // croner takes this Sunday for 7, and stored windows rely on that.
        if last.eq_ignore_ascii_case("SUN") {
            return None;
        }
        let (first, last, step) = (self.value(first)?, self.value(last)?, step.parse().ok().filter(|&step| step > 0)?);
        let values = (first..=most).chain(least..=last).step_by(step).map(|value| value.to_string());
        (first > last).then(|| values.collect::<Vec<_>>().join(","))
    }

    fn value(&self, text: &str) -> Option<u32> {
        let Self(least, most, names) = *self;
        let named = (least..).zip(names).find(|(_, name)| name.eq_ignore_ascii_case(text)).map(|(value, _)| value);
        named.or_else(|| text.parse().ok()).filter(|value| (least..=most).contains(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(text: &str) -> Vec<DateTime<chrono::Utc>> {
        parse(text).unwrap().iter_after(DateTime::UNIX_EPOCH).take(200).collect()
    }

    #[test]
    fn a_range_may_wrap_as_in_tuppr() {
        for (wrapping, plain) in [
            ("0 22-2 * * *", "0 0,1,2,22,23 * * *"),
            ("50-10/7 0 * * *", "4,50,57 0 * * *"),
            ("0 0 30-2 * *", "0 0 1,2,30,31 * *"),
            ("0 0 1 NOV-feb *", "0 0 1 1,2,11,12 *"),
            ("0 0 * * FRI-MON", "0 0 * * 0,1,5,6"),
            ("0 0 * * 6-0", "0 0 * * 0,6"),
            ("0 0 * * 7-2", "0 0 * * 0,1,2"),
            ("0 0 * * SAT-SUN", "0 0 * * 0,6"),
            ("0 0 * * WED,6-1", "0 0 * * 0,1,3,6"),
            // Its week has Sunday twice.
            ("0 0 * * FRI-TUE/2", "0 0 * * 0,1,5"),
            ("0 ? ? ? 1,", "0 * * * 1"),
        ] {
            assert_eq!(starts(wrapping), starts(plain), "{wrapping}");
        }
    }

    #[test]
    fn refuses_cron_that_is_malformed_or_never_fires() {
        let wrapping = ["0 25-2 * * *", "0 22-2/0 * * *", "0 0 5-0 * *", "0 0 * * FRI-JAN", "0 , * * *"];
        for text in ["0 0 30 2 *", "0 0 2 * * 0", "0 25 * * *", "", "@every 1h"].iter().chain(&wrapping) {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_zone_may_come_first() {
        for text in ["CRON_TZ=Asia/Tokyo 0 1 * * *", "TZ='Asia/Tokyo' 0 1 * * *"] {
            assert_eq!(split_zone(text), (Some("Asia/Tokyo"), "0 1 * * *"));
        }
        assert_eq!(split_zone("0 1 * * *"), (None, "0 1 * * *"));
    }
}
