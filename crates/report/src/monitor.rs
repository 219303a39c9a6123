//! Telling the outside world how a tick went: pings, a metrics file, the step summary.
//!
//! Each is bounded, and a failure is only a warning: monitoring never blocks work.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use timewindow_config::{Checked, Table};
use timewindow_http::Client;
use timewindow_output::console::Grid;
use timewindow_output::env;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use uuid::Uuid;

use crate::notify::NotifyConfig;
use crate::ping::{Check, Signal};
use crate::summary::summary;
use crate::{Exit, JobPings, Metrics, Notifier, PingUrl, UrlError, file};

/// The `ping_url`, `metrics_file` and `notify` keys.
#[derive(Clone, Debug, Default)]
pub struct MonitorConfig {
    name: String,
    ping_url: Option<PingUrl>,
    metrics_file: Option<PathBuf>,
    notify: Option<NotifyConfig>,
    /// The jobs that have a `ping_url` of their own, by name. Their tool adds them.
    pub job_pings: Vec<(String, PingUrl)>,
}

/// Reports ticks to whoever the config names. With nobody named, it does nothing.
pub struct Monitor {
    tool: &'static str,
    name: String,
    check: Option<Check>,
    /// The jobs' own pings.
    pub jobs: JobPings,
    /// Who is told of changes.
    pub notifier: Option<Notifier>,
    metrics_file: Option<PathBuf>,
    start: Option<Start>,
}

/// A start ping's id, and its task.
type Start = (Uuid, JoinHandle<()>);

/// How a tick went.
#[derive(Clone, Debug)]
pub struct Report {
    /// Its exit. Any but [`Exit::Done`] is pinged as a failure.
    pub exit: Exit,
    /// One line: the ping's body and the summary's first sentence.
    pub headline: String,
    /// The summary's table.
    pub grid: Grid,
    /// The tool's own samples. The time and exit code are added.
    pub metrics: Metrics,
    /// Each job's lost firings. While there are any, even a tick that exits 0 is pinged as a failure.
    pub lost: Vec<(String, u64)>,
}

impl Report {
    /// The exit that its ping reports.
    pub fn pinged(&self) -> Exit {
        let has_lost = self.lost.iter().any(|(_, firings)| *firings != 0);
        match self.exit {
            Exit::Done if has_lost => Exit::Failed,
            exit => exit,
        }
    }
}

impl MonitorConfig {
    /// Whether it has a `[notify]`.
    pub fn notifies(&self) -> bool {
        self.notify.is_some()
    }

    /// Reads the keys of the config called `name`.
    pub fn read(table: &mut Table, name: &str) -> Checked<Self> {
        let ping_url = PingUrl::read(table);
        let notify = NotifyConfig::read(table);
        let metrics_file = table.get(
            "metrics_file",
            "A file to keep Prometheus metrics in, for a textfile collector.",
        );
        Ok(Self {
            name: name.to_owned(),
            ping_url: ping_url?,
            notify: notify?,
            job_pings: Vec::new(),
            metrics_file: metrics_file.optional()?,
        })
    }
}

impl Monitor {
    /// How long reporting may take where the caller has no tighter deadline.
    pub const PATIENCE: Duration = crate::PATIENCE;

    /// The monitor of `tool` running `config`. Call it before starting any work.
    ///
    /// # Errors
    /// When a URL needs an unset variable or expands to no URL.
    pub fn new(tool: &'static str, config: &MonitorConfig) -> Result<Self, UrlError> {
        let (name, client) = (&config.name, Client::new());
        let check = (config.ping_url.as_ref()).map(|url| Check::new(url, name, &client));
        let notifier = (config.notify.as_ref()).map(|to| Notifier::new(to, tool, name, &client));
        Ok(Self {
            tool,
            name: name.clone(),
            check: check.transpose()?,
            jobs: JobPings::new(&config.job_pings, &client)?,
            notifier: notifier.transpose()?,
            metrics_file: config.metrics_file.clone(),
            start: None,
        })
    }

    /// Whether anything would come of [`finish`](Self::finish), so that a report is worth building.
    pub fn is_watched(&self) -> bool {
        self.check.is_some() || self.metrics_file.is_some() || summary_file().is_some()
    }

