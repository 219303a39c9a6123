//! What only PostgreSQL does as a store: its schema, roles, failovers and round trips.

use std::thread;
use std::time::Duration;

use timewindow_store::conformance::{HOUR, noon, win};
use timewindow_store::{Claim, Entry, Error, Query, Scope, Store};
use timewindow_tests::{Ca, Fault, Postgres, Proxy};

use crate::stores::{location, plain_url, postgres};
use crate::ticks::{ALL_WORK, TOOLS, Ticks, Tool};

/// The round trips of a connection without TLS: three to log in, and two to check the server.
const CONNECTING: usize = 5;

#[tokio::test]
async fn many_create_the_schema_at_once_whatever_the_databases_isolation() {
    let Some(server) = postgres() else { return };
    for isolation in ["read committed", "serializable"] {
        server.run(&format!(
            "DROP SCHEMA IF EXISTS timewindow CASCADE;
             ALTER DATABASE postgres SET default_transaction_isolation = '{isolation}'"
        ));
        let stores = [(); 8].map(|()| store(&plain_url(server.port())));
        let claims = stores.iter().map(|store| store.claim("slot", HOUR));
        let claims = futures_util::future::try_join_all(claims).await.unwrap();
        assert_eq!(claims.iter().filter(|it| **it == Claim::Won).count(), 1);
    }
}

#[tokio::test]
async fn a_newer_schema_is_refused_untouched_also_by_a_holder() {
    let Some(server) = postgres() else { return };
    let url = plain_url(server.port());
    let lease = win(&store(&url), noon()).await;
    server.run("UPDATE timewindow.version SET version = 99");
    let dump = || {
        server.run("TABLE timewindow.scopes; TABLE timewindow.records; TABLE timewindow.version")
    };
    let before = dump();
    lease.put("late", &1);
    for refusal in [
        lease.flush().await,
        store(&url).control("a", Some(&1)).await,
    ] {
        assert!(
            matches!(refusal, Err(Error::NewerFormat { found: 99, .. })),
            "{refusal:?}"
        );
    }
    assert_eq!(dump(), before);
}

#[test]
fn reading_creates_nothing_and_a_missing_table_is_not_an_empty_store() {
    let Some(server) = postgres() else { return };
    let (ticks, url) = (
        Ticks::new(Tool::Dispatch, "name = 'n'"),
        plain_url(server.port()),
    );
    let run = |command| {
        ticks
            .project
            .command(command)
            .env("TIMEWINDOW_STATE", &url)
            .output()
    };
    for command in ["dispatch history", "dispatch --dry-run", "dispatch check"] {
        run(command).exits(0);
    }
    run("dispatch status").never_says("store failed");
    run("bundle status").never_says("store failed");
    assert_eq!(server.run("SELECT to_regnamespace('timewindow')"), "");
    run("dispatch --at 2026-06-01T12:01:00Z").exits(0);
    for table in ["records", "version"] {
        server.run(&format!("DROP TABLE timewindow.{table}"));
        run("dispatch --at 2026-06-01T12:01:00Z")
            .exits(1)
            .says(table);
        run("dispatch status").exits(1).says(table);
    }
    assert_eq!(ticks.done(), ALL_WORK);
}

#[test]
fn a_role_that_may_not_create_is_told_grants_that_work() {
    let Some(server) = Postgres::start(&Ca::for_loopback()) else {
        return;
    };
    let tick = |role| {
        let ticks = Ticks::new(Tool::Bundle, &format!("name = '{role}'"));
        let tick = ticks.tick().env("TIMEWINDOW_STATE", server.url(role));
        tick.output().never_says(Postgres::PASSWORD)
    };
    for (role, verb) in [("monitor", "CREATE"), ("encrypted", "GRANT")] {
        let advice = tick(role).exits(1).to_string();
        server.run(
            advice
                .split('`')
                .find(|part| part.starts_with(verb))
                .unwrap(),
        );
        tick(role).exits(0).says("ran:3");
    }
    let wrong = server
        .url("monitor")
        .replace(Postgres::PASSWORD, "wr%40ng-word");
    for tool in TOOLS {
        let ticks = Ticks::new(tool, "name = 'n'");
        ticks
            .tick()
            .env("TIMEWINDOW_STATE", &wrong)
            .output()
            .exits(1)
            .never_says("ng-word");
    }
}

#[tokio::test]
async fn a_store_follows_a_restart_and_a_failover() {
    let (Some(mut old), Some(new)) = (postgres(), postgres()) else {
        return;
    };
    let hosts = format!("{},127.0.0.1:{}/", old.port(), new.port());
    let store = store(&plain_url(old.port()).replace(&format!("{}/", old.port()), &hosts));
    let lease = win(&store, noon()).await;
    old.restart();
    lease.refresh().await.unwrap();
    assert!(lease.is_held());

    old.run("ALTER SYSTEM SET default_transaction_read_only = on");
    old.run("SELECT pg_reload_conf()");
    timewindow_tests::wait_until("it is demoted", || {
        old.run("SHOW transaction_read_only") == "on"
    });
    assert_eq!(store.claim("slot", HOUR).await, Ok(Claim::Won));
    assert_eq!(new.run("SELECT count(*) FROM timewindow.claims"), "1");
}

