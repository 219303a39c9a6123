//! Redis as it is hosted: small, metered, evicting, failing over, and with its own certificate.

use std::time::Duration;

use jiff::Timestamp;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use timewindow_store::{Claim, Entry, Lease, Query, Store};
use timewindow_tests::{Fault, Project, Proxy, Redis, Upstash};

use crate::stores::location;
use crate::ticks::{ALL_WORK, TOOLS, Ticks, Tool};
use timewindow_store::conformance::{HOUR, entry, ids, life, noon, scope, win};

fn store(variables: &[(&str, String)]) -> Store {
    Store::lazy(
        &location(variables),
        scope("x").variant("https://app.example"),
        HOUR,
    )
    .unwrap()
}

#[test]
fn finding_no_state_on_a_redis_that_evicts_fails_that_tick() {
    let Some(redis) = Redis::start() else { return };
    // As on a managed server.
    redis.run::<()>(&[
        "ACL",
        "SETUSER",
        "app",
        "on",
        ">app-pa55word",
        "~*",
        "+@all",
        "-config",
    ]);
    let url = format!("redis://app:app-pa55word@127.0.0.1:{}", redis.port());
    for (policy, limit, evicts) in [
        ("allkeys-lru", "100mb", true),
        ("allkeys-random", "100mb", true),
        ("allkeys-lru", "0", false),
        ("volatile-lru", "100mb", false),
    ] {
        redis.run::<()>(&[
            "CONFIG",
            "SET",
            "maxmemory-policy",
            policy,
            "maxmemory",
            limit,
        ]);
        redis.run::<()>(&["FLUSHALL"]);
        for tool in TOOLS {
            let ticks = Ticks::new(tool, "name = 'app'");
            let tick = || ticks.tick().env("TIMEWINDOW_STATE", &url).output();
            if evicts {
                tick().exits(1).says(policy);
            }
            tick().exits(0);
        }
    }
}

#[test]
fn the_documented_permissions_are_enough() {
    let Some(redis) = Redis::start() else { return };
    let page = include_str!("../../../docs/reference/state.md");
    let rule = page
        .lines()
        .find(|line| line.starts_with("ACL SETUSER"))
        .unwrap();
    redis.run::<()>(&Vec::from_iter(rule.split(' ')));
    let url = format!("redis://timewindow:PASSWORD@127.0.0.1:{}", redis.port());
    let at = location(&[("TIMEWINDOW_STATE", url)]);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(timewindow_store::conformance::run(&|scope| {
        Store::lazy(&at, scope, HOUR).unwrap()
    }));
}

#[tokio::test]
async fn after_a_failover_the_next_step_reaches_the_new_primary() {
    let Some((old, new)) = Redis::start().zip(Redis::start()) else {
        return;
    };
    let address = Proxy::start(old.port(), |_| Fault::None);
    let store = store(&[("TIMEWINDOW_STATE", Redis::url_at(address.port()))]);
    assert_eq!(store.claim("before", HOUR).await, Ok(Claim::Won));
    old.run::<()>(&["REPLICAOF", "127.0.0.1", &new.port().to_string()]);
    assert!(store.claim("between", HOUR).await.is_err());
    address.retarget(new.port());
    assert_eq!(store.claim("after", HOUR).await, Ok(Claim::Won));
    assert_eq!(new.run::<u32>(&["DBSIZE"]), 1);
}

#[test]
fn a_self_signed_certificate_is_trusted_only_if_it_is_in_ssl_cert_file() {
    // As `openssl req -x509` makes it: marked as an authority.
    let mut own = CertificateParams::new(["localhost".to_owned()]).unwrap();
    own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let key = KeyPair::generate().unwrap();
    let files = Project::new(&[
        ("own.pem", &own.self_signed(&key).unwrap().pem()),
        ("own.key", &key.serialize_pem()),
    ]);
    let Some(redis) = Redis::start_tls_with(&files.path("own.pem"), &files.path("own.key")) else {
        return;
    };
    let ticks = Ticks::new(Tool::Bundle, "name = 'app'");
    let tick = || ticks.tick().env("TIMEWINDOW_STATE", redis.url());
    tick().output().exits(1).says("certificate");
    tick()
        .env("SSL_CERT_FILE", files.path("own.pem"))
        .output()
        .exits(0);
    assert_eq!(ticks.done(), ALL_WORK);
}

