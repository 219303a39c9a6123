//! Running one section's command.

use std::time::Duration;

use timewindow_output::secrets::{self, Secrets};
use timewindow_process::{Deadline, Ending, Stopper};
use tokio::time::Instant;

use super::clock::Clock;
use super::relay::{self, Relay};
use crate::config::Config;
use crate::plan::Exited;

/// Runs the section, and returns how it ended and how long after it was `admitted`.
pub(super) async fn run(
    config: &Config,
    section: usize,
    admitted: Instant,
    allowed: Duration,
    clock: &Clock,
    stopper: &Stopper,
) -> (Exited, Duration) {
    let (job, section) = (&config.jobs[section], &config.plan.sections[section]);
    let name = &section.name;
    let deadline = Deadline {
        at: admitted + allowed,
        grace: config.kill_grace,
    };
    let mut command = job.program.command();
    command
        .current_dir(&config.common.folder)
        .env("PWD", &config.common.folder)
        .envs(job.env.iter().map(|(name, value)| (name, value)))
        .env(
            "BUNDLE_RUN_STARTED_AT_MS",
            clock.began().as_millisecond().to_string(),
        );
    let mut relay = Relay::new(section, deadline.grace);
    let leftovers = job.program.leftovers;
    let run = timewindow_process::run(command, leftovers, deadline, stopper, &mut relay);
    let outcome = match run.await {
        Ok(outcome) => outcome,
        Err(error) => {
            let cause = format!("cannot start `{}`: {error}", job.program.name());
            return (Exited::NeverStarted(cause), Duration::ZERO);
        }
    };
    let took = admitted.elapsed();
    relay.finish(outcome.ended_by_itself());
    if outcome.leftovers {
        tracing::warn!("`{name}` exited and left processes running, which were ended");
    } else if outcome.killed {
        tracing::warn!("`{name}` did not stop when asked, and got SIGKILL");
    }
    if outcome.held_pipes {
        tracing::warn!("`{name}` started a daemon, which lives on; its output is not relayed");
    }
    relay::catch_up(clock, stopper).await;

    let how = match outcome.ending {
        Ending::Exited(code) => Exited::Code(code),
        Ending::Signalled(number) => Exited::Signalled(number),
        Ending::Stopped(signal) => Exited::Stopped(signal.as_raw()),
        Ending::TimedOut if outcome.leftovers => Exited::LeftoversTimedOut,
        // The relay refuses nothing.
        Ending::TimedOut | Ending::Refused => Exited::TimedOut,
    };
    (how, took)
}

/// Masks the credentials that the config hands to its jobs, in case they print them.
pub(super) fn register_secrets(config: &Config) {
    let mut found = Secrets::declaring(&config.common.secrets);
    for (name, value) in config.jobs.iter().flat_map(|job| &job.env) {
        found.add_variable(name, value, &config.common.folder);
    }
    secrets::register_all(&found);
}
