//! Running one section's command.

use std::time::Duration;

use timewindow_cli::secrets::{self, Secrets};
use timewindow_process::{Deadline, Ending, Program, Stopper};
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
    let command = |program: &Program| {
        let mut command = program.command();
        command
            .current_dir(&config.common.folder)
            .env("PWD", &config.common.folder)
            .envs(job.env.iter().map(|(name, value)| (name, value)))
            .env(
                "BUNDLE_RUN_STARTED_AT_MS",
                clock.began().as_millisecond().to_string(),
            );
        command
    };
    let mut relay = Relay::new(section, deadline.grace);
    let mut attempt = async |program| {
        timewindow_process::run(command(program), deadline, stopper, &mut relay).await
    };
    let shortcut = job.program.without_shell();
    let outcome = if let Some(direct) = &shortcut
        && let Ok(outcome) = attempt(direct).await
    {
        Ok(outcome)
    } else {
        attempt(&job.program).await
    };
    let outcome = match outcome {
        Ok(outcome) => outcome,
        Err(error) => {
            let cause = format!(
                "cannot start `{}`: {error}",
                job.program.command().get_program().display()
            );
            return (Exited::NeverStarted(cause), Duration::ZERO);
        }
    };
    let took = admitted.elapsed();
    relay.finish(
        matches!(outcome.ending, Ending::Exited(_)) && !outcome.leftovers && !outcome.held_pipes,
    );
    if outcome.leftovers {
        tracing::warn!("`{name}` exited and left processes running, which were ended");
    } else if outcome.killed {
        tracing::warn!("`{name}` did not stop when asked, and got SIGKILL");
    }
    if outcome.held_pipes {
        tracing::warn!(
            "`{name}` started a process that left its group; that one lives on, and its output is not relayed"
        );
    }
    relay::catch_up(clock, stopper).await;

    let how = match outcome.ending {
        Ending::Exited(code) => Exited::Code(code),
        Ending::Signalled(number) => Exited::Signalled(number),
        Ending::Stopped(signal) => Exited::Stopped(signal.as_raw()),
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
