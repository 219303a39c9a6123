//! Telling the outside world how a tick went: pings, a metrics file, the step summary.
//!
//! Each is bounded, and a failure is only a warning: monitoring never blocks work.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use timewindow_config::{Checked, Table, Template, Unset};
use timewindow_http::{Client, Method, Request, Url};
use timewindow_output::console::Grid;
use timewindow_output::{env, secrets, text};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use uuid::Uuid;

use crate::summary::summary;
use crate::{Exit, Metrics};

/// The `ping_url` and `metrics_file` keys.
#[derive(Clone, Debug, Default)]
pub struct MonitorConfig {
    name: String,
    ping_url: Option<Template>,
    metrics_file: Option<PathBuf>,
}

/// Reports ticks to whoever the config names. With nobody named, it does nothing.
pub struct Monitor {
    tool: &'static str,
    name: String,
    pings: Option<Pings>,
    metrics_file: Option<PathBuf>,
    start: Option<(Uuid, JoinHandle<()>)>,
}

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

/// Why `ping_url` cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PingUrlError {
    /// A variable in it is unset.
    #[error(transparent)]
    Unset(#[from] Unset),
    /// It is something else than an HTTP URL.
    #[error("`ping_url` is not an HTTP URL; write it whole, starting with https://")]
    NotHttp,
}

impl MonitorConfig {
    /// Reads the keys of the config called `name`.
    pub fn read(table: &mut Table, name: &str) -> Checked<Self> {
        let ping_url = table
            .get::<Template>(
                "ping_url",
                "A Healthchecks-style URL that is told of each start, success and failure.",
            )
            .try_map(|url| {
                url.literal()
                    .map_or(Ok(()), |text| ping_url(&text).map(drop))
                    .map(|()| url)
            });
        let metrics_file = table.get(
            "metrics_file",
            "A file to keep Prometheus metrics in, for a textfile collector.",
        );
        Ok(Self {
            name: name.to_owned(),
            ping_url: ping_url.optional()?,
            metrics_file: metrics_file.optional()?,
        })
    }
}

impl Monitor {
    /// How long reporting may take where the caller has no tighter deadline.
    pub const PATIENCE: Duration = Duration::from_secs(5);

    /// The monitor of `tool` running `config`. Call it before starting any work.
    ///
    /// # Errors
    /// When `ping_url` needs an unset variable or expands to no URL.
    pub fn new(
        tool: &'static str,
        config: impl AsRef<MonitorConfig>,
    ) -> Result<Self, PingUrlError> {
        let config = config.as_ref();
        let expanded = config
            .ping_url
            .as_ref()
            .map(Template::expand_secret)
            .transpose()?;
        let url = expanded.as_deref().map(ping_url).transpose()?;
        Ok(Self {
            tool,
            name: config.name.clone(),
            pings: url.map(Pings::new),
            metrics_file: config.metrics_file.clone(),
            start: None,
        })
    }

    /// Whether anything would come of [`finish`](Self::finish), so that a report is worth building.
    pub fn is_watched(&self) -> bool {
        self.pings.is_some() || self.metrics_file.is_some() || summary_file().is_some()
    }

