//! Sharing the work, dying, and shutting down.

use timewindow_runner::Outcome::{Interrupted, Ok as Done, Running};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn all_replicas_work_and_each_slot_is_run_once() {
    let world = World::new();
    let mut replicas = Vec::new();
    for _ in 0..3 {
        replicas.push(
            world
                .start(world.handler(SECOND * 15, 0).concurrency(10))
                .await,
        );
    }
    let schedules = (0..30).map(|key| (key.to_string(), cron("0 * * * *"), ()));
    replicas[0].set_all("job", schedules).await.unwrap();
    assert_eq!(world.until(at("09:00")).await.len(), 30);
    assert_eq!(world.until(at("10:30")).await, [at("10:00"); 30]);
}

#[tokio::test]
async fn a_dead_replicas_run_is_taken_over_within_the_term_and_a_live_ones_is_not() {
    let world = World::new();
    let daily = |handler: Handler| {
        handler
            .attempts(2)
            .backoff(SECOND)
            .schedule(cron("0 9 * * *"))
    };
    let first = world.start(daily(world.handler(HOUR, 0))).await;
    assert_eq!(world.until(at("09:00")).await, [at("09:00")]);
    let second = world.start(daily(world.quick())).await;
    assert_eq!(world.until(at("09:01")).await, []);

    drop(first);
    assert_eq!(world.until(at("09:01:08")).await, []);
    assert_eq!(world.until(at("09:01:10")).await, [at("09:00")]);
    assert_eq!(outcomes(&second, "job").await, [Interrupted, Done]);
}

#[tokio::test]
async fn a_replica_that_was_frozen_past_its_term_cancels_its_runs() {
    let world = World::new();
    let scheduler = world
        .start(world.handler(MINUTE, 0).schedule(cron("0 9 * * *")))
        .await;
    world.until(at("09:00")).await;
    world.clock.jump_to(at("09:00:06")).await;
    assert_eq!(outcomes(&scheduler, "job").await, [Running]);
    world.clock.jump_to(at("09:00:13")).await;
    assert_eq!(outcomes(&scheduler, "job").await, [Interrupted]);
    assert_eq!(scheduler.status("job").await.unwrap().job.lost, 1);
}

#[tokio::test]
async fn a_replica_leaves_alone_what_it_has_no_handler_for() {
    let world = World::new();
    let other = Handler::new("other", async |_: Context| Err("it is not mine"));
    let old = world.start(other).await;
    old.set("new", "job", &cron("0 9 * * *"), &())
        .await
        .unwrap();
    world.until(at("10:00")).await;
    assert!(old.status("new").await.unwrap().job.health.is_red());
    let _new = world.start(world.quick()).await;
    assert_eq!(world.settle().await, [at("09:00")]);
    assert_eq!(outcomes(&old, "new").await, [Done]);
}

#[tokio::test]
async fn a_shutdown_drains_until_its_deadline_and_hands_back_the_rest() {
    for (deadline, outcome) in [(HOUR, Done), (Duration::ZERO, Interrupted)] {
        let world = World::new();
        let first = world.start(world.handler(SECOND, 0).concurrency(1)).await;
        let both = ["a", "b"].map(|key| (key, cron("0 9 * * *"), ()));
        first.set_all("job", both).await.unwrap();
        world.until(at("09:00")).await;
        let time = async {
            if outcome == Done {
                world.clock.advance(SECOND).await;
            }
        };
        assert_eq!(first.fault(), None);
        assert_eq!(tokio::join!(first.shutdown(deadline), time).0, Ok(()));
        assert_eq!(
            first.fault(),
            Some(timewindow_runner::service::Error::Stopped)
        );
        assert_eq!(outcomes(&first, "a").await, [outcome]);
        assert_eq!(outcomes(&first, "b").await, []);

        let second = world.start(world.quick()).await;
        assert_eq!(world.settle().await, [at("09:00")]);
        assert_eq!(outcomes(&second, "b").await, [Done]);
    }
}

