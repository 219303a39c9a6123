//! The same rules on every store.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use timewindow_runner::service::Error;
use timewindow_runner::store::Location;
use timewindow_runner::store::schedules::{ScheduleStore, conformance};
use timewindow_runner::{
    Context, Handler, MemoryStore, Outcome, PostgresStore, RedisStore, Scheduler, SqliteStore,
    TestClock,
};
use timewindow_tests::{Ca, PgBouncer, Postgres, Redis, RedisCluster};

/// Runs the suite, and then a takeover and a restart on a test's clock.
async fn check(store: impl ScheduleStore + Clone) {
    conformance::check(&store).await.unwrap();

    let clock = TestClock::new("2030-01-01T00:59Z".parse().unwrap());
    let calls = Arc::new(AtomicUsize::new(0));
    let start = async || {
        let calls = Arc::clone(&calls);
        let handler = Handler::new("job", move |run: Context| {
            calls.fetch_add(1, Ordering::Relaxed);
            async move { run.sleep(Duration::from_secs(2)).await }
        });
        let handler = handler.schedule("0 * * * *".parse().unwrap());
        let builder = Scheduler::builder(store.clone()).clock(&clock);
        builder.handler(handler).start().await.unwrap()
    };
    let first = start().await;
    clock.advance(Duration::from_secs(61)).await;
    drop(first);
    let second = start().await;
    clock.advance(Duration::from_mins(1)).await;
    second.run_now("job").await.unwrap();
    clock.advance(Duration::from_mins(1)).await;
    second.shutdown(Duration::from_secs(90)).await.unwrap();
    let third = start().await;
    clock.advance(Duration::from_hours(1)).await;

    let history = third.history("job", 9).await.unwrap();
    let outcomes = Vec::from_iter(history.iter().map(|run| run.outcome));
    assert_eq!(
        outcomes,
        [Outcome::Ok, Outcome::Ok, Outcome::Ok, Outcome::Interrupted]
    );
    assert_eq!(calls.load(Ordering::Relaxed), 4);

    assert!(matches!(third.status("\0").await, Err(Error::NotFound(_))));
    assert_eq!(third.remove("\0").await, Ok(false));
}

#[tokio::test]
async fn memory_conforms() {
    check(MemoryStore::new()).await;
}

#[tokio::test]
async fn sqlite_conforms() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("schedules.db");
    let (first, second) = tokio::join!(SqliteStore::open(&path), SqliteStore::open(&path));
    second.unwrap();
    check(first.unwrap()).await;
}

/// Each call waits for the disk, so thousands of them ahead of a heartbeat would end the lease.
#[tokio::test]
async fn a_burst_of_calls_on_sqlite_does_not_hold_up_the_runs() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("schedules.db")).await;
    let clock = TestClock::new("2030-01-01T00:59Z".parse().unwrap());
    let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
    let answers = Arc::new(AtomicUsize::new(0));
    let so_far = Arc::clone(&answers);
    let handler = Handler::new("job", move |_: Context| {
        std::future::ready(tell.send(so_far.load(Ordering::Relaxed)))
    });
    let handler = handler.schedule("@hourly".parse().unwrap());
    let builder = Scheduler::builder(store.unwrap()).clock(&clock);
    let scheduler = builder.handler(handler).start().await.unwrap();
    for _ in 0..200 {
        let (scheduler, answers) = (scheduler.clone(), Arc::clone(&answers));
        tokio::spawn(async move {
            scheduler.list(None, 1).await.unwrap();
            answers.fetch_add(1, Ordering::Relaxed);
        });
    }
    clock.advance(Duration::from_mins(1)).await;
    assert!(told.recv().await.unwrap() < 100);
}

#[tokio::test]
async fn redis_conforms() {
    let Some(redis) = Redis::start() else { return };
    check(RedisStore::connect(&redis.url(), "shop").await.unwrap()).await;
}

#[tokio::test]
async fn the_documented_permissions_on_redis_are_enough() {
    let Some(redis) = Redis::start() else { return };
    let page = include_str!("../../../docs/reference/state.md");
    let rule = page.lines().find(|line| line.starts_with("ACL SETUSER"));
    let more = page.split('`').find(|code| code.starts_with("+time"));
    let words = [rule, more]
        .into_iter()
        .flat_map(|it| it.unwrap().split(' '));
    redis.run::<()>(&Vec::from_iter(words));
    let url = format!("redis://timewindow:PASSWORD@127.0.0.1:{}", redis.port());
    check(RedisStore::connect(&url, "shop").await.unwrap()).await;
}

