//! The jobs' own pings: in the background, in order for each job, and a few at a time.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use timewindow_http::Client;
use timewindow_runner::{Event, Record};
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::timeout;
use uuid::Uuid;

use super::{Check, PingUrl, Signal};
use crate::{Exit, PATIENCE, UrlError};

const MOST_CONNECTIONS: usize = 64;

/// How long a ping may wait for its turn, so that a dead monitor builds up no backlog.
const LONGEST_WAIT: Duration = Duration::from_mins(1);

/// Pings the jobs that have a `ping_url`. For any other it does nothing.
#[derive(Clone)]
pub struct JobPings(Arc<Shared>);

struct Shared {
    jobs: HashMap<String, Arc<Job>>,
    /// Those that have started and not ended, perhaps under an earlier config.
    running: std::sync::Mutex<HashMap<String, Arc<Job>>>,
    connections: Semaphore,
    /// Each ping that is under way holds a receiver.
    busy: watch::Sender<()>,
    /// One warning stands for all the failures in a row.
    is_failing: AtomicBool,
}

struct Job {
    name: String,
    check: Check,
    /// How many pings it has been given.
    count: AtomicU64,
    /// Held while one is sent. It has the id of the run whose start was sent last.
    turn: Mutex<Option<Uuid>>,
}

impl JobPings {
    pub(crate) fn new(urls: &[(String, PingUrl)], client: &Client) -> Result<Self, UrlError> {
        let job = |(name, url): &(String, PingUrl)| {
            let job = Job {
                name: name.clone(),
                check: Check::new(url, name, client)?,
                count: AtomicU64::default(),
                turn: Mutex::default(),
            };
            Ok((name.clone(), Arc::new(job)))
        };
        Ok(Self(Arc::new(Shared {
            jobs: urls.iter().map(job).collect::<Result<_, UrlError>>()?,
            running: Default::default(),
            connections: Semaphore::new(MOST_CONNECTIONS),
            busy: watch::Sender::new(()),
            is_failing: AtomicBool::default(),
        })))
    }

    /// Takes over from the pings of the config `before`, so that a run ends where its start went.
    pub fn carry_on(&self, before: &Self) {
        let running = before.0.running().clone();
        *self.0.running() = running;
    }

    /// Pings what `event` means for its job, if anything.
    pub fn observe(&self, event: Event<'_>) {
        match event {
            Event::Started { job, .. } => self.started(job),
            Event::Changed { job, before, after } => {
                if let Some(is_well) = verdict(before, after) {
                    let error = after.last_error.as_ref().map_or("", |error| &error.message);
                    self.ended(job, (!is_well).then_some(error));
                }
            }
            _ => {}
        }
    }

    /// Pings the start of a run.
    pub fn started(&self, job: &str) {
        let mut running = self.0.running();
        running.remove(job);
        if let Some(job) = self.0.jobs.get(job) {
            running.insert(job.name.clone(), Arc::clone(job));
            self.queue(Arc::clone(job), Signal::Start, "");
        }
    }

    /// Pings its end: a success, unless there is a `failure`.
    pub fn ended(&self, job: &str, failure: Option<&str>) {
        let exit = Exit::from_success(failure.is_none());
        let started = self.0.running().remove(job);
        if let Some(job) = started.or_else(|| self.0.jobs.get(job).cloned()) {
            self.queue(job, Signal::End(exit), failure.unwrap_or("ok"));
        }
    }

    /// Waits for the pings that are under way, `within` that time.
    pub async fn finish(&self, within: Duration) {
        if timeout(within, self.0.busy.closed()).await.is_err() {
            let left = self.0.busy.receiver_count();
            tracing::warn!("there was no time for {left} of the jobs' pings");
        }
    }

    fn queue(&self, job: Arc<Job>, signal: Signal, words: &str) {
        let (shared, busy, words) = (
            Arc::clone(&self.0),
            self.0.busy.subscribe(),
            words.to_owned(),
        );
        let number = job.count.fetch_add(1, Relaxed) + 1;
        tokio::spawn(async move {
            let sent = timeout(LONGEST_WAIT, shared.send(&job, signal, number, &words)).await;
            let error = sent.unwrap_or(Err("had no turn in time".into())).err();
            let was_failing = shared.is_failing.swap(error.is_some(), Relaxed);
            if let Some(error) = error.filter(|_| !was_failing) {
                tracing::warn!("the `ping_url` of `{}` {error}", job.name);
            }
            drop(busy);
        });
    }
}

impl Shared {
    fn running(&self) -> MutexGuard<'_, HashMap<String, Arc<Job>>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn send(
        &self,
        job: &Job,
        signal: Signal,
        number: u64,
        words: &str,
    ) -> Result<(), String> {
        let mut open = job.turn.lock().await;
        let _connection = self.connections.acquire().await;
        let (run, within) = match signal {
            // Its run is over, and the time is better spent on the end.
            Signal::Start if number < job.count.load(Relaxed) => return Ok(()),
            Signal::Start => (Some(*open.insert(Uuid::new_v4())), PATIENCE / 2),
            Signal::End(_) => (open.take(), PATIENCE),
        };
        job.check.send(signal, run, words, within).await
    }
}

/// Whether a job is well, if the change in its record is news to its monitor.
fn verdict(before: &Record, after: &Record) -> Option<bool> {
    let is_well = after.failures == 0 && after.lost.is_empty();
    let is_news = after.last_success != before.last_success
        || if is_well {
            !before.lost.is_empty()
        } else {
            (&after.last_error, after.failures) != (&before.last_error, before.failures)
        };
    is_news.then_some(is_well)
}
