//! What a watch serves: the page, `/health`, `/status` and `/metrics`.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use timewindow_output::console;
use timewindow_report::Metrics;
use timewindow_runner::Stop;
use timewindow_serve::at_most;
use timewindow_store::{Location, STATE_FOLDER};
use tokio::sync::watch::Sender;

use crate::page::Page;
use crate::{Failure, Jobs, Listen, Token};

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

/// Answers with the page that `gather` makes, on a thread of its own.
pub async fn serve_page(
    gather: impl AsyncFnOnce() -> Result<Page, Failure> + Send + 'static,
) -> Response {
    let policy = Page::policy() + "; frame-ancestors 'none'";
    let headers = [
        (header::CONTENT_SECURITY_POLICY, policy.as_str()),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let html = async || Ok(gather().await?.html());
    (headers, apart("text/html; charset=utf-8", html).await).into_response()
}

/// Open to all, so it says nothing of the jobs. A standby is healthy.
async fn health<T>(State(site): Shared<T>) -> Response {
    let (code, status) = match *site.metrics.borrow() {
        _ if site.stop.draining().is_cancelled() => (StatusCode::SERVICE_UNAVAILABLE, "draining"),
        None => (StatusCode::OK, "standby"),
        Some(_) => (StatusCode::OK, "ok"),
    };
    (code, Json(json!({ "status": status }))).into_response()
}

async fn front<T: Served>(State(site): Shared<T>) -> Response {
    let tool = Arc::clone(&site.tool.borrow());
    serve_page(async move || tool.page().await).await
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

/// Makes a body on a thread and a runtime of its own, so that no slot waits for it.
async fn apart(
    content_type: &'static str,
    body: impl AsyncFnOnce() -> Result<String, Failure> + Send + 'static,
) -> Response {
    let made = tokio::task::spawn_blocking(|| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().map_err(Failure::failed)?;
        runtime.block_on(body())
    });
    let (code, content_type, body) = match made.await.map_err(Failure::failed).flatten() {
        Ok(body) => (StatusCode::OK, content_type, body),
        Err(failure) => (
            StatusCode::INTERNAL_SERVER_ERROR,
            "application/json",
            console::to_json(&json!({ "ok": false, "error": failure.to_string() })),
        ),
    };
    (code, [(header::CONTENT_TYPE, content_type)], body).into_response()
}