#[tokio::test]
async fn each_step_is_one_round_trip() {
    let Some(server) = postgres() else { return };
    store(&plain_url(server.port())).read(&[]).await.unwrap();
    let proxy = Proxy::start(server.port(), |_| Fault::None);
    let store = store(&plain_url(proxy.port()));
    let lease = win(&store, noon()).await;
    store.read(&[]).await.unwrap();
    lease.put("a", &1);
    lease.append(entry("a", 1, false));
    lease.release().await.unwrap();
    store.history(&Query::default()).await.unwrap();
    store.output("a", 1).await.unwrap();
    store.control("a", Some(&1)).await.unwrap();
    store.claim("a", HOUR).await.unwrap();
    assert_eq!(proxy.round_trips(), CONNECTING + 7);
}

#[tokio::test]
async fn history_keeps_to_its_room_and_failures_outlast_successes() {
    let Some(server) = postgres() else { return };
    let store = store(&plain_url(server.port()));
    let lease = win(&store, noon()).await;
    server.run("UPDATE timewindow.scopes SET history_room = 100000");
    lease.append(entry("rare", 1000, false));
    for id in 0..300 {
        // The second takes the place of the first, and is counted once.
        for _ in 0..2 {
            lease.append(entry("a", id, id % 10 == 0));
            if id % 25 == 24 {
                lease.flush().await.unwrap();
            }
        }
    }
    let kept = store.history(&Query::default()).await.unwrap().entries;
    let oldest = |failed| {
        kept.iter()
            .filter(|it| it.failed == failed)
            .map(|it| it.id)
            .min()
            .unwrap()
    };
    assert!(
        (220..230).contains(&oldest(false)) && (140..170).contains(&oldest(true)),
        "{} {}",
        oldest(false),
        oldest(true)
    );
    assert_eq!(kept.last().unwrap().job, "rare");
    let counted = server.run("SELECT history_bytes FROM timewindow.scopes");
    assert_eq!(
        server.run("SELECT sum(bytes) FROM timewindow.history"),
        counted
    );
    assert!((95_000..=100_000).contains(&counted.parse().unwrap()));
}

#[tokio::test]
async fn a_write_that_arrives_late_cannot_undo_a_later_one() {
    let Some(server) = postgres() else { return };
    let store = store(&plain_url(server.port()));
    let lease = win(&store, noon()).await;
    // As if the next write had been overtaken by the one after it.
    server.run("UPDATE timewindow.scopes SET sequence = 1");
    for (key, is_stored) in [("late", false), ("next", true)] {
        lease.put(key, &1);
        lease.flush().await.unwrap();
        let records = store.read(&[]).await.unwrap().records;
        assert_eq!(records.keys().any(|stored| stored == key), is_stored);
    }
}

/// At the login, the version check, the bid, the read and the first write.
#[test]
fn no_fault_at_any_step_gives_exit_0_or_prints_the_password() {
    let Some(server) = postgres() else { return };
    let port = server.port();
    let first = Ticks::new(Tool::Bundle, "name = 'first'");
    first
        .tick()
        .env("TIMEWINDOW_STATE", plain_url(port))
        .output()
        .exits(0);
    let tick = move |tool, fault, from| {
        let proxy = Proxy::start(
            port,
            move |trip| if trip < from { Fault::None } else { fault },
        );
        let ticks = Ticks::new(
            tool,
            &format!("name = '{fault:?}-{from}'\nstore_timeout = '2s'"),
        );
        let tick = ticks
            .tick()
            .env("TIMEWINDOW_STATE", plain_url(proxy.port()));
        tick.output()
            .exits(1)
            .says("store")
            .never_says(Postgres::PASSWORD);
        assert!(from == CONNECTING + 2 || ticks.done().is_empty());
    };
    thread::scope(|scope| {
        for tool in TOOLS {
            for fault in [Fault::Frozen, Fault::Reset, Fault::ReplyLost] {
                for from in [0].into_iter().chain(CONNECTING - 1..=CONNECTING + 2) {
                    scope.spawn(move || tick(tool, fault, from));
                }
            }
        }
    });
}

fn store(url: &str) -> Store {
    let at = location(&[("TIMEWINDOW_STATE", url.to_owned())]);
    Store::lazy(&at, Scope::new("t", "x", 1), Duration::from_secs(60)).unwrap()
}

fn entry(job: &str, id: u64, failed: bool) -> Entry {
    Entry {
        job: job.to_owned(),
        id,
        at: noon(),
        failed,
        json: " ".repeat(1000),
        output: None,
    }
}
