//! The scheduler of a service, on a test's clock and the memory store.

#![cfg(test)]

mod edits;
mod exchanges;
mod handlers;
mod logs;
mod operating;
mod outage;
mod policy;
mod replicas;
mod requests;
mod server;
mod transactions;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use timewindow_runner::service::Builder;
use timewindow_runner::{
    BoxError, Context, Handler, Health, MemoryStore, Outcome, Schedule, Scheduler, TestClock,
    Timestamp,
};

const NANOSECOND: Duration = Duration::from_nanos(1);
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

/// `10:05` is on 5 June 2026; `07T10:05` is on another day of that month.
fn at(time: &str) -> Timestamp {
    let day = if time.contains('T') { "" } else { "05T" };
    format!("2026-06-{day}{time}Z").parse().unwrap()
}

fn cron(text: &str) -> Schedule {
    text.parse().unwrap()
}

/// A store, a clock that reads 08:30, and the slots that handlers were called for.
struct World {
    store: MemoryStore,
    clock: TestClock,
    calls: Arc<Mutex<Vec<Timestamp>>>,
}

impl World {
    fn new() -> Self {
        logs::listen();
        Self {
            store: MemoryStore::new(),
            clock: TestClock::new(at("08:30")),
            calls: Arc::default(),
        }
    }

    /// The handler `job`, which takes `length`, and fails the first `failures` calls.
    fn handler(&self, length: Duration, failures: usize) -> Handler {
        let (calls, count) = (Arc::clone(&self.calls), Arc::new(Mutex::new(0)));
        Handler::new("job", move |run: Context| {
            calls.lock().unwrap().push(run.slot());
            let mut count = count.lock().unwrap();
            *count += 1;
            let fails = *count <= failures;
            async move {
                run.sleep(length).await?;
                if fails {
                    Err(BoxError::from("no"))
                } else {
                    Ok(())
                }
            }
        })
    }

    fn quick(&self) -> Handler {
        self.handler(Duration::ZERO, 0)
    }

    fn builder(&self) -> Builder {
        Scheduler::builder(self.store.clone()).clock(&self.clock)
    }

    async fn start(&self, handler: Handler) -> Scheduler {
        self.builder().handler(handler).start().await.unwrap()
    }

    /// Advances to `time`, and returns the calls since the last look.
    async fn until(&self, time: Timestamp) -> Vec<Timestamp> {
        let length = self.clock.now().duration_until(time);
        self.clock.advance(length.try_into().unwrap()).await;
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    async fn settle(&self) -> Vec<Timestamp> {
        self.until(self.clock.now()).await
    }
}

/// Oldest first.
async fn outcomes(scheduler: &Scheduler, key: &str) -> Vec<Outcome> {
    let history = scheduler.history(key, usize::MAX).await.unwrap();
    history.iter().rev().map(|run| run.outcome).collect()
}

async fn health(scheduler: &Scheduler) -> Health {
    scheduler.status("job").await.unwrap().job.health
}
