//! Whether a section is fresh or due, and why.

use jiff::Timestamp;
use timewindow::{CLOCK_SKEW, Cadence, Freshness, timestamp};
use timewindow_runner::CatchUp;

use super::{Due, Fault, Known, Section, Stamp};

/// A section's standing at one instant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Judgement {
    /// `None` while it need not run.
    pub(crate) due: Option<Due>,
    /// What is wrong with its keys, even if that is no reason to run.
    pub(crate) fault: Option<Due>,
    /// Its keys show data that is newer than the firings that it owes.
    pub(crate) is_covered: bool,
    /// Its data is fit for those that depend on it.
    pub(crate) is_usable: bool,
    /// When its data was made, if that can be believed.
    pub(crate) made_at: Option<Timestamp>,
    /// Its last run exited 0, and its keys do not show it.
    pub(crate) unpublished: bool,
    /// Its last run exited 0 and rightly published nothing, so that run is its clock.
    is_quiet: bool,
}

impl Judgement {
    pub(crate) fn of(section: &Section, known: &Known, now: Timestamp) -> Self {
        let Known { plan, note, .. } = known;
        let promised =
            (note.promised.as_ref()).filter(|promise| Some(&*promise.key) == section.keys.main());
        let read = made_at(
            section,
            known,
            promised.and_then(|promise| promise.before),
            now,
        );
        let clock = known.published.clock.and_then(Stamp::time);
        // A new time beside a missing key is half a publication, and a value with no time is a bad one.
        let is_quiet = section.keys.may_be_quiet
            && promised.is_some_and(|promise| clock <= promise.before)
            && matches!(&read, Err(Due::Key { fault, .. }) if *fault != Fault::Unreadable);
        let read = if is_quiet {
            Ok(note.last_success)
        } else {
            read
        };
        let (made_at, fault) = (read.clone().unwrap_or_default(), read.err());
        let freshness = section.cadence.freshness(made_at, now);
        let owed = plan.next_attempt().map(|attempt| attempt.slot());
        // The data of a run for one firing does not stand for others that each need their own.
        let is_own = plan.spec().catch_up == CatchUp::Each && plan.slot <= plan.record().last_start;
        let is_covered =
            owed.is_some() && !is_own && plan.slot <= known.published.clock.and(made_at);
        let is_spoiled = known.is_spoiled(section);
        let due = match (&section.cadence, &fault, freshness) {
            _ if section.at_start => None,
            (Cadence::Schedule(_), ..) if owed.is_some() => {
                owed.filter(|_| !is_covered).map(Due::Firing)
            }
            // A clock that was set back repeats no slot, and nor does a key past its attempts.
            (
                Cadence::Schedule(_),
                Some(Due::Key {
                    fault: Fault::Future,
                    ..
                }),
                _,
            ) => None,
            (Cadence::Schedule(_), ..) => fault.clone().filter(|_| note.spare_attempts != 0),
            (_, Some(_), _) => fault.clone(),
            (.., Freshness::Fresh { .. }) => is_spoiled.then_some(Due::LastRunFailed),
            (Cadence::EveryTick, ..) => Some(Due::EveryTick),
            (.., Freshness::Stale { age }) => Some(Due::Stale { age }),
            (.., Freshness::Missing) => Some(Due::NeverSucceeded),
            (.., Freshness::Future { ahead_by }) => Some(Due::Future { ahead_by }),
        };
        let is_up_to_date = if section.at_start {
            note.last_success.is_some() && plan.record().failures == 0
        } else {
            section.spec.enabled && plan.record().lost.is_empty() || freshness.is_fresh()
        };
        Self {
            is_usable: due.is_none() && fault.is_none() && is_up_to_date && !is_spoiled,
            unpublished: promised.is_some() && fault.is_some(),
            made_at: freshness.age().and(made_at),
            due,
            fault,
            is_covered,
            is_quiet,
        }
    }
}

impl Known {
    /// Whether its last run may have left half its data, and no key can say otherwise.
    pub(super) fn is_spoiled(&self, section: &Section) -> bool {
        self.plan.record().failures != 0 && section.keys.clock().is_none()
    }

    /// Records what the section's keys and clock showed.
    pub(super) fn observe(&mut self, judgement: &Judgement, now: Timestamp) {
        let note = &mut self.note;
        note.unserved_since = None;
        if !self.has_run {
            note.published = (self.published.clock.and(judgement.made_at)).or(note.published);
            note.promised
                .take_if(|_| !judgement.unpublished && !judgement.is_quiet);
        }
        if judgement.is_covered {
            self.plan.skip("its keys show newer data");
            note.spare_attempts = self.plan.spec().attempts.get();
        }
        if judgement.due.is_some() {
            note.due_since = Some(note.due_since.map_or(now, |since| since.min(now)));
        }
    }
}

/// The section's clock, unless one of its keys is at fault. The clock must be past `before`.
fn made_at(
    section: &Section,
    known: &Known,
    before: Option<Timestamp>,
    now: Timestamp,
) -> Result<Option<Timestamp>, Due> {
    let (record, note, published) = (known.plan.record(), &known.note, &known.published);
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

    let clock_key = keys.clocks().get(published.source).map(String::as_str);
    let clock = read(clock_key, published.clock)?;
    if published.canonical == Some(Stamp::Missing) {
        return Err(blame(keys.canonical.as_deref(), Fault::Missing));
    }
    let made_at = clock.or(note.last_success);
    let completed = read(keys.completion.as_deref(), published.completion)?;
    if completed
        .zip(made_at)
        .is_some_and(|(completed, made_at)| is_older(completed, made_at))
    {
        return Err(blame(keys.completion.as_deref(), Fault::OlderThanClock));
    }
    if let Some((clock, started)) = clock.zip(record.last_start) {
        // A time from during the run is new even if the one before it was a little ahead.
        if before.is_some_and(|before| clock == before || clock < before.min(started)) {
            return Err(blame(clock_key, Fault::NotAdvanced));
        }
        let ended = match &record.last_error {
            Some(error) if !record.interrupted => error.at,
            _ => timestamp::add(started, section.spec.timeout),
        };
        if note.last_success != Some(started)
            && Some(clock) != note.published
            && clock <= timestamp::add(ended, CLOCK_SKEW)
        {
            return Err(blame(clock_key, Fault::FromFailedRun));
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
