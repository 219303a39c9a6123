//! Tells monitors how a tick went: pings, Prometheus metrics, and the GitHub step summary.

mod exit;
mod metrics;
mod monitor;
mod summary;

pub use exit::Exit;
pub use metrics::Metrics;
pub use monitor::{Monitor, MonitorConfig, PingUrlError, Report};
