//! Each call of the scheduler, on each store. The size is both the number of schedules, and of the
//! rows in the history of the one that is read. An argument picks the tables whose names contain it.

#[path = "../../src/postgres.rs"]
mod postgres;

use std::time::{Duration, Instant};

use anyhow::Result;
use timewindow_runner::service::Error;
use timewindow_runner::store::schedules::{
    Document, Exchange, Fence, Past, ScheduleStore, Then, Want, Write,
};
use timewindow_runner::{
    Context, Handler, MemoryStore, Outcome, PostgresStore, Run, Schedule, Scheduler, SqliteStore,
    Timestamp, Trigger, Window,
};

const SIZES: [u32; 3] = [1000, 10_000, 100_000];
const ZONES: [&str; 4] = ["UTC", "Asia/Tokyo", "Europe/Berlin", "America/New_York"];
const MINUTE: Duration = Duration::from_mins(1);

/// The median time of each call.
type Column = Vec<(&'static str, Duration)>;

#[tokio::main]
async fn main() -> Result<()> {
    let filter = std::env::args().nth(1).unwrap_or_default();
    let names = ["calls memory", "calls sqlite", "calls postgres"];
    for name in names.into_iter().filter(|name| name.contains(&filter)) {
        let mut columns = Vec::new();
        for size in SIZES {
            let folder = tempfile::tempdir()?;
            columns.push(match name {
                "calls memory" => measure(MemoryStore::new(), size).await?,
                "calls sqlite" => {
                    measure(SqliteStore::open(folder.path().join("db")).await?, size).await?
                }
                _ => {
                    let server = postgres::Server::start()?;
                    measure(PostgresStore::connect(&server.url(), "bench").await?, size).await?
                }
            });
        }
        println!("\n| {name}, in ms | 1,000 | 10,000 | 100,000 |\n|---|---|---|---|");
        for (row, (call, _)) in columns[0].iter().enumerate() {
            let cell = |column: &Column| format!(" {:.3} |", column[row].1.as_secs_f64() * 1e3);
            println!("| {call} |{}", String::from_iter(columns.iter().map(cell)));
        }
    }
    Ok(())
}

async fn measure(store: impl ScheduleStore + Clone, size: u32) -> Result<Column> {
    let start = async || {
        let handler = Handler::new("job", async |_: Context<u32>| anyhow::Ok(()));
        let builder = Scheduler::builder(store.clone());
        builder.handler(handler.jitter(MINUTE)).start().await
    };
    // Weekly, and not today, so that no run disturbs the calls.
    let day = (Timestamp::now().as_second() / 86_400) % 7;
    let schedule = |n: u32| format!("CRON_TZ={} {} 2 * * {day}", ZONES[n as usize % 4], n % 60);
    let schedules = (0..60).map(|n| schedule(n).parse());
    let schedules: Vec<Schedule> = schedules.collect::<Result<_, _>>()?;
    let all = || (0..size).map(|n| (n.to_string(), schedules[n as usize % 60].clone(), n));
    let (mut column, it) = (Column::new(), start().await?);
    macro_rules! time {
        ($name:expr, $times:expr, |$key:pat_param| $call:expr) => {
            column.push(($name, median($times, async |$key| $call.await).await?))
        };
    }

    time!("`set_all`, new", 1, |_| it.set_all("job", all()));
    time!("`set_all`, unchanged", 1, |_| it.set_all("job", all()));
    time!("`status`", 21, |key| it.status(key));
    time!("`list` of 100", 21, |key| it.list(Some(key), 100));
    time!("`list` of all", 1, |_| it.list(None, usize::MAX));
    it.shutdown(MINUTE).await?;
    let life = async |key: &str| {
        let replica = start().await?;
        replica.run_now(key).await?;
        while replica.status(key).await?.has_request {}
        replica.shutdown(MINUTE).await
    };
    time!("`start`, one run and `shutdown`", 9, |key| life(key));
    time!("`set`", 21, |key| it.set(key, "job", &schedules[0], &0));
    time!("`pause`", 21, |key| it.pause(key));
    time!("`resume`", 21, |key| it.resume(key));
    time!("`dismiss`", 21, |key| it.dismiss(key));
    time!("`run_now`", 21, |key| it.run_now(key));
    time!("`withdraw`", 21, |key| it.withdraw(key));
    time!("`retry`", 21, |key| it.retry(key));
    time!("`remove`", 21, |key| it.remove(key));

    it.set("old", "old", &"* * * * *".parse()?, &()).await?;
    give_history(&store, size).await?;
    let last = |minutes: u32| Window::ending_at(Timestamp::now(), MINUTE * minutes);
    let backfill = async |minutes| match it.backfill("old", last(minutes)).await {
        // Memory has no room for so much history.
        Ok(()) | Err(Error::Forgotten { .. }) => it.withdraw("old").await,
        Err(error) => Err(error),
    };
    time!("`history` of 20", 21, |_| it.history("old", 20));
    time!("`backfill` of an hour", 3, |_| backfill(60));
    time!("`backfill` of all", 3, |_| backfill(size));
    time!("`rerun` of all", 1, |_| it.rerun("old", last(size)));
    time!("`remove`, with its history", 1, |_| it.remove("old"));
    Ok(column)
}

/// Gives `old` a run for each of the last `size` minutes.
async fn give_history(store: &impl ScheduleStore, size: u32) -> Result<()> {
    let now = Timestamp::now();
    let past = |id: u32| {
        let slot = now - MINUTE * (size - id);
        let run = Run {
            id: id.into(),
            window: Some(Window::ending_at(slot, MINUTE)),
            firings: 1,
            attempt: Some(1),
            trigger: Trigger::Schedule,
            started_at: slot,
            duration_ms: Some(1),
            outcome: Outcome::Ok,
            reason: None,
        };
        Past {
            id: run.id,
            at: slot,
            failed: false,
            run: Document::new(run),
        }
    };
    let write = Write {
        key: "old".into(),
        claim: 1,
        version: 0,
        completed: None,
        record: None,
        history: (1..=size).map(past).collect(),
        then: Then::Hold,
    };
    let want = Want {
        handler: "old".into(),
        room: 1,
    };
    for (sequence, wants, writes) in [(1, vec![want], Vec::new()), (2, Vec::new(), vec![write])] {
        let exchange = Exchange {
            fence: Fence {
                replica: 1,
                sequence,
            },
            now: now + MINUTE,
            simulated: true,
            lease: MINUTE,
            unanswered: None,
            writes,
            forget_before: Timestamp::UNIX_EPOCH,
            wants,
        };
        store.exchange(&exchange).await?;
    }
    Ok(())
}

/// Each time, `call` gets another schedule's key.
async fn median<T>(times: usize, call: impl AsyncFn(&str) -> Result<T, Error>) -> Result<Duration> {
    let mut took = Vec::new();
    for key in (0..times).map(|n| (n * 37 + 1).to_string()) {
        let began = Instant::now();
        call(&key).await?;
        took.push(began.elapsed());
    }
    took.sort();
    Ok(took[times / 2])
}
