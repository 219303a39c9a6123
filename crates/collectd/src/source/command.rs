//! A command's standard output.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use timewindow_output::terminal::Tail;
use timewindow_process::{Capture, Deadline, Ending, Program, Sink, Stopper, Stream};

use super::{Collected, Limits, Spool};

/// A program, and where it runs.
pub(crate) struct Command {
    pub program: Program,
    pub folder: Arc<Path>,
}

/// Meant for the daemon alone.
const PRIVATE_VARIABLES: [&str; 4] = [
    "COLLECTD_TOKEN",
    "NOTIFY_SOCKET",
    "WATCHDOG_PID",
    "WATCHDOG_USEC",
];
const STDERR_BYTES: usize = 16 << 10;
/// How much of the end of stderr goes into an error: room for a usual traceback.
const STDERR_CHARACTERS: usize = 2000;

struct Output {
    stdout: Spool,
    rest: Capture,
}

impl Sink for Output {
    fn write(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        match stream {
            Stream::Stdout => self.stdout.push(bytes),
            Stream::Stderr => self.rest.write(stream, bytes),
        }
    }
}

impl Command {
    pub(super) fn command(&self) -> std::process::Command {
        let mut command = self.program.command();
        command.current_dir(&self.folder);
        // Any removal makes the standard library copy the whole environment.
        for name in PRIVATE_VARIABLES
            .into_iter()
            .filter(|name| std::env::var_os(name).is_some())
        {
            command.env_remove(name);
        }
        command
    }

    pub(super) async fn collect(
        &self,
        limits: Limits,
        stdout: Spool,
        stopper: &Stopper,
    ) -> Collected {
        let command = self.command();
        let (program, leftovers) = (self.program.name(), self.program.leftovers);
        let deadline = Deadline::after(limits.timeout, limits.kill_grace);
        let mut output = Output {
            stdout,
            rest: Capture::new(0, STDERR_BYTES),
        };
        let run = timewindow_process::run(command, leftovers, deadline, stopper, &mut output);
        let outcome = match run.await {
            Ok(outcome) => outcome,
            Err(error) => {
                return Collected::failed(format_args!("cannot start `{program}`: {error}"));
            }
        };

        let stderr = Tail {
            bytes: &output.rest.stderr,
            lacks_start: output.rest.stderr_cut,
            lacks_end: !outcome.ended_by_itself(),
        };
        let said = stderr.excerpt(STDERR_CHARACTERS);
        match outcome.ending {
            Ending::Exited(0) => Collected::ok(output.stdout),
            Ending::Exited(code) => Collected::failed(format_args!("exited with {code}"))
                .saying(&said)
                .keeping(output.stdout),
            Ending::Signalled(signal) => {
                Collected::failed(format_args!("died of signal {signal}")).saying(&said)
            }
            Ending::TimedOut if outcome.leftovers => Collected::timed_out(limits)
                .saying(
                    "it exited and left processes running; `leftovers = \"kill\"` would end them",
                )
                .saying(&said),
            Ending::TimedOut => Collected::timed_out(limits).saying(&said),
            Ending::Stopped(_) => Collected::stopped(),
            Ending::Refused => Collected::failed(output.stdout.refusal.unwrap_or_default()),
        }
    }
}
