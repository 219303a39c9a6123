//! A command's standard output.

use std::path::Path;
use std::sync::Arc;

use timewindow_cli::text;
use timewindow_process::{Capture, Deadline, Ending, Program, Stopper};

use super::{Collected, EXCERPT, Limits};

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

impl Command {
    pub(super) async fn collect(&self, limits: Limits, stopper: &Stopper) -> Collected {
        let mut command = self.program.command();
        command.current_dir(&self.folder);
        // Any removal makes the standard library copy the whole environment.
        for name in PRIVATE_VARIABLES
            .into_iter()
            .filter(|name| std::env::var_os(name).is_some())
        {
            command.env_remove(name);
        }
        let program = command.get_program().display().to_string();
        let deadline = Deadline::after(limits.timeout, limits.kill_grace);
        let mut output = Capture::new(limits.output_bytes(), STDERR_BYTES);
        let outcome = match timewindow_process::run(command, deadline, stopper, &mut output).await {
            Ok(outcome) => outcome,
            Err(error) => {
                return Collected::failed(format_args!("cannot start `{program}`: {error}"));
            }
        };

        let ended_mid_line = !matches!(outcome.ending, Ending::Exited(_))
            && output.stderr.last().is_some_and(|&last| last != b'\n');
        let said = text::excerpt(&output.stderr, output.stderr_cut || ended_mid_line, EXCERPT);
        match outcome.ending {
            Ending::Exited(0) => Collected::ok(output.stdout),
            Ending::Exited(code) => Collected::failed(format_args!("exited with {code}"))
                .saying(&said)
                .keeping(output.stdout),
            Ending::Signalled(signal) => {
                Collected::failed(format_args!("died of signal {signal}")).saying(&said)
            }
            Ending::TimedOut => Collected::timed_out(limits).saying(&said),
            Ending::Stopped(_) => Collected::stopped(),
            Ending::Refused => Collected::failed(limits.too_large()),
        }
    }
}
