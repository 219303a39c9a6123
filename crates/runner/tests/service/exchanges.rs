//! When a replica goes to its store, and what it does while that is slow.

use futures_util::FutureExt;
use timewindow_runner::Outcome::Ok as Done;
use tokio::time::{sleep, timeout};

use super::server::{Server, starts_a_run};
use super::*;

const MILLISECOND: Duration = Duration::from_millis(1);

/// The time from each of the exchanges since the last look to the next.
fn pauses(server: &Server) -> Vec<Duration> {
    let exchanges = std::mem::take(&mut server.state().exchanges);
    let pairs = exchanges.windows(2);
    pairs.map(|pair| pair[1].0 - pair[0].0).collect()
}

#[tokio::test(start_paused = true)]
async fn on_the_real_clock_an_idle_replica_asks_once_a_beat_and_one_with_no_handler_never() {
    for handlers in [0, 1] {
        let world = World::new();
        let server = Server::new(&world);
        let mut builder = Scheduler::builder(server.clone()).term(DAY);
        if handlers == 1 {
            builder = builder.handler(world.quick());
        }
        let _scheduler = builder.start().await.unwrap();
        sleep(SECOND).await;
        let simulated = Vec::from_iter(
            server
                .state()
                .exchanges
                .iter()
                .map(|(_, one)| one.simulated),
        );
        assert_eq!(simulated, vec![false; handlers]);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_write_that_found_its_row_locked_waits_before_it_is_sent() {
    let world = World::new();
    let server = Server::new(&world);
    let _scheduler = server.daily(world.quick()).await;
    server.state().locked = 2;
    assert_eq!(world.until(at("09:00")).await, [at("09:00")]);
    let mut pauses = pauses(&server);
    pauses.retain(|pause| !pause.is_zero());
    assert_eq!(pauses, [MILLISECOND * 50; 2]);
}

#[tokio::test(start_paused = true)]
async fn an_exchange_gets_four_tenths_of_the_term_or_more_after_each_timeout() {
    for (term, patience) in [(10, [4, 8, 16, 32, 32]), (50, [20, 20, 20, 32, 32])] {
        let world = World::new();
        let server = Server::new(&world);
        server.state().hangs = true;
        let builder = server.builder().term(SECOND * term).handler(world.quick());
        let _scheduler = builder.start().await.unwrap();
        sleep(MINUTE * 3).await;
        assert_eq!(
            Vec::from_iter(pauses(&server).iter().map(Duration::as_secs))[..5],
            patience
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_is_cancelled_in_time_although_an_exchange_hangs() {
    let (world, (tell, mut told)) = (World::new(), tokio::sync::mpsc::unbounded_channel());
    // A jump asks this one first, so only its own timer wakes the other.
    let _first = world.builder().start().await.unwrap();
    let server = Server::new(&world);
    let _second = server
        .daily(Handler::new("job", move |run: Context| {
            tell.send(run.cancellation().clone()).unwrap();
            async move { run.sleep(HOUR).await }
        }))
        .await;
    world.until(at("09:00")).await;
    let cancellation = told.try_recv().unwrap();
    server.state().hangs = true;
    for (time, is_cancelled) in [("09:00:06.999", false), ("09:00:07", true)] {
        world.clock.jump_to(at(time)).now_or_never();
        let cancelled = timeout(SECOND, cancellation.cancelled()).await;
        assert_eq!(cancelled.is_ok(), is_cancelled);
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_that_is_confirmed_too_late_is_handed_back_and_made_anew() {
    for (confirmed, started) in [("09:00:06.999", "09:00"), ("09:00:07", "09:00:07")] {
        let world = World::new();
        let (server, clock) = (Server::new(&world), world.clock.clone());
        let scheduler = server.daily(world.quick()).await;
        server.state().meanwhile = Some(Box::pin(async move {
            clock.jump_to(at(confirmed)).now_or_never();
        }));
        assert_eq!(world.until(at("09:00")).await, [at("09:00")]);
        let history = scheduler.history("job", 9).await.unwrap();
        let runs = history.iter().map(|run| (run.outcome, run.started_at));
        assert_eq!(Vec::from_iter(runs), [(Done, at(started))]);
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_claimed_during_a_shutdown_is_given_back_unstarted() {
    let world = World::new();
    let server = Server::new(&world);
    let scheduler = server.daily(world.quick()).await;
    server.state().latency = SECOND;
    world.clock.jump_to(at("09:00")).now_or_never();
    sleep(SECOND / 2).await;
    scheduler.shutdown(HOUR).await.unwrap();
    let exchanges = std::mem::take(&mut server.state().exchanges);
    let (_, last) = exchanges.last().unwrap();
    assert_eq!(last.writes.len(), 1);
    assert!(!exchanges.iter().any(|(_, one)| starts_a_run(one)));
}

#[tokio::test(start_paused = true)]
async fn a_tests_clock_waits_for_a_slow_replica_to_do_what_another_has_asked_of_it() {
    let world = World::new();
    let server = Server::new(&world);
    server.state().latency = SECOND / 2;
    let slow = server.daily(world.quick()).await;
    let asks = Handler::new("asks", move |_: Context| {
        let slow = slow.clone();
        async move {
            sleep(SECOND * 2).await;
            slow.run_now("job").await
        }
    });
    let _other = world.start(asks.schedule(cron("40 8 * * *"))).await;
    assert_eq!(world.until(at("08:40")).await, [at("08:40")]);
}
