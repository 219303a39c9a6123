//! A job: a name, a timing, a policy, and something that can be run.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow::{Backoff, Jitter, Jittered, timestamp};

use crate::{Ending, Started, Timetable};

/// Something that the engine can run. A new kind of job implements this, and nothing else.
pub trait Job {
    /// What its own reports want to know of a run, beyond its [`Ending`].
    type Detail;

    /// When it runs, and what becomes of its failures.
    fn spec(&self) -> &Arc<Spec>;

    /// Does the work, within [`Spec::timeout`]. It should end soon after [`Started::stop`] aborts.
    fn run(&self, started: &Started) -> impl Future<Output = (Ending, Self::Detail)>;
}

/// All that the engine knows of a job.
#[derive(Clone, Debug)]
pub struct Spec {
    /// Its identity in the state. Not empty.
    pub name: String,
    /// A name that it may have had. With no record of its own, it takes over that one's.
    pub formerly: Option<String>,
    /// What it acts on, if that is known. A change puts the firings since the last tick in doubt.
    pub target: Option<String>,
    /// Its firings. A job with none runs only when its owner [asks](crate::Plan::unscheduled).
    pub timetable: Arc<Timetable>,
    /// What becomes of the firings that a late tick finds.
    pub catch_up: CatchUp,
    /// How old a firing may be and still be run.
    pub cap: Cap,
    /// How many runs that may have done work one slot gets.
    pub attempts: NonZero<u32>,
    /// The least wait between two of them.
    pub backoff: Backoff,
    /// How long after its slot a firing becomes due. The delay follows from the name and the slot.
    pub jitter: Jitter,
    /// How much later still, for every firing alike.
    pub delay: Duration,
    /// How long a run may take.
    pub timeout: Duration,
    /// A job that is switched off owes nothing for that time.
    pub enabled: bool,
    /// Each run does only the work of its window, so one that has none makes up for no firing.
    pub works_by_window: bool,
}

/// What becomes of the firings that a late tick finds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CatchUp {
    /// One run, for each schedule's latest, covers them all.
    #[default]
    Once,
    /// Each gets a run, oldest first.
    Each,
    /// Late is useless: one run covers those of the last tick, and the others expire.
    None,
}

/// How old a firing may be and still be run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cap {
    /// A day, or the job's longest gap if that is longer.
    #[default]
    Derived,
    /// A bound on catching up. An older firing that no run covers is lost.
    Limit(Duration),
    /// The job's own word that an older firing is useless, so nothing is lost with it.
    UselessAfter(Duration),
}

impl Spec {
    /// A job with the default policy. Repeating a sweep is harmless and repeating a daily email is
    /// not, so a sub-daily job gets three attempts and any other gets one.
    pub fn new(name: impl Into<String>, timetable: Timetable, timeout: Duration) -> Self {
        let repeats = if timetable.is_sub_daily() { 2 } else { 0 };
        Self {
            name: name.into(),
            formerly: None,
            target: None,
            timetable: Arc::new(timetable),
            catch_up: CatchUp::default(),
            cap: Cap::default(),
            attempts: NonZero::<u32>::MIN.saturating_add(repeats),
            backoff: Backoff::default(),
            jitter: Jitter::NONE,
            delay: Duration::ZERO,
            timeout,
            enabled: true,
            works_by_window: false,
        }
    }

    /// When the first firing that is not due at `now` becomes due, with its jitter.
    pub fn next_due(&self, now: Timestamp) -> Option<Timestamp> {
        self.coming(now).map(|next| next.at).min()
    }

    /// The first slot that is not yet due at `now`. It has passed if jitter holds its firing back.
    pub fn coming_slot(&self, now: Timestamp) -> Timestamp {
        let coming = self.coming(now).filter(|_| self.enabled);
        coming.fold(Timestamp::MAX, |first, next| first.min(next.slot))
    }

    /// For each schedule, the first firing that is not yet due at `now`. Its slot may have passed.
    pub(crate) fn coming(&self, now: Timestamp) -> impl Iterator<Item = Jittered> {
        let now = timestamp::sub(now, self.delay);
        let schedules = self.timetable.schedules().iter();
        let coming = schedules.filter_map(move |schedule| match self.jitter {
            Jitter::NONE => schedule
                .next_after(now)
                .map(|slot| Jittered { slot, at: slot }),
            jitter => jitter.next_after(schedule, 0, &self.name, now),
        });
        coming.map(|Jittered { slot, at }| Jittered {
            slot,
            at: timestamp::add(at, self.delay),
        })
    }

    /// The longest from a slot until it is due. A firing is not late for that time.
    pub(crate) fn held_back(&self) -> Duration {
        self.jitter.max().saturating_add(self.delay)
    }

    /// The firings up to this are due at `now`: the present, unless one is held back.
    pub(crate) fn horizon(&self, now: Timestamp) -> Timestamp {
        if self.held_back().is_zero() {
            return now;
        }
        let held = self.coming(now).map(|next| next.slot);
        held.map(timestamp::just_before).fold(now, Timestamp::min)
    }

    /// How old a firing may be and still be run.
    pub fn longest_delay(&self) -> Duration {
        match self.cap {
            Cap::Derived => self.timetable.default_cap(),
            Cap::Limit(cap) | Cap::UselessAfter(cap) => cap,
        }
    }
}
