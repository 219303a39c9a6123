//! What the three tools share above the engine: all that people type and read.
//!
//! A tool hands its arguments and body to [`main`], reads the keys that all tools have as
//! [`Common`], and describes its config as [`Jobs`]. The rest works on that description.
//!
//! Each folder has one job, and uses only those above it:
//!
//! | Folder | Its job |
//! |---|---|
//! | `command` | Being a command: flags, start-up, signals, failures |
//! | `keys` | The config keys that tools share |
//! | `jobs` | A config's jobs: their state, their past, and what to type about them |
//! | `show` | How they stand, as a table and as a page |
//! | `serve` | The same over HTTP |
//! | `run` | Around a tick or a watch: the lease and the monitors |
//! | `operate` | An operator's commands |

mod command;
mod jobs;
mod keys;
pub mod operate;
mod run;
pub mod serve;
mod show;

pub use command::{Args, Failure, Signals, Stopping, Ticks, main, scaffold, started, systemd};
pub use jobs::{Archive, Jobs, Migration, describe_pause};
pub use keys::{Common, Listen, Policy, State};
pub use run::{Entry, Errors, Neighbours, Reporter, Seat, WatchFlags, Watched, watch};
pub use show::{Overview, page, status};
