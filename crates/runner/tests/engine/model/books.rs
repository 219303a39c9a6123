//! The model's own books, and the audit of the engine's against them.

use std::collections::{BTreeMap, BTreeSet};

use timewindow_runner::store::{Query, Store};
use timewindow_runner::{Attempt, Cap, CatchUp, End, Outcome, Run, Spec, State, Trigger};

use super::steps::{Config, PERIOD};
use crate::rig::second;

#[derive(Default)]
pub(crate) struct Books {
    jobs: BTreeMap<String, JobBooks>,
    /// Whose, from when, and for how long.
    pauses: Vec<(Option<String>, i64, Option<i64>)>,
    /// The latest time that the clock has read at a tick.
    latest: i64,
    /// The clock was set back by more than a tick, so what the cursor had leapt over was reopened.
    rewound: bool,
    /// Likewise by any amount, so the model's times of pauses are not in order.
    stepped: bool,
}

#[derive(Default)]
struct JobBooks {
    /// The last clean tick, unless the job has been edited since.
    unchanged_since: Option<i64>,
    edited: bool,
    /// The firings that it certainly had.
    firings: BTreeSet<i64>,
    /// How many runs may have done work, for each slot.
    attempts: BTreeMap<i64, u32>,
    made: BTreeMap<u64, Made>,
    /// The slots whose success is on record.
    done: BTreeSet<i64>,
    /// How many firings each row had at the last audit.
    audited: BTreeMap<u64, u64>,
}

/// A run that a job was really asked to make.
pub(crate) struct Made {
    pub(crate) attempt: Attempt,
    pub(crate) id: u64,
    pub(crate) kind: End,
}

pub(crate) async fn rows(state: &State, store: &Store) -> Vec<(String, Run)> {
    let all = Query {
        limit: usize::MAX,
        ..Query::default()
    };
    state.history(store, &all).await.unwrap()
}

impl JobBooks {
    /// A firing that the clock is back before is no longer certain, once the schedule has changed.
    fn forget_after(&mut self, now: i64) {
        self.firings.retain(|&at| at <= now || !self.edited);
    }
}

impl Books {
    pub(crate) fn edit(&mut self, job: &str, now: i64) {
        let job = self.jobs.entry(job.to_owned()).or_default();
        (job.unchanged_since, job.edited) = (None, true);
        job.forget_after(now);
    }

    pub(crate) fn pause(&mut self, job: Option<&str>, at: i64, length: Option<i64>) {
        self.pauses.push((job.map(str::to_owned), at, length));
    }

    pub(crate) fn set_back(&mut self, to: i64) {
        self.stepped = true;
        self.jobs.values_mut().for_each(|job| job.forget_after(to));
        // A tick that died may have waited for a slot.
        if to + PERIOD < self.latest + 5 {
            self.rewound = true;
            self.jobs.values_mut().for_each(|job| job.attempts.clear());
        }
    }

    pub(crate) fn made(&mut self, spec: &Spec, made: Made) {
        let slot = made.attempt.slot().as_second();
        self.latest = self.latest.max(slot);
        let job = self.jobs.entry(spec.name.clone()).or_default();
        if made.attempt.trigger == Trigger::Schedule {
            assert!(
                !job.done.contains(&slot),
                "{} runs {slot} after its success",
                spec.name
            );
            let used = job.attempts.entry(slot).or_default();
            assert!(
                *used < spec.attempts.get(),
                "{} exceeds its attempts at {slot}",
                spec.name
            );
            *used += u32::from(!made.kind.is_free());
        }
        assert!(
            job.made.insert(made.id, made).is_none(),
            "two runs share an id"
        );
    }

    /// `clean` is the time of the tick, if nothing went wrong with its store or its process.
    pub(crate) fn audit(
        &mut self,
        jobs: &[(String, Config)],
        state: &State,
        rows: &[(String, Run)],
        clean: Option<i64>,
        green: bool,
    ) {
        self.latest = self
            .latest
            .max(state.heartbeat.map_or(0, |at| at.as_second()));
        for (name, config) in jobs {
            let job = self.jobs.entry(name.clone()).or_default();
            if let Some(now) = clean {
                let since = job.unchanged_since.unwrap_or(now.max(self.latest));
                job.firings
                    .extend(config.firings(since, now).map(|(at, _)| at));
                job.unchanged_since = Some(since.max(now));
            }
        }
        for name in state.jobs() {
            let rows = Vec::from_iter(
                rows.iter()
                    .filter(|(job, _)| job == name)
                    .map(|(_, run)| run),
            );
            let cursor = state.record(name).unwrap().cursor.as_second();
            let config = jobs
                .iter()
                .find(|(job, _)| job == name)
                .map(|(_, config)| config);
            self.jobs.entry(name.to_owned()).or_default();
            self.each_firing_is_in_one_row_or_owed(name, config, &rows, cursor);
            if let Some((config, now)) = config.zip(clean).filter(|_| green) {
                self.green_hides_nothing(name, config, &rows, (cursor, now));
            }
            let job = self.jobs.get_mut(name).unwrap();
            for run in rows {
                job.audited.insert(run.id, run.firings);
                if run.outcome == Outcome::Ok {
                    assert_eq!(job.made[&run.id].kind, End::Done, "{run:?} did not succeed");
                    job.done.insert(run.slot().unwrap().as_second());
                }
            }
        }
    }

