//! The service scheduler beside its peers, with jobs that do nothing.
//!
//! Each row is measured in a process of its own. An argument picks the rows whose names contain it.

mod durable;
mod in_memory;
mod postgres;

use std::env;
use std::process::Command;

use anyhow::{Result, bail, ensure};

const TABLES: [(&str, &[&str]); 3] = [
    (
        "20,000 jobs every 3 s | Run | Late, median | Late, 99% | CPU | Memory | Descriptors | Idle wake-ups",
        &[
            "memory timewindow",
            "memory apalis-cron",
            "memory tokio-cron-scheduler",
        ],
    ),
    (
        "40,000 durable runs, fsync on | Runs a second",
        &[
            "postgres timewindow",
            "postgres two replicas",
            "postgres default concurrency",
            "postgres graphile_worker",
        ],
    ),
    (
        "1,000 due on PostgreSQL | Time to run them",
        &["stored 1000", "stored 1000000"],
    ),
];

fn main() -> Result<()> {
    let filter = env::args().nth(1).unwrap_or_default();
    if let Ok(row) = env::var("BENCH_ROW") {
        println!("| {row} | {} |", measure(&row)?);
        // Some of the peers have no quick way to stop.
        std::process::exit(0);
    }
    for (heading, rows) in TABLES {
        let rows = Vec::from_iter(rows.iter().filter(|row| row.contains(&filter)));
        if !rows.is_empty() {
            println!(
                "\n| {heading} |\n|{}",
                "---|".repeat(heading.split('|').count())
            );
        }
        for row in rows {
            let server = (!row.starts_with("memory"))
                .then(postgres::Server::start)
                .transpose()?;
            let url = server.as_ref().map(|server| ("DATABASE_URL", server.url()));
            let status = Command::new(env::current_exe()?)
                .env("BENCH_ROW", row)
                .envs(url)
                .status()?;
            ensure!(status.success(), "`{row}` failed");
        }
    }
    Ok(())
}

fn measure(row: &str) -> Result<String> {
    let runtime = Box::leak(Box::new(tokio::runtime::Runtime::new()?));
    let url = env::var("DATABASE_URL").unwrap_or_default();
    runtime.block_on(async {
        match row.split_once(' ') {
            Some(("memory", "timewindow")) => in_memory::timewindow().await,
            Some(("memory", "apalis-cron")) => in_memory::apalis().await,
            Some(("memory", _)) => in_memory::tokio_cron().await,
            Some(("postgres", "timewindow")) => durable::timewindow(&url, &[1000]).await,
            Some(("postgres", "two replicas")) => durable::timewindow(&url, &[1000, 1000]).await,
            Some(("postgres", "default concurrency")) => durable::timewindow(&url, &[16]).await,
            Some(("postgres", _)) => durable::graphile(&url).await,
            Some(("stored", count)) => durable::among(&url, count.parse()?).await,
            _ => bail!("there is no row `{row}`"),
        }
    })
}
