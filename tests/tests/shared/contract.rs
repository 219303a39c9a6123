//! The store's conformance suite on real servers, and what only servers and files do.

use std::time::Duration;
use std::{env, fs};

use timewindow_store::{
    Acquired, Claim, Error, Lease, Life, Location, Lookup, Published, Scope, Store,
};
use timewindow_tests::{Fault, Project, Proxy, Redis, Upstash};

use crate::stores::{Backing, location};
use timewindow_store::conformance::{self, HOUR, noon};

const PATIENCE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn redis_keeps_the_contract() {
    contract(Backing::redis()).await;
}

#[tokio::test]
async fn a_cluster_keeps_the_contract() {
    contract(Backing::cluster()).await;
}

#[tokio::test]
async fn upstash_keeps_the_contract() {
    contract(Backing::upstash()).await;
}

#[tokio::test]
async fn postgres_keeps_the_contract() {
    contract(Backing::postgres()).await;
}

#[tokio::test]
async fn postgres_over_tls_keeps_the_contract() {
    contract(Backing::postgres_tls()).await;
}

#[tokio::test]
async fn postgres_behind_pgbouncer_keeps_the_contract() {
    contract(Backing::pgbouncer()).await;
}

/// Trust comes from the environment, so the suite runs in a copy of this test that has it set.
#[tokio::test]
async fn redis_over_tls_keeps_the_contract() {
    if let Ok(url) = env::var("CONTRACT_URL") {
        return everywhere(&location(&[("TIMEWINDOW_STATE", url)])).await;
    }
    let Some(backing) = Backing::tls() else {
        return;
    };
    let untrusted = Store::open(&backing.location(), Scope::new("t", "x", 1), PATIENCE).await;
    assert!(untrusted.unwrap_err().to_string().contains("certificate"));
    Project::new(&[])
        .program(env::current_exe().unwrap())
        .arg("redis_over_tls_keeps_the_contract")
        .envs(backing.variables.clone())
        .env("CONTRACT_URL", &backing.variables[0].1)
        .output()
        .exits(0)
        .says("1 passed");
}

async fn contract(backing: Option<Backing>) {
    let Some(backing) = backing else { return };
    everywhere(&backing.location()).await;
    if backing.location().is_redis() {
        published_keys_are_read_with_the_records(&backing).await;
    }
    a_lapsed_holder_cannot_overwrite_its_successor(&backing).await;
    a_lapsed_holder_with_no_successor_records_its_work_and_stops(&backing).await;
    a_bidder_waits_for_a_sign_of_life_or_for_the_lease(&backing).await;
    one_replica_wins_a_claim(&backing).await;
}

async fn everywhere(at: &Location) {
    conformance::run(&|scope| Store::lazy(at, scope, PATIENCE).unwrap()).await;
}

async fn published_keys_are_read_with_the_records(backing: &Backing) {
    backing.run::<()>(&["SET", "a", "OK"]);
    backing.run::<()>(&["HSET", "b", "field", "1"]);
    backing.run::<()>(&["SETBIT", "c", "0", "1"]);
    let lookups =
        ["a", "b", "c", "d"].map(|key| [Lookup::Value(key.into()), Lookup::Exists(key.into())]);
    let snapshot = open(&backing.location(), "keys")
        .await
        .read(lookups.as_flattened())
        .await
        .unwrap();
    let (value, present, missing) = (
        Published::Value,
        || Published::Present,
        || Published::Missing,
    );
    let expected = [
        [value(b"OK".into()), present()],
        [present(), present()],
        [value(vec![0x80]), present()],
        [missing(), missing()],
    ];
    assert_eq!(snapshot.published, expected.as_flattened());
}

async fn a_lapsed_holder_cannot_overwrite_its_successor(backing: &Backing) {
    let at = &backing.location();
    let paused = win(at, "paused").await;
    backing.end_lease("t:paused", 0);
    let successor = win(at, "paused").await;
    successor.put("cursor", &2);
    successor.flush().await.unwrap();

    paused.put("cursor", &1);
    assert_eq!(paused.flush().await, Err(Error::LeaseLost));
    paused.lost().await;
    // Enough tries to outrun the successor's count of writes.
    for _ in 0..3 {
        assert_eq!(paused.release().await, Err(Error::LeaseLost));
    }
    assert_eq!(stored(at, "paused", "cursor").await, Some(2));
    successor.refresh().await.unwrap();
    assert!(successor.is_held());
}