/// Starts a service, has its store `lose` all, and expects it to say so.
async fn check_loss(store: impl ScheduleStore, lose: impl FnOnce()) {
    let clock = TestClock::new("2030-01-01T00:30Z".parse().unwrap());
    let handler = every_fourth_fails().schedule("@hourly".parse().unwrap());
    let builder = Scheduler::builder(store).clock(&clock).handler(handler);
    let scheduler = builder.start().await.unwrap();
    clock.advance(Duration::from_hours(1)).await;
    assert_eq!(scheduler.fault(), None);
    lose();
    assert!(matches!(
        scheduler.list(None, 1).await,
        Err(Error::Store(_))
    ));
    tokio::select! {
        () = clock.advance(Duration::from_hours(1)) => {}
        () = async { while scheduler.fault().is_none() { tokio::task::yield_now().await } } => {}
    }
    assert!(scheduler.fault().is_some());
}

#[tokio::test]
async fn a_store_that_has_lost_the_schedules_is_a_fault_until_it_is_opened_anew() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("schedules.db");
    let store = SqliteStore::open(&path).await.unwrap();
    check_loss(store, || std::fs::remove_file(&path).unwrap()).await;
    assert!(
        SqliteStore::open(folder.path().join("sqlite://a.db"))
            .await
            .is_err()
    );

    let Some(redis) = Redis::start() else { return };
    for _ in 0..2 {
        let store = RedisStore::connect(&redis.url(), "shop").await.unwrap();
        check_loss(store, || redis.run(&["FLUSHALL"])).await;
    }
}

#[tokio::test]
async fn a_postgres_with_another_time_is_refused() {
    let Some(server) = Postgres::start(&Ca::for_loopback()) else {
        return;
    };
    let url = server.url("postgres");
    PostgresStore::connect(&url, "shop").await.unwrap();
    for (seconds, is_refused) in [(-61, true), (-30, false), (59, false), (90, true)] {
        server.run(&format!(
            "CREATE OR REPLACE FUNCTION timewindow.microseconds() RETURNS bigint LANGUAGE sql
             RETURN (extract(epoch FROM clock_timestamp()) + {seconds}) * 1e6"
        ));
        let connected = PostgresStore::connect(&url, "shop").await;
        assert_eq!(connected.is_err(), is_refused, "{seconds}");
    }
}

#[tokio::test]
async fn a_redis_cluster_conforms() {
    let Some(cluster) = RedisCluster::start() else {
        return;
    };
    let location = Location::parse(&cluster.url(), Path::new("."), |_| None).unwrap();
    check(RedisStore::connect_to(&location, "shop").await.unwrap()).await;
}

#[tokio::test]
async fn postgres_conforms_over_tls_and_behind_pgbouncer() {
    let Some(server) = Postgres::start(&Ca::for_loopback()) else {
        return;
    };
    let url = server.url("postgres") + "?sslmode=require";
    check(PostgresStore::connect(&url, "direct").await.unwrap()).await;

    let Some(pooler) = PgBouncer::start(&server) else {
        return;
    };
    server.run(
        "GRANT USAGE ON SCHEMA timewindow TO monitor;
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA timewindow TO monitor",
    );
    check(
        PostgresStore::connect(&pooler.url("postgres"), "pooled")
            .await
            .unwrap(),
    )
    .await;
}

fn every_fourth_fails() -> Handler {
    let handler = Handler::new("job", async |run: Context| {
        let hour = run.slot().as_second() / 3600;
        (hour % 4 != 0).then_some(()).ok_or("no")
    });
    handler.attempts(1)
}

/// The ids of the oldest success and failure in the history.
async fn oldest(scheduler: &Scheduler) -> [u64; 2] {
    let history = scheduler.history("job", usize::MAX).await.unwrap();
    assert!(history.is_sorted_by(|newer, older| older.id < newer.id));
    let last = |outcome| history.iter().rfind(|run| run.outcome == outcome);
    [Outcome::Ok, Outcome::Failed].map(|outcome| last(outcome).unwrap().id)
}

