//! What a handler is given, and what its policy does.

use std::collections::BTreeSet;

use timewindow_runner::Outcome::{Expired, Failed, Ok as Done, TimedOut};
use timewindow_runner::service::Error;
use timewindow_runner::{CatchUp, Event, Health, Window};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_run_gets_its_slot_window_attempt_key_and_payload() {
    let (world, (tell, mut told)) = (World::new(), tokio::sync::mpsc::unbounded_channel());
    let handler = Handler::new("job", move |run: Context<(u8, String)>| {
        let facts = (
            run.window(),
            run.attempt(),
            run.idempotency_key(),
            run.payload.clone(),
        );
        tell.send(facts).unwrap();
        async move {
            if run.attempt() == 1 {
                Err("no")
            } else {
                Ok(())
            }
        }
    });
    let scheduler = world.start(handler.attempts(2)).await;
    let (schedule, payload) = (
        cron("CRON_TZ=Europe/Berlin 0 11 * * *"),
        (7, "x".to_owned()),
    );
    scheduler
        .set("t", "job", &schedule, &payload)
        .await
        .unwrap();

    world.until(at("09:00") - NANOSECOND).await;
    assert!(told.is_empty());
    world.until(at("06T10:00")).await;
    for (since, slot) in [("04T09:00", "09:00"), ("09:00", "06T09:00")] {
        for attempt in [1, 2] {
            let (window, key) = (Window::new(at(since), at(slot)), format!("t@{}", at(slot)));
            assert_eq!(told.try_recv(), Ok((window, attempt, key, payload.clone())));
        }
    }
    assert!(told.is_empty());
}

