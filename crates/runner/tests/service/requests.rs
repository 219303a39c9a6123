//! Requests and pauses: in what order they are served, what is stored of them, and their races.

use timewindow_runner::service::Error;
use timewindow_runner::store::schedules::{ScheduleStore, Stored};
use timewindow_runner::{CatchUp, Window};

use super::server::Server;
use super::*;

/// A replica with no handlers, and an hourly schedule.
async fn admin(world: &World) -> Scheduler {
    let admin = world.builder().start().await.unwrap();
    admin
        .set("job", "job", &cron("@hourly"), &())
        .await
        .unwrap();
    admin
}

async fn stored(world: &World) -> Stored {
    world.store.list("job", 1).await.unwrap().remove(0)
}

#[tokio::test]
async fn a_backfill_and_the_schedule_take_turns() {
    let world = World::new();
    let (admin, window) = (admin(&world).await, Window::new(at("05:00"), at("08:00")));
    world.until(at("10:30")).await;
    admin.backfill("job", window).await.unwrap();
    let _worker = world.start(world.quick().catch_up(CatchUp::Each)).await;
    assert_eq!(
        world.settle().await,
        ["06:00", "09:00", "07:00", "10:00", "08:00"].map(at)
    );
}

#[tokio::test]
async fn one_retry_makes_every_lost_slot() {
    let world = World::new();
    let handler = world.handler(Duration::ZERO, 2).attempts(1);
    let (admin, _worker) = (
        admin(&world).await,
        world.start(handler.catch_up(CatchUp::Each)).await,
    );
    let lost = world.until(at("10:30")).await;
    admin.retry("job").await.unwrap();
    assert_eq!((lost.len(), world.settle().await), (2, lost));
}

#[tokio::test]
async fn a_run_on_demand_is_always_a_first_attempt_for_no_time() {
    let (world, (tell, told)) = (World::new(), tokio::sync::watch::channel(None));
    let handler = Handler::new("job", move |run: Context| {
        tell.send_replace(Some((run.attempt(), run.window())));
        std::future::ready(Err("no"))
    });
    let (admin, _worker) = (admin(&world).await, world.start(handler).await);
    for time in ["08:40", "08:50"].map(at) {
        world.until(time).await;
        admin.run_now("job").await.unwrap();
        world.settle().await;
        assert_eq!(*told.borrow(), Some((1, Window::new(time, time))));
    }
}

#[tokio::test]
async fn every_pause_counts_that_no_worker_has_seen() {
    let world = World::new();
    let admin = admin(&world).await;
    for (since, until) in [("08:40", "09:30"), ("10:30", "10:40")] {
        world.until(at(since)).await;
        admin.pause("job").await.unwrap();
        world.until(at(until)).await;
        admin.resume("job").await.unwrap();
    }
    let _worker = world.start(world.quick().catch_up(CatchUp::Each)).await;
    assert_eq!(world.settle().await, [at("10:00")]);
}