#[tokio::test]
async fn on_a_full_postgres_each_schedule_keeps_a_share_and_failures_outlast_successes() {
    let Some(server) = Postgres::start(&Ca::for_loopback()) else {
        return;
    };
    let store = PostgresStore::connect(&server.url("postgres"), "shop").await;
    let clock = TestClock::new("2030-01-01T00:30Z".parse().unwrap());
    let handler = every_fourth_fails().schedule("@hourly".parse().unwrap());
    let builder = Scheduler::builder(store.unwrap()).clock(&clock);
    let scheduler = builder.handler(handler).start().await.unwrap();
    server.run(
        "ALTER TABLE timewindow.runs SET (autovacuum_enabled = off);
         ALTER TABLE timewindow.schedules SET (autovacuum_enabled = off)",
    );
    for (rows, ids) in [(1_500_000, [1, 4]), (1_500_001, [51, 44])] {
        server.run(&format!(
            "UPDATE pg_class SET reltuples = {rows}
             WHERE oid IN ('timewindow.runs'::regclass, 'timewindow.schedules'::regclass)"
        ));
        clock.advance(Duration::from_hours(30)).await;
        assert_eq!(oldest(&scheduler).await, ids);
    }
}

#[tokio::test]
async fn failures_outlast_successes_on_redis() {
    let Some(redis) = Redis::start() else { return };
    let store = RedisStore::connect(&redis.url(), "shop").await.unwrap();
    let clock = TestClock::new("2030-01-01T00:30Z".parse().unwrap());
    let handler = every_fourth_fails().schedule("@hourly".parse().unwrap());
    let builder = Scheduler::builder(store).clock(&clock).handler(handler);
    let scheduler = builder.history(Duration::MAX).start().await.unwrap();
    clock.advance(Duration::from_hours(2010)).await;
    assert_eq!(oldest(&scheduler).await, [1011, 12]);
}

/// Each login waits for longer than a step first may, as on a starved machine.
#[tokio::test]
async fn a_replica_gets_through_a_slow_login() {
    let Some(server) = Postgres::start(&Ca::for_loopback()) else {
        return;
    };
    let store = PostgresStore::connect(&server.url("postgres"), "shop").await;
    server.run("ALTER SYSTEM SET post_auth_delay = 5");
    server.run("SELECT pg_reload_conf()");
    let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
    let handler = Handler::new("job", move |_: Context| std::future::ready(tell.send(())));
    let handler = handler.schedule("@every 1s".parse().unwrap());
    let builder = Scheduler::builder(store.unwrap()).handler(handler);
    let _scheduler = builder.start().await.unwrap();
    let ran = tokio::time::timeout(Duration::from_secs(40), told.recv());
    assert_eq!(ran.await, Ok(Some(())));
}

/// A connection keeps the plan that it made while the history was empty.
#[tokio::test]
async fn appending_to_postgres_does_not_read_the_history_for_each_entry() {
    let Some(server) = Postgres::start(&Ca::for_loopback()) else {
        return;
    };
    let store = PostgresStore::connect(&server.url("postgres"), "shop").await;
    store.unwrap();
    let append = |ids: &str| {
        format!(
            "PERFORM timewindow.append(1, array_agg('job'::bytea), array_agg(id), array_agg(id),
                 array_agg(false), array_agg('{{}}'::bytea), NULL)
             FROM generate_series({ids}::bigint) id;"
        )
    };
    let (first, new) = (append("0, 0"), append("1, 500"));
    for (seqscan, entries) in [("off", 1), ("on", 1), ("off", 2), ("on", 2)] {
        // The second time, each entry replaces one.
        let appends = new.repeat(entries);
        server.run("TRUNCATE timewindow.history; ANALYZE timewindow.history");
        let read = server.run(&format!(
            "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = {seqscan};
             DO $$ BEGIN {first} {appends} END $$;
             SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
             WHERE relnamespace = 'timewindow'::regnamespace"
        ));
        let read: usize = read.lines().last().unwrap().parse().unwrap();
        assert!(
            read < 5000,
            "{read} rows for {entries} x 500, seqscan {seqscan}"
        );
    }
}
