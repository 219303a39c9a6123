//! A section under `watch`: a tick of its own, and when the next comes.

use std::num::NonZero;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{CLOCK_SKEW, Cadence, duration, timestamp};
use timewindow_runner::Obstacle;

use super::{Bundle, Judgement, Known, Outcome, Reason, Section};

/// A section, and the file's `tick`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace<'a> {
    section: &'a Section,
    period: Duration,
}

impl Bundle {
    pub(crate) fn pace(&self, section: usize) -> Pace<'_> {
        Pace {
            section: &self.sections[section],
            period: self.period,
        }
    }
}

/// The time after a run in which only a firing starts another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rest {
    AfterSuccess(Timestamp),
    /// Or after a run that its keys do not bear out.
    AfterFailure(Timestamp),
}

impl Pace<'_> {
    /// The rest that is under way at `now`, if any.
    pub(crate) fn rest(self, known: &Known, now: Timestamp) -> Option<Rest> {
        let believable = timestamp::add(now, CLOCK_SKEW);
        let start = (known.plan.record().last_start).filter(|&start| start <= believable)?;
        let end = |rest| Some(timestamp::add(start, rest)).filter(|&end| now < end);
        if self.section.at_start || known.plan.next_attempt().is_some() {
            return None;
        }
        let judgement = Judgement::of(self.section, known, now);
        if self.section.is_scheduled() {
            judgement.due.and(end(self.retry())).map(Rest::AfterFailure)
        } else if known.note.last_success == Some(start) && judgement.fault.is_none() {
            end(self.interval()).map(Rest::AfterSuccess)
        } else {
            end(self.retry()).map(Rest::AfterFailure)
        }
    }

    /// A bundle of this section alone. A watch is never early, so it is fresh for all its `rest`.
    pub(crate) fn alone(self, rest: Option<Rest>) -> Bundle {
        let mut section = self.section.clone();
        (section.depends_on, section.after) = Default::default();
        if let Some(Rest::AfterSuccess(_)) = rest {
            section.cadence = Cadence::Interval(duration::MAX);
        }
        Bundle {
            sections: vec![section],
            budget: None,
            parallel: NonZero::<u32>::MIN,
            period: self.period,
            order: vec![0],
        }
    }

    /// How it stands outside a tick.
    pub(crate) fn judge(self, known: &Known, now: Timestamp) -> Judgement {
        let alone = self.alone(self.rest(known, now));
        Judgement::of(&alone.sections[0], known, now)
    }

    /// When to judge it again after an `outcome` at `now`. Its firings are the engine's to keep.
    pub(crate) fn waking(
        self,
        known: &Known,
        outcome: &Outcome,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let (section, after) = (self.section, |wait| timestamp::add(now, wait));
        let rest = self.rest(known, now);
        let rest = rest.map(|(Rest::AfterSuccess(end) | Rest::AfterFailure(end))| end);
        let keeps_time = !section.is_scheduled() && !section.at_start;
        let next = match outcome.reason {
            Reason::Ran(ref run) if section.at_start && run.how.end().is_free() => {
                Some(after(self.retry()))
            }
            // To see that it has published.
            Reason::Ran(_) if known.note.promised.is_some() => Some(now),
            Reason::Ran(_) if keeps_time => rest.or(Some(now)),
            Reason::NotDue { .. } if keeps_time => {
                rest.or_else(|| section.cadence.due_at(known.note.made_at(section)?))
            }
            Reason::Ran(_)
            | Reason::NotDue { .. }
            | Reason::Lost(_)
            | Reason::LeftOut(_)
            | Reason::Held(Obstacle::Paused) => rest,
            Reason::Held(Obstacle::Backoff(left)) => Some(after(left)),
            Reason::Held(_)
            | Reason::Blocked { .. }
            | Reason::Awaits(_)
            | Reason::Beside(_)
            | Reason::Unfit(_) => Some(after(self.retry())),
        };
        // Nothing says when a key expires, or another writes it.
        let look = section.keys.main().map(|_| after(self.period));
        next.into_iter().chain(look).min()
    }

    fn interval(self) -> Duration {
        match self.section.cadence {
            Cadence::Interval(interval) => interval,
            Cadence::EveryTick | Cadence::Schedule(_) => self.period,
        }
    }

    /// How soon what did not succeed is tried again.
    fn retry(self) -> Duration {
        let backoff = Some(self.section.spec.backoff.after(1)).filter(|wait| !wait.is_zero());
        (self.interval().min(self.period)).min(backoff.unwrap_or(Duration::MAX))
    }
}
