//! The four keys that say when to collect, at the top of the file or in a source.

use std::time::Duration;

use timewindow::{Jitter, Zone};
use timewindow_config::{self as config, Checked, Place, Setting, Table};

use crate::plan::Cadence;

/// A key as written, and where.
type Key<T> = Checked<Option<(T, Place)>>;

#[derive(Clone, Debug)]
pub(super) struct CadenceKeys {
    schedule: Key<String>,
    zone: Key<Zone>,
    jitter: Key<Duration>,
    interval: Key<Duration>,
}

const DEFAULT_INTERVAL: Duration = Duration::from_mins(5);

impl CadenceKeys {
    /// The file's own, with what overrides them.
    pub(super) fn read_top(table: &mut Table, timezone: Option<&str>) -> Self {
        let (schedule, zone, jitter, interval) = ask(table);
        Self {
            schedule: schedule.or_env("COLLECTD_SCHEDULE").optional(),
            zone: zone
                .or_env("COLLECTD_SCHEDULE_TIMEZONE")
                .overridden("--timezone", timezone)
                .optional(),
            jitter: jitter.or_env("COLLECTD_SCHEDULE_JITTER").optional(),
            interval: interval.or_env("COLLECTD_POLL_INTERVAL").optional(),
        }
    }

    /// A source's, filled in from `top`. `None` if it has none of its own.
    pub(super) fn read_source(table: &mut Table, top: &Self) -> Option<Self> {
        let (schedule, zone, jitter, interval) = ask(table);
        let has_own_cadence = schedule.is_given() || interval.is_given();
        if !(has_own_cadence || zone.is_given() || jitter.is_given()) {
            return None;
        }
        Some(Self {
            schedule: inherit(schedule, &top.schedule, !has_own_cadence),
            zone: inherit(zone, &top.zone, true),
            // A jitter is sized for one schedule.
            jitter: inherit(jitter, &top.jitter, !has_own_cadence),
            interval: inherit(interval, &top.interval, !has_own_cadence),
        })
    }

    pub(super) fn resolve(&self) -> Checked<Cadence> {
        let Self {
            schedule,
            zone,
            jitter,
            interval,
        } = self.clone();
        let zone = zone.map(|zone| zone.map_or(Zone::utc(), |(zone, _)| zone));
        let Some((expression, place)) = schedule? else {
            if let Some((_, place)) = jitter?.filter(|(jitter, _)| !jitter.is_zero()) {
                place.note("`schedule_jitter` does nothing without a `schedule`");
            }
            return match (interval?, zone?) {
                (Some((Duration::ZERO, place)), _) => Err(place.report(
                    "`poll_interval` is 0 and there is no `schedule`",
                    "set a `schedule`, or an interval such as \"5m\"",
                )),
                (interval, _) => Ok(Cadence::Interval(
                    interval.map_or(DEFAULT_INTERVAL, |(interval, _)| interval),
                )),
            };
        };

        // A bad zone must not hide a bad expression.
        let schedule =
            config::schedule(&expression, zone.as_ref().unwrap_or(&Zone::utc()), &place)?;
        let jitter = match jitter? {
            Some((jitter, place)) => {
                Jitter::new(jitter, &schedule).map_err(|error| place.report_error(error))?
            }
            None => Jitter::NONE,
        };
        zone.and(interval)
            .map(|_| Cadence::Schedule(schedule, jitter))
    }
}

type Placed<T> = Setting<(T, Place)>;

fn ask(
    table: &mut Table,
) -> (
    Placed<String>,
    Placed<Zone>,
    Placed<Duration>,
    Placed<Duration>,
) {
    (
        table.get(
            "schedule",
            "When to collect: five cron fields, @daily and its kin, or @every 30s.",
        ),
        table.get(
            "schedule_timezone",
            "The schedule's time zone. Default: UTC.",
        ),
        table.get(
            "schedule_jitter",
            "Delays each slot by up to this long. Default: 0.",
        ),
        table.get(
            "poll_interval",
            "Without a schedule: collect at start, and then this often. Default: 5m.",
        ),
    )
}

fn inherit<T: Clone>(own: Placed<T>, top: &Key<T>, inherits: bool) -> Key<T> {
    if inherits && !own.is_given() {
        top.clone()
    } else {
        own.optional()
    }
}
