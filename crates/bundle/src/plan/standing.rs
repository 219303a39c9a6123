//! How a section stands between ticks, for a probe.

use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Cadence, timestamp};
use timewindow_runner::{Health, JobView, LastError};

use super::{Due, Judgement, Known, Section};

/// A section as `status` sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Standing {
    pub(crate) due: Option<Due>,
    /// When its data was made.
    pub(crate) made_at: Option<Timestamp>,
    /// The present, if it is due.
    pub(crate) next_due: Option<Timestamp>,
    pub(crate) overdue: bool,
    /// Its last run exited 0, and its keys do not show it.
    pub(crate) unpublished: bool,
}

impl Standing {
    /// Unlike a tick's `stalled`, `overdue` needs no missed ticks: there may have been no ticks.
    pub(crate) fn of(
        section: &Section,
        known: &Known,
        last_tick: Option<Timestamp>,
        now: Timestamp,
    ) -> Self {
        let (judgement, note) = (Judgement::of(section, known, now), &known.note);
        let (cadence, enabled) = (&section.cadence, section.spec.enabled);
        let made_at = judgement.made_at.or(note.made_at(section));
        let due = judgement.due.filter(|_| enabled);
        let next_due = match (&due, cadence) {
            (Some(_), _) => Some(now),
            (None, Cadence::Schedule(_)) => section.spec.next_due(now),
            (None, _) => made_at.and_then(|made_at| cadence.due_at(made_at)),
        };
        let is_late = match (known.plan.waiting_since, cadence) {
            _ if judgement.is_covered => false,
            (Some(slot), _) => {
                cadence.is_overdue(timestamp::just_before(slot), now)
                    || timewindow::has_waited_too_long(slot, now)
            }
            (None, Cadence::Schedule(_)) => last_tick.is_none(),
            // A section that no tick has met yet has waited since the last one, if there was one.
            (None, _) => {
                let since = judgement.made_at.or(note.aging_since(section));
                let since = since.or(note.unserved_since).or(last_tick);
                due.is_some() && since.is_none_or(|since| cadence.is_overdue(since, now))
            }
        };
        let is_stalled = due.is_some() && note.is_stalled(section, now);
        Self {
            overdue: enabled && (is_late || is_stalled || note.starved_since(now).is_some()),
            unpublished: judgement.unpublished,
            due,
            made_at,
            next_due: next_due.filter(|_| enabled && !section.at_start),
        }
    }
}

impl Section {
    /// A daemon's run cannot succeed, so it is well if it is up, and its last failure is a `period` old.
    pub(crate) fn excuse(&self, view: &mut JobView, period: Duration, now: Timestamp) {
        let is_old = |error: &LastError| period <= timestamp::age(error.at, now);
        let is_up = self.is_daemon() && view.running_since.is_some();
        if is_up && view.health == Health::Failing && view.last_error.as_ref().is_some_and(is_old) {
            (view.health, view.failures) = (Health::Ok, 0);
            view.last_success = view.running_since;
        }
    }
}
