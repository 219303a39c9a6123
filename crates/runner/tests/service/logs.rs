//! What is logged, and how loudly.

use std::cell::RefCell;
use std::sync::Once;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

use super::*;

thread_local! {
    static LEVELS: RefCell<Vec<Level>> = RefCell::default();
}

struct Levels;

impl<S: Subscriber> Layer<S> for Levels {
    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        LEVELS.with_borrow_mut(|levels| levels.push(*event.metadata().level()));
    }
}

/// Every test does this first, because `tracing` remembers for all threads that nobody listened.
pub(crate) fn listen() {
    static ONCE: Once = Once::new();
    let log = tracing_subscriber::registry().with(Levels);
    ONCE.call_once(|| tracing::subscriber::set_global_default(log).unwrap());
    LEVELS.take();
}

#[tokio::test]
async fn only_a_failure_a_refused_write_and_a_missing_shutdown_are_warnings() {
    for shuts_down in [true, false] {
        let world = World::new();
        let scheduler = world
            .start(world.handler(MINUTE, 1).schedule(cron("0 9 * * *")))
            .await;
        for (time, end) in [("10:00", Level::WARN), ("06T10:00", Level::DEBUG)] {
            world.until(at(time)).await;
            assert_eq!(LEVELS.take(), [Level::DEBUG, end]);
        }
        world.until(at("07T09:00")).await;
        scheduler.remove("job").await.unwrap();
        world.until(at("07T10:00")).await;
        assert_eq!(LEVELS.take(), [Level::DEBUG, Level::WARN]);

        if shuts_down {
            scheduler.shutdown(HOUR).await.unwrap();
        }
        drop(scheduler);
        assert_eq!(LEVELS.take().contains(&Level::WARN), !shuts_down);
    }
}
