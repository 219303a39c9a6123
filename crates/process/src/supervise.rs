//! One child's life: run until it exits or must end, then see its whole group out.

use std::io;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Signal, WaitStatus};
use tokio::time::{Instant, sleep_until, timeout};

use crate::group::Group;
use crate::output::Output;
use crate::{Sink, Stopper};

/// When a child must end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline {
    /// When the group gets SIGTERM.
    pub at: Instant,
    /// How long it then has. SIGKILL comes just before the end, so that it is dead by the end.
    pub grace: Duration,
}

impl Deadline {
    /// A deadline `timeout` from now.
    pub fn after(timeout: Duration, grace: Duration) -> Self {
        Self {
            at: Instant::now() + timeout.min(FOREVER),
            grace,
        }
    }
}

/// How a run went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// What ended it.
    pub ending: Ending,
    /// From the start until the whole group was gone.
    pub took: Duration,
    /// The child exited and left processes in its group, which were then ended.
    pub leftovers: bool,
    /// The group outlasted its grace, and got SIGKILL.
    pub killed: bool,
    /// A process outside the group still holds the child's stdout or stderr.
    pub held_pipes: bool,
}

/// What ended a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It exited with this code.
    Exited(i32),
    /// It died of this signal, which came from elsewhere.
    Signalled(i32),
    /// It reached its deadline. How it exited after that does not count.
    TimedOut,
    /// The [`Stopper`] passed this signal on.
    Stopped(Signal),
    /// The [`Sink`] would take no more output.
    Refused,
}

/// Runs `command` in a new process group, and returns when the whole group has ended.
///
/// The command's stdin, stdout and stderr are set here. Dropping the future kills the group.
///
/// # Errors
///
/// If the command could not be started.
pub async fn run(
    command: Command,
    deadline: Deadline,
    stopper: &Stopper,
    sink: &mut impl Sink,
) -> io::Result<Outcome> {
    let started = Instant::now();
    let (mut output, stdout, stderr) = Output::open(sink)?;
    let mut group = Group::start(command, stdout, stderr)?;

    let ending = tokio::select! {
        biased;
        status = group.leader_exit() => Ending::of(status),
        () = sleep_until(deadline.at) => Ending::TimedOut,
        signal = stopper.stopped() => Ending::Stopped(signal),
        () = output.until_refused() => Ending::Refused,
    };
    let exited = matches!(ending, Ending::Exited(_) | Ending::Signalled(_));
    let grace = if exited {
        deadline.grace.min(LEFTOVER_GRACE)
    } else {
        output.sink.ending(ending);
        deadline.grace.min(FOREVER)
    };

    let (mut leftovers, mut killed) = (false, false);
    if !group.is_empty() {
        let kill_at = Instant::now().min(deadline.at) + (grace - KILL_TIME.min(grace / 10));
        killed = output
            .during(async {
                tokio::select! {
                    biased;
                    () = ask_to_end(&mut group, ending, &mut leftovers) => return false,
                    () = sleep_until(kill_at) => {}
                    () = stopper.stopped_twice() => {}
                }
                group.signal(Signal::KILL);
                _ = timeout(KILL_TIME, group.emptied()).await;
                true
            })
            .await;
        leftovers |= exited && killed;
    }

    let took = started.elapsed();
    let held_pipes = output.finish();
    // The last of the output may be what passes the sink's limit.
    let ending = if exited && output.refused {
        Ending::Refused
    } else {
        ending
    };
    Ok(Outcome {
        ending,
        took,
        leftovers,
        killed,
        held_pipes,
    })
}

/// Longer than any run, and short enough to add to an instant.
const FOREVER: Duration = Duration::from_secs(100 * 365 * 86_400);
/// What SIGKILL is given to take effect. A process stuck in the kernel is not waited for.
const KILL_TIME: Duration = Duration::from_millis(100);
/// What a filter such as `tee` is given to finish by itself once the child has exited.
const LINGER: Duration = Duration::from_millis(100);
/// The most that leftovers get: the work is done, and should be reported promptly.
const LEFTOVER_GRACE: Duration = Duration::from_secs(1);

/// Signals the group as `ending` calls for, and waits for it to empty.
async fn ask_to_end(group: &mut Group, ending: Ending, leftovers: &mut bool) {
    match ending {
        Ending::Exited(_) | Ending::Signalled(_) => {
            *leftovers = timeout(LINGER, group.emptied()).await.is_err();
        }
        // A shell's background jobs ignore SIGINT and SIGQUIT, so SIGTERM follows the shell's exit.
        Ending::Stopped(signal) if signal != Signal::TERM => {
            group.signal(signal);
            group.leader_exit().await;
            _ = timeout(LINGER, group.emptied()).await;
        }
        Ending::Stopped(_) | Ending::TimedOut | Ending::Refused => {}
    }
    group.signal(Signal::TERM);
    group.emptied().await;
}

impl Ending {
    fn of(status: WaitStatus) -> Self {
        match status.exit_status() {
            Some(code) => Self::Exited(code),
            None => Self::Signalled(status.terminating_signal().unwrap_or_default()),
        }
    }
}
