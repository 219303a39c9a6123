//! What makes each timewindow tool a command: shared flags and keys, start-up, signals, exit codes.
//!
//! A command hands its arguments and body to [`main`], and reads the keys that all tools share as
//! [`Common`].

mod app;
mod common;
mod failure;
mod jobs;
mod layout;
mod listen;
pub mod operate;
pub mod page;
mod policy;
mod remedy;
mod reporter;
pub mod scaffold;
mod signals;
mod site;
pub mod status;
mod stopping;
pub mod systemd;
mod ticks;
mod watch;

pub use app::{Args, main, started};
pub use common::{Common, OnStateError, State};
pub use failure::Failure;
pub use jobs::{Entry, Errors, Jobs, Migration};
pub use listen::{Listen, Token};
pub use policy::Policy;
pub use reporter::Reporter;
pub use signals::Shutdown;
pub use site::{Served, serve_page};
pub use stopping::Stopping;
pub use ticks::Ticks;
pub use watch::{Watched, watch};
