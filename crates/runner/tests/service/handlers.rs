//! How a run's end is found, and worded.

use std::future::{pending, ready};

use futures_util::FutureExt;
use timewindow_runner::Outcome::{Interrupted, Ok as Done, TimedOut};
use tokio::time::sleep;

use super::*;

async fn at_nine(world: &World, handler: Handler) -> Scheduler {
    let scheduler = world.start(handler.schedule(cron("0 9 * * *"))).await;
    world.until(at("09:00")).await;
    scheduler
}

#[tokio::test(start_paused = true)]
async fn a_tests_clock_waits_for_a_handler_whose_sleep_is_over_or_was_dropped() {
    for (is_dropped, until) in [(true, "09:00"), (false, "09:00:00.5")] {
        let world = World::new();
        let handler = Handler::new("job", move |run: Context| async move {
            let mut nap = Some(Box::pin(run.sleep(SECOND / 2)));
            nap.as_mut().unwrap().now_or_never();
            nap.take_if(|_| is_dropped);
            sleep(SECOND).await;
            Ok::<_, BoxError>(())
        });
        let scheduler = at_nine(&world, handler).await;
        world.until(at(until)).await;
        assert_eq!(outcomes(&scheduler, "job").await, [Done]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_has_ended_is_not_cancelled_by_a_replica_that_notices_late() {
    let world = World::new();
    let clock = world.clock.clone();
    let handler = Handler::new("job", move |_: Context| {
        clock.jump_to(at("12:00")).now_or_never();
        ready(Ok::<_, BoxError>(()))
    });
    assert_eq!(
        outcomes(&at_nine(&world, handler).await, "job").await,
        [Done]
    );
}

#[tokio::test(start_paused = true)]
async fn a_timeout_holds_if_the_clock_jumps_past_it() {
    let world = World::new();
    let scheduler = at_nine(&world, world.handler(HOUR, 0).timeout(SECOND)).await;
    world.clock.jump_to(at("09:00:02")).await;
    assert_eq!(outcomes(&scheduler, "job").await, [TimedOut]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_drops_a_handler_that_ignores_it_and_records_that() {
    let world = World::new();
    let hangs = Handler::new("job", |_: Context| pending::<Result<(), BoxError>>());
    let scheduler = at_nine(&world, hangs).await;
    assert_eq!(scheduler.shutdown(SECOND).await, Ok(()));
    assert_eq!(outcomes(&scheduler, "job").await, [Interrupted]);
}

#[tokio::test(start_paused = true)]
async fn a_failures_reason_gives_each_of_its_causes_once() {
    #[derive(Debug, thiserror::Error)]
    #[error("{0}")]
    struct Cause(&'static str, #[source] Option<Box<Self>>);

    let world = World::new();
    let handler = Handler::new("job", |_: Context| {
        let texts = ["refused", "no mail: refused"].into_iter();
        let cause = texts.fold(None, |cause, text| Some(Box::new(Cause(text, cause))));
        ready(Err(Cause("no invoice", cause)))
    });
    let history = at_nine(&world, handler).await.history("job", 1).await;
    assert_eq!(
        history.unwrap()[0].reason.as_deref(),
        Some("no invoice: no mail: refused")
    );
}
