//! What a watch serves: the page, `/health`, `/status` and `/metrics`.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use timewindow_report::Metrics;
use timewindow_runner::Stop;
use timewindow_serve::at_most;
use timewindow_store::{Location, STATE_FOLDER};
use tokio::sync::watch::Sender;

use super::answer::{self, apart};
use super::token::Token;
use crate::page::Page;
use crate::{Failure, Jobs, Listen};

/// A config that can say how its jobs are, from the stored state alone.
pub trait Served: Send + Sync + 'static {
    /// Where to listen, if anywhere.
    fn listen(&self) -> Option<Listen>;

    /// The page of `status --html`.
    fn page(&self) -> impl Future<Output = Result<Page, Failure>>;

    /// The document of `status --json`.
    fn status(&self) -> impl Future<Output = Result<String, Failure>>;
}

/// What a watch tells its server.
pub(crate) struct Site<T> {
    /// The config in force.
    pub(crate) tool: Sender<Arc<T>>,
    /// `None` until it has the lease.
    pub(crate) metrics: Sender<Option<Metrics>>,
    /// What is wrong with the watch itself, which no stored state shows.
    pub(crate) troubles: Sender<Vec<String>>,
    /// Whether its latest write failed, or it works without state.
    pub(crate) storage_fails: Sender<bool>,
    stop: Stop,
}

type Shared<T> = State<Arc<Site<T>>>;

impl<T: Served> Site<T> {
    /// Serves until the process ends, if `tool` listens.
    pub(crate) async fn open(
        tool: &Arc<T>,
        jobs: &Jobs<'_>,
        stop: &Stop,
    ) -> Result<Option<Arc<Self>>, Failure> {
        let Some(listen) = tool.listen() else {
            return Ok(None);
        };
        let (token, server) = (Token::from_environment(jobs.tool)?, listen.bind().await?);
        let state = match &jobs.location {
            Location::File(path) => path.clone(),
            _ => jobs.common.folder.join(STATE_FOLDER).join("state.db"),
        };
        let generated = || Token::stored_or_generated(&state.with_added_extension("token"));
        let token = token.map_or_else(generated, Ok)?;
        let site = Arc::new(Self {
            tool: Sender::new(Arc::clone(tool)),
            metrics: Sender::new(None),
            troubles: Sender::default(),
            storage_fails: Sender::new(false),
            stop: stop.clone(),
        });
        let open = Router::new().route("/health", get(health));
        let guarded = Router::new()
            .route("/", at_most(1, get(front)))
            .route("/status", at_most(2, get(status)))
            .route("/metrics", at_most(2, get(metrics)));
        let routes = timewindow_serve::routes(open, guarded, token.as_str());
        tracing::info!(listen = %server.address(), "serving the status page");
        tokio::spawn(server.serve(routes.with_state(Arc::clone(&site)), std::future::pending()));
        Ok(Some(site))
    }
}

/// A standby is healthy.
async fn health<T>(State(site): Shared<T>) -> Response {
    answer::health(match *site.metrics.borrow() {
        _ if site.stop.draining().is_cancelled() => Err("draining"),
        None => Ok("standby"),
        Some(_) if *site.storage_fails.borrow() => Err("storage_failing"),
        Some(_) => Ok("ok"),
    })
}

async fn front<T: Served>(State(site): Shared<T>) -> Response {
    let tool = Arc::clone(&site.tool.borrow());
    answer::page(async move || {
        let mut page = tool.page().await?;
        page.problems.extend_from_slice(&site.troubles.borrow());
        Ok(page)
    })
    .await
}

async fn status<T: Served>(State(site): Shared<T>) -> Response {
    let tool = Arc::clone(&site.tool.borrow());
    apart("application/json", async move || tool.status().await).await
}

async fn metrics<T: Served>(State(site): Shared<T>) -> Response {
    apart(Metrics::CONTENT_TYPE, async move || {
        let metrics = site.metrics.borrow().clone();
        Ok(metrics.unwrap_or_default().into_text())
    })
    .await
}
