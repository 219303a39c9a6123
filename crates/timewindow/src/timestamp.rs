//! Instants as people write them, and sums on instants that cannot overflow.
//!
//! ```
//! use std::time::Duration;
//! use timewindow::timestamp;
//!
//! let noon = timestamp::parse("2026-06-01T12:00:00Z")?;
//! assert_eq!(timestamp::parse("2026-06-01 14:00 +02:00")?, noon);
//! assert_eq!(timestamp::parse("1780315200")?, noon);
//! assert!(timestamp::parse("2026-06-01 12:00").is_err()); // Noon where?
//!
//! let later = timestamp::add(noon, Duration::from_secs(90));
//! assert_eq!(timestamp::age(noon, later), Duration::from_secs(90));
//! assert_eq!(timestamp::age(later, noon), Duration::ZERO);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::fmt::rfc2822;
use jiff::{SignedDuration, Timestamp};

use crate::Zone;

/// Why a time was refused. Each variant but `Empty` holds the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TimestampError {
    /// There is no text.
    #[error("the time is empty; write one such as `2026-06-01T12:00:00Z`")]
    Empty,
    /// A date or wall-clock time that could be in any zone.
    #[error(
        "`{text}` has no UTC offset; write `{wall}Z` for UTC, or an offset, as in `{wall}+02:00`"
    )]
    MissingOffset {
        /// The text as given.
        text: String,
        /// The wall-clock time that it spells.
        wall: DateTime,
    },
    /// A wall-clock time that the zone's clocks skip or repeat.
    #[error("a clock change in {zone} skips or repeats `{text}`; add the UTC offset that you mean")]
    ClockChange {
        /// The text as given.
        text: String,
        /// The zone's name.
        zone: String,
    },
    /// A number that could be a date, a year or an epoch time in another unit.
    #[error(
        "the number `{0}` is ambiguous; write epoch seconds (10 digits, or any after `@`), epoch \
         milliseconds (13 digits) or a time such as `2026-06-01T12:00:00Z`"
    )]
    AmbiguousNumber(String),
    /// Anything else, impossible dates included.
    #[error(
        "`{0}` is not a time; write a real date, year first, with a time and a UTC offset, such as \
         `2026-06-01T12:00:00Z`, or epoch seconds"
    )]
    Malformed(String),
}

/// Reads an instant. Letter case and padding do not matter.
///
/// | Form | Examples |
/// |---|---|
/// | RFC 3339, with `T` or a space, seconds optional | `2026-06-01T12:00:00Z`, `2026-06-01 14:00 +0200`, `2026-06-01 12:00 UTC` |
/// | RFC 2822 | `Mon, 01 Jun 2026 12:00:00 GMT` |
/// | Epoch seconds | `1780315200`, `1780315200.25`, `@0` |
/// | Epoch milliseconds | `1780315200000` |
///
/// # Errors
///
/// If the text is none of these, or could mean more than one instant.
pub fn parse(text: &str) -> Result<Timestamp, TimestampError> {
    let text = text.trim();
    if text.is_empty() {
        return Err(TimestampError::Empty);
    }
    let malformed = || TimestampError::Malformed(text.to_owned());
    if let Some(seconds) = text.strip_prefix('@') {
        return epoch(seconds, "s").ok_or_else(malformed);
    }
    if text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.')) && text.parse::<f64>().is_ok() {
        return match text.find('.').unwrap_or(text.len()) {
            9 | 10 => epoch(text, "s").ok_or_else(malformed),
            13 => epoch(text, "ms").ok_or_else(malformed),
            _ => Err(TimestampError::AmbiguousNumber(text.to_owned())),
        };
    }
    let tidy = tidy(text);
    if let Ok(at) = tidy
        .parse()
        .or_else(|_| rfc2822::DateTimeParser::new().parse_timestamp(text))
    {
        return Ok(at);
    }
    // With an offset or a bracketed zone, jiff would drop that part and keep the wall time.
    let bare = jiff::fmt::temporal::Pieces::parse(&tidy)
        .ok()
        .filter(|pieces| pieces.offset().is_none() && pieces.time_zone_annotation().is_none())
        .ok_or_else(malformed)?;
    let wall = bare.date().to_datetime(bare.time().unwrap_or_default());
    Err(TimestampError::MissingOffset {
        text: text.to_owned(),
        wall,
    })
}

/// Like [`parse`], but reads a date or time with no offset on the wall clock of `zone`.
///
/// ```
/// use timewindow::{Zone, timestamp};
///
/// let berlin = Zone::named("Europe/Berlin")?;
/// assert_eq!(timestamp::parse_in("2026-06-01 14:00", &berlin)?, "2026-06-01T12:00Z".parse()?);
/// assert!(timestamp::parse_in("2026-10-25 02:30", &berlin).is_err()); // It comes twice.
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// As [`parse`], and if a clock change skips or repeats that time.
pub fn parse_in(text: &str, zone: &Zone) -> Result<Timestamp, TimestampError> {
    match parse(text) {
        Err(TimestampError::MissingOffset { text, wall }) => {
            let instants = zone.time_zone().to_ambiguous_timestamp(wall);
            if instants.is_ambiguous() {
                return Err(TimestampError::ClockChange {
                    text,
                    zone: zone.to_string(),
                });
            }
            instants
                .compatible()
                .map_err(|_| TimestampError::Malformed(text))
        }
        other => other,
    }
}

/// The time from `then` to `now`; zero if `then` is later.
pub fn age(then: Timestamp, now: Timestamp) -> Duration {
    now.max(then).duration_since(then).unsigned_abs()
}

/// `at + duration`, or the end of time.
pub fn add(at: Timestamp, duration: Duration) -> Timestamp {
    at.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// `at - duration`, or the start of time.
pub fn sub(at: Timestamp, duration: Duration) -> Timestamp {
    at.checked_sub(duration).unwrap_or(Timestamp::MIN)
}

/// The latest instant before `at`: the start of a [`Window`](crate::Window) that begins with `at`.
pub fn just_before(at: Timestamp) -> Timestamp {
    sub(at, Duration::from_nanos(1))
}

fn epoch(number: &str, unit: &str) -> Option<Timestamp> {
    let plain = number
        .bytes()
        .all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-'));
    let since: SignedDuration = plain.then(|| format!("{number}{unit}"))?.parse().ok()?;
    Timestamp::UNIX_EPOCH.checked_add(since).ok()
}

/// Closes up the spaces that people and databases leave around the time, and spells UTC as `Z`.
fn tidy(text: &str) -> String {
    let text = text.to_ascii_uppercase();
    let words: Vec<_> = text.split_whitespace().collect();
    let zulu = |word: &str| match word.strip_suffix("UTC").or(word.strip_suffix("GMT")) {
        Some(time) => format!("{time}Z"),
        None => word.to_owned(),
    };
    match words[..] {
        [date, time, offset] | [date, time, offset @ ("+0000" | "+00:00"), "UTC"]
            if is_offset(offset) =>
        {
            format!("{date}T{time}{}", zulu(offset))
        }
        [time, offset] if is_offset(offset) => format!("{time}{}", zulu(offset)),
        [date, time] => format!("{date}T{}", zulu(time)),
        _ => zulu(&text),
    }
}

fn is_offset(word: &str) -> bool {
    word.starts_with(['+', '-']) || matches!(word, "Z" | "UTC" | "GMT")
}
