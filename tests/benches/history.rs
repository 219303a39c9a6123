//! What a long history costs: time on SQLite, and room on Redis. A debug build tries a small size.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use timewindow_store::{Acquired, Entry, Location, Query, Scope, Store};
use timewindow_tests::{App, Project, Redis, Reply, bench};

const ROUTES: usize = 27;
const IS_SMALL: bool = cfg!(debug_assertions);

fn main() {
    let app = App::start(|_| Reply::ok("x".repeat(1000)));
    if bench::selected("history: a million runs") {
        a_million_runs(&app);
    }
    if bench::selected("history: room on Redis")
        && let Some(redis) = Redis::start()
    {
        room(&app, &redis);
    }
}

fn project(app: &App) -> Project {
    let routes = (0..ROUTES).map(|n| format!("'/api/cron/job-{n}' = '* * * * *'\n"));
    let config = format!("[routes]\n{}", String::from_iter(routes));
    let project = Project::new(&[("dispatch.toml", &config)]);
    project
        .env("CRON_BASE_URL", app.url())
        .env("CRON_SECRET", "bench-s3cret")
}

fn a_million_runs(app: &App) {
    let (runs, rounds) = if IS_SMALL { (5000, 3) } else { (1_000_000, 31) };
    let [full, empty] = [(); 2].map(|()| project(app));
    let start = Timestamp::now() - SignedDuration::from_hours(1);
    let tick = |minute| {
        format!(
            "dispatch --at {}",
            start + SignedDuration::from_mins(minute)
        )
    };
    // Both get a page of history, so that they print as much.
    for project in [&full, &empty] {
        (0..2).for_each(|minute| drop(project.run(&tick(minute)).exits(0)));
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime.unwrap().block_on(fill(&full, app, runs));

    let print = |work, times| {
        bench::print_ratio(&format!("history: {work}, {runs} runs"), "none", times, 1.5)
    };
    for (work, line) in [
        ("status", "dispatch status --grace 1d"),
        ("the first page", "dispatch history"),
    ] {
        print(
            work,
            bench::race(rounds, || full.command(line), || empty.command(line)),
        );
    }
    let [mut ours, mut floor] = [2.., 2..].map(|minutes| minutes.map(tick));
    let times = bench::race(
        rounds,
        || full.command(&ours.next().unwrap()),
        || empty.command(&floor.next().unwrap()),
    );
    print("a tick", times);
}

/// Stores copies of each route's latest run, until there are `runs`.
async fn fill(project: &Project, app: &App, runs: usize) {
    let scope = Scope::new("dispatch", "dispatch", 2).variant(app.url());
    let (at, timeout) = (
        Location::default_in(project.folder()),
        Duration::from_mins(1),
    );
    let store = Store::open(&at, scope, timeout).await.unwrap();
    let Ok(Acquired::Won(lease)) = store.acquire(Timestamp::now(), None, Duration::ZERO).await
    else {
        panic!("the lease is not free")
    };
    let query = Query {
        limit: ROUTES,
        ..Query::default()
    };
    let latest = store.history(&query).await.unwrap().entries;
    assert_eq!(latest.len(), ROUTES);
    let last = runs.div_ceil(ROUTES) as u64;
    for id in 3..=last {
        for entry in &latest {
            let json = entry.json.replacen("\"id\":2", &format!("\"id\":{id}"), 1);
            lease.append(Entry {
                id,
                json,
                ..entry.clone()
            });
        }
        if id % 4 == 0 {
            lease.flush().await.unwrap();
        }
    }
    let records = store.read(&[]).await.unwrap().records;
    for key in latest.iter().map(|entry| format!("job:{}", entry.job)) {
        let mut record: Value = records.get(&key).unwrap().unwrap();
        record["rows"] = last.into();
        lease.put(&key, &record);
    }
    lease.release().await.unwrap();
}

/// Each route is run until the history has long been full.
fn room(app: &App, redis: &Redis) {
    let project = project(app).env("TIMEWINDOW_STATE", redis.url());
    let (now, ticks) = (Timestamp::now(), if IS_SMALL { 5 } else { 500 });
    for ago in (0..ticks).rev() {
        let at = now - SignedDuration::from_mins(ago);
        project.run(&format!("dispatch --at {at}")).exits(0);
    }
    let keys = redis.run::<Vec<String>>(&["KEYS", "*"]);
    let size = |key: &String| redis.run::<f64>(&["MEMORY", "USAGE", key, "SAMPLES", "0"]);
    let megabytes = keys.iter().map(size).sum::<f64>() / 1e6;
    let verdict = if megabytes < 5.0 { "met" } else { "MISSED" };
    println!(
        "history: {ROUTES} routes after {ticks} ticks on Redis: {megabytes:.2} MB; under 5 MB: {verdict}"
    );
}