/// An observer runs between one exchange and the next, so it can stop a replica that has claimed.
#[tokio::test]
async fn a_start_that_a_shutdown_overtakes_uses_no_attempt() {
    use futures_util::FutureExt;

    let (world, handle) = (World::new(), Arc::new(Mutex::new(None::<Scheduler>)));
    let stopping = Arc::clone(&handle);
    let builder = world.builder().handler(world.quick().concurrency(1));
    let builder = builder.observer(move |event| {
        if let timewindow_runner::Event::Recorded { .. } = event
            && let Some(scheduler) = stopping.lock().unwrap().take()
        {
            assert!(scheduler.shutdown(HOUR).now_or_never().is_none());
        }
    });
    let first = builder.start().await.unwrap();
    *handle.lock().unwrap() = Some(first.clone());
    let both = ["a", "b"].map(|key| (key, cron("0 9 * * *"), ()));
    first.set_all("job", both).await.unwrap();
    assert_eq!(world.until(at("09:00")).await.len(), 1);

    let second = world.start(world.quick()).await;
    assert_eq!(world.settle().await.len(), 1);
    assert_eq!(outcomes(&second, "b").await, [Done]);
}

#[test]
fn every_call_can_be_spawned() {
    fn spawns(_: impl Future + Send) {}
    let _ = |scheduler: Scheduler, world: World, window| {
        spawns(world.builder().start());
        spawns(world.clock.advance(HOUR));
        spawns(scheduler.set("a", "b", &cron("@daily"), &()));
        spawns(async { (scheduler.run_now("a").await, scheduler.pause("a").await) });
        spawns(async {
            (
                scheduler.backfill("a", window).await,
                scheduler.rerun("a", window).await,
            )
        });
        spawns(async { (scheduler.dismiss("a").await, scheduler.list(None, 1).await) });
        spawns(scheduler.shutdown(HOUR));
    };
}

#[tokio::test]
async fn a_payload_that_does_not_fit_waits_for_a_replica_that_it_fits() {
    let world = World::new();
    let numeric = || Handler::new("job", async |_: Context<u8>| Err("it is not a number"));
    let old = world.start(numeric()).await;
    let (admin, daily) = (world.builder().start().await.unwrap(), cron("0 9 * * *"));
    old.set("a", "job", &daily, &7).await.unwrap();
    assert!(old.set("a", "job", &daily, &()).await.is_err());
    admin.set("a", "job", &daily, &()).await.unwrap();
    world.until(at("09:00")).await;
    assert_eq!(outcomes(&old, "a").await, []);
    let job = old.status("a").await.unwrap().job;
    assert!(job.health.is_red() && job.last_error.is_some());

    old.shutdown(HOUR).await.unwrap();
    let _new = world.start(world.quick()).await;
    assert_eq!(world.until(at("09:01")).await, [at("09:00")]);

    let never_fits = world.builder().handler(numeric().schedule(cron("@daily")));
    assert!(never_fits.start().await.is_err());
}

#[tokio::test]
async fn what_a_run_has_spawned_is_cancelled_when_its_scheduler_is_dropped() {
    let (world, (tell, mut told)) = (World::new(), tokio::sync::mpsc::unbounded_channel());
    let handler = Handler::new("job", move |run: Context| {
        tell.send(run.cancellation().clone()).unwrap();
        async move { run.sleep(HOUR).await }
    });
    let scheduler = world.start(handler.schedule(cron("0 9 * * *"))).await;
    world.until(at("09:00")).await;
    let token = told.recv().await.unwrap();
    assert!(!token.is_cancelled());
    drop(scheduler);
    assert!(told.recv().await.is_none());
    assert!(token.is_cancelled());
}

#[tokio::test]
async fn declaring_a_schedule_again_keeps_its_pause_and_what_it_owes() {
    let world = World::new();
    let start = || world.start(world.quick().schedule(cron("0 * * * *")));
    start().await.shutdown(HOUR).await.unwrap();
    world.until(at("09:30")).await;
    let second = start().await;
    assert_eq!(world.settle().await, [at("09:00")]);
    second.pause("job").await.unwrap();
    let _third = start().await;
    assert_eq!(world.until(at("11:00")).await, []);
}
