//! The answers that every tool's server gives.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use timewindow_output::console;

use crate::Failure;
use crate::page::Page;

/// An error, as `{"ok": false, "error": …}`.
#[derive(Debug)]
pub struct Problem(pub StatusCode, pub String);

/// Answers with a JSON `document`.
pub fn json(code: StatusCode, document: String) -> Response {
    let headers = [(header::CONTENT_TYPE, "application/json")];
    (code, headers, document + "\n").into_response()
}

/// Answers a probe with one word, and with 503 for an `Err`. It is open to all, so it says nothing
/// of the jobs.
pub fn health(status: Result<&str, &str>) -> Response {
    let (code, status) = match status {
        Ok(status) => (StatusCode::OK, status),
        Err(status) => (StatusCode::SERVICE_UNAVAILABLE, status),
    };
    json(code, json!({ "status": status }).to_string())
}

/// Answers with the page that `gather` makes, on a thread of its own.
pub async fn page(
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

/// Makes a body on a thread and a runtime of its own, so that no slot waits for it.
pub(super) async fn apart(
    content_type: &'static str,
    body: impl AsyncFnOnce() -> Result<String, Failure> + Send + 'static,
) -> Response {
    let made = tokio::task::spawn_blocking(|| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().map_err(Failure::failed)?;
        runtime.block_on(body())
    });
    match made.await.map_err(Failure::failed).flatten() {
        Ok(body) => ([(header::CONTENT_TYPE, content_type)], body).into_response(),
        Err(failure) => Problem::from(failure).into_response(),
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let document = json!({ "ok": false, "error": self.1 });
        json(self.0, console::to_json(&document))
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, failure.to_string())
    }
}