    /// Pings the start of a tick, in the background.
    pub fn start(&mut self) {
        self.start = self.pings.clone().map(|pings| {
            let run = Uuid::new_v4();
            let ping = async move {
                pings
                    .send(Some("start"), Some(run), String::new(), Self::PATIENCE)
                    .await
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
                write_file(path, within, append).await;
            }
        };
        tokio::join!(summarise, self.report(report, within));
    }

    /// Pings and rewrites the metrics file, `within` that time: for a command that stays up.
    pub async fn report(&mut self, report: Report, within: Duration) {
        let Report {
            exit,
            headline,
            mut metrics,
            lost,
            ..
        } = report;
        for (job, firings) in &lost {
            let help = "Firings that were lost, and are neither retried nor dismissed.";
            metrics.gauge(
                "timewindow_lost_firings",
                help,
                &[("tool", self.tool), ("job_name", job)],
                *firings as f64,
            );
        }
        let is_clean = exit != Exit::Done || lost.iter().all(|(_, firings)| *firings == 0);
        let start = self.start.take();
        let ping = self.ping_after(
            start,
            if is_clean { exit } else { Exit::Failed },
            &headline,
            within,
        );
        tokio::join!(ping, self.publish(exit, metrics, within));
    }

    /// Whether there is a `ping_url`.
    pub fn has_pings(&self) -> bool {
        self.pings.is_some()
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
    pub async fn publish(&self, exit: Exit, mut metrics: Metrics, within: Duration) {
        let Some(path) = self.metrics_file.clone() else {
            return;
        };
        let tool = [("tool", self.tool)];
        metrics.time(
            "timewindow_last_report_timestamp_seconds",
            "When this file was written.",
            &tool,
            Timestamp::now(),
        );
        metrics.gauge(
            "timewindow_last_exit_code",
            "0 if the due work happened.",
            &tool,
            exit.code().into(),
        );
        // A collector merges its files, and keeps only one of two series with the same labels.
        metrics.label_all("file", &path.to_string_lossy());
        write_file(path, within, move |path| {
            replace(path, &metrics.into_text())
        })
        .await;
    }

    async fn ping_after(
        &self,
        start: Option<(Uuid, JoinHandle<()>)>,
        exit: Exit,
        headline: &str,
        within: Duration,
    ) {
        let Some(pings) = &self.pings else { return };
        let began = tokio::time::Instant::now();
        let run = start.as_ref().map(|(run, _)| *run);
        if let Some((_, mut starting)) = start {
            // A start that arrived after the end would read as a tick that never finished.
            let _ = timeout(within / 2, &mut starting).await;
            starting.abort();
        }
        let code = (exit != Exit::Done).then(|| exit.code().to_string());
        let body = text::excerpt(headline.as_bytes(), false, 2000);
        pings
            .send(
                code.as_deref(),
                run,
                body,
                within.saturating_sub(began.elapsed()),
            )
            .await;
    }
}

#[derive(Clone)]
struct Pings {
    client: Client,
    url: Url,
}

impl Pings {
    fn new(url: Url) -> Self {
        const SHORTEST_KEY: usize = 16;
        secrets::register(url.as_str());
        // Whoever knows the key can fake a healthy check. Words after it are the slug, which often
        // repeats a name in the config.
        let is_words = |part: &str| {
            part.bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'-' | b'_'))
        };
        url.path()
            .split('/')
            .filter(|part| SHORTEST_KEY <= part.len())
            .enumerate()
            .filter(|(index, part)| *index == 0 || !is_words(part))
            .for_each(|(_, part)| secrets::register_url_part(part));
        Self {
            client: Client::new(),
            url,
        }
    }

    async fn send(&self, suffix: Option<&str>, run: Option<Uuid>, body: String, within: Duration) {
        let mut url = self.url.clone();
        if let Some(suffix) = suffix {
            url.set_path(&format!(
                "{}/{suffix}",
                self.url.path().trim_end_matches('/')
            ));
        }
        if let Some(run) = run {
            url.query_pairs_mut().append_pair("rid", &run.to_string());
        }
        match self
            .client
            .send(
                Request::new(Method::POST, url, within)
                    .body(body)
                    .body_limit(256),
            )
            .await
        {
            Ok(response) if response.status.is_success() => tracing::debug!(suffix, "pinged"),
            Ok(response) => tracing::warn!("`ping_url` answered {}", response.status),
            Err(error) => tracing::warn!("`ping_url` was not reached: {error}"),
        }
    }
}

fn ping_url(text: &str) -> Result<Url, PingUrlError> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or(PingUrlError::NotHttp)
}

fn summary_file() -> Option<PathBuf> {
    env::var("GITHUB_STEP_SUMMARY").map(PathBuf::from)
}

/// Off the runtime's thread, because a network disk can hang.
async fn write_file(
    path: PathBuf,
    within: Duration,
    write: impl FnOnce(&Path) -> io::Result<()> + Send + 'static,
) {
    let shown = path.display().to_string();
    let outcome =
        async { timeout(within, tokio::task::spawn_blocking(move || write(&path))).await?? };
    match outcome.await {
        Ok(()) => tracing::debug!("wrote {shown}"),
        Err(error) => tracing::warn!("cannot write {shown}: {error}"),
    }
}

/// By renaming, so that a collector never reads half a file; and readable by that collector.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file()
        .set_permissions(Permissions::from_mode(0o644))?;
    file.persist(path)
        .map(drop)
        .map_err(|failure| failure.error)
}
