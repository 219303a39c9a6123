//! Runs a child process, and all that it starts, under a deadline.
//!
//! Each child gets its own session and no stdin. When [`run`] returns, every process in that session
//! is gone, whether they exited, timed out or were stopped. They also go when the future is dropped,
//! and when this process dies, even of SIGKILL. Only a daemon is left alone: a process with a
//! session of its own, and no parent in the run. Neither a held pipe nor a slow [`Sink`] moves a
//! deadline.
//!
//! ```
//! use std::process::Command;
//! use std::time::Duration;
//! use timewindow_process::{Capture, Deadline, Ending, Leftovers, Stopper, run};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> std::io::Result<()> {
//! let mut command = Command::new("sh");
//! command.args(["-c", "echo hello &"]);
//! let deadline = Deadline::after(Duration::from_secs(60), Duration::from_secs(10));
//! let mut output = Capture::new(1 << 20, 4096);
//!
//! let outcome = run(command, Leftovers::Wait, deadline, &Stopper::new(), &mut output).await?;
//! assert_eq!(outcome.ending, Ending::Exited(0));
//! assert_eq!(output.stdout, b"hello\n");
//! # Ok(())
//! # }
//! ```
//!
//! The program's other children are left alone, unless it calls [`reap_orphans`].

mod ending;
mod guardian;
mod output;
mod program;
mod reaper;
pub mod room;
mod session;
mod spawn;
mod stopper;
mod supervise;
mod table;
mod user;

pub use ending::Ending;
pub use guardian::dismiss_guardian;
pub use output::{Capture, Sink, Stream};
pub use program::{Leftovers, Program};
pub use reaper::reap_orphans;
pub use rustix::process::Signal;
pub use spawn::Launch;
pub use stopper::Stopper;
pub use supervise::{Deadline, Outcome, run};
pub use user::{User, UserError};
