//! Whether a section is fresh or due, and why.

use std::time::Duration;

use jiff::Timestamp;
use timewindow::{CLOCK_SKEW, Cadence, Freshness, timestamp};

use super::{Published, Record, Section, Stamp, Status};

/// A section's standing at one instant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Judgement {
    /// `None` while it is fresh.
    pub(crate) due: Option<Due>,
    /// When its data was made, if that can be believed.
    pub(crate) made_at: Option<Timestamp>,
    /// Its last run exited 0, and its keys do not show it.
    pub(crate) unpublished: bool,
}

/// Why a section is due.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Due {
    Forced,
    EveryTick,
    NeverSucceeded,
    Stale {
        age: Duration,
    },
    /// The runner's own record is ahead of the clock.
    Future {
        ahead_by: Duration,
    },
    Key {
        key: String,
        fault: Fault,
    },
}

/// What is wrong with a published key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Missing,
    Unreadable,
    Future,
    OlderThanClock,
    NotAdvanced,
    FromFailedRun,
}

impl Judgement {
    pub(crate) fn of(
        section: &Section,
        record: &Record,
        published: &Published,
        now: Timestamp,
    ) -> Self {
        let promised = record
            .promised
            .as_ref()
            .filter(|promise| Some(&*promise.key) == section.keys.main());
        let before = promised.and_then(|promise| promise.before);
        match made_at(section, record, published, before, now) {
            Err(due) => Self {
                due: Some(due),
                made_at: None,
                unpublished: promised.is_some(),
            },
            Ok(made_at) => {
                let freshness = section.cadence.freshness(made_at, now);
                let due = match freshness {
                    Freshness::Fresh { .. } => None,
                    _ if section.cadence == Cadence::EveryTick => Some(Due::EveryTick),
                    Freshness::Stale { age } => Some(Due::Stale { age }),
                    Freshness::Missing => Some(Due::NeverSucceeded),
                    Freshness::Future { ahead_by } => Some(Due::Future { ahead_by }),
                };
                Self {
                    due,
                    made_at: freshness.age().and(made_at),
                    unpublished: false,
                }
            }
        }
    }
}

/// The section's clock, unless one of its keys makes it due. The clock must be past `before`.
fn made_at(
    section: &Section,
    record: &Record,
    published: &Published,
    before: Option<Timestamp>,
    now: Timestamp,
) -> Result<Option<Timestamp>, Due> {
    let keys = &section.keys;
    let blame = |key: Option<&str>, fault| Due::Key {
        key: key.unwrap_or_default().to_owned(),
        fault,
    };
    let read = |key, stamp: Option<Stamp>| {
        stamp
            .map(|stamp| believe(stamp, now).map_err(|fault| blame(key, fault)))
            .transpose()
    };

    let clock = read(keys.clock(), published.clock)?;
    if published.canonical == Some(Stamp::Missing) {
        return Err(blame(keys.canonical.as_deref(), Fault::Missing));
    }
    let made_at = clock.or(record.last_success);
    let completed = read(keys.completion.as_deref(), published.completion)?;
    if completed
        .zip(made_at)
        .is_some_and(|(completed, made_at)| is_older(completed, made_at))
    {
        return Err(blame(keys.completion.as_deref(), Fault::OlderThanClock));
    }
    if let Some((clock, run)) = clock.zip(record.last_run) {
        // A time from during the run is new even if the one before it was a little ahead.
        if before.is_some_and(|before| clock == before || clock < before.min(run.started_at)) {
            return Err(blame(keys.clock(), Fault::NotAdvanced));
        }
        let latest_from_run = timestamp::add(run.started_at, run.took.saturating_add(CLOCK_SKEW));
        if run.status != Some(Status::Ran)
            && Some(clock) != record.published
            && clock <= latest_from_run
        {
            return Err(blame(keys.clock(), Fault::FromFailedRun));
        }
    }
    Ok(made_at)
}

fn believe(stamp: Stamp, now: Timestamp) -> Result<Timestamp, Fault> {
    match stamp {
        Stamp::Missing => Err(Fault::Missing),
        Stamp::Untimed => Err(Fault::Unreadable),
        Stamp::At(at) => match Cadence::EveryTick.freshness(Some(at), now) {
            Freshness::Future { .. } => Err(Fault::Future),
            _ => Ok(at),
        },
    }
}

/// At the precision in which `completed` was written: `date +%s` drops the fraction.
fn is_older(completed: Timestamp, clock: Timestamp) -> bool {
    match completed.subsec_nanosecond() {
        0 => completed.as_second() < clock.as_second(),
        _ => completed.as_millisecond() < clock.as_millisecond(),
    }
}
