//! How times and periods are written on the command line.

use std::time::{Duration, SystemTime};

use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, SpanRelativeTo, Timestamp};

/// Reads a time of ISO 8601, which is in UTC unless it has an offset, or an age such as "2h ago".
pub fn parse_time(text: &str) -> Result<SystemTime, String> {
    let time = if text.ends_with(" ago") { time_ago(text) } else { time_of_day(text) };
    time.map(SystemTime::from).ok_or_else(|| {
        "give a time such as 2031-05-17T14:30Z or 2031-05-17T16:30+02:00, or an age such as \"2h ago\"".into()
    })
}

fn time_ago(text: &str) -> Option<Timestamp> {
    let span: Span = text.parse().ok()?;
    Some(Timestamp::now().to_zoned(TimeZone::UTC).checked_add(span).ok()?.timestamp())
}

fn time_of_day(text: &str) -> Option<Timestamp> {
    let pieces = Pieces::parse(text).ok()?;
    // The name of a zone would need the system's tables, and must not be taken for UTC.
    let offset =
        pieces.to_numeric_offset().or(pieces.time_zone_annotation().is_none().then_some(Offset::UTC))?;
    offset.to_timestamp(pieces.date().to_datetime(pieces.time().unwrap_or_default())).ok()
}

/// Reads a number of seconds, or a period such as 15min. Months and years have no one length, and are refused.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let of_span = || {
        let duration = text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        duration.try_into().ok()
    };
    let duration =
        text.parse().map_or_else(|_| of_span(), |seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or_else(|| "give a number of seconds, or a period such as 15min, 2h or 7d".into())
}

/// Rounded up to a millisecond, so that `--at` with this very text takes a backup of that time.
pub fn format_time(time: SystemTime) -> String {
    format!("{:.3}", Timestamp::try_from(time + Duration::from_nanos(999_999)).unwrap_or(Timestamp::MAX))
}
