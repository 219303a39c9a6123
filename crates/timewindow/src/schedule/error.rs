//! Why an expression is refused, and what to write instead.

use super::{Field, Schedule};
use crate::{DurationError, ZoneError};

/// Why [`Schedule::parse`] refused an expression. Each message gives the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ScheduleError {
    /// There is no expression.
    #[error("the schedule is empty; write five fields, such as `0 2 * * *`, or `@every 5m`")]
    Empty,

    /// It is longer than [`Schedule::MAX_LEN`].
    #[error(
        "the schedule is longer than {} bytes; shorten its lists with ranges and steps",
        Schedule::MAX_LEN
    )]
    TooLong,

    /// The prefix names no known zone.
    #[error(transparent)]
    Zone(#[from] ZoneError),

    /// It does not have five fields.
    #[error(
        "a schedule has five fields (minute, hour, day of month, month, day of week), not {found}{}; write {}",
        if matches!(found, 6 | 7) { ": tools disagree on which of six or seven are seconds and years" } else { "" },
        match spelling {
            Some(spelling) => format!("`{spelling}` if the first field is seconds"),
            None => "one such as `0 2 * * *`, or `@every 30s` for a period in seconds".to_owned(),
        },
    )]
    FieldCount {
        /// How many it has.
        found: usize,
        /// What it would mean with seconds first, if this dialect can say that.
        spelling: Option<String>,
    },

    /// One field is malformed or out of range.
    #[error("`{value}` is not a valid {field}; {}", match spelling {
        Some(spelling) => format!("write `{spelling}`"),
        None => format!("use {}", field.syntax()),
    })]
    Field {
        /// Which one.
        field: Field,
        /// What it holds.
        value: String,
        /// What was probably meant.
        spelling: Option<String>,
    },

    /// A word after `@` that is not a nickname, such as `@reboot`.
    #[error(
        "`{0}` is not a schedule; use `@hourly`, `@daily`, `@weekly`, `@monthly`, `@yearly`, \
         `@every 90s` or five fields"
    )]
    Nickname(String),

    /// The period after `@every` is not a duration.
    #[error("`@every` needs a period: {0}")]
    Period(DurationError),

    /// The period after `@every` is under a millisecond.
    #[error("the period after `@every` must be at least 1ms, as in `@every 90s`")]
    PeriodTooShort,

    /// A `*/n` day field stands beside another restricted one.
    #[error(
        "a `*/n` day field beside another restricted one is ambiguous (Debian cron needs both to match, \
         others either); write `{either}` for either, or `{both}` for both"
    )]
    AmbiguousDays {
        /// The spelling that fires when either day field matches.
        either: String,
        /// The spelling that fires when both match.
        both: String,
    },

    /// No date matches, as with 30 February.
    #[error(
        "this schedule never fires: no date matches its day and month fields; write `L` for the last day \
         of a month, or, to switch the job off, disable it or comment it out"
    )]
    NeverFires,

    /// Every matching time falls in the hour that the zone's clocks skip.
    #[error(
        "this schedule never fires: the clocks of {zone} skip every time that it matches; choose another \
         hour, or write the minute and hour without `*` to fire when the clocks jump"
    )]
    AlwaysSkipped {
        /// The zone's name.
        zone: String,
    },
}
