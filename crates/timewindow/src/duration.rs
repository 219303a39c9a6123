//! Durations as people write them: `500ms`, `90s`, `1h30m`, `1.5h`, `2d`, `1w`, `14 days`, `PT5M`.
//!
//! ```
//! use std::time::Duration;
//! use timewindow::duration;
//!
//! assert_eq!(duration::parse("1.5h")?, Duration::from_mins(90));
//! assert_eq!(duration::format(Duration::from_mins(90)), "1h30m");
//! assert!(duration::parse("570000").is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
#[cfg(feature = "serde")]
use serde::{Deserialize, Deserializer, Serializer};

/// A day is always 24 hours.
pub const DAY: Duration = Duration::from_hours(24);

/// The longest duration that [`parse`] accepts: 36,525 days, or a century.
pub const MAX: Duration = DAY.saturating_mul(36_525);

/// Why [`parse`] refused a duration. Each variant but `Empty` holds the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DurationError {
    /// There is no text.
    #[error("the duration is empty; write a number and a unit, such as `90s` or `1h30m`")]
    Empty,
    /// A bare number other than 0.
    #[error(
        "`{0}` has no unit; write `{0}s` for seconds, `{0}ms` for milliseconds or `{0}m` for minutes"
    )]
    MissingUnit(String),
    /// It has a minus sign, or ends in `ago`.
    #[error("`{0}` is negative; write a length of time, such as `90s`")]
    Negative(String),
    /// It counts months or years.
    #[error(
        "`{0}` counts months or years, which vary in length; write days, such as `30d`, or use a schedule"
    )]
    CalendarUnit(String),
    /// A bare capital `M`, which means months to some programs and minutes to others.
    #[error(
        "the `M` in `{0}` could mean minutes or months; write `{minutes}` for minutes, or days for \
         months, as in `{days}d`",
        minutes = .0.to_ascii_lowercase(),
        days = months_in_days(.0)
    )]
    CapitalM(String),
    /// A comma between digits, which may mark thousands or a fraction.
    #[error(
        "the comma in `{0}` is ambiguous; write thousands as in `1500ms` and fractions as in `1.5s`"
    )]
    Comma(String),
    /// It is longer than [`MAX`].
    #[error("`{0}` is too long; the most is {max}", max = format(MAX))]
    TooLong(String),
    /// Anything else.
    #[error(
        "`{0}` is not a duration; write numbers with units (w, d, h, m, s, ms), largest first, such as \
         `90s`, `1h30m` or `1.5h`, up to a century"
    )]
    Malformed(String),
}

/// Reads a duration. Padding does not matter, nor does letter case, except in a bare `M`.
///
/// # Errors
///
/// For a bare number other than 0, a negative, months, years, a bare `M` outside the ISO 8601
/// form, and anything over [`MAX`].
pub fn parse(text: &str) -> Result<Duration, DurationError> {
    let text = text.trim();
    let refuse = |error: fn(String) -> DurationError| error(text.to_owned());
    if text.is_empty() {
        return Err(DurationError::Empty);
    }
    if text.starts_with('-') {
        return Err(refuse(DurationError::Negative));
    }
    if text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.')) && text.parse::<f64>().is_ok() {
        let zero = text.trim_matches(['0', '.']).is_empty();
        return if zero {
            Ok(Duration::ZERO)
        } else {
            Err(refuse(DurationError::MissingUnit))
        };
    }
    if text
        .as_bytes()
        .array_windows()
        .any(|bytes| matches!(bytes, [b'0'..=b'9', b',', b'0'..=b'9']))
    {
        return Err(refuse(DurationError::Comma));
    }

    let (span, scale) =
        span(&text.to_ascii_lowercase()).ok_or_else(|| refuse(DurationError::Malformed))?;
    if span.is_negative() {
        return Err(refuse(DurationError::Negative));
    }
    if span.get_years() != 0 || span.get_months() != 0 {
        return Err(refuse(DurationError::CalendarUnit));
    }
    // In ISO 8601, the `T` tells minutes from months.
    let mut units = text.split(|c: char| !c.is_ascii_alphabetic());
    if !text.contains(['P', 'p']) && units.any(|unit| unit == "M") {
        return Err(refuse(DurationError::CapitalM));
    }
    let length = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok();
    let length = length.map(|length| length.unsigned_abs().saturating_mul(scale));
    length
        .filter(|&length| length <= MAX)
        .ok_or_else(|| refuse(DurationError::TooLong))
}

