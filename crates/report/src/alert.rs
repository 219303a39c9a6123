//! What is worth an alert: a pure decision, from how the jobs stand and what was last told.

mod local;
mod message;
mod replicas;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow::{duration, timestamp};
use timewindow_output::text;
use timewindow_runner::{Health, JobView, LastError};

pub(crate) use self::local::Local;
pub(crate) use self::message::message;
use self::replicas::Sighting;

/// Stands for the tick as a whole. No job's name is empty.
const TICK: &str = "";

/// While a job is in trouble, a further loss is told once a day, however the clocks change.
const BETWEEN_LOSSES: Duration = Duration::from_hours(22);

/// So many recoveries are told at once. Each later one must first hold, for twice as long as the last.
const PROMPT_RECOVERIES: u32 = 2;
const FIRST_HOLD: Duration = Duration::from_mins(5);
const LONGEST_HOLD: Duration = Duration::from_hours(4);

/// A job that has been well for so long is not flapping.
const STEADY: Duration = Duration::from_hours(6);

/// Past this many unsent events, the oldest are only counted.
const MOST_EVENTS: usize = 2000;
const MOST_REASONS: usize = 100;
const REASON_CHARACTERS: usize = 300;

/// How things stand at one moment.
#[derive(Clone, Copy)]
pub struct Look<'a> {
    /// The moment.
    pub now: Timestamp,
    /// The jobs.
    pub jobs: &'a [JobView],
    /// Whether they are all, with their past. If not, only a success ends a job's alarm.
    pub is_whole: bool,
    /// What fails the tick as a whole.
    pub errors: &'a [String],
    /// The latest changes in what some of the jobs collect, oldest first.
    pub news: &'a [(String, Vec<News>)],
    /// What the jobs act on, if one config has several.
    pub target: Option<&'a str>,
    /// How to do a verb, to a job if there is one: as a rule, a command line in backticks.
    pub command: &'a (dyn Fn(&str, Option<&str>) -> String + Sync),
}

/// A change in what a job collects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct News {
    /// When it was seen, which tells it from others.
    pub at: Timestamp,
    /// When what it differs from was seen.
    pub since: Timestamp,
    /// Of the whole difference, so that a replica that finds the same need not tell it again.
    pub digest: u64,
    /// The firing that saw it.
    pub slot: Option<Timestamp>,
    /// What changed.
    pub text: String,
}

/// What has been told, and what is yet to be sent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    told: BTreeMap<String, Told>,
    /// Each job's last [`News`] that was queued.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    heard: BTreeMap<String, Timestamp>,
    unsent: Vec<Alert>,
    /// How many more there were.
    dropped: usize,
}

/// An event in a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Alert {
    event: Change,
    job: Option<String>,
    slot: Option<Timestamp>,
    reason: Option<String>,
    /// Its job's recent recoveries, which tell it apart from a like event before it.
    #[serde(default)]
    recoveries: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sighting: Option<Sighting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Failing,
    Lost,
    Stalled,
    Recovered,
    Changed,
}

/// What has been told of one job since it last recovered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Told {
    failing: bool,
    stalled: bool,
    lost: Option<Timestamp>,
    /// Its last success from before the trouble ended.
    success: Option<Timestamp>,
    well_since: Option<Timestamp>,
    /// How often it has recovered since it was last [steady](STEADY).
    recoveries: u32,
}

impl Memory {
    /// Queues what has changed.
    pub(crate) fn update(&mut self, look: &Look) {
        let whole = look.is_whole;
        let tick = JobView {
            name: TICK.to_owned(),
            failures: (!look.errors.is_empty()).into(),
            last_success: look.errors.is_empty().then_some(Timestamp::MAX),
            last_error: look.errors.first().map(|message| LastError {
                at: look.now,
                message: message.clone(),
            }),
            ..JobView::default()
        };
        let mut present = HashSet::new();
        for job in [&tick].into_iter().chain(look.jobs) {
            if job.health == Health::Disabled {
                continue;
            }
            present.insert(&job.name);
            let mut names = [&job.name].into_iter().chain(&job.formerly);
            let mut told = (names.find_map(|name| self.told.remove(name))).unwrap_or_default();
            let recoveries = told.recoveries;
            let alerts = told.update(job, look.now, whole).into_iter();
            (self.unsent).extend(alerts.map(|alert| Alert {
                recoveries,
                ..alert
            }));
            if told != Told::default() {
                self.told.insert(job.name.clone(), told);
            }
        }
        let gone = (self.told).extract_if(.., |name, _| whole && !present.contains(name));
        let gone = gone.filter(|(_, told)| told.is_alarm()).map(|(name, _)| {
            let reason = "it was removed or switched off";
            Alert::new(Change::Recovered, &name, None, Some(reason))
        });
        self.unsent.extend(gone);

        for (job, news) in look.news {
            let last = self.heard.get(job);
            let heard = news.iter().rposition(|it| Some(&it.at) == last);
            // The data may be a backup from before that.
            let heard = heard.or_else(|| news.iter().rposition(|it| Some(&it.at) < last));
            for news in &news[heard.map_or(0, |place| place + 1)..] {
                let alert = Alert::new(Change::Changed, job, news.slot, Some(&news.text));
                let sighting = Some(Sighting::of(news));
                self.unsent.push(Alert { sighting, ..alert });
                self.heard.insert(job.clone(), news.at);
            }
        }

        let excess = self.unsent.len().saturating_sub(MOST_EVENTS);
        self.dropped += self.unsent.drain(..excess).count();
        for alert in self.unsent.iter_mut().skip(MOST_REASONS) {
            alert.reason = None;
        }
    }