async fn a_lapsed_holder_with_no_successor_records_its_work_and_stops(backing: &Backing) {
    let lease = win(&backing.location(), "alone").await;
    backing.end_lease("t:alone", 0);
    lease.put("cursor", &1);
    lease.flush().await.unwrap();
    assert!(!lease.is_held());
    assert_eq!(
        stored(&backing.location(), "alone", "cursor").await,
        Some(1)
    );
}

async fn a_bidder_waits_for_a_sign_of_life_or_for_the_lease(backing: &Backing) {
    let at = &backing.location();
    let bid = async |name, patience| {
        open(at, name)
            .await
            .acquire(noon(), None, patience)
            .await
            .unwrap()
    };
    let holder = win(at, "alive").await;
    let writing = async {
        while holder.refresh().await.is_ok() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        () = writing => panic!("the holder failed"),
        seen = bid("alive", PATIENCE) => assert_eq!(conformance::life(seen), Life::Alive),
    }

    drop(win(at, "dead").await);
    assert_eq!(
        conformance::life(bid("dead", Duration::from_millis(50)).await),
        Life::Silent
    );
    backing.end_lease("t:dead", 300);
    assert!(matches!(bid("dead", PATIENCE).await, Acquired::Won(_)));
}

async fn one_replica_wins_a_claim(backing: &Backing) {
    let at = &backing.location();
    let (first, second) = (open(at, "claims").await, open(at, "claims").await);
    assert_eq!(first.claim("slot", HOUR).await, Ok(Claim::Won));
    assert_eq!(first.claim("slot", HOUR).await, Ok(Claim::Won));
    assert!(
        matches!(second.claim("slot", HOUR).await, Ok(Claim::Held { remaining }) if HOUR / 2 < remaining)
    );
    let instant = Duration::from_millis(1);
    assert_eq!(first.claim("slot", instant).await, Ok(Claim::Won));
    while second.claim("slot", HOUR).await.unwrap() != Claim::Won {}
    assert_eq!(second.claim("slot", HOUR).await, Ok(Claim::Won));
    second.settle("slot", "late", HOUR).await.unwrap();
    assert_eq!(
        first.claim("slot", HOUR).await,
        Ok(Claim::Done("late".into()))
    );
    assert_eq!(
        second.claim("slot", HOUR).await,
        Ok(Claim::Done("late".into()))
    );
}

#[tokio::test]
async fn a_lease_is_renewed_and_ends_by_our_own_clock_when_it_cannot_be() {
    let Some(mut redis) = Redis::start() else {
        return;
    };
    let key = "timewindow:{t:renewed}:lease";
    let lease = win(&location(&[("TIMEWINDOW_STATE", redis.url())]), "renewed").await;
    redis.run::<()>(&["PERSIST", key]);
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(5)).await;
    tokio::time::resume();
    while redis.run::<i64>(&["PTTL", key]) == -1 {
        assert!(lease.is_held(), "it ran out without being renewed");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }

    redis.stop();
    tokio::time::pause();
    tokio::time::timeout(Duration::from_secs(26), lease.lost())
        .await
        .unwrap();
    assert!(!lease.is_held());
}

#[tokio::test]
async fn a_failed_write_is_kept_for_the_next() {
    let Some(redis) = Redis::start() else { return };
    let upstash = Upstash::start(&redis);
    let at = &location(&Upstash::variables_at(upstash.app.port()));
    let lease = win(at, "kept").await;
    upstash.refuse(Some("EVAL"));
    lease.put("cursor", &1);
    assert!(
        lease
            .flush()
            .await
            .unwrap_err()
            .to_string()
            .contains("max requests limit")
    );
    upstash.refuse(None);
    lease.release().await.unwrap();
    assert_eq!(upstash.app.calls()[1].header("upstash-sync-token"), "0");
    assert_eq!(stored(at, "kept", "cursor").await, Some(1));
}

