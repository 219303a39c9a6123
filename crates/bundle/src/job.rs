//! A section as the engine's job: its command, run within its timeout and with its output relayed.

mod clock;
mod launch;
mod relay;
mod signals;

use std::sync::Arc;
use std::time::Duration;

use timewindow_cli::Failure;
use timewindow_output::secrets;
use timewindow_process::{self as process, Deadline, Stopper};
use timewindow_runner::{Ending, Job, Spec, Started, Stop};
use tokio::time::Instant;

pub(crate) use self::clock::Clock;
pub(crate) use self::launch::mask_secrets;
use self::relay::Relay;
use crate::config::Config;
use crate::plan::{Exited, Run};

/// What all the runs of one process share.
pub(crate) struct Runner<'a> {
    pub(crate) config: &'a Config,
    pub(crate) clock: Clock,
    /// Drains at the first signal.
    pub(crate) stop: Stop,
    stopper: Stopper,
}

/// One section's job.
pub(crate) struct Child<'a> {
    runner: &'a Runner<'a>,
    section: usize,
}

impl<'a> Runner<'a> {
    /// From now on, signals are passed on to the children, and orphans are reaped.
    pub(crate) fn start(config: &'a Config) -> Result<Self, Failure> {
        mask_secrets(config);
        let stop = Stop::default();
        let stopper = signals::forward(stop.clone())?;
        process::reap_orphans().map_err(Failure::failed)?;
        Ok(Self {
            config,
            clock: Clock::start(config.bundle.budget),
            stop,
            stopper,
        })
    }

    /// For a watch, which has its own way with signals, and no tick to count time from.
    pub(crate) fn for_one_run(config: &'a Config, stopper: Stopper) -> Self {
        Self {
            config,
            clock: Clock::from_now(),
            stop: Stop::default(),
            stopper,
        }
    }

    pub(crate) fn job(&'a self, section: usize) -> Child<'a> {
        Child {
            runner: self,
            section,
        }
    }

    /// How many children may run at once. A run that waited for room would spend its timeout.
    pub(crate) fn concurrency(&self) -> usize {
        process::room::capacity().min(self.config.bundle.parallel.get() as usize)
    }

    /// The first signal's number.
    pub(crate) fn signal(&self) -> Option<i32> {
        self.stopper.signal().map(process::Signal::as_raw)
    }

    /// Waits for the reader of the children's output, and returns how many bytes it did not take.
    pub(crate) async fn finish(&self) -> usize {
        process::dismiss_guardian().await;
        relay::drain(&self.clock, &self.stopper).await
    }
}

impl Job for Child<'_> {
    type Detail = Run;

    fn spec(&self) -> &Arc<Spec> {
        &self.runner.config.bundle.sections[self.section].spec
    }

    async fn run(&self, started: &Started) -> (Ending, Run) {
        let Runner {
            config,
            clock,
            stopper,
            ..
        } = self.runner;
        let (job, name) = (&config.commands[self.section], &self.spec().name);
        let began = Instant::now();
        let deadline = Deadline {
            at: began + config.bundle.allowed(self.section, clock.elapsed()),
            grace: config.kill_grace,
        };
        let mut relay = Relay::new(
            self.spec(),
            job.setup.output.unwrap_or_default(),
            deadline.grace,
        );
        let run = async {
            let launch = launch::prepare(config, self.section, started, clock.began())?;
            let run = process::run(launch, job.program.leftovers, deadline, stopper, &mut relay);
            run.await
                .map_err(|error| format!("cannot start `{}`: {error}", job.program.name()))
        };
        let outcome = match run.await {
            Ok(outcome) => outcome,
            Err(cause) => {
                let how = Exited::NeverStarted(secrets::redact(&cause).into_owned());
                let run = Run::silent(how, Duration::ZERO);
                return (run.ending(), run);
            }
        };
        let took = began.elapsed();
        let (output, last_words) = relay.finish(outcome.ended_by_itself());
        if outcome.leftovers {
            tracing::warn!("`{name}` exited and left processes running, which were ended");
        } else if outcome.killed {
            tracing::warn!("`{name}` did not stop when asked, and got SIGKILL");
        }
        if outcome.held_pipes {
            tracing::warn!(
                "`{name}` started a daemon, which may die at its next write; redirect its output, as with `>FILE 2>&1`"
            );
        }
        if outcome.ending != process::Ending::Exited(0) {
            launch::name_withheld(job, name);
        }
        relay::catch_up(clock, stopper).await;

        let how = match outcome.ending {
            process::Ending::Exited(code) => Exited::Code(code),
            process::Ending::Signalled(number) => Exited::Signalled(number),
            process::Ending::Stopped(signal) => Exited::Stopped(signal.as_raw()),
            process::Ending::TimedOut if outcome.leftovers => Exited::LeftoversTimedOut,
            // The relay refuses nothing.
            process::Ending::TimedOut | process::Ending::Refused => Exited::TimedOut,
        };
        let run = Run {
            how,
            took,
            last_words,
        };
        (
            Ending {
                output,
                ..run.ending()
            },
            run,
        )
    }
}