#[tokio::test]
async fn nothing_is_stored_of_notes_that_are_empty_or_of_runs_beside_a_backfill() {
    let world = World::new();
    let (admin, _worker) = (admin(&world).await, world.start(world.quick()).await);
    world.until(at("11:30")).await;
    assert!(
        !stored(&world)
            .await
            .record
            .unwrap()
            .json()
            .contains("notes")
    );
    let window = Window::new(at("10:00"), at("10:00"));
    admin.backfill("job", window).await.unwrap();
    assert!(
        stored(&world)
            .await
            .controls
            .unwrap()
            .json()
            .contains(r#""done":[]"#)
    );
}

#[tokio::test(start_paused = true)]
async fn a_request_is_made_once_whatever_comes_between_unless_that_is_another() {
    for (between, answer) in [
        ("its own repeat", Ok(())),
        ("a dismissal", Ok(())),
        ("a request", Err(Error::Busy("job".into()))),
    ] {
        let world = World::new();
        let (server, rival) = (Server::new(&world), admin(&world).await);
        let admin = server.builder().start().await.unwrap();
        server.state().repeats = between == "its own repeat";
        server.state().meanwhile = Some(Box::pin(async move {
            match between {
                "a dismissal" => rival.dismiss("job").await.unwrap(),
                "a request" => rival.retry("job").await.unwrap(),
                _ => {}
            }
        }));
        assert_eq!(admin.run_now("job").await, answer, "{between}");
        let _worker = world.start(world.quick()).await;
        assert_eq!(world.settle().await.len(), usize::from(answer.is_ok()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_ends_while_its_history_is_read_is_listed_once() {
    let world = World::new();
    let (server, clock) = (Server::new(&world), world.clock.clone());
    let scheduler = server.daily(world.handler(SECOND, 0)).await;
    world.until(at("09:00")).await;
    server.state().meanwhile = Some(Box::pin(async move { clock.advance(SECOND).await }));
    assert_eq!(outcomes(&scheduler, "job").await, [Outcome::Ok]);
}

#[tokio::test]
async fn a_schedule_that_cannot_be_read_still_has_its_name() {
    let world = World::new();
    let _admin = admin(&world).await;
    let numeric = Handler::new("job", async |_: Context<u8>| Err("no"));
    let job = world.start(numeric).await.status("job").await.unwrap().job;
    assert!(job.last_error.is_some() && job.name == "job");
}

#[tokio::test]
async fn a_request_that_no_replica_takes_up_turns_overdue() {
    let world = World::new();
    let admin = admin(&world).await;
    admin.run_now("job").await.unwrap();
    for (time, is_red) in [("08:31", false), ("08:31:01", true)] {
        world.until(at(time)).await;
        assert_eq!(health(&admin).await.is_red(), is_red);
    }
    admin.pause("job").await.unwrap();
    world.until(at("08:40")).await;
    assert_eq!(health(&admin).await, Health::Paused);
    admin.resume("job").await.unwrap();
    assert!(!health(&admin).await.is_red());

    let _worker = world.start(world.handler(MINUTE * 9, 0)).await;
    world.until(at("08:48")).await;
    assert!(!health(&admin).await.is_red());
}

/// The history does not yet show its slot as done, so the next backfill would repeat it.
#[tokio::test]
async fn a_withdrawn_request_is_not_over_until_its_run_is() {
    let world = World::new();
    let (admin, window) = (admin(&world).await, Window::new(at("06:00"), at("08:00")));
    let _worker = world.start(world.handler(MINUTE, 0)).await;
    admin.backfill("job", window).await.unwrap();
    assert_eq!(world.settle().await, [at("07:00")]);
    admin.withdraw("job").await.unwrap();
    let early = admin.backfill("job", window).await;
    assert_eq!(world.until(at("08:40")).await, []);
    assert_eq!(early, Err(Error::Busy("job".into())));
    admin.backfill("job", window).await.unwrap();
    assert_eq!(world.until(at("08:50")).await, [at("08:00")]);
}

#[tokio::test]
async fn a_run_on_demand_makes_up_for_no_loss() {
    let world = World::new();
    let handler = world.handler(Duration::ZERO, 1).schedule(cron("0 9 * * *"));
    let scheduler = world.start(handler).await;
    world.until(at("10:00")).await;
    scheduler.run_now("job").await.unwrap();
    assert_eq!(world.settle().await, [at("10:00")]);
    scheduler.retry("job").await.unwrap();
    assert_eq!(world.settle().await, [at("09:00")]);
}

#[tokio::test]
async fn a_run_on_demand_that_fails_holds_no_firing_back() {
    let world = World::new();
    let handler = world.handler(Duration::ZERO, 1).backoff(HOUR);
    let scheduler = world.start(handler.schedule(cron("0 9 * * *"))).await;
    scheduler.run_now("job").await.unwrap();
    assert_eq!(world.until(at("09:00")).await, [at("08:30"), at("09:00")]);
}
