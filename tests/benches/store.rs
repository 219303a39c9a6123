//! A tick that finds everything fresh, over a link with a 20 ms round trip; and what history costs.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use timewindow_store::{Acquired, Entry, Location, Query, Scope, Store};
use timewindow_tests::{Fault, Project, Proxy, Redis, Upstash, bench};

const ROUND_TRIP: Duration = Duration::from_millis(20);

fn main() {
    if bench::selected("store: history on SQLite") {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        runtime.unwrap().block_on(history());
    }
    let Some(redis) = Redis::start() else { return };
    let upstash = Upstash::start(&redis);
    let [to_redis, to_upstash] = [redis.port(), upstash.app.port()]
        .map(|port| Proxy::start(port, |_| Fault::Slow(ROUND_TRIP)));
    let stores = [
        (
            "Redis",
            vec![("TIMEWINDOW_STATE", Redis::url_at(to_redis.port()))],
        ),
        (
            "the Upstash stand-in",
            Upstash::variables_at(to_upstash.port()),
        ),
    ];
    for sections in [200, 2000] {
        let project = fresh_bundle(&redis, sections);
        for (store, variables) in &stores {
            let work = format!("store: {sections} fresh sections on {store}");
            if bench::selected(&work) {
                let took =
                    bench::median(15, || project.command("bundle run").envs(variables.clone()));
                println!(
                    "{work:<52} {took:>9.1?} = {:.1} round trips",
                    took.div_duration_f64(ROUND_TRIP)
                );
            }
        }
    }
}

/// Each section would fail if it ran.
fn fresh_bundle(redis: &Redis, sections: usize) -> Project {
    let published = format!(r#"{{"fetchedAt":{}}}"#, Timestamp::now().as_millisecond());
    let mut config = "name = 'bench'\n[sections]\n".to_owned();
    for n in 0..sections {
        redis.run::<()>(&["SET", &format!("key{n}"), &published]);
        config +=
            &format!("s{n} = {{ command = 'false', interval = '1d', freshness_key = 'key{n}' }}\n");
    }
    Project::new(&[("bundle.toml", &config)])
}

/// The store's own share of a tick and of a query, with little history and with a million entries.
async fn history() {
    let project = Project::new(&[]);
    let (at, mut id) = (Location::default_in(project.folder()), 0);
    let scope = Scope::new("bench", "history", 1);
    let timeout = Duration::from_secs(60);
    let mut tick = async |jobs: u32, appends: bool| {
        let store = Store::open(&at, scope.clone(), timeout).await.unwrap();
        let now = Timestamp::now();
        let Ok(Acquired::Won(lease)) = store.acquire(now, None, Duration::ZERO).await else {
            panic!("the lease is not free")
        };
        store.read(&[]).await.unwrap();
        id += 1;
        for n in 0..jobs {
            let job = format!("/api/cron/{n}");
            lease.put(&job, &now);
            if appends {
                let (failed, json) = (id == 1, "x".repeat(150));
                lease.append(Entry {
                    job,
                    id,
                    at: now,
                    failed,
                    json,
                    output: None,
                });
            }
            if n % 100 == 99 {
                lease.flush().await.unwrap();
            }
        }
        lease.release().await.unwrap();
    };
    for (stored, ticks) in [("little", 1), ("a million", 1000)] {
        for _ in 0..ticks {
            tick(1000, true).await;
        }
        for (jobs, appends) in [(27, false), (27, true), (1000, false), (1000, true)] {
            let with = if appends { "with" } else { "without" };
            let work = format!("{stored} stored: {jobs} records {with} entries");
            print_median(&work, async || tick(jobs, appends).await).await;
        }
        for (name, job, failed) in [
            ("all", None, false),
            ("one job", Some("/api/cron/999"), false),
            ("failures", None, true),
        ] {
            let jobs = Vec::from_iter(job.map(str::to_owned));
            let query = Query {
                jobs,
                failed,
                limit: 20,
                ..Query::default()
            };
            print_median(&format!("{stored} stored: a page of {name}"), async || {
                let store = Store::open_read_only(&at, scope.clone(), timeout).await;
                store.unwrap().history(&query).await.unwrap();
            })
            .await;
        }
    }
}

async fn print_median(work: &str, mut step: impl AsyncFnMut()) {
    let mut times = Vec::new();
    for _ in 0..15 {
        let began = Instant::now();
        step().await;
        times.push(began.elapsed());
    }
    times.sort();
    println!("store: {work:<45} {:>9.1?}", times[times.len() / 2]);
}