    /// Takes in what was told while the state could not be had.
    pub(crate) fn absorb(&mut self, later: Self) {
        for (name, mut told) in later.told {
            let earlier = self.told.get(&name).copied().unwrap_or_default();
            told.recoveries = told.recoveries.max(earlier.recoveries);
            self.told.insert(name, told);
        }
        self.heard.extend(later.heard);
        self.unsent.extend(later.unsent);
        self.dropped += later.dropped;
    }

    pub(crate) fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub(crate) fn mark_sent(&mut self) {
        (self.unsent, self.dropped) = Default::default();
    }
}

impl Told {
    fn is_alarm(&self) -> bool {
        self.failing || self.stalled || self.lost.is_some()
    }

    fn update(&mut self, job: &JobView, now: Timestamp, whole: bool) -> Vec<Alert> {
        if job.failures != 0 || job.lost != 0 || job.health == Health::Stalled {
            (self.success, self.well_since) = (job.last_success, None);
            return self.raise(job, now);
        }
        let mut alerts = Vec::new();
        if job.lost_slot.is_some() && self.lost.is_none() {
            // It was lost and cleared since the last look.
            let lost = JobView {
                lost: 1,
                ..job.clone()
            };
            (self.success, self.well_since) = (None, None);
            alerts = self.raise(&lost, now);
        }
        alerts.extend(self.recover(job, now, whole));
        alerts
    }

    fn recover(&mut self, job: &JobView, now: Timestamp, whole: bool) -> Option<Alert> {
        let has_succeeded = job.last_success.is_some() && job.last_success != self.success;
        // A pause takes away what is owed, and mends nothing.
        let reason = match job.health {
            _ if has_succeeded || !self.is_alarm() => None,
            _ if !whole => return None,
            _ if self.lost.is_some() => Some("its loss was dismissed"),
            Health::Mirrored => Some("the mirror has taken it over"),
            _ => return None,
        };
        let since = self.well_since.map_or(now, |since| since.min(now));
        let well_for = timestamp::age(*self.well_since.insert(since), now);
        if self.is_alarm() && self.hold() <= well_for {
            *self = Self {
                well_since: Some(now),
                recoveries: self.recoveries.saturating_add(1),
                ..Self::default()
            };
            return Some(Alert::new(Change::Recovered, &job.name, None, reason));
        } else if !self.is_alarm() && (self.recoveries == 0 || STEADY <= well_for) {
            *self = Self::default();
        }
        None
    }

    /// Bad news is never held back, so the last word is never that a failing job is well.
    fn raise(&mut self, job: &JobView, now: Timestamp) -> Vec<Alert> {
        let error = job.last_error.as_ref().map_or("", |error| &error.message);
        let (hold, mut alerts) = (self.hold(), Vec::new());
        let mut tell = |event, slot, reason: &str| {
            let hold = Some(hold)
                .filter(|hold| !hold.is_zero())
                .map(duration::format);
            let note =
                hold.map(|hold| format!("(flapping: well only after {hold} without a failure) "));
            let reason = note.unwrap_or_default() + reason;
            alerts.push(Alert::new(event, &job.name, slot, Some(&reason)));
        };
        if job.failures != 0 && !self.failing {
            self.failing = true;
            tell(Change::Failing, job.waiting_since.or(job.lost_slot), error);
        }
        let slot = job.lost_slot.unwrap_or(now);
        let is_new = |told| BETWEEN_LOSSES <= timestamp::age(told, slot);
        if job.lost != 0 && self.lost.is_none_or(is_new) {
            self.lost = Some(slot);
            tell(Change::Lost, job.lost_slot, error);
        }
        if job.health == Health::Stalled && !self.stalled {
            self.stalled = true;
            let age = |since| duration::approximate(timestamp::age(since, now));
            let why = (job.waiting_since).map(|since| format!("not done after {}", age(since)));
            tell(Change::Stalled, job.waiting_since, &why.unwrap_or_default());
        }
        alerts
    }

    /// For how long it must be well before that is told.
    fn hold(&self) -> Duration {
        let flaps = self.recoveries.checked_sub(PROMPT_RECOVERIES);
        let hold = flaps.map(|flaps| FIRST_HOLD.saturating_mul(2_u32.saturating_pow(flaps)));
        hold.unwrap_or_default().min(LONGEST_HOLD)
    }
}

impl Alert {
    fn new(event: Change, job: &str, slot: Option<Timestamp>, reason: Option<&str>) -> Self {
        let excerpt = |reason: &str| text::excerpt(reason.as_bytes(), false, REASON_CHARACTERS);
        Self {
            event,
            job: (job != TICK).then(|| job.to_owned()),
            slot,
            reason: reason.filter(|reason| !reason.is_empty()).map(excerpt),
            recoveries: 0,
            sighting: None,
        }
    }
}
