//! Asking GitHub when this workflow last ran on its schedule.
//!
//! The list is fetched unfiltered and sifted here: filtered lists come from a search index that can
//! be days stale.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use timewindow_http::{
    Client, HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Url, bearer, header,
    keeps_secrets,
};
use timewindow_output::{env, text};
use tokio::time::Instant;

/// How long the whole look-up may take.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// At one run in five minutes, ten full pages reach back three and a half days.
const MOST_PAGES: usize = 10;

/// A run takes about 15 kB, and a page has 100.
const PAGE_BYTES: usize = 16 << 20;

/// When earlier scheduled runs were created. A re-run resets a run's start, but not that.
#[derive(Debug, Default)]
pub struct PreviousRuns {
    /// The latest that succeeded, or else the oldest within reach.
    pub successful: Option<Timestamp>,
    /// The latest that ran, whatever came of it.
    pub completed: Option<Timestamp>,
    /// The one that ran before that.
    pub completed_before: Option<Timestamp>,
    /// Why the look-up ended early. What it found before that stands.
    pub error: Option<String>,
}

/// The job's token, if this is a job and it was given one.
pub fn token() -> Option<String> {
    env::var("GITHUB_TOKEN").filter(|_| env::on_github_actions())
}

/// Whether this is a job that its schedule started.
pub fn is_scheduled_run() -> bool {
    env::on_github_actions()
        && env::var("GITHUB_EVENT_NAME").is_some_and(|event| event == "schedule")
}

/// Looks them up, for the workflow that the environment names, within [`TIMEOUT`].
pub async fn previous_runs(client: &Client, token: &str) -> PreviousRuns {
    let mut found = PreviousRuns::default();
    found.error = search(client, token, &mut found).await.err();
    found
}

#[derive(Deserialize)]
#[serde(expecting = "a list of runs")]
struct Page {
    #[serde(default)]
    total_count: usize,
    workflow_runs: Vec<Run>,
}

#[derive(Deserialize)]
struct Run {
    id: u64,
    event: String,
    conclusion: Option<String>,
    created_at: Timestamp,
}

impl Run {
    /// A run that was cancelled while it waited its turn called nothing, so it is no boundary.
    fn ran(&self) -> bool {
        let never_ran = [
            "action_required",
            "cancelled",
            "skipped",
            "stale",
            "startup_failure",
        ];
        self.conclusion
            .as_deref()
            .is_some_and(|conclusion| !never_ran.contains(&conclusion))
    }
}

async fn search(client: &Client, token: &str, found: &mut PreviousRuns) -> Result<(), String> {
    let (url, headers) = (runs_url()?, headers(token)?);
    let current = variable("GITHUB_RUN_ID")?;
    let deadline = Instant::now() + TIMEOUT;
    let (mut created, mut oldest) = (Vec::new(), None);
    for number in 1..=MOST_PAGES {
        let mut url = url.clone();
        url.set_query(Some(&format!(
            "per_page=100&page={number}&exclude_pull_requests=true"
        )));
        let request = Request::new(Method::GET, url, deadline.duration_since(Instant::now()));
        let page = fetch(client, request.headers(headers.clone())).await?;

        created.extend(page.workflow_runs.iter().map(|run| run.created_at));
        let earlier =
            |run: &&Run| run.event == "schedule" && run.id.to_string() != current && run.ran();
        for run in page.workflow_runs.iter().filter(earlier) {
            oldest = oldest.into_iter().chain([run.created_at]).min();
            let older = found.completed.min(Some(run.created_at));
            found.completed_before = found.completed_before.max(older);
            found.completed = found.completed.max(Some(run.created_at));
            if run.conclusion.as_deref() == Some("success") {
                found.successful = found.successful.max(Some(run.created_at));
            }
        }
        // Newest first is usual but not promised.
        let newest_first = created.is_sorted_by(|a, b| b <= a);
        let last_page = page.workflow_runs.is_empty() || page.total_count <= created.len();
        if last_page || (found.successful.is_some() && newest_first) {
            // The floor would lose all that the red runs left undone.
            found.successful = found.successful.or(oldest);
            return Ok(());
        }
    }
    // Any success is older than all of these.
    found.successful = found.successful.or(created.into_iter().min());
    Ok(())
}

async fn fetch(client: &Client, request: Request) -> Result<Page, String> {
    let response = client
        .send(request.body_limit(PAGE_BYTES))
        .await
        .map_err(|error| error.to_string())?;
    let status = response.status;
    if !status.is_success() {
        let remedy = match status {
            // A rate limit is a 403 too, and its body says so.
            _ if response.text().contains("rate limit") => "",
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                "; give the job the permission `actions: read`"
            }
            _ => "",
        };
        let body = text::excerpt(&response.body, response.truncated, 200);
        return Err(format!("GitHub answered {status} {body}{remedy}"));
    }
    serde_json::from_slice(&response.body)
        .map_err(|error| format!("GitHub's answer is unreadable: {error}"))
}

fn runs_url() -> Result<Url, String> {
    let (repository, reference) = (
        variable("GITHUB_REPOSITORY")?,
        variable("GITHUB_WORKFLOW_REF")?,
    );
    // As in `owner/repo/.github/workflows/cron.yml@refs/heads/main`.
    let workflow = reference
        .split_once("/.github/workflows/")
        .and_then(|(_, rest)| rest.split_once('@'));
    let (file, _) = workflow.ok_or("GITHUB_WORKFLOW_REF names no workflow file")?;

    let unusable = "GITHUB_API_URL is not an HTTPS address";
    let mut url = Url::parse(&variable("GITHUB_API_URL")?)
        .ok()
        .filter(keeps_secrets)
        .ok_or(unusable)?;
    url.path_segments_mut()
        .map_err(|()| unusable)?
        .pop_if_empty()
        .push("repos")
        .extend(repository.split('/'))
        .extend(["actions", "workflows", file, "runs"]);
    Ok(url)
}

fn headers(token: &str) -> Result<HeaderMap, String> {
    let unusable =
        "GITHUB_TOKEN holds a line break or control character; set it to the token alone";
    let version = HeaderName::from_static("x-github-api-version");
    Ok(HeaderMap::from_iter([
        (header::AUTHORIZATION, bearer(token).ok_or(unusable)?),
        (
            header::ACCEPT,
            HeaderValue::from_static("application/vnd.github+json"),
        ),
        (version, HeaderValue::from_static("2022-11-28")),
    ]))
}

fn variable(name: &str) -> Result<String, String> {
    env::var(name).ok_or_else(|| format!("{name} is not set"))
}
