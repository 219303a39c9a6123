//! The window that a late tick answers for: from a boundary to now, between a floor and a cap.

use std::time::Duration;

use jiff::Timestamp;

use crate::duration::{self, DAY};
use crate::{Schedule, Window, timestamp};

/// The limits on how far back a tick looks.
///
/// ```
/// use std::time::Duration;
/// use timewindow::{Boundary, CatchUp, Schedule, WindowStart};
///
/// let schedule: Schedule = "0 * * * *".parse()?;
/// let tick = Duration::from_mins(5);
/// let catch_up = CatchUp::new(tick, CatchUp::default_cap([&schedule]));
///
/// let now = "2026-06-01T15:07Z".parse()?;
/// let cursor = Boundary::cursor("2026-06-01T12:00Z".parse()?, now, tick)?;
/// let owed = catch_up.window(Some(cursor), now);
/// assert_eq!(owed.start, WindowStart::Boundary);
/// assert_eq!(schedule.count(owed.window), 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CatchUp {
    floor: Duration,
    cap: Duration,
}

/// The time up to which firings are already dealt with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Boundary {
    at: Timestamp,
    exact: bool,
}

/// What a tick answers for, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CatchUpWindow {
    /// The firings in here are due.
    pub window: Window,
    /// Why it starts where it does.
    pub start: WindowStart,
    /// What the cap cut off; empty unless `start` is [`WindowStart::Clamped`].
    pub dropped: Window,
}

/// Why a catch-up window starts where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WindowStart {
    /// At the boundary.
    Boundary,
    /// At the floor, because the hint was more recent.
    Widened,
    /// At the floor, because there was no boundary.
    NoBoundary,
    /// At the cap, because it would have started earlier.
    Clamped,
}

/// A boundary too far in the future to be true. Use the next best one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{at} is {} in the future", duration::approximate(*ahead_by))]
#[non_exhaustive]
pub struct FutureBoundary {
    /// The boundary offered.
    pub at: Timestamp,
    /// How far it is ahead of the clock.
    pub ahead_by: Duration,
}

/// A cap under which a late tick could find no firing at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a cap of {} is shorter than the longest gap between firings, so a late tick could drop them all; use at least {}",
    duration::format(*cap), duration::format(*smallest)
)]
#[non_exhaustive]
pub struct CapTooShort {
    /// The cap asked for.
    pub cap: Duration,
    /// The smallest that passes.
    pub smallest: Duration,
}

impl CatchUp {
    /// How far before a slot a tick may come and still count as meant for it.
    pub const EARLY_TICK: Duration = Duration::from_secs(5);

    /// Looks back at least `floor` (one tick) unless the boundary is exact, and never more than `cap`.
    pub const fn new(floor: Duration, cap: Duration) -> Self {
        Self { floor, cap }
    }

    /// 24 hours, or [`CatchUp::smallest_cap`] if that is longer.
    pub fn default_cap<'a>(schedules: impl IntoIterator<Item = &'a Schedule>) -> Duration {
        Self::smallest_cap(schedules).max(DAY)
    }

    /// The longest gap of any of `schedules`. A window clamped to it still holds a firing of each.
    pub fn smallest_cap<'a>(schedules: impl IntoIterator<Item = &'a Schedule>) -> Duration {
        schedules
            .into_iter()
            .map(Schedule::longest_gap)
            .max()
            .unwrap_or_default()
    }

    /// Checks that clamping to `cap` cannot drop any of `schedules` altogether.
    ///
    /// # Errors
    ///
    /// If `cap` is under [`CatchUp::smallest_cap`], which the error names.
    pub fn check_cap<'a>(
        cap: Duration,
        schedules: impl IntoIterator<Item = &'a Schedule>,
    ) -> Result<(), CapTooShort> {
        let smallest = Self::smallest_cap(schedules);
        if smallest <= cap {
            Ok(())
        } else {
            Err(CapTooShort { cap, smallest })
        }
    }

    /// Like [`CatchUp::default_cap`], for one job that fires on all of `schedules`.
    pub fn default_cap_together(schedules: &[Schedule]) -> Duration {
        Schedule::longest_gap_together(schedules, DAY)
    }

    /// Like [`CatchUp::check_cap`], for one job that fires on all of `schedules`.
    ///
    /// # Errors
    ///
    /// If none of them fires for longer than `cap`. The error names the smallest cap that passes.
    pub fn check_cap_together(cap: Duration, schedules: &[Schedule]) -> Result<(), CapTooShort> {
        match Schedule::longest_gap_together(schedules, cap) {
            smallest if smallest == cap => Ok(()),
            smallest => Err(CapTooShort { cap, smallest }),
        }
    }

    /// The last tick's worth of time: `(now - floor, now]`.
    pub fn floor_window(self, now: Timestamp) -> Window {
        Window::ending_at(now, self.floor)
    }

    /// The window `(boundary, now]`, widened to the floor and then clamped to the cap.
    ///
    /// It is empty if an exact boundary is not before `now`.
    pub fn window(self, boundary: Option<Boundary>, now: Timestamp) -> CatchUpWindow {
        let floor = self.floor_window(now).since();
        let (since, start) = match boundary {
            Some(Boundary { at, exact }) if exact || at <= floor => (at, WindowStart::Boundary),
            Some(_) => (floor, WindowStart::Widened),
            None => (floor, WindowStart::NoBoundary),
        };
        let (dropped, window) = Window::new(since, now).split_at(timestamp::sub(now, self.cap));
        let start = if dropped.is_empty() {
            start
        } else {
            WindowStart::Clamped
        };
        CatchUpWindow {
            window,
            start,
            dropped,
        }
    }
}

impl Boundary {
    /// A boundary taken at its word, such as the start of a replay. It is never widened.
    pub const fn exact(at: Timestamp) -> Self {
        Self { at, exact: true }
    }

    /// An exact boundary that an earlier tick recorded. One a little ahead of `clock` is kept, so
    /// that hosts whose clocks differ send nothing twice.
    ///
    /// # Errors
    ///
    /// If it is more than one `tick` ahead of `clock`, the real time.
    pub fn cursor(at: Timestamp, clock: Timestamp, tick: Duration) -> Result<Self, FutureBoundary> {
        refuse_future(at, clock, tick).map(|()| Self::exact(at))
    }

    /// A rough boundary, such as when the previous run was created. It is widened to the floor.
    ///
    /// # Errors
    ///
    /// If it is after `now`.
    pub fn hint(at: Timestamp, now: Timestamp) -> Result<Self, FutureBoundary> {
        refuse_future(at, now, Duration::ZERO).map(|()| Self { at, exact: false })
    }

    /// The instant.
    pub const fn at(self) -> Timestamp {
        self.at
    }
}

fn refuse_future(at: Timestamp, clock: Timestamp, allowed: Duration) -> Result<(), FutureBoundary> {
    let ahead_by = timestamp::age(clock, at);
    if ahead_by <= allowed {
        Ok(())
    } else {
        Err(FutureBoundary { at, ahead_by })
    }
}
