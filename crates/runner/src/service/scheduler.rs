//! The handle: setting schedules, and shutting down.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use timewindow::Schedule;
use timewindow_store::Error as StoreError;
use timewindow_store::schedules::{Definition, Document, Put};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::error::Error;
use super::handler::Handler;
use super::settings::{Command, Settings};
use super::turn::Progress;

const LONGEST_NAME: usize = 512;
const LONGEST_PAYLOAD: usize = 64 << 10;

/// How many schedules are stored in one step, and how long a step may take.
const BATCH: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(30);

/// A running scheduler: one replica of a service. Clones share it.
///
/// Each call works on the store, so it holds for all replicas, and outlasts them. End it with
/// [`shutdown`](Self::shutdown): dropping its last clone stops it as a crash would.
#[derive(Clone)]
#[must_use = "a scheduler stops when it is dropped"]
pub struct Scheduler {
    pub(super) settings: Arc<Settings>,
    pub(super) handlers: Arc<[Handler]>,
    pub(super) task: Arc<Mutex<Task>>,
}

/// The loop, until it has been shut down.
#[derive(Default)]
pub(super) struct Task(pub(super) JoinSet<()>);

impl Scheduler {
    /// Adds the schedule `key`, or changes it. Setting what is already stored does nothing, so
    /// every replica may do that as it starts.
    ///
    /// A new `schedule` fires only after this call. What the old one owes is still run, with the new
    /// payload, and a run under way is not disturbed.
    ///
    /// # Errors
    /// When the store fails, a name is not of 1 to 512 bytes, or the payload is over 64 KiB of JSON
    /// or does not fit this replica's `handler`. A replica may set schedules for one that it lacks.
    pub async fn set(
        &self,
        key: &str,
        handler: &str,
        schedule: &Schedule,
        payload: &impl Serialize,
    ) -> Result<(), Error> {
        self.set_all(handler, [(key, schedule.clone(), payload)])
            .await
    }

    /// [Sets](Self::set) many schedules of one handler, each as a key, a schedule and a payload.
    /// In a spawned task, collect an iterator that borrows first, or the compiler may refuse it.
    ///
    /// # Errors
    /// As `set`. They are stored a thousand at a time, so some may have been.
    pub async fn set_all<K: AsRef<str>, P: Serialize>(
        &self,
        handler: &str,
        schedules: impl IntoIterator<Item = (K, Schedule, P)>,
    ) -> Result<(), Error> {
        let own = self.handler(handler);
        let (handler, since) = (check_name(handler)?, self.settings.clock.now());
        let mut puts = schedules.into_iter().map(|(key, schedule, payload)| {
            let (key, payload) = (check_name(key.as_ref())?, encode(&payload)?);
            if let Some(misfit) = own.and_then(|own| own.misfit(&payload)) {
                return Err(Error::Invalid(misfit));
            }
            let definition = Definition {
                key: Arc::clone(&key),
                handler: Arc::clone(&handler),
                schedule: schedule.to_string().into(),
                payload,
                since,
            };
            let put = Put {
                record: Document::new(Progress::first(&definition)),
                wake: schedule.next_after(since),
                definition,
            };
            Ok((key, put))
        });
        loop {
            let batch: BTreeMap<_, _> = puts.by_ref().take(BATCH).collect::<Result<_, Error>>()?;
            if batch.is_empty() {
                return Ok(());
            }
            bounded(self.settings.store.put(batch.into_values().collect())).await?;
            self.settings.send(Command::Look);
        }
    }

    /// Removes a schedule with its history and what it owes, and says whether there was one. To keep
    /// those, [pause](Self::pause) it. A run under way is not stopped, but can no longer complete.
    ///
    /// # Errors
    /// When the store fails.
    pub async fn remove(&self, key: &str) -> Result<bool, Error> {
        Ok(check_name(key).is_ok() && bounded(self.settings.store.remove(key)).await?)
    }

    /// For a health check: why this replica cannot work. It has stopped, or its last step on the
    /// store failed and it keeps trying.
    pub fn fault(&self) -> Option<Error> {
        let stopped = self.settings.commands.is_closed().then_some(Error::Stopped);
        stopped.or(self.settings.fault.borrow().clone().map(Error::Store))
    }

    /// Starts nothing more, hands back what it has claimed, and waits up to `deadline` for the runs
    /// under way. It then cancels the rest, which are recorded as interrupted. That takes at most a
    /// term more. These waits are in real time, on any clock.
    ///
    /// # Errors
    /// When the end of a run could not be recorded.
    pub async fn shutdown(&self, deadline: Duration) -> Result<(), Error> {
        let (mut task, term) = (self.task.lock().await, self.settings.term);
        for (command, patience) in [
            (Command::Drain, deadline),
            (Command::Cancel, term.beat()),
            (Command::Abort, term.lease()),
        ] {
            self.settings.send(command);
            if let Ok(joined) = timeout(patience, task.0.join_next()).await {
                return joined.unwrap_or(Ok(())).map_err(|_| Error::Unrecorded);
            }
        }
        task.0.shutdown().await;
        Err(Error::Unrecorded)
    }

    pub(super) fn handler(&self, name: &str) -> Option<&Handler> {
        self.handlers.iter().find(|handler| *handler.name == *name)
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            tracing::warn!("the scheduler was dropped without a shutdown, and runs nothing more");
        }
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scheduler").field(&self.handlers).finish()
    }
}

pub(super) async fn bounded<T>(
    step: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, Error> {
    let answer = timeout(TIMEOUT, step).await;
    Ok(answer.unwrap_or(Err(StoreError::TimedOut(TIMEOUT)))?)
}

pub(super) fn check_name(name: &str) -> Result<Arc<str>, Error> {
    if (1..=LONGEST_NAME).contains(&name.len()) && !name.contains('\0') {
        return Ok(name.into());
    }
    Err(Error::Invalid(format!(
        "a key or a handler's name has 1 to {LONGEST_NAME} bytes, and no NUL"
    )))
}

fn encode(payload: &impl Serialize) -> Result<Arc<str>, Error> {
    let fault = match serde_json::to_string(payload) {
        Ok(json) if json.len() <= LONGEST_PAYLOAD => return Ok(json.into()),
        Ok(json) => format!("{} bytes, over {LONGEST_PAYLOAD}; pass an id", json.len()),
        Err(cause) => format!("no JSON form: {cause}"),
    };
    Err(Error::Invalid(format!("the payload has {fault}")))
}