    fn each_firing_is_in_one_row_or_owed(
        &self,
        name: &str,
        config: Option<&Config>,
        rows: &[&Run],
        cursor: i64,
    ) {
        let job = &self.jobs[name];
        let ids = BTreeSet::from_iter(rows.iter().map(|run| run.id));
        assert_eq!(ids.len(), rows.len(), "{name} has a row twice");
        assert!(
            job.made.keys().all(|id| ids.contains(id)),
            "{name} made a run that has no row"
        );

        let counting = Vec::from_iter(rows.iter().filter(|run| run.firings != 0));
        for &at in &job.firings {
            let holding = counting
                .iter()
                .filter(|run| run.window.unwrap().contains(second(at)));
            let (mirrored, own): (Vec<&&&Run>, Vec<_>) =
                holding.partition(|run| run.outcome == Outcome::Mirrored);
            let in_a_row = !(own.is_empty() && mirrored.is_empty());
            assert!(
                in_a_row || cursor < at,
                "{name} lost {at} in silence: {rows:#?}"
            );
            // The two kinds of firing may alternate, so a row of one may span some of the other.
            let once = own.len() <= 1 && mirrored.len() <= 1 && !(in_a_row && cursor < at);
            assert!(once || self.rewound, "{name} counts {at} twice: {rows:#?}");
        }
        let since = counting.iter().map(|run| run.window.unwrap().since()).min();
        if let Some((config, since)) = config.zip(since).filter(|_| !(job.edited || self.rewound)) {
            let counted: u64 = counting.iter().map(|run| run.firings).sum();
            let fired = config.firings(since.as_second(), cursor).count();
            assert_eq!(counted, fired as u64, "{name}: {rows:#?}");
        }
    }

    /// All that a green tick settled was done or not wanted, and it left nothing owed.
    fn green_hides_nothing(
        &self,
        name: &str,
        config: &Config,
        rows: &[&Run],
        (cursor, now): (i64, i64),
    ) {
        let job = &self.jobs[name];
        let news = Vec::from_iter(
            rows.iter()
                .filter(|run| job.audited.get(&run.id).unwrap_or(&0) < &run.firings),
        );
        for run in &news {
            let slot = run.slot().unwrap().as_second();
            let is_covered = || {
                let is_later =
                    |other: &&Run| other.outcome == Outcome::Ok && run.slot() < other.slot();
                config.catch_up == CatchUp::Once
                    && (rows.iter().any(is_later) || self.may_be_paused(name, now))
            };
            let excused = match run.outcome {
                Outcome::Ok => true,
                Outcome::Mirrored => {
                    job.edited || config.firings(slot - 1, slot).eq([(slot, true)])
                }
                Outcome::Paused => self.may_be_paused(name, slot - 1),
                Outcome::Skipped => job.edited || !config.enabled,
                Outcome::Expired => {
                    config.catch_up == CatchUp::None
                        || matches!(config.cap, Cap::UselessAfter(_))
                        || is_covered()
                }
                _ => false,
            };
            assert!(excused, "a green tick of {name} recorded {run:?}");
        }
        // Slots that were settled before the clock was set back may lie after the cursor.
        let is_settled = |at| {
            rows.iter()
                .any(|run| run.firings != 0 && run.slot() == Some(second(at)))
        };
        // An edited schedule owes nothing from before the latest tick, even if that is now ahead.
        let since = if job.edited && now < self.latest {
            now
        } else {
            cursor
        };
        let owed = config
            .firings(since, now)
            .find(|&(at, mirrored)| !(mirrored || is_settled(at)));
        let is_tried_ahead = self.stepped
            && job
                .made
                .values()
                .any(|made| now < made.attempt.slot().as_second());
        assert!(
            owed.is_none() || self.may_be_paused(name, now) || is_tried_ahead,
            "a green tick left {name} owing {owed:?}"
        );
    }

    fn may_be_paused(&self, name: &str, at: i64) -> bool {
        let mut own = self
            .pauses
            .iter()
            .filter(|(job, ..)| job.as_deref().is_none_or(|job| job == name));
        if self.stepped {
            return own.any(|(.., length)| *length != Some(0));
        }
        let latest = own.rfind(|(_, since, _)| *since <= at);
        latest.is_some_and(|(_, since, length)| length.is_none_or(|length| at < since + length))
    }
}
