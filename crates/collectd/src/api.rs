//! The HTTP API: its routes here, and beside them its client.

mod client;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::future::try_join_all;
use futures_util::{TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use timewindow_archive::{Export, Filter, Snapshot, Status};
use timewindow_cli::Failure;
use timewindow_cli::operate::time_flag;
use timewindow_cli::serve::{self, Problem, Token};
use timewindow_output::text;
use timewindow_report::Metrics;
use timewindow_serve::at_most;

pub(crate) use self::client::{Client, ClientError};
use crate::collector::{Collector, Refusal};
use crate::{history, snapshot};

/// The answer to `POST /collect/now`, and the document of `now --json`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Demanded {
    pub ok: bool,
    pub snapshots: Vec<Snapshot>,
}

impl Demanded {
    pub(crate) fn new(snapshots: Vec<Snapshot>) -> Self {
        Self {
            ok: snapshots
                .iter()
                .all(|snapshot| snapshot.status == Status::Ok),
            snapshots,
        }
    }
}

pub(crate) fn routes(collector: Arc<Collector>, token: &Token) -> Router {
    let open = Router::new().route("/health", get(health));
    let guarded = Router::new()
        .route("/", at_most(1, get(page)))
        .route("/status", at_most(8, get(status)))
        .route("/metrics", at_most(8, get(metrics)))
        // Each holds a whole snapshot.
        .route("/export", at_most(4, get(export)))
        .route("/collect/now", at_most(64, post(collect_now)));
    timewindow_serve::routes(open, guarded, token.as_str()).with_state(collector)
}

type Shared = State<Arc<Collector>>;
type Parameters = Query<Vec<(String, String)>>;

async fn health(State(collector): Shared) -> Response {
    let daemon = collector.daemon();
    serve::health(match (daemon.draining, daemon.storage_error) {
        (true, _) => Err("draining"),
        (false, Some(_)) => Err("storage_failing"),
        (false, None) => Ok("ok"),
    })
}

async fn page(State(collector): Shared) -> Result<Response, Problem> {
    let (report, stored) = (collector.report(|report| report).await?, collector.stored());
    Ok(serve::page(async move || history::page(&stored, &report).await).await)
}

async fn status(State(collector): Shared) -> Result<Response, Problem> {
    Ok(serve::json(
        StatusCode::OK,
        collector.report(|report| to_json(&report)).await?,
    ))
}

async fn metrics(State(collector): Shared) -> Result<Response, Problem> {
    let (_, metrics) = collector.metrics().await?;
    let text = tokio::task::spawn_blocking(|| metrics.into_text()).await;
    let text = text.map_err(timewindow_cli::Failure::failed)?;
    Ok(([(header::CONTENT_TYPE, Metrics::CONTENT_TYPE)], text).into_response())
}

async fn export(
    State(collector): Shared,
    Query(parameters): Parameters,
) -> Result<Response, Problem> {
    let [sources, mut since] = values(parameters, ["source", "since"])?;
    let read = |text: String| time_flag("`since`", &text, Timestamp::now());
    let since = since.pop().map(read).transpose();
    let filter = Filter {
        sources,
        since: since.map_err(|error| Problem(StatusCode::BAD_REQUEST, error.to_string()))?,
        until: None,
    };
    let export = collector.read(
        move |reader| match reader.unknown(&filter.sources)?.first() {
            Some(name) => Ok(Err(format!("there is no source `{name}`"))),
            None => reader.export(&filter).map(Ok),
        },
    );
    let export = export
        .await?
        .map_err(|error| Problem(StatusCode::NOT_FOUND, error))?;
    let pages = Pages {
        export,
        failure: None,
    };
    // A page is read only when the client has room for it.
    let pages = stream::try_unfold(pages, async |pages| {
        let read = tokio::task::spawn_blocking(|| pages.next());
        // Lets the last page leave, in case the next thing is an error.
        tokio::task::yield_now().await;
        read.await.map_err(Failure::failed)?
    });
    let pages = pages.map_err(|failure| failure.to_string());
    Ok((
        [(header::CONTENT_TYPE, "application/x-ndjson")],
        Body::from_stream(pages),
    )
        .into_response())
}

/// An export as NDJSON. If it is incomplete, its end is an error, which breaks off the response.
struct Pages {
    export: Export,
    failure: Option<Failure>,
}

impl Pages {
    fn next(mut self) -> Result<Option<(String, Self)>, Failure> {
        const PAGE_BYTES: usize = 128 << 10;
        let mut page = String::new();
        while page.len() < PAGE_BYTES
            && let Some(entry) = self.export.next()
        {
            match entry.map_err(Failure::failed).and_then(snapshot::to_json) {
                Ok(json) => page.extend([&json, "\n"]),
                Err(failure) => self.failure.insert(failure).print(),
            }
        }
        if page.is_empty() {
            return self.failure.map_or(Ok(None), Err);
        }
        Ok(Some((page, self)))
    }
}

async fn collect_now(
    State(collector): Shared,
    Query(parameters): Parameters,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let [sources] = values(parameters, ["source"])?;
    let expected = headers.get(header::IF_MATCH);
    let collections = collector.demand(&sources, expected.and_then(|tag| tag.to_str().ok()))?;
    let demanded = Demanded::new(try_join_all(collections).await.map_err(Failure::failed)?);
    Ok(serve::json(
        if demanded.ok {
            StatusCode::OK
        } else {
            StatusCode::BAD_GATEWAY
        },
        to_json(&demanded),
    ))
}

/// The values of each of `names`. A mistyped name must not read as "all sources".
fn values<const N: usize>(
    parameters: Vec<(String, String)>,
    names: [&str; N],
) -> Result<[Vec<String>; N], Problem> {
    let mut values = names.map(|_| Vec::new());
    for (name, value) in parameters {
        let index = names
            .iter()
            .position(|known| *known == name)
            .ok_or_else(|| {
                Problem(
                    StatusCode::BAD_REQUEST,
                    format!("unknown parameter `{name}`; use `{}`", names.join("` or `")),
                )
            })?;
        values[index].push(value);
    }
    Ok(values)
}

/// Errors lost their secrets when they were recorded. Masking the rest could only damage a name or a
/// status that local commands must read back.
fn to_json(document: &impl Serialize) -> String {
    text::inert_json(serde_json::to_string(document).expect("reports are plain data"))
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::Unknown(_) => StatusCode::NOT_FOUND,
            Refusal::Edited => StatusCode::PRECONDITION_FAILED,
            Refusal::Draining => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(code, refusal.to_string())
    }
}