#[tokio::test]
async fn a_run_that_makes_up_for_lost_or_expired_firings_has_them_in_its_window() {
    for (catch_up, since) in [(CatchUp::Once, "09:00"), (CatchUp::Each, "06T09:00")] {
        let (world, (tell, windows)) = (World::new(), tokio::sync::watch::channel(None));
        let handler = Handler::new("job", move |run: Context| {
            tell.send_replace(Some(run.window()));
            std::future::ready((run.slot() != at("06T09:00")).then_some(()).ok_or("no"))
        });
        let handler = handler.catch_up(catch_up).schedule(cron("0 9 * * *"));
        let _scheduler = world.start(handler).await;
        world.until(at("07T09:00")).await;
        let window = Window::new(at(since), at("07T09:00"));
        assert_eq!(*windows.borrow(), Some(window));

        world.clock.jump_to(at("20T10:00")).await;
        let since = if catch_up == CatchUp::Once {
            "07T09:00"
        } else {
            "19T09:00"
        };
        let window = Window::new(at(since), at("20T09:00"));
        assert_eq!(*windows.borrow(), Some(window));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn attempts_back_off_and_a_lost_slot_is_red_until_it_is_retried() {
    let world = World::new();
    let handler = world.handler(Duration::ZERO, 3).attempts(3).backoff(MINUTE);
    let scheduler = world.start(handler.schedule(cron("0 9 * * *"))).await;
    for time in ["09:00", "09:01", "09:03"] {
        assert_eq!(world.until(at(time) - NANOSECOND).await, []);
        assert_eq!(world.until(at(time)).await, [at("09:00")]);
    }
    assert_eq!(world.until(at("23:00")).await, []);
    let job = scheduler.status("job").await.unwrap().job;
    assert_eq!((job.health, job.lost), (Health::Failing, 1));

    scheduler.retry("job").await.unwrap();
    assert_eq!(world.settle().await, [at("09:00")]);
    assert_eq!(
        outcomes(&scheduler, "job").await,
        [Failed, Failed, Failed, Done]
    );
    let status = scheduler.status("job").await.unwrap();
    assert_eq!((status.job.health, status.has_request), (Health::Ok, false));
}

#[tokio::test]
async fn a_panic_is_a_failed_run_and_observers_hear_of_it() {
    let (world, heard) = (World::new(), Arc::new(Mutex::new(Vec::new())));
    let hear = Arc::clone(&heard);
    let panics = |_: Context| -> std::future::Ready<Result<(), BoxError>> { panic!("oh") };
    let builder = (world.builder().handler(Handler::new("job", panics)))
        .observer(|_| panic!("an observer's panic harms nobody"))
        .observer(move |event| {
            if let Event::Recorded { run, .. } = event {
                hear.lock().unwrap().push(run.outcome);
            }
        });
    let scheduler = builder.start().await.unwrap();
    scheduler
        .set("a", "job", &cron("0 9 * * *"), &())
        .await
        .unwrap();
    scheduler
        .set("b", "job", &cron("0 9 * * *"), &())
        .await
        .unwrap();
    world.until(at("06T09:00")).await;
    assert_eq!(*heard.lock().unwrap(), [Failed; 4]);

    scheduler.dismiss("a").await.unwrap();
    let all = scheduler.list(None, 9).await.unwrap();
    assert_eq!(Vec::from_iter(all.iter().map(|one| one.job.lost)), [0, 2]);
    assert_eq!(scheduler.list(Some("a"), 9).await.unwrap(), all[1..]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_is_cancelled_at_its_timeout_and_not_before() {
    for (length, outcome) in [(MINUTE - NANOSECOND, Done), (MINUTE + NANOSECOND, TimedOut)] {
        let world = World::new();
        let handler = world.handler(length, 0).timeout(MINUTE);
        let scheduler = world.start(handler.schedule(cron("0 9 * * *"))).await;
        world.until(at("09:01")).await;
        assert_eq!(outcomes(&scheduler, "job").await, [outcome]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_ignores_its_cancellation_is_dropped() {
    let world = World::new();
    let hangs = |_: Context| std::future::pending::<Result<(), BoxError>>();
    let handler = Handler::new("job", hangs).timeout(MINUTE);
    let scheduler = world.start(handler.schedule(cron("0 9 * * *"))).await;
    world.until(at("09:01:01") - NANOSECOND).await;
    assert_eq!(outcomes(&scheduler, "job").await, [Outcome::Running]);
    world.until(at("09:01:01")).await;
    assert_eq!(outcomes(&scheduler, "job").await, [TimedOut]);
}

#[tokio::test]
async fn after_a_long_outage_every_firing_is_run_unless_the_job_has_its_own_cap() {
    let each = |world: &World| world.quick().catch_up(CatchUp::Each);
    type Make<'a> = &'a dyn Fn(&World) -> Handler;
    let cases: [(Make<'_>, usize, Outcome); 3] = [
        (&each, 20, Done),
        (&|world| each(world).cap(DAY * 3), 3, Expired),
        (&World::quick, 1, Expired),
    ];
    for (handler, runs, first) in cases {
        let world = World::new();
        let scheduler = world
            .start(handler(&world).schedule(cron("0 9 * * *")))
            .await;
        world.clock.jump_to(at("25T08:00")).await;
        let slots = world.settle().await;
        assert_eq!((slots.len(), slots.last()), (runs, Some(&at("24T09:00"))));
        assert!(slots.is_sorted());
        assert_eq!(outcomes(&scheduler, "job").await[0], first);
        assert_eq!(
            scheduler.status("job").await.unwrap().job.health,
            Health::Ok
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_concurrency_limit_holds_and_no_schedule_overlaps_itself() {
    let world = World::new();
    let scheduler = world
        .start(world.handler(MINUTE * 3, 0).concurrency(2))
        .await;
    scheduler
        .set("a", "job", &cron("* * * * *"), &())
        .await
        .unwrap();
    assert_eq!(world.until(at("08:35")).await, [at("08:31"), at("08:34")]);
    scheduler.remove("a").await.unwrap();

    let five = ["b", "c", "d", "e", "f"].map(|key| (key, cron("0 9 * * *"), ()));
    scheduler.set_all("job", five).await.unwrap();
    for (time, started) in [("09:02", 2), ("09:05", 2), ("09:30", 1)] {
        assert_eq!(world.until(at(time)).await.len(), started);
    }
}

#[tokio::test]
async fn jitter_spreads_the_starts_and_leaves_the_slots() {
    let world = World::new();
    let scheduler = world.start(world.quick().jitter(DAY)).await;
    let keys = Vec::from_iter((0..20).map(|key| key.to_string()));
    let schedules = keys.iter().map(|key| (key, cron("0 * * * *"), ()));
    scheduler.set_all("job", schedules).await.unwrap();
    assert_eq!(world.until(at("10:00")).await, [at("09:00"); 20]);
    let mut starts = BTreeSet::new();
    for key in &keys {
        starts.insert(scheduler.history(key, 1).await.unwrap()[0].started_at);
    }
    assert_eq!(starts.len(), 20);
}

#[tokio::test]
async fn settings_and_input_past_a_limit_are_refused() {
    let world = World::new();
    for builder in [
        world
            .builder()
            .handler(world.quick())
            .handler(world.quick()),
        world.builder().handler(world.quick().concurrency(0)),
        world.builder().handler(world.quick().attempts(0)),
        world.builder().handler(world.quick().exactly_once()),
        world.builder().term(SECOND - NANOSECOND),
    ] {
        assert!(matches!(builder.start().await, Err(Error::Invalid(_))));
    }
    let scheduler = world.builder().term(SECOND).start().await.unwrap();
    for (key, payload, fits) in [
        (512, 65534, true),
        (513, 0, false),
        (0, 0, false),
        (1, 65535, false),
    ] {
        let (key, payload) = ("k".repeat(key), "p".repeat(payload));
        let set = scheduler.set(&key, "job", &cron("@daily"), &payload).await;
        assert_eq!(set.is_ok(), fits);
    }
    assert_eq!(scheduler.pause("k").await, Err(Error::NotFound("k".into())));
}

#[tokio::test]
async fn observers_hear_at_once_of_a_firing_that_expires() {
    let (world, (tell, mut told)) = (World::new(), tokio::sync::mpsc::unbounded_channel());
    let handler = world.quick().catch_up(CatchUp::None);
    let builder = world.builder().observer(move |event| {
        if let Event::Recorded { run, .. } = event {
            tell.send(run.outcome).unwrap();
        }
    });
    let builder = builder.handler(handler.schedule(cron("0 9 * * *")));
    let _scheduler = builder.start().await.unwrap();
    world.clock.jump_to(at("10:00")).await;
    assert_eq!(told.try_recv(), Ok(Expired));
}

#[tokio::test]
async fn a_deploy_that_lowers_the_jitter_drops_no_firing() {
    let world = World::new();
    let handler = world
        .quick()
        .catch_up(CatchUp::None)
        .schedule(cron("0 9 * * *"));
    let first = world.start(handler.clone().jitter(HOUR * 12)).await;
    assert_eq!(world.until(at("06T08:00")).await, [at("09:00")]);
    first.shutdown(SECOND).await.unwrap();
    let _second = world.start(handler).await;
    assert_eq!(world.until(at("07T08:00")).await, [at("06T09:00")]);
}
