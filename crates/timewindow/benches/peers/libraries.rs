//! Each library behind one interface, with instants in its own type so that no conversion is timed.

use std::time::Duration;

use chrono::{DateTime, TimeZone, Utc};
use jiff::ZonedDateTime;
use timewindow::{Schedule, Timestamp, Window, Zone};

const YEAR: i64 = 365 * 86_400;

pub(crate) trait Library {
    const NAME: &str;
    /// Whether it can search backwards.
    const HAS_PREVIOUS: bool = true;
    type Schedule;
    type Instant;

    /// `None` if it lacks the syntax.
    fn parse(&self, expression: &str) -> Option<Self::Schedule>;
    fn instant(&self, second: i64) -> Option<Self::Instant>;
    fn next(schedule: &Self::Schedule, at: &Self::Instant) -> Option<i64>;
    fn previous(schedule: &Self::Schedule, at: &Self::Instant) -> Option<i64>;
    fn count_year(schedule: &Self::Schedule, at: &Self::Instant) -> Option<i64>;
}

pub(crate) struct Timewindow(pub(crate) Zone);
pub(crate) struct CronerJiff(pub(crate) Zone);
pub(crate) struct CronerChrono<Z>(pub(crate) Z);
pub(crate) struct Cron<Z>(pub(crate) Z);
pub(crate) struct Saffron;

/// No peer can count without listing.
fn count_listed(firings: impl Iterator<Item = i64>, since: i64) -> Option<i64> {
    firings
        .take_while(|&at| at <= since + YEAR)
        .count()
        .try_into()
        .ok()
}

impl Library for Timewindow {
    const NAME: &str = "timewindow";
    type Schedule = Schedule;
    type Instant = Timestamp;

    fn parse(&self, expression: &str) -> Option<Schedule> {
        Schedule::parse(expression, &self.0).ok()
    }

    fn instant(&self, second: i64) -> Option<Timestamp> {
        Timestamp::from_second(second).ok()
    }

    fn next(schedule: &Schedule, at: &Timestamp) -> Option<i64> {
        Some(schedule.next_after(*at)?.as_second())
    }

    fn previous(schedule: &Schedule, at: &Timestamp) -> Option<i64> {
        Some(schedule.last_at_or_before(*at)?.as_second())
    }

    fn count_year(schedule: &Schedule, at: &Timestamp) -> Option<i64> {
        schedule
            .count(Window::new(
                *at,
                *at + Duration::from_secs(YEAR.unsigned_abs()),
            ))
            .try_into()
            .ok()
    }
}

impl Library for CronerJiff {
    const NAME: &str = "croner (jiff)";
    type Schedule = croner::Cron;
    type Instant = ZonedDateTime;

    fn parse(&self, expression: &str) -> Option<croner::Cron> {
        expression.parse().ok()
    }

    fn instant(&self, second: i64) -> Option<ZonedDateTime> {
        Some(self.0.local(Timestamp::from_second(second).ok()?))
    }

    fn next(schedule: &croner::Cron, at: &ZonedDateTime) -> Option<i64> {
        Some(
            schedule
                .find_next_occurrence(at, false)
                .ok()?
                .timestamp()
                .as_second(),
        )
    }

    fn previous(schedule: &croner::Cron, at: &ZonedDateTime) -> Option<i64> {
        Some(
            schedule
                .find_previous_occurrence(at, true)
                .ok()?
                .timestamp()
                .as_second(),
        )
    }

    fn count_year(schedule: &croner::Cron, at: &ZonedDateTime) -> Option<i64> {
        let second = |at: &ZonedDateTime| at.timestamp().as_second();
        count_listed(
            schedule.iter_after(at.clone()).map(|at| second(&at)),
            second(at),
        )
    }
}

impl<Z: TimeZone> Library for CronerChrono<Z> {
    const NAME: &str = "croner (chrono)";
    type Schedule = croner::Cron;
    type Instant = DateTime<Z>;

    fn parse(&self, expression: &str) -> Option<croner::Cron> {
        expression.parse().ok()
    }

    fn instant(&self, second: i64) -> Option<DateTime<Z>> {
        self.0.timestamp_opt(second, 0).single()
    }

    fn next(schedule: &croner::Cron, at: &DateTime<Z>) -> Option<i64> {
        Some(schedule.find_next_occurrence(at, false).ok()?.timestamp())
    }

    fn previous(schedule: &croner::Cron, at: &DateTime<Z>) -> Option<i64> {
        Some(
            schedule
                .find_previous_occurrence(at, true)
                .ok()?
                .timestamp(),
        )
    }

    fn count_year(schedule: &croner::Cron, at: &DateTime<Z>) -> Option<i64> {
        count_listed(
            schedule.iter_after(at.clone()).map(|at| at.timestamp()),
            at.timestamp(),
        )
    }
}

impl<Z: TimeZone> Library for Cron<Z> {
    const NAME: &str = "cron";
    type Schedule = cron::Schedule;
    type Instant = DateTime<Z>;

    fn parse(&self, expression: &str) -> Option<cron::Schedule> {
        format!("0 {expression}").parse().ok()
    }

    fn instant(&self, second: i64) -> Option<DateTime<Z>> {
        self.0.timestamp_opt(second, 0).single()
    }

    fn next(schedule: &cron::Schedule, at: &DateTime<Z>) -> Option<i64> {
        Some(schedule.after(at).next()?.timestamp())
    }

    fn previous(schedule: &cron::Schedule, at: &DateTime<Z>) -> Option<i64> {
        Some(schedule.after(at).next_back()?.timestamp())
    }

    fn count_year(schedule: &cron::Schedule, at: &DateTime<Z>) -> Option<i64> {
        count_listed(schedule.after(at).map(|at| at.timestamp()), at.timestamp())
    }
}

impl Library for Saffron {
    const NAME: &str = "saffron";
    const HAS_PREVIOUS: bool = false;
    type Schedule = saffron::Cron;
    type Instant = DateTime<Utc>;

    fn parse(&self, expression: &str) -> Option<saffron::Cron> {
        expression.parse().ok()
    }

    fn instant(&self, second: i64) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp(second, 0)
    }

    fn next(schedule: &saffron::Cron, at: &DateTime<Utc>) -> Option<i64> {
        Some(schedule.next_after(*at)?.timestamp())
    }

    fn previous(_: &saffron::Cron, _: &DateTime<Utc>) -> Option<i64> {
        None
    }

    fn count_year(schedule: &saffron::Cron, at: &DateTime<Utc>) -> Option<i64> {
        count_listed(
            schedule.clone().iter_after(*at).map(|at| at.timestamp()),
            at.timestamp(),
        )
    }
}
