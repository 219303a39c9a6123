//! Exact, fast cron schedules in any zone, with catch-up windows, jitter, freshness and time budgets.
//!
//! ```
//! use timewindow::{Schedule, Window, Zone};
//!
//! let zone = Zone::named("America/New_York")?;
//! let schedule = Schedule::parse("30 2 * * *", &zone)?;
//!
//! // 02:30 does not exist on 9 March 2025: the job fires as the clock jumps to 03:00.
//! let since = "2025-03-09T00:00-05:00".parse()?;
//! assert_eq!(schedule.next_after(since), Some("2025-03-09T03:00-04:00".parse()?));
//!
//! let year = Window::new(since, "2026-03-09T00:00-04:00".parse()?);
//! assert_eq!(schedule.count(year), 365);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Nothing here reads a clock, draws a random number or does I/O: the time and the seed are
//! arguments. Instants are [`jiff::Timestamp`]s and lengths are [`std::time::Duration`]s.
//!
//! | Question | Answer |
//! |---|---|
//! | When does it fire? | [`Schedule`] in a [`Zone`], or an [`Interval`] |
//! | What fell due since the last tick? | [`CatchUp`], [`Boundary`], [`Window`] |
//! | How do I spread the load? | [`Jitter`] |
//! | Is the data fresh, due or stalled? | [`Cadence`] |
//! | When may it be tried again? | [`Backoff`] |
//! | Is there time to start this? | [`Budget`] |
//! | What did the user type? | [`duration`], [`timestamp`] |
//!
//! The `serde` feature serializes [`Schedule`], [`Zone`] and [`Window`], and makes [`duration`]
//! usable in `#[serde(with = "timewindow::duration")]`.
//!
//! # How it works
//!
//! croner parses the fields, which become bitmasks: one for minutes, one for hours, and one for the
//! days of each shape of month. A search is a few shifts, and a count a few `count_ones`. Each zone is
//! cut once into spans of one UTC offset, which all its schedules share. The search runs on wall-clock
//! time, and the span turns the result into an instant.
//!
//! # Limits
//!
//! - Time runs from the year -9999 to 9999, and past either end a search gives `None`. In a zone,
//!   queries before 1970 or after 2106 are as exact, but slower.
//! - Gaps with clock changes are those of the zone's rules from 2025 to 2054, not of its history.
//! - Zone rules are compiled in, so a change of rules needs a rebuild.
//! - Five fields have no seconds: use `@every`. Descriptions are in English only.

#![forbid(unsafe_code)]

pub mod duration;
pub mod timestamp;

mod backoff;
mod budget;
mod calendar;
mod catch_up;
mod freshness;
mod interval;
mod jitter;
mod schedule;
#[cfg(feature = "serde")]
mod serde_text;
mod spans;
mod window;
mod zone;

pub use backoff::Backoff;
pub use budget::{Budget, NeverFits, OverPlatformCap, PREFLIGHT_STEPS, headroom};
pub use catch_up::{Boundary, CapTooShort, CatchUp, CatchUpWindow, FutureBoundary, WindowStart};
pub use duration::DurationError;
pub use freshness::{CLOCK_SKEW, Cadence, Freshness, has_waited_too_long};
pub use interval::Interval;
pub use jiff::{self, Timestamp};
pub use jitter::{Jitter, JitterTooLong, Jittered};
pub use schedule::{Field, Firings, Gaps, Schedule, ScheduleError, UnevenStep};
pub use timestamp::TimestampError;
pub use window::Window;
pub use zone::{Zone, ZoneError};
