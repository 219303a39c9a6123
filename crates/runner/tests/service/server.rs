//! A store that behaves as a server may: it is slow, it keeps JSON, and others use it meanwhile.

use std::future::pending;
use std::sync::MutexGuard;

use futures_util::future::BoxFuture;
use timewindow_runner::store::Error;
use timewindow_runner::store::backend::async_trait;
use timewindow_runner::store::schedules::{
    Document, Exchange, Fence, Put, Reply, ScheduleStore, Stored, Then, Verdict,
};
use tokio::time::{Instant, sleep};

use super::*;

/// It is for one schedule at a time.
#[derive(Clone)]
pub(crate) struct Server {
    store: MemoryStore,
    clock: TestClock,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    /// How long an exchange takes, by tokio's clock.
    pub(crate) latency: Duration,
    pub(crate) hangs: bool,
    /// How many of the next writes find their row locked.
    pub(crate) locked: usize,
    /// Whether a handler has committed its ticket since the record was written.
    pub(crate) committed: bool,
    /// Whether the next control is made twice, as after a lost answer.
    pub(crate) repeats: bool,
    /// What happens just before the next control, read of history, or start of a run.
    pub(crate) meanwhile: Option<BoxFuture<'static, ()>>,
    pub(crate) exchanges: Vec<(Instant, Exchange)>,
}

impl Server {
    pub(crate) fn new(world: &World) -> Self {
        Self {
            store: world.store.clone(),
            clock: world.clock.clone(),
            state: Arc::default(),
        }
    }

    pub(crate) fn builder(&self) -> Builder {
        Scheduler::builder(self.clone()).clock(&self.clock)
    }

    /// A replica that runs `handler` at 09:00 each day.
    pub(crate) async fn daily(&self, handler: Handler) -> Scheduler {
        let handler = handler.schedule(cron("0 9 * * *"));
        self.builder().handler(handler).start().await.unwrap()
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    async fn let_others_in(&self) {
        let meanwhile = self.state().meanwhile.take();
        futures_util::future::OptionFuture::from(meanwhile).await;
    }
}

pub(crate) fn starts_a_run(exchange: &Exchange) -> bool {
    exchange.writes.iter().any(|write| write.then == Then::Hold)
}

#[async_trait]
impl ScheduleStore for Server {
    async fn put(&self, schedules: Vec<Put>) -> Result<(), Error> {
        self.store.put(schedules).await
    }

    async fn remove(&self, key: &str) -> Result<bool, Error> {
        self.store.remove(key).await
    }

    async fn list(&self, from: &str, limit: usize) -> Result<Vec<Stored>, Error> {
        self.store.list(from, limit).await
    }

    async fn control(&self, key: &str, version: i64, controls: Document) -> Result<bool, Error> {
        self.let_others_in().await;
        if std::mem::take(&mut self.state().repeats) {
            self.store.control(key, version, controls.clone()).await?;
        }
        self.store.control(key, version, controls).await
    }

    async fn history(&self, key: &str, limit: usize) -> Result<Vec<Document>, Error> {
        self.let_others_in().await;
        self.store.history(key, limit).await
    }

    async fn exchange(&self, exchange: &Exchange) -> Result<Reply, Error> {
        let (latency, hangs) = {
            let mut state = self.state();
            state.exchanges.push((Instant::now(), exchange.clone()));
            (state.latency, state.hangs)
        };
        if hangs {
            return pending().await;
        } else if starts_a_run(exchange) {
            self.let_others_in().await;
        }
        sleep(latency).await;

        let (mut exchange, mut refusals) = (exchange.clone(), Vec::new());
        exchange.writes.retain_mut(|write| {
            let mut state = self.state();
            if state.locked != 0 {
                state.locked -= 1;
                refusals.push(Verdict::Busy);
            } else if write.completed.take() == Some(!state.committed) {
                refusals.push(Verdict::Contradicted);
            } else if let Some(record) = &mut write.record {
                (*record, state.committed) = (Document::from_json(record.json()), false);
            }
            refusals.is_empty()
        });
        let mut reply = self.store.exchange(&exchange).await?;
        reply.verdicts.extend(refusals);
        for claimed in &mut reply.claimed {
            claimed.completed = self.state().committed;
        }
        Ok(reply)
    }

    fn ticket(&self, key: &str, _: Fence) -> Option<String> {
        Some(format!("for {key}"))
    }
}
