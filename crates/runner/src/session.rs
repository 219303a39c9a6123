//! The store, opened: the lease, one batched read, and batched writes.

mod bid;
mod planning;
mod start;

use std::fmt;
use std::future::pending;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use timewindow::duration::DAY;
use timewindow::timestamp;
use timewindow_clock::Clock;
use timewindow_store::{Acquired, Entry, Error, Holder, Lease, Lookup, Store};

pub use self::start::{Obstacle, Started};
use crate::state::{JOB_PREFIX, NOTE_PREFIX, TICK_KEY};
use crate::{Event, Migrate, Plan, Row, State, Stop};

/// The right to run a set of jobs and to write their records. End it with [`close`](Self::close).
pub struct Session {
    /// `None` when nothing is recorded.
    lease: Option<Lease>,
    store: Option<Store>,
    options: Options,
    state: Mutex<State>,
    /// Once a write has failed, later runs do not each wait to find that out.
    fault: Mutex<Option<Error>>,
    observers: Vec<Observer>,
}

type Observer = Box<dyn Fn(Event<'_>) + Send + Sync>;

/// How a session is opened and kept.
#[derive(Clone, Debug)]
pub struct Options {
    /// The time.
    pub clock: Clock,
    /// Nothing starts once this drains.
    pub stop: Stop,
    /// How long it may last. Past that, others stop trusting it with the work. `None` suits one that
    /// stays up, and gives [signs of life](Session::beat).
    pub worst_case: Option<Duration>,
    /// How long to wait for a holder to show that it lives, or for a dead one's lease to end.
    pub patience: Duration,
    /// Whether it does none of the due work. Others then [ask for the lease](State::wanted_at), and
    /// wait for it within their patience.
    pub borrows: bool,
    /// Whether it keeps the lease only for a moment, so that others wait for it.
    pub visits: bool,
    /// Whether a run may start although its start could not be recorded.
    pub runs_unrecorded: bool,
    /// How long history is kept.
    pub history: Duration,
    /// Keys to read with the records.
    pub lookups: Vec<Lookup>,
}

/// The answer to [`Session::open`].
#[derive(Debug)]
pub enum Opened {
    /// This runner does the work.
    Ours(Box<Session>),
    /// Another has the lease.
    Theirs(Holder),
}

impl Session {
    /// Asks for the lease, and reads. Records of format 1 are replaced in the first write, all at once.
    ///
    /// # Errors
    /// When the store fails, or its state is damaged or too new.
    pub async fn open(
        store: &Store,
        options: &Options,
        migrate: Migrate<'_>,
    ) -> Result<Opened, Error> {
        let lease = match bid::for_lease(store, options).await? {
            Acquired::Won(lease) => lease,
            Acquired::Held(holder) => return Ok(Opened::Theirs(holder)),
        };
        let mut state = match State::read(store, &options.lookups, migrate).await {
            Ok(state) => state,
            Err(error) => {
                // Kept, it would make the next tick wait for nobody.
                let _ = lease.release().await;
                return Err(error);
            }
        };
        state.heartbeat = lease.previous_heartbeat();
        lease.keep_history(options.history);
        if !state.outdated.is_empty() {
            state.outdated.drain(..).for_each(|key| lease.delete(&key));
            for (name, record) in &state.records {
                lease.put(&format!("{JOB_PREFIX}{name}"), record);
            }
            for (name, note) in &state.notes {
                lease.put(&format!("{NOTE_PREFIX}{name}"), note);
            }
            state.previous = state.heartbeat;
            lease.put(TICK_KEY, &state.previous);
        }
        Ok(Opened::Ours(Box::new(Self {
            lease: Some(lease),
            store: Some(store.clone()),
            state: Mutex::new(state),
            ..Self::unrecorded(options)
        })))
    }

    /// A session with no store: it knows nothing of earlier ticks, and leaves nothing for later ones.
    pub fn unrecorded(options: &Options) -> Self {
        Self {
            lease: None,
            store: None,
            options: options.clone(),
            state: Mutex::default(),
            fault: Mutex::default(),
            observers: Vec::new(),
        }
    }

    /// Tells `observer` of each event from now on. It must not block, or call the session.
    pub fn observe(&mut self, observer: impl Fn(Event<'_>) + Send + Sync + 'static) {
        self.observers.push(Box::new(observer));
    }

    /// Its clock.
    pub fn clock(&self) -> &Clock {
        &self.options.clock
    }

    /// Its stop.
    pub fn stop(&self) -> &Stop {
        &self.options.stop
    }

    /// The state, with all that this session has saved. Do not hold it across another call.
    pub fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(lease) = &self.lease {
            state.controls = lease.controls();
        }
        state
    }

    /// Queues a plan's record and its rows, for one batch. The write is made in the background.
    pub fn save(&self, plan: &mut Plan) {
        let rows = plan.take_rows();
        let (job, record) = (&plan.spec().name, plan.record());
        let mut state = self.state();
        if let Some(loss) = plan.why_lost().and(record.lost.last()) {
            state.new_losses.insert(job.clone(), loss.window.until());
        }
        let stored = state.records.get_mut(job);
        // The next plan would find these two again, so they alone are worth no write.
        let is_news = stored.is_none_or(|stored| {
            stored.cursor = record.cursor;
            stored.due_since = stored.due_since.or(record.due_since);
            stored != record
        });
        let replaced = is_news.then(|| state.records.insert(job.clone(), record.clone()));
        drop(state);
        if let Some(before) = replaced {
            self.put(JOB_PREFIX, job, record);
            let (before, after) = (&before.unwrap_or_default(), record);
            self.tell(Event::Changed { job, before, after });
        }
        for Row { run, output } in rows {
            self.tell(Event::Recorded { job, run: &run });
            if let Some(lease) = &self.lease {
                lease.append(Entry {
                    job: job.clone(),
                    id: run.id,
                    at: run.started_at,
                    failed: run.outcome.is_trouble(),
                    json: serde_json::to_string(&run).expect("a run is plain data"),
                    output,
                });
            }
        }
    }

    /// Queues a job's [note](State::note). It shares a batch with all else that is queued.
    ///
    /// # Panics
    /// If `T` has no JSON form.
    pub fn save_note<T: Serialize>(&self, job: &str, note: &T) {
        let json = serde_json::value::to_raw_value(note).expect("a note is plain data");
        self.put(NOTE_PREFIX, job, &json);
        self.state().notes.insert(job.to_owned(), json);
    }

    /// Gives a sign of life, and promises another within `worst_case`.
    pub fn beat(&self, worst_case: Duration) {
        let now = self.clock().now();
        self.mark_tick(now);
        self.lease
            .as_ref()
            .inspect(|lease| lease.beat(now, worst_case));
    }

    /// Whether it has a store.
    pub fn is_recorded(&self) -> bool {
        self.lease.is_some()
    }

    /// Whether the lease, if there is one, is still ours.
    pub fn is_held(&self) -> bool {
        self.lease.as_ref().is_none_or(Lease::is_held)
    }

    /// Whether the latest write to its store failed.
    pub fn is_failing(&self) -> bool {
        self.lease.as_ref().is_some_and(Lease::is_failing)
    }

    /// Completes when [`is_held`](Self::is_held) turns false.
    pub async fn lost(&self) {
        match &self.lease {
            Some(lease) => lease.lost().await,
            None => pending().await,
        }
    }

    /// Waits until all that is queued is durable. `false` if this session has no store.
    ///
    /// # Errors
    /// When the write fails, or the lease is another's.
    pub async fn flush(&self) -> Result<bool, Error> {
        match &self.lease {
            Some(lease) => lease.flush().await.map(|()| true),
            None => Ok(false),
        }
    }

    /// Writes what is queued, and gives the lease back. Returns all that the store has failed at.
    pub async fn close(&self) -> Vec<Error> {
        let mut faults = Vec::from_iter(self.fault().take());
        if let Some(lease) = &self.lease {
            // That work was left waiting is news now, if it was not when it was planned.
            for (job, record) in self
                .state()
                .records
                .iter()
                .filter(|(_, record)| record.due_since.is_some())
            {
                self.put(JOB_PREFIX, job, record);
            }
            self.tell_other_targets();
            faults.extend(lease.release().await.err());
        }
        faults.dedup();
        faults
    }

    /// The store, once it has all that was saved.
    pub(crate) async fn flushed(&self) -> Result<&Store, Error> {
        let held = self.lease.as_ref().zip(self.store.as_ref());
        let (lease, store) = held.ok_or_else(|| Error::Failed("it is not in use".into()))?;
        lease.flush().await.map(|()| store)
    }

    pub(crate) async fn controls_changed(&self) {
        match &self.lease {
            Some(lease) => lease.controls_changed().await,
            None => pending().await,
        }
    }

    fn mark_tick(&self, now: Timestamp) {
        let mut state = self.state();
        // A tick that is made as if it were earlier does not undo a later one.
        let later = state
            .previous
            .filter(|&previous| previous <= self.clock().now());
        state.previous = later.max(Some(now));
        self.put(TICK_KEY, "", &state.previous);
        drop(state);
        self.tell_other_targets();
    }

    /// Says up to when nothing is owed or lost, in case the next tick has another target.
    fn tell_other_targets(&self) {
        let state = self.state();
        let undone = state.records.values().flat_map(|record| {
            let owing = record.due_since.map(|_| record.cursor);
            let lost = record.wanted_losses(None).map(timestamp::just_before);
            lost.chain(owing)
        });
        let done = undone.chain(state.previous).min();
        if let Some((lease, done)) = self.lease.as_ref().zip(done) {
            lease.tell_siblings(&done);
        }
    }

    fn put<T: Serialize>(&self, prefix: &str, name: &str, value: &T) {
        if let Some(lease) = &self.lease {
            lease.put(&format!("{prefix}{name}"), value);
        }
    }

    fn tell(&self, event: Event<'_>) {
        self.observers.iter().for_each(|observer| observer(event));
    }

    fn fault(&self) -> MutexGuard<'_, Option<Error>> {
        self.fault.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            clock: Clock::system(),
            stop: Stop::default(),
            worst_case: None,
            patience: Duration::ZERO,
            borrows: false,
            visits: false,
            runs_unrecorded: false,
            history: DAY * 30,
            lookups: Vec::new(),
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("lease", &self.lease)
            .finish_non_exhaustive()
    }
}