/// The exact duration, in a form that [`parse`] reads back.
///
/// Under an hour it is one number (`250ms`, `545.001s`, `10m`), as timeouts are usually written.
/// Days appear from 48 hours up.
pub fn format(duration: Duration) -> String {
    let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
    if seconds == 0 && nanos != 0 {
        return format!(
            "{}ms",
            decimal((nanos / 1_000_000).into(), nanos % 1_000_000, 6)
        );
    }
    if seconds < 3600 && (nanos != 0 || seconds % 60 != 0 || seconds == 0) {
        return format!("{}s", decimal(seconds, nanos, 9));
    }
    let hours = seconds / 3600;
    let (days, hours) = if hours < 48 {
        (0, hours)
    } else {
        (hours / 24, hours % 24)
    };
    let parts = [
        (days, 0, 'd'),
        (hours, 0, 'h'),
        (seconds / 60 % 60, 0, 'm'),
        (seconds % 60, nanos, 's'),
    ];
    let mut text = String::new();
    for (whole, nanos, unit) in parts {
        if (whole, nanos) != (0, 0) {
            text += &decimal(whole, nanos, 9);
            text.push(unit);
        }
    }
    text
}

/// A measured duration, cut to what a reader cares for: `12ms`, `5.7s`, `42s`, `3h7m`, `12d4h`.
///
/// ```
/// use std::time::Duration;
/// use timewindow::duration;
///
/// assert_eq!(duration::approximate(Duration::from_millis(5_749)), "5.7s");
/// assert_eq!(duration::approximate(Duration::from_secs(11_259)), "3h7m");
/// ```
pub fn approximate(duration: Duration) -> String {
    let grain = match duration.as_millis() {
        0 => Duration::from_micros(1),
        1..1_000 => Duration::from_millis(1),
        1_000..10_000 => Duration::from_millis(100),
        10_000..600_000 => Duration::from_secs(1),
        600_000..172_800_000 => Duration::from_mins(1),
        _ => Duration::from_hours(1),
    };
    format(duration - Duration::from_nanos_u128(duration.as_nanos() % grain.as_nanos()))
}

/// Writes a duration as [`format()`] does, for `#[serde(with = "timewindow::duration")]`.
///
/// # Errors
///
/// Only the serializer's own.
#[cfg(feature = "serde")]
pub fn serialize<S: Serializer>(value: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format(*value))
}

/// Reads a duration from a string, for `#[serde(with = "timewindow::duration")]`.
///
/// # Errors
///
/// As [`parse`].
#[cfg(feature = "serde")]
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

/// The span that `text` spells, and what to multiply it by.
///
/// jiff takes no fraction of a day or week, so `1.5d` is read as 24 × `1.5h`.
fn span(text: &str) -> Option<(Span, u32)> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(0));
    let hours = match unit {
        "d" | "day" | "days" => 24,
        "w" | "wk" | "wks" | "week" | "weeks" => 168,
        _ => return Some((text.parse().ok()?, 1)),
    };
    Some((format!("{number}h").parse().ok()?, hours))
}

/// What the minutes of `text` come to, if they were meant as months of 30 days.
fn months_in_days(text: &str) -> i64 {
    let months = span(&text.to_ascii_lowercase()).map_or(1, |(span, _)| span.get_minutes());
    months.max(1).saturating_mul(30)
}

fn decimal(whole: u64, fraction: u32, places: usize) -> String {
    if fraction == 0 {
        return whole.to_string();
    }
    let text = format!("{whole}.{fraction:0places$}");
    text.trim_end_matches('0').to_owned()
}