#[test]
fn only_the_ends_of_a_huge_canonical_key_are_fetched() {
    let Some(redis) = Redis::start() else { return };
    let end = format!(r#"","fetchedAt":{}}}"#, Timestamp::now().as_millisecond());
    redis.run::<()>(&[
        "EVAL",
        r#"redis.call('SET', KEYS[1], '{"data":"' .. string.rep('x', 4e7) .. ARGV[1])"#,
        "1",
        "huge",
        &end,
    ]);
    let proxy = Proxy::start(redis.port(), |_| Fault::None);
    let config = "name = 'app'\nstore_timeout = '30s'\nsections.a = { command = 'false', interval = '1h', canonical_key = 'huge' }";
    let project = Project::new(&[("bundle.toml", config)])
        .env("TIMEWINDOW_STATE", Redis::url_at(proxy.port()));
    project.run("bundle run").exits(0);
    assert!(proxy.bytes_returned() < 17 << 20);
}

#[tokio::test]
async fn an_idle_holder_and_a_standby_fit_upstashs_free_plan_and_hear_of_controls() {
    const WINDOW: u32 = 600;
    let Some(redis) = Redis::start() else { return };
    let upstash = Upstash::start(&redis);
    let [holder, standby, operator] =
        [(); 3].map(|()| store(&Upstash::variables_at(upstash.app.port())));
    // A blocking task keeps the paused clock from skipping ahead while a request is under way.
    let (_frozen, thaw) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || thaw.recv());
    tokio::time::pause();
    let one_second = async |lease: &Lease| {
        tokio::time::advance(Duration::from_secs(1)).await;
        tokio::task::yield_now().await;
        // Waits for the renewal, if one has begun.
        lease.flush().await.unwrap();
    };
    let bid = async || life(standby.acquire(noon(), None, Duration::ZERO).await.unwrap());
    let lease = win(&holder, noon()).await;
    bid().await;

    let before = redis.statistic("total_commands_processed");
    for second in 1..=WINDOW {
        if second % 300 == 5 {
            (0..27).for_each(|route| lease.put(&route.to_string(), &second));
            lease.tell_siblings(&second);
            lease.beat(noon(), HOUR);
        }
        if u64::from(second) % standby.bid_pause().as_secs() == 0 {
            bid().await;
        }
        one_second(&lease).await;
    }
    let a_month =
        (redis.statistic("total_commands_processed") - before) * u64::from(31 * 86_400 / WINDOW);
    assert!(
        lease.is_held() && a_month < 500_000,
        "{a_month} commands a month"
    );

    operator.control("pause", Some(&true)).await.unwrap();
    for _ in 0..12 {
        one_second(&lease).await;
    }
    assert!(lease.is_held() && !lease.controls().is_empty());
}

#[tokio::test]
async fn the_history_of_27_routes_stays_under_5_mb_and_keeps_what_matters_most() {
    let Some(redis) = Redis::start() else { return };
    let store = store(&[("TIMEWINDOW_STATE", redis.url())]);
    let lease = win(&store, noon()).await;
    let run = |job: &str, id, output| Entry {
        json: "x".repeat(200),
        output: Some("x".repeat(output)),
        ..entry(job, id, noon())
    };
    (1..=30).for_each(|id| lease.append(run("daily", id, 2)));
    lease.append(Entry {
        failed: true,
        ..run("/api/cron/0", 0, 2000)
    });
    let of = async |job: &str| {
        ids(
            &store,
            Query {
                jobs: vec![job.to_owned()],
                ..Query::default()
            },
        )
        .await
    };
    let mut peak = 0;
    // Short answers until the room is full, then the longest.
    for id in 1..=410 {
        let output = if id <= 400 { 600 } else { Entry::OUTPUT_LIMIT };
        (0..27).for_each(|route| lease.append(run(&format!("/api/cron/{route}"), id, output)));
        lease.flush().await.unwrap();
        if id == 400 {
            assert!(store.output("/api/cron/0", 0).await.unwrap().is_some());
        }
        if 370 < id {
            let keys: Vec<String> = redis.run(&["KEYS", "*"]);
            peak = keys
                .iter()
                .map(|key| redis.run::<u64>(&["MEMORY", "USAGE", key, "SAMPLES", "0"]))
                .sum::<u64>()
                .max(peak);
        }
    }
    assert!(peak < 5_000_000, "{peak} bytes");
    assert_eq!(of("daily").await.len(), 30);
    let busy = of("/api/cron/0").await;
    assert!(
        (100..400).contains(&busy.len()) && busy[0] == 410 && busy.last() == Some(&0),
        "{busy:?}"
    );
    assert!(store.output("/api/cron/26", 410).await.unwrap().is_some());
}

#[test]
fn a_request_to_upstash_that_is_cut_off_is_sent_once_more() {
    let Some(redis) = Redis::start() else { return };
    let upstash = Upstash::start(&redis);
    let project = Project::new(&[("bundle.toml", "name = 'a'\nsections.a.command = 'true'")]);
    for (cuts, code) in [(1, 0), (2, 1)] {
        let plan = move |trip| {
            if trip < cuts {
                Fault::Reset
            } else {
                Fault::None
            }
        };
        let proxy = Proxy::start(upstash.app.port(), plan);
        let tick = project.command("bundle run");
        let tick = tick.envs(Upstash::variables_at(proxy.port()));
        tick.output().exits(code);
    }
}
