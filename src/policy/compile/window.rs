//! Compiles a window's start, duration and time zone.

use chrono::TimeDelta;
use chrono_tz::{TZ_VARIANTS, Tz};

use super::compiler::{Compiler, FieldPath};
use crate::api::{Diagnostic, closest};
use crate::policy::{ClauseId, Window, cron};

/// To tuppr, the zone of its own container.
const LOCAL: &str = "Local";

pub(super) fn compile(
    compiler: &mut Compiler,
    field: &FieldPath<'_>,
    clause: ClauseId,
    start: &str,
    duration: &String,
    zone: Option<&str>,
) -> Option<Window> {
    let (own_zone, fields) = cron::split_zone(start);
    let cron = compiler.checked(&field.child("start"), cron::parse(fields));
    let duration = compiler.positive_duration(&field.child("duration"), Some(duration), TimeDelta::days(366));
    let stated = zone.filter(|zone| !zone.is_empty());
    let mut zone = self::zone(compiler, &field.child("timezone"), stated.unwrap_or("UTC"));
    // As in tuppr, the zone in `start` wins.
    if let Some(own) = own_zone.filter(|zone| !["", LOCAL].contains(zone)) {
        if stated.is_some_and(|stated| stated != own) {
            let warning = Diagnostic::warning(format!("`timezone` has no effect, because `start` names {own}"));
            compiler.diagnostics.push(warning.at(field.child("timezone").location()).help("remove one of them"));
        }
        zone = self::zone(compiler, &field.child("start"), own);
    } else if own_zone == Some("") {
        zone = Some(Tz::UTC);
    }
    Some(Window { clause, duration: duration?, zone: zone?, start: start.to_owned(), cron: cron? })
}

fn zone(compiler: &mut Compiler, field: &FieldPath<'_>, text: &str) -> Option<Tz> {
    if text != LOCAL {
        return compiler.checked(field, parse_zone(text));
    }
    let warning = Diagnostic::warning("`Local` is taken for UTC, so that a pull request and the cluster agree");
    compiler.diagnostics.push(warning.at(field.location()).help("name the zone, such as Europe/Berlin"));
    Some(Tz::UTC)
}

#[derive(Debug, thiserror::Error)]
enum ZoneError {
    #[error("`{text}` is not an IANA time zone; did you mean {meant}?")]
    Misspelt { text: String, meant: &'static str },
    #[error("`{0}` is not an IANA time zone, such as Europe/Berlin")]
    Unknown(String),
}

fn parse_zone(text: &str) -> Result<Tz, ZoneError> {
    text.parse().map_err(|_| match closest(text, TZ_VARIANTS.iter().map(|zone| zone.name())) {
        Some(meant) => ZoneError::Misspelt { text: text.to_owned(), meant },
        None => ZoneError::Unknown(text.to_owned()),
    })
}
