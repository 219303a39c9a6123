//! Changing and steering schedules at run time, from a replica that has no handlers.

use timewindow_runner::Outcome::{Ok as Done, Paused};
use timewindow_runner::service::Error;
use timewindow_runner::{CatchUp, Window};

use super::*;

/// An hourly job, the replica that runs it, and one that does not.
async fn hourly(world: &World, handler: Handler) -> (Scheduler, Scheduler) {
    let worker = world.start(handler.schedule(cron("0 * * * *"))).await;
    (worker, world.builder().start().await.unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_owes_nothing_from_before_it_and_a_removed_schedule_is_gone() {
    let world = World::new();
    let (_worker, admin) = hourly(&world, world.quick()).await;
    assert_eq!(world.until(at("09:20")).await, [at("09:00")]);
    admin
        .set("job", "job", &cron("10,40 * * * *"), &())
        .await
        .unwrap();
    assert_eq!(world.until(at("10:20")).await, [at("09:40"), at("10:10")]);
    assert_eq!(outcomes(&admin, "job").await, [Done; 3]);
    assert_eq!(admin.remove("job").await, Ok(true));
    assert_eq!(world.until(at("12:00")).await, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn paused_firings_are_recorded_and_a_backfill_runs_just_those() {
    let world = World::new();
    let (_worker, admin) = hourly(&world, world.quick()).await;
    world.until(at("09:30")).await;
    admin.pause("job").await.unwrap();
    assert_eq!(world.until(at("11:30")).await, []);
    assert_eq!(
        admin.status("job").await.unwrap().job.health,
        Health::Paused
    );
    admin.resume("job").await.unwrap();
    assert_eq!(world.until(at("12:30")).await, [at("12:00")]);
    assert_eq!(outcomes(&admin, "job").await, [Done, Paused, Done]);

    let window = Window::new(at("07:00"), at("23:00"));
    for slots in [&["08:00", "10:00", "11:00"][..], &[]] {
        admin.backfill("job", window).await.unwrap();
        assert_eq!(
            world.settle().await,
            Vec::from_iter(slots.iter().map(|slot| at(slot)))
        );
    }
    admin.rerun("job", window).await.unwrap();
    assert_eq!(world.settle().await.len(), 5);
    assert_eq!(world.until(at("13:00")).await, [at("13:00")]);
}

#[tokio::test]
async fn a_backfill_stops_at_a_failure_and_is_refused_where_history_is_gone() {
    let world = World::new();
    let handler = world.handler(Duration::ZERO, 1).schedule(cron("0 * * * *"));
    let scheduler = world
        .builder()
        .handler(handler)
        .history(DAY)
        .start()
        .await
        .unwrap();
    let window = Window::new(at("06:00"), at("08:00"));
    for runs in [1, 2, 0] {
        scheduler.backfill("job", window).await.unwrap();
        assert_eq!(world.settle().await.len(), runs);
    }
    world.until(at("08T00:00")).await;
    let refused = scheduler.backfill("job", window).await;
    let Err(Error::Forgotten { since, .. }) = refused else {
        panic!("{refused:?}");
    };
    scheduler
        .backfill("job", Window::new(since, Timestamp::MAX))
        .await
        .unwrap();
    assert_eq!(world.settle().await, []);
}

#[tokio::test]
async fn a_run_on_demand_waits_for_the_run_under_way_and_for_a_pause() {
    let world = World::new();
    let (_worker, admin) = hourly(&world, world.handler(MINUTE * 2, 0)).await;
    world.until(at("09:01")).await;
    admin.run_now("job").await.unwrap();
    assert_eq!(admin.run_now("job").await, Err(Error::Busy("job".into())));
    assert_eq!(world.until(at("09:02") - NANOSECOND).await, []);
    assert_eq!(world.until(at("09:10")).await, [at("09:01")]);

    admin.pause("job").await.unwrap();
    admin.run_now("job").await.unwrap();
    assert_eq!(world.until(at("09:20")).await, []);
    admin.resume("job").await.unwrap();
    assert_eq!(world.until(at("10:00")).await, [at("09:10"), at("10:00")]);
}

#[tokio::test]
async fn a_clock_that_was_far_ahead_does_not_silence_a_schedule() {
    let world = World::new();
    let _both = hourly(&world, world.quick()).await;
    world.clock.jump_to(at("25T08:30")).await;
    world.clock.jump_to(at("08:40")).await;
    world.settle().await;
    assert_eq!(world.until(at("10:00")).await, [at("09:00"), at("10:00")]);
}

#[tokio::test]
async fn firings_that_were_owed_at_an_edit_are_still_run() {
    let cases: [(_, &[&str]); 2] = [
        (CatchUp::Each, &["09:00", "10:00", "10:40", "11:40"]),
        (CatchUp::Once, &["10:00", "11:40"]),
    ];
    for (catch_up, slots) in cases {
        let world = World::new();
        let admin = world.builder().start().await.unwrap();
        for (schedule, until) in [("0 * * * *", "10:20"), ("40 * * * *", "11:50")] {
            admin.set("job", "job", &cron(schedule), &()).await.unwrap();
            world.until(at(until)).await;
        }
        assert_eq!(admin.status("job").await.unwrap().job.owed, 2);
        let _worker = world.start(world.quick().catch_up(catch_up)).await;
        let slots = Vec::from_iter(slots.iter().map(|slot| at(slot)));
        assert_eq!(world.settle().await, slots);
        assert_eq!(outcomes(&admin, "job").await, vec![Done; slots.len()]);
    }
}

#[tokio::test]
async fn an_edit_cuts_short_neither_a_run_nor_its_backoff_nor_its_jitter() {
    for (failures, jitter) in [(1, Duration::ZERO), (0, HOUR)] {
        let world = World::new();
        let handler = world.handler(MINUTE, failures).jitter(jitter);
        let (_worker, admin) = hourly(&world, handler.backoff(MINUTE * 5)).await;
        let mut calls = world.until(at("09:00")).await;
        let edit = cron("0 12 * * *");
        admin.set("job", "job", &edit, &()).await.unwrap();
        assert_eq!(world.until(at("09:00:01")).await, []);
        calls.extend(world.until(at("13:30")).await);
        assert_eq!(calls.pop(), Some(at("12:00")));
        assert_eq!(calls, vec![at("09:00"); failures + 1]);
    }
}

#[tokio::test]
async fn jitter_and_a_long_run_are_no_delay_to_a_replica_that_lacks_the_handler() {
    for (length, jitter) in [(MINUTE * 3, Duration::ZERO), (Duration::ZERO, HOUR)] {
        let world = World::new();
        let handler = world.handler(length, 0).timeout(MINUTE * 4).jitter(jitter);
        let (worker, admin) = hourly(&world, handler).await;
        let is_red = async || admin.status("job").await.unwrap().job.health.is_red();
        world.until(at("09:02")).await;
        assert_eq!(admin.status("job").await.unwrap().job.owed, 1);
        assert!(!is_red().await);

        drop(worker);
        world.until(at("09:06") + jitter).await;
        assert!(is_red().await);
    }
}

#[tokio::test]
async fn a_backfill_that_is_withdrawn_stops_and_leaves_the_next_one_whole() {
    let world = World::new();
    let (_worker, admin) = hourly(&world, world.handler(MINUTE, 0)).await;
    let window = Window::new(at("02:00"), at("08:00"));
    admin.backfill("job", window).await.unwrap();
    assert_eq!(world.until(at("08:31")).await, [at("03:00"), at("04:00")]);
    admin.withdraw("job").await.unwrap();
    assert_eq!(world.until(at("08:40")).await, []);

    let earlier = Window::new(at("01:00"), at("05:00"));
    admin.backfill("job", earlier).await.unwrap();
    assert_eq!(world.until(at("08:50")).await, [at("02:00"), at("05:00")]);
}

#[tokio::test]
async fn a_backfill_finds_the_one_gap_in_a_long_history_and_stores_little() {
    use timewindow_runner::store::schedules::ScheduleStore;

    let world = World::new();
    let (_worker, admin) = hourly(&world, world.quick()).await;
    world.until(at("10:30")).await;
    admin.pause("job").await.unwrap();
    world.until(at("11:30")).await;
    admin.resume("job").await.unwrap();
    // A run that starts late leaves time without a slot before the next one's window.
    for _ in 0..200 {
        world.clock.jump_to(world.clock.now() + HOUR).await;
    }
    world.settle().await;
    let window = Window::new(at("08:00"), Timestamp::MAX);
    admin.backfill("job", window).await.unwrap();
    assert_eq!(world.settle().await, [at("11:00")]);
    let controls = world.store.list("job", 1).await.unwrap().remove(0).controls;
    assert!(controls.unwrap().json().len() < 1000);
}

#[tokio::test]
async fn a_clock_that_was_far_behind_repeats_no_slot_once_it_is_right() {
    let world = World::new();
    let (_worker, admin) = hourly(&world, world.quick().catch_up(CatchUp::Each)).await;
    for (now, next) in [("10:30", "11:00"), ("12:30", "13:00")] {
        world.until(at(now)).await;
        for time in ["01T10:30", now] {
            world.clock.jump_to(at(time)).await;
        }
        assert_eq!(world.until(at(next)).await, [at(next)]);
        assert_eq!(health(&admin).await, Health::Lost);
    }
}

#[tokio::test]
async fn a_dismissal_does_not_cover_the_run_under_way() {
    let world = World::new();
    let (_worker, admin) = hourly(&world, world.handler(MINUTE, 2).attempts(1)).await;
    world.until(at("10:00:30")).await;
    admin.dismiss("job").await.unwrap();
    world.until(at("10:30")).await;
    let job = admin.status("job").await.unwrap().job;
    assert!(job.health.is_red() && job.lost_slot == Some(at("10:00")));
    admin.dismiss("job").await.unwrap();
    assert_eq!(health(&admin).await, Health::Ok);
}

#[tokio::test]
async fn a_backfill_runs_what_was_paused_behind_a_firing_that_is_still_owed() {
    let world = World::new();
    let handler = world.handler(Duration::ZERO, 1).catch_up(CatchUp::Each);
    let (_worker, admin) = hourly(&world, handler).await;
    world.until(at("09:00")).await;
    admin.pause("job").await.unwrap();
    world.until(at("11:30")).await;
    admin.resume("job").await.unwrap();
    let window = Window::new(at("08:00"), Timestamp::MAX);
    admin.backfill("job", window).await.unwrap();
    let mut calls = world.until(at("12:00")).await;
    calls.sort();
    assert_eq!(calls, ["09:00", "10:00", "11:00", "12:00"].map(at));
}

#[tokio::test]
async fn a_backfill_right_after_a_start_runs_what_has_expired() {
    let world = World::new();
    let handler = world.quick().schedule(cron("0 9 * * *"));
    drop(world.start(handler.clone()).await);
    world.until(at("07T12:00")).await;
    let scheduler = world.start(handler).await;
    let window = Window::new(at("08:00"), Timestamp::MAX);
    scheduler.backfill("job", window).await.unwrap();
    let mut calls = world.settle().await;
    calls.sort();
    assert_eq!(calls, ["09:00", "06T09:00", "07T09:00"].map(at));
}

#[tokio::test]
async fn a_backfill_leaves_a_run_that_has_outlasted_its_cap() {
    let world = World::new();
    let (worker, _admin) = hourly(&world, world.handler(MINUTE * 9, 0).cap(MINUTE)).await;
    world.until(at("09:05")).await;
    let window = Window::new(at("08:00"), Timestamp::MAX);
    worker.backfill("job", window).await.unwrap();
    assert_eq!(world.until(at("09:30")).await, []);
}

#[tokio::test]
async fn a_backfill_that_a_kill_has_stopped_is_red_until_it_is_made_or_withdrawn() {
    for withdraws in [false, true] {
        let world = World::new();
        let (worker, admin) = hourly(&world, world.handler(MINUTE, 0)).await;
        let window = Window::new(at("05:00"), at("08:00"));
        admin.backfill("job", window).await.unwrap();
        world.until(at("08:31:30")).await;
        drop(worker);
        let _successor = world.start(world.quick()).await;
        world.until(at("09:30")).await;
        assert_eq!(health(&admin).await, Health::Failing);
        if withdraws {
            admin.withdraw("job").await.unwrap();
        } else {
            admin.backfill("job", window).await.unwrap();
            assert_eq!(world.settle().await, [at("07:00"), at("08:00")]);
        }
        assert_eq!(health(&admin).await, Health::Ok);
    }
}

#[tokio::test]
async fn a_backfill_does_not_wait_for_a_replica_whose_clock_is_a_little_behind() {
    let world = World::new();
    let (worker, admin) = hourly(&world, world.quick()).await;
    admin.pause("job").await.unwrap();
    world.until(at("09:30")).await;
    drop(worker);
    world.until(at("09:30:30")).await;
    admin.resume("job").await.unwrap();
    let window = Window::new(at("08:00"), Timestamp::MAX);
    admin.backfill("job", window).await.unwrap();
    world.clock.jump_to(at("09:30:10")).await;
    let _worker = world.start(world.quick()).await;
    assert_eq!(world.settle().await, [at("09:00")]);
}