#[tokio::test]
async fn a_write_that_arrives_late_cannot_undo_a_later_one() {
    let Some(redis) = Redis::start() else { return };
    let upstash = Upstash::start(&redis);
    let at = &location(&Upstash::variables_at(upstash.app.port()));
    let lease = win(at, "late").await;
    for cursor in [1, 2] {
        lease.put("cursor", &cursor);
        lease.flush().await.unwrap();
    }
    let [first_write]: [Vec<String>; 1] =
        serde_json::from_str(&upstash.app.calls()[1].body).unwrap();
    assert_eq!(first_write.last().unwrap(), "1");
    redis.run::<()>(&Vec::from_iter(first_write.iter().map(String::as_str)));
    assert_eq!(stored(at, "late", "cursor").await, Some(2));
}

#[tokio::test]
async fn a_lease_whose_grant_was_never_heard_is_given_back() {
    let Some(redis) = Redis::start() else { return };
    let proxy = Proxy::start(redis.port(), |trip| {
        if trip == 1 {
            Fault::ReplyLost
        } else {
            Fault::None
        }
    });
    let at = &location(&[("TIMEWINDOW_STATE", Redis::url_at(proxy.port()))]);
    let timeout = Duration::from_secs(2);
    let store = Store::open(at, Scope::new("t", "unheard", 1), timeout)
        .await
        .unwrap();
    assert_eq!(
        store
            .acquire(noon(), None, Duration::ZERO)
            .await
            .unwrap_err(),
        Error::TimedOut(timeout)
    );
    assert_eq!(win(at, "unheard").await.previous_heartbeat(), Some(noon()));
}

#[tokio::test]
async fn a_store_reconnects_after_its_server_restarts() {
    let Some(mut redis) = Redis::start() else {
        return;
    };
    let store = open(&location(&[("TIMEWINDOW_STATE", redis.url())]), "restart").await;
    redis.restart();
    assert_eq!(store.claim("a", HOUR).await, Ok(Claim::Won));
    redis.stop();
    assert!(store.claim("b", HOUR).await.is_err());
    redis.restart();
    assert_eq!(store.claim("b", HOUR).await, Ok(Claim::Won));
}

#[tokio::test]
async fn the_default_file_is_private_and_reading_creates_nothing() {
    use std::os::unix::fs::PermissionsExt;

    let project = Project::new(&[]);
    let at = &Location::default_in(project.folder());
    assert_eq!(stored(at, "x", "cursor").await, None);
    assert!(!project.path(".timewindow").exists());
    win(at, "x").await.release().await.unwrap();
    let modes =
        [".timewindow", ".timewindow/state.db"].map(|name| project.path(name).metadata().unwrap());
    assert_eq!(
        modes.map(|file| file.permissions().mode() & 0o777),
        [0o700, 0o600]
    );
}

#[tokio::test]
async fn a_file_that_is_not_ours_to_write_is_refused_untouched() {
    let project = Project::new(&[("text.db", &"not a database\n".repeat(100))]);
    let edit = |name, sql| {
        rusqlite::Connection::open(project.path(name))
            .unwrap()
            .execute_batch(sql)
            .unwrap()
    };
    edit(
        "foreign.db",
        "PRAGMA journal_mode = WAL; CREATE TABLE orders (id)",
    );
    win(&Location::File(project.path("newer.db")), "x")
        .await
        .release()
        .await
        .unwrap();
    edit("newer.db", "PRAGMA user_version = 3");

    for (name, cause) in [
        ("text.db", "not a database"),
        ("foreign.db", "another program"),
        ("newer.db", "format 3"),
    ] {
        let before = fs::read(project.path(name)).unwrap();
        let refusal = Store::open(
            &Location::File(project.path(name)),
            Scope::new("t", "x", 1),
            PATIENCE,
        )
        .await;
        assert!(refusal.unwrap_err().to_string().contains(cause), "{name}");
        assert!(
            fs::read(project.path(name)).unwrap() == before,
            "{name} was changed"
        );
    }
}

async fn open(at: &Location, name: &str) -> Store {
    Store::open(at, Scope::new("t", name, 1), PATIENCE)
        .await
        .unwrap()
}

async fn win(at: &Location, name: &str) -> Lease {
    conformance::win(&open(at, name).await, noon()).await
}

async fn stored(at: &Location, name: &str, key: &str) -> Option<u64> {
    let store = Store::open_read_only(at, Scope::new("t", name, 1), PATIENCE)
        .await
        .unwrap();
    store.read(&[]).await.unwrap().records.get(key).unwrap()
}
