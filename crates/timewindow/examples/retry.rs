//! Retries that never start an attempt which could outlast the caller's deadline.
//!
//! Run it with `cargo run -p timewindow --example retry`.

use std::thread::sleep;
use std::time::{Duration, Instant};

use timewindow::{Budget, NeverFits, duration};

const TIMEOUT: Duration = Duration::from_millis(100);

fn main() -> Result<(), NeverFits> {
    for limit in [Duration::from_millis(300), Duration::from_secs(2)] {
        let budget = Budget::new(limit);
        // A timeout that can never fit is a mistake in the settings: say so at start-up.
        budget.gate(TIMEOUT)?;
        println!(
            "with {}: {:?}",
            duration::format(limit),
            retry(budget, flaky_call)
        );
    }
    Ok(())
}

/// Calls `attempt` until it succeeds, or until the pause and one more timeout no longer fit.
fn retry<T, E>(budget: Budget, attempt: impl Fn(u32) -> Result<T, E>) -> Result<T, E> {
    let started = Instant::now();
    let (mut tries, mut pause) = (1, Duration::from_millis(20));
    loop {
        let outcome = attempt(tries);
        if outcome.is_ok() || !budget.admits(started.elapsed() + pause, TIMEOUT) {
            return outcome;
        }
        sleep(pause);
        (tries, pause) = (tries + 1, pause * 2);
    }
}

/// Times out twice, then answers.
fn flaky_call(tries: u32) -> Result<String, String> {
    if tries < 3 {
        sleep(TIMEOUT);
        return Err(format!("attempt {tries} timed out"));
    }
    Ok(format!("attempt {tries} answered"))
}
