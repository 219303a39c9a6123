//! One answer to "how is this job?"

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow::timestamp;
use timewindow_store::Error;

use crate::{Controls, LastError, Outcome, Pause, Plan, Record, Spec, State, Tally, Tick};

/// How a job stands at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobView {
    /// Its name.
    pub name: String,
    /// The name that it had before, unless another job has taken that.
    pub formerly: Option<String>,
    /// In one word.
    pub health: Health,
    /// Up to when it owes nothing.
    pub cursor: Option<Timestamp>,
    /// How far the stored cursor is ahead of the clock, if by more than a tick.
    pub ahead: Option<Duration>,
    /// How many firings a tick would run now.
    pub owed: u64,
    /// How many more it would find too old to run.
    pub expired: u64,
    /// The oldest firing that no tick has settled, even if it is now too old to run.
    pub waiting_since: Option<Timestamp>,
    /// When its next firing becomes due, whoever makes it.
    pub next: Option<Timestamp>,
    /// The start of a run that has no end on record: it is under way, or its runner died.
    pub running_since: Option<Timestamp>,
    /// When a run last succeeded.
    pub last_success: Option<Timestamp>,
    /// The latest thing that went wrong.
    pub last_error: Option<LastError>,
    /// How many runs have failed since the last that succeeded.
    pub failures: u32,
    /// How many firings are lost, and neither retried nor dismissed.
    pub lost: u64,
    /// The latest of them.
    pub lost_slot: Option<Timestamp>,
    /// The pause in force.
    pub pause: Option<Pause>,
    /// Its latest outcomes, oldest first.
    pub recent: Vec<Outcome>,
}

/// A job in one word. It has the first that applies, and the worst sorts first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// Its last run failed.
    Failing,
    /// A firing was lost.
    Lost,
    /// Ticks have found its work due for a day, and it is not done.
    Stalled,
    /// Its work has waited for longer than it should.
    Overdue,
    /// An operator has paused it.
    Paused,
    /// Its work is waiting.
    Due,
    /// No tick has seen it yet.
    #[default]
    New,
    /// It owes nothing.
    Ok,
    /// The mirror makes all its firings.
    Mirrored,
    /// It is switched off.
    Disabled,
}

impl State {
    /// How a job stands at `tick`. A firing that has waited for longer than `grace` is overdue.
    ///
    /// # Errors
    /// When a control is damaged.
    pub fn view(&self, spec: &Arc<Spec>, tick: &Tick, grace: Duration) -> Result<JobView, Error> {
        // A job that is renamed during a run leaves its record under the old name until that ends.
        let mut names = [&spec.name].into_iter().chain(&spec.formerly);
        let name = (names.find(|name| self.record(name).is_some())).unwrap_or(&spec.name);
        let (record, controls) = (self.record(name), self.controls(name)?);
        let formerly = (*name != spec.name).then_some(name.as_str());
        Ok(JobView {
            formerly: formerly.or(self.formerly(name)).map(str::to_owned),
            ..JobView::of(spec, record, &controls, &self.recall(tick), grace)
        })
    }
}

impl JobView {
    pub(crate) fn of(
        spec: &Arc<Spec>,
        stored: Option<&Record>,
        controls: &Controls,
        tick: &Tick,
        grace: Duration,
    ) -> Self {
        let now = tick.now;
        let mut view = JobView {
            name: spec.name.clone(),
            next: spec.next_due(now).filter(|_| spec.enabled),
            pause: controls.pause(tick.clock).cloned(),
            ..JobView::default()
        };
        let mut stalled = false;
        if let Some(stored) = stored {
            let mut record = stored.clone();
            // Only the next holder can know that the run's own is dead.
            view.running_since = stored.running().map(|run| run.started_at);
            if view.running_since.is_some() {
                record.open = None;
            }
            // A firing with no attempts left is waiting until a tick has reported it as lost.
            record.attempts = None;
            record.accept_losses(controls.dismissed);
            (view.failures, view.lost) = (record.failures, record.still_lost(spec));
            let loss = record.lost.last().filter(|_| view.lost != 0);
            view.lost_slot = loss.map(|loss| loss.window.until());
            (view.last_success, view.last_error) = (record.last_success, record.last_error.clone());
            view.recent = record.recent.to_vec();
            view.recent
                .extend(view.running_since.map(|_| Outcome::Running));

            let plan = Plan::new(spec, Some(record), controls, tick);
            Tally {
                owed: view.owed,
                expired: view.expired,
                ..
            } = plan.tally();
            view.waiting_since = plan.waiting_since;
            (view.cursor, view.ahead) = (Some(plan.boundary), plan.ahead);
            stalled = stored.due_since.is_some() && plan.is_stalled();
        }
        let waited = view.waiting_since.map(|since| timestamp::age(since, now));
        let grace = grace.saturating_add(spec.held_back());
        view.health = match waited {
            _ if !spec.enabled => Health::Disabled,
            _ if view.failures != 0 && (view.pause.is_none() || view.lost != 0) => Health::Failing,
            _ if view.lost != 0 => Health::Lost,
            _ if view.pause.is_some() => Health::Paused,
            _ if stalled => Health::Stalled,
            Some(waited) if grace < waited => Health::Overdue,
            Some(_) => Health::Due,
            None if spec.timetable.is_wholly_mirrored(now) => Health::Mirrored,
            None if view.cursor.is_none() => Health::New,
            None => Health::Ok,
        };
        view
    }
}

impl Health {
    /// Whether a probe should fail for it.
    pub fn is_red(self) -> bool {
        self <= Self::Overdue
    }
}

/// As in JSON.
impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
