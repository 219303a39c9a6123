//! The same rules on every store.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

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

#[tokio::test]
async fn redis_conforms() {
    let Some(redis) = Redis::start() else { return };
    check(RedisStore::connect(&redis.url(), "shop").await.unwrap()).await;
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