    /// Pings the start of a tick, in the background.
    pub fn start(&mut self) {
        self.start = self.check.clone().map(|check| {
            let run = Uuid::new_v4();
            let ping = async move {
                warn(
                    check
                        .send(Signal::Start, Some(run), "", Self::PATIENCE)
                        .await,
                );
            };
            (run, tokio::spawn(ping))
        });
    }

    /// Reports the end of a one-shot tick everywhere, the step summary included, `within` that time.
    pub async fn finish(&mut self, report: Report, within: Duration) {
        let title = format!("{} {}", self.tool, self.name);
        let summary = summary_file().map(|path| {
            (
                path,
                summary(&title, report.exit, &report.headline, &report.grid),
            )
        });
        let summarise = async {
            if let Some((path, page)) = summary {
                let append = move |path: &Path| {
                    fs::File::options()
                        .append(true)
                        .create(true)
                        .open(path)?
                        .write_all(page.as_bytes())
                };
                file::write(path, within, append).await;
            }
        };
        let start = self.start.take();
        tokio::join!(summarise, self.report_after(start, report, within));
    }

    /// Pings and rewrites the metrics file, `within` that time: for a command that stays up.
    pub async fn report(&self, report: Report, within: Duration) {
        self.report_after(None, report, within).await;
    }

    /// The samples of `report`, with its exit code and lost firings.
    pub fn samples(&self, report: &Report) -> Metrics {
        let mut metrics = self.with_exit(report.exit, report.metrics.clone());
        for (job, firings) in &report.lost {
            let help = "Firings that were lost, and are neither retried nor dismissed.";
            metrics.gauge(
                "timewindow_lost_firings",
                help,
                &[("tool", self.tool), ("job_name", job)],
                *firings as f64,
            );
        }
        metrics
    }

    async fn report_after(&self, start: Option<Start>, report: Report, within: Duration) {
        let ping = self.ping_after(start, report.pinged(), &report.headline, within);
        tokio::join!(ping, self.write(self.samples(&report), within));
    }

    /// Whether there is a `ping_url`.
    pub fn has_pings(&self) -> bool {
        self.check.is_some()
    }

    /// Whether there is a `metrics_file`.
    pub fn has_metrics_file(&self) -> bool {
        self.metrics_file.is_some()
    }

    /// Only pings, `within` that time.
    pub async fn ping(&self, exit: Exit, headline: &str, within: Duration) {
        self.ping_after(None, exit, headline, within).await;
    }

    /// Only rewrites the metrics file, `within` that time.
    pub async fn publish(&self, exit: Exit, metrics: Metrics, within: Duration) {
        self.write(self.with_exit(exit, metrics), within).await;
    }

    fn with_exit(&self, exit: Exit, mut metrics: Metrics) -> Metrics {
        metrics.gauge(
            "timewindow_last_exit_code",
            "0 if the due work happened.",
            &[("tool", self.tool)],
            exit.code().into(),
        );
        metrics
    }

    async fn write(&self, mut metrics: Metrics, within: Duration) {
        let Some(path) = self.metrics_file.clone() else {
            return;
        };
        metrics.time(
            "timewindow_last_report_timestamp_seconds",
            "When this file was written.",
            &[("tool", self.tool)],
            Timestamp::now(),
        );
        // A collector merges its files, and keeps only one of two series with the same labels.
        metrics.label_all("file", &path.to_string_lossy());
        file::write(path, within, move |path| {
            file::replace(path, &metrics.into_text(), 0o644)
        })
        .await;
    }

    async fn ping_after(&self, start: Option<Start>, exit: Exit, headline: &str, within: Duration) {
        let Some(check) = &self.check else { return };
        let began = tokio::time::Instant::now();
        let run = start.as_ref().map(|(run, _)| *run);
        if let Some((_, mut starting)) = start {
            // A start that arrived after the end would read as a tick that never finished.
            let _ = timeout(within / 2, &mut starting).await;
            starting.abort();
        }
        let left = within.saturating_sub(began.elapsed());
        warn(check.send(Signal::End(exit), run, headline, left).await);
    }
}

fn warn(sent: Result<(), String>) {
    sent.unwrap_or_else(|error| tracing::warn!("`ping_url` {error}"));
}

fn summary_file() -> Option<PathBuf> {
    env::var("GITHUB_STEP_SUMMARY").map(PathBuf::from)
}
