//! What the timewindow commands present alike: config, logs, redaction, exit codes, monitoring.
//!
//! A command hands its arguments and body to [`main`], reads its file with [`config::load`], and
//! prints only through [`console`] and `tracing`. Everything printed that way has its [`secrets`]
//! removed and is made inert [`text`].

mod app;
pub mod config;
pub mod console;
pub mod env;
mod exit;
mod github;
pub mod log;
mod metrics;
mod monitor;
pub mod scaffold;
pub mod secrets;
mod signals;
pub mod text;
mod ticks;

pub use app::{Args, main, started};
pub use exit::{Exit, Failure};
pub use metrics::Metrics;
pub use monitor::{Monitor, MonitorConfig, Report};
pub use signals::Shutdown;
pub use ticks::Ticks;
