//! Being a command: flags, start-up, signals, failures. It knows nothing of jobs.

mod app;
mod failure;
pub mod scaffold;
mod signals;
mod stopping;
pub mod systemd;
mod ticks;

pub use self::app::{Args, main, started};
pub use self::failure::Failure;
pub use self::signals::Signals;
pub use self::stopping::Stopping;
pub use self::ticks::Ticks;
