//! A store that is out of reach for longer than the term.

use futures_util::FutureExt;
use timewindow_runner::store::Error;
use timewindow_runner::store::backend::async_trait;
use timewindow_runner::store::schedules::{Document, Exchange, Put, Reply, ScheduleStore, Stored};
use tokio::sync::watch;

use super::*;

/// One replica's way to the store.
#[derive(Clone)]
struct Link {
    store: MemoryStore,
    is_cut: watch::Sender<bool>,
    exchanges: watch::Sender<()>,
}

impl Link {
    async fn start(world: &World) -> (Self, Scheduler) {
        let link = Self {
            store: world.store.clone(),
            is_cut: watch::Sender::default(),
            exchanges: watch::Sender::default(),
        };
        let handler = world.handler(SECOND, 0).schedule(cron("0 9 * * *"));
        let builder = Scheduler::builder(link.clone()).clock(&world.clock);
        (link, builder.handler(handler).start().await.unwrap())
    }

    async fn next_exchange(&self) {
        self.exchanges.subscribe().changed().await.unwrap();
    }
}

#[async_trait]
impl ScheduleStore for Link {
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
        self.store.control(key, version, controls).await
    }

    async fn history(&self, key: &str, limit: usize) -> Result<Vec<Document>, Error> {
        self.store.history(key, limit).await
    }

    async fn exchange(&self, exchange: &Exchange) -> Result<Reply, Error> {
        self.exchanges.send_replace(());
        if *self.is_cut.borrow() {
            return Err(Error::TimedOut(SECOND));
        }
        self.store.exchange(exchange).await
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_replica_back_from_an_outage_lets_the_others_record_their_runs() {
    let world = World::new();
    let (late, _worker) = Link::start(&world).await;
    assert_eq!(world.until(at("09:00")).await, [at("09:00")]);
    let (early, other) = Link::start(&world).await;
    world.settle().await;

    for link in [&late, &early] {
        link.is_cut.send_replace(true);
    }
    // That makes the idle replica look.
    let idle = cron("@yearly");
    other.set("idle", "job", &idle, &()).await.unwrap();
    for time in ["09:00:02", "09:00:30"] {
        // Nothing settles while the store is away.
        world.clock.jump_to(at(time)).now_or_never();
        for link in [&late, &early, &late, &early] {
            link.next_exchange().await;
        }
    }
    assert!(other.fault().is_some());
    for link in [&early, &late] {
        link.is_cut.send_replace(false);
        link.next_exchange().await;
    }
    assert_eq!(world.until(at("06T09:00")).await, [at("06T09:00")]);
    let outcomes = outcomes(&other, "job").await;
    assert_eq!(outcomes, [Outcome::Ok, Outcome::Running]);
    assert_eq!(other.fault(), None);
}
