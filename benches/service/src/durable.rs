//! A backlog in PostgreSQL, timed until the end of its last run is stored.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use graphile_worker::{
    IntoTaskHandlerResult, LocalQueueConfig, TaskHandler, WorkerContext, WorkerOptions,
};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use timewindow_runner::{Context, Event, Handler, Outcome, PostgresStore, Schedule, Scheduler};
use tokio::sync::Semaphore;
use tokio::time::sleep;

const RUNS: u32 = 40_000;

/// `replicas` has the concurrency of each.
pub async fn timewindow(url: &str, replicas: &[usize]) -> Result<String> {
    Ok(rate(drain(url, RUNS, RUNS, replicas).await?))
}

pub async fn among(url: &str, stored: u32) -> Result<String> {
    let took = drain(url, stored, 1000, &[1000]).await?;
    Ok(format!("{} ms", took.as_millis()))
}

async fn drain(url: &str, stored: u32, due: u32, replicas: &[usize]) -> Result<Duration> {
    let store = PostgresStore::connect(url, "bench").await?;
    let admin = Scheduler::builder(store.clone()).start().await?;
    let (often, seldom): (Schedule, Schedule) = ("@every 2s".parse()?, "0 0 29 2 *".parse()?);
    let schedule = |key| {
        if key % (stored / due) == 0 {
            often.clone()
        } else {
            seldom.clone()
        }
    };
    admin
        .set_all(
            "job",
            (0..stored).map(|key| (key.to_string(), schedule(key), ())),
        )
        .await?;
    prepare(&PgPool::connect(url).await?).await?;

    let recorded = Arc::new(Semaphore::new(0));
    let (began, mut workers) = (Instant::now(), Vec::new());
    for &concurrency in replicas {
        let count = Arc::clone(&recorded);
        let handler = Handler::new("job", async |_: Context| anyhow::Ok(()));
        let builder = Scheduler::builder(store.clone())
            .handler(handler.concurrency(concurrency))
            .observer(move |event| {
                if matches!(event, Event::Recorded { run, .. } if run.outcome == Outcome::Ok) {
                    count.add_permits(1);
                }
            });
        workers.push(builder.start().await?);
    }
    recorded.acquire_many(due).await?.forget();
    Ok(began.elapsed())
}

#[derive(Deserialize, Serialize)]
struct Nothing {}

impl TaskHandler for Nothing {
    const IDENTIFIER: &'static str = "job";

    async fn run(self, _: WorkerContext) -> impl IntoTaskHandlerResult {}
}

/// With its local queue and batched completions. It keeps no history.
pub async fn graphile(url: &str) -> Result<String> {
    let pool = PgPool::connect(url).await?;
    let options = WorkerOptions::default()
        .database_url(url)
        .concurrency(24)
        .local_queue(LocalQueueConfig::default().with_size(1000))
        .complete_job_batch_delay(Duration::from_millis(5))
        .define_job::<Nothing>();
    let worker = options.init().await?;
    let add = "SELECT count(*) FROM graphile_worker.add_jobs(ARRAY(
        SELECT json_populate_record(NULL::graphile_worker.job_spec, '{\"identifier\": \"job\", \"payload\": {}}')
        FROM generate_series(1, $1)))";
    sqlx::query(add).bind(RUNS as i32).execute(&pool).await?;
    prepare(&pool).await?;

    let began = Instant::now();
    let emptied = async {
        let any = "SELECT max(id) IS NOT NULL FROM graphile_worker._private_jobs";
        while sqlx::query_scalar(any).fetch_one(&pool).await? {
            sleep(Duration::from_millis(20)).await;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        stopped = worker.run() => anyhow::bail!("the worker stopped: {stopped:?}"),
        emptied = emptied => emptied?,
    }
    Ok(rate(began.elapsed()))
}

/// Leaves the database as autovacuum would, and lets all that is stored become due.
async fn prepare(pool: &PgPool) -> Result<()> {
    sqlx::raw_sql("VACUUM ANALYZE").execute(pool).await?;
    sqlx::raw_sql("CHECKPOINT").execute(pool).await?;
    sleep(Duration::from_secs(2)).await;
    Ok(())
}

fn rate(took: Duration) -> String {
    format!("{:.0}", f64::from(RUNS) / took.as_secs_f64())
}
