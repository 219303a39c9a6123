//! One run's life: wait until it ends or must end, then see all of its processes out.

use std::io;
use std::time::Duration;

use rustix::process::Signal;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::output::Output;
use crate::session::Session;
use crate::{Ending, Launch, Leftovers, Sink, Stopper, room};

/// When a child must end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline {
    /// When its processes get SIGTERM.
    pub at: Instant,
    /// How long they then have. SIGKILL comes just before the end, so that they are dead by it.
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
    /// The child exited and left processes running, which had to be ended.
    pub leftovers: bool,
    /// A process outlasted the grace, and got SIGKILL.
    pub killed: bool,
    /// A daemon still holds the child's stdout or stderr.
    pub held_pipes: bool,
}

impl Outcome {
    /// Whether the run's output is whole: no writer was cut off, and none is left.
    pub fn ended_by_itself(&self) -> bool {
        matches!(self.ending, Ending::Exited(_)) && !self.leftovers && !self.held_pipes
    }
}

/// Runs `command` in a new session, and returns when all of its processes have ended.
///
/// Its program is looked for on its own `PATH`. Dropping the future kills the processes.
///
/// # Errors
///
/// If the command could not be started. A lack of files or processes is waited out until the
/// deadline; to spend none of it so, keep within the [`room`].
pub async fn run(
    command: impl Into<Launch>,
    leftovers: Leftovers,
    deadline: Deadline,
    stopper: &Stopper,
    sink: &mut impl Sink,
) -> io::Result<Outcome> {
    let launch = command.into();
    let (mut output, mut session) = loop {
        let attempt = Output::open(sink).and_then(|(output, stdout, stderr)| {
            Ok((output, Session::start(&launch, stdout, stderr)?))
        });
        let error = match attempt {
            Ok(running) => break running,
            Err(error) => error,
        };
        if room::is_lacking(&error) && Instant::now() + RETRY < deadline.at {
            sleep(RETRY).await;
            if stopper.signal().is_none() {
                continue;
            }
        }
        return Err(error);
    };

    // A writer to its stdin must see the pipe break.
    drop(launch);

    let finished = async {
        if leftovers == Leftovers::Wait {
            session.emptied().await;
        }
        Ending::of(session.leader_exit().await)
    };
    let mut ending = tokio::select! {
        biased;
        ending = finished => ending,
        () = sleep_until(deadline.at) => Ending::TimedOut,
        signal = stopper.stopped() => Ending::Stopped(signal),
        () = output.until_refused() => Ending::Refused,
    };
    let is_over = session.is_empty(std::time::Instant::now());
    // The last process may have gone since the last look.
    if let Some(status) = session.leader_status().filter(|_| is_over) {
        ending = Ending::of(status);
    }
    let exited = matches!(ending, Ending::Exited(_) | Ending::Signalled(_));
    let grace = if exited {
        deadline.grace.min(LEFTOVER_GRACE)
    } else {
        output.sink.ending(ending);
        deadline.grace.min(FOREVER)
    };

    let (mut leftovers, mut killed) = (!is_over && session.leader_status().is_some(), false);
    if !is_over {
        let kill_at = Instant::now().min(deadline.at) + (grace - KILL_TIME.min(grace / 10));
        killed = output
            .during(async {
                tokio::select! {
                    biased;
                    () = ask_to_end(&mut session, ending, &mut leftovers) => return false,
                    () = sleep_until(kill_at) => {}
                    () = stopper.stopped_twice() => {}
                }
                session.signal(Signal::KILL).await;
                _ = timeout(KILL_TIME, session.emptied()).await;
                true
            })
            .await;
    }

    let held_pipes = output.finish();
    // The last of the output may be what passes the sink's limit.
    let ending = if exited && output.refused {
        Ending::Refused
    } else {
        ending
    };
    Ok(Outcome {
        ending,
        leftovers,
        killed,
        held_pipes,
    })
}

/// Longer than any run, and short enough to add to an instant.
const FOREVER: Duration = Duration::from_secs(100 * 365 * 86_400);
/// Between attempts to start while there is no room.
const RETRY: Duration = Duration::from_millis(50);
/// What SIGKILL is given to take effect. A process stuck in the kernel is not waited for.
const KILL_TIME: Duration = Duration::from_millis(100);
/// What a filter such as `tee` is given to finish by itself once the child has exited.
const LINGER: Duration = Duration::from_millis(100);
/// The most that leftovers get: the work is done, and should be reported promptly.
const LEFTOVER_GRACE: Duration = Duration::from_secs(1);

/// Signals the processes as `ending` calls for, and waits for them to go.
async fn ask_to_end(session: &mut Session, ending: Ending, leftovers: &mut bool) {
    match ending {
        Ending::Exited(_) | Ending::Signalled(_) => {
            *leftovers = timeout(LINGER, session.emptied()).await.is_err();
        }
        // A shell's background jobs ignore SIGINT and SIGQUIT, so SIGTERM follows the shell's exit.
        Ending::Stopped(signal) if signal != Signal::TERM => {
            session.signal(signal).await;
            session.leader_exit().await;
            _ = timeout(LINGER, session.emptied()).await;
        }
        Ending::Stopped(_) | Ending::TimedOut | Ending::Refused => {}
    }
    session.signal(Signal::TERM).await;
    session.emptied().await;
}
