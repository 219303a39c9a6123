//! Runs a child process, and its whole group, under a deadline.
//!
//! Each child gets its own process group and no stdin. When [`run`] returns, the group is gone,
//! whether the child exited, timed out or was stopped. It also goes when the future is dropped, and
//! when this process dies, even of SIGKILL. Neither a held pipe nor a slow [`Sink`] moves a
//! deadline, and nothing polls.
//!
//! ```
//! use std::time::Duration;
//! use timewindow_process::{Capture, Deadline, Ending, Program, Stopper, run};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> std::io::Result<()> {
//! let command = Program::Shell("echo hello".into()).command();
//! let deadline = Deadline::after(Duration::from_secs(60), Duration::from_secs(10));
//! let mut output = Capture::new(1 << 20, 4096);
//!
//! let outcome = run(command, deadline, &Stopper::new(), &mut output).await?;
//! assert_eq!(outcome.ending, Ending::Exited(0));
//! assert_eq!(output.stdout, b"hello\n");
//! # Ok(())
//! # }
//! ```
//!
//! # This crate waits for every child of the process
//!
//! From the first [`run`] or [`reap_orphans`] on, one thread collects every exit status and hands
//! each to its owner. That is what lets a program be PID 1 without losing a status. It also means
//! that the program must not wait for children of its own by other means.

mod group;
mod guardian;
mod output;
mod program;
mod reaper;
mod stopper;
mod supervise;

pub use guardian::dismiss_guardian;
pub use output::{Capture, Sink, Stream};
pub use program::Program;
pub use reaper::reap_orphans;
pub use rustix::process::Signal;
pub use stopper::Stopper;
pub use supervise::{Deadline, Ending, Outcome, run};
