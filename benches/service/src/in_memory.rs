//! Many jobs that all fire at once.

use std::fs;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context as _, Result};
use apalis::prelude::WorkerBuilder;
use apalis_cron::{CronScheduler, Tick};
use rustix::time::{ClockId, clock_gettime};
use timewindow_runner::{Context, Handler, MemoryStore, Schedule, Scheduler};
use tokio::time::sleep;
use tokio_cron_scheduler::{Job, JobScheduler};

const JOBS: u32 = 20_000;
const PERIOD_MS: usize = 3000;
const PERIOD: Duration = Duration::from_millis(PERIOD_MS as u64);
const PERIODS: u32 = 4;
const CRON: &str = "*/3 * * * * *";

/// How many runs began in each millisecond of the period.
static LATE: [AtomicU32; PERIOD_MS] = [const { AtomicU32::new(0) }; PERIOD_MS];

pub async fn timewindow() -> Result<String> {
    let handler = Handler::new("job", async |_: Context| anyhow::Ok(work())).concurrency(256);
    let scheduler = Scheduler::builder(MemoryStore::new())
        .handler(handler)
        .start()
        .await?;
    let schedule: Schedule = "@every 3s".parse()?;
    let jobs = (0..JOBS).map(|job| (job.to_string(), schedule.clone(), ()));
    scheduler.set_all("job", jobs).await?;
    observe().await
}

pub async fn apalis() -> Result<String> {
    let schedule: cron::Schedule = CRON.parse()?;
    for job in 0..JOBS {
        let worker =
            WorkerBuilder::new(job.to_string()).backend(CronScheduler::new(schedule.clone()));
        tokio::spawn(worker.build(async |_: Tick| work()).run());
    }
    observe().await
}

pub async fn tokio_cron() -> Result<String> {
    let scheduler = JobScheduler::new().await?;
    for _ in 0..JOBS {
        scheduler
            .add(Job::new_async(CRON, |_, _| Box::pin(async { work() }))?)
            .await?;
    }
    scheduler.start().await?;
    observe().await
}

fn work() {
    LATE[phase()].fetch_add(1, Relaxed);
}

fn phase() -> usize {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as usize % PERIOD_MS
}

async fn observe() -> Result<String> {
    // One period warms up. The rest are counted from a little before a firing.
    sleep(PERIOD * 2 - Duration::from_millis((phase() as u64 + 100) % PERIOD_MS as u64)).await;
    LATE.iter().for_each(|count| count.store(0, Relaxed));
    let cpu = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let before = cpu()?;
    sleep(PERIOD * PERIODS - PERIOD / 2).await;
    let switches = context_switches()?;
    sleep(PERIOD / 2).await;
    let wakings = context_switches()? - switches;
    let share = (cpu()? - before).div_duration_f64(PERIOD * PERIODS);

    let late = (0..)
        .zip(&LATE)
        .flat_map(|(ms, count)| (0..count.load(Relaxed)).map(move |_| ms));
    let runs = late.clone().count();
    let percentile = |share: usize| late.clone().nth(runs * share / 100).unwrap_or(0u32);
    Ok(format!(
        "{:.0}% | {} ms | {} ms | {:.1}% | {} MB | {} | {wakings}",
        100.0 * runs as f64 / f64::from(JOBS * PERIODS),
        percentile(50),
        percentile(99),
        100.0 * share,
        field(&fs::read_to_string("/proc/self/status")?, "VmHWM:")? / 1000,
        fs::read_dir("/proc/self/fd")?.count(),
    ))
}

/// Of all threads. The two or three that the measuring sleep causes are among them.
fn context_switches() -> Result<u64> {
    let threads = fs::read_dir("/proc/self/task")?.flatten();
    let statuses = threads.flat_map(|thread| fs::read_to_string(thread.path().join("status")));
    statuses
        .map(|status| field(&status, "voluntary_ctxt_switches:"))
        .sum()
}

fn field(status: &str, name: &str) -> Result<u64> {
    let mut words = status.split_whitespace().skip_while(|word| *word != name);
    Ok(words.nth(1).context("no such field")?.parse()?)
}
