//! Tells monitors how a tick went: alerts, pings, Prometheus metrics, and the GitHub step summary.

mod alert;
mod exit;
mod file;
mod metrics;
mod monitor;
mod notify;
mod ping;
mod summary;
mod url;

pub use alert::{Look, Memory, News};
pub use exit::Exit;
pub use metrics::Metrics;
pub use monitor::{Monitor, MonitorConfig, Report};
pub use notify::Notifier;
pub use ping::{JobPings, PingUrl};
pub use url::UrlError;

/// [`Monitor::PATIENCE`], for the parts that a monitor is made of.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);
