//! Which requests get to a route: those with the token, and only so many at once.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::MethodRouter;
use axum::{Extension, Json, Router};
use subtle::ConstantTimeEq;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A connection's turn on its route. It is given back once the whole answer has left.
pub(crate) type Turn = OnceLock<OwnedSemaphorePermit>;

/// How long a request waits for its turn.
const PATIENCE: Duration = Duration::from_secs(5);

/// The `open` routes, and behind the bearer `token` all else: the `guarded` routes, and 404.
pub fn routes<S>(open: Router<S>, guarded: Router<S>, token: &str) -> Router<S>
where
    S: Clone + Send + Sync + 'static,
{
    guarded
        .fallback(async || refusal(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(from_fn_with_state(Arc::from(token), authorize))
        .merge(open)
}

/// `route`, for this many `requests` at once. Another waits a few seconds, and then gets 429.
pub fn at_most<S>(requests: usize, route: MethodRouter<S>) -> MethodRouter<S>
where
    S: Clone + Send + Sync + 'static,
{
    let turns = Arc::new(Semaphore::new(requests));
    route.route_layer(from_fn_with_state(turns, take_turn))
}

async fn authorize(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let presented = (request.headers().get(header::AUTHORIZATION))
        .and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "));
    if presented.is_some_and(|(_, word)| word.trim_ascii().ct_eq(token.as_bytes()).into()) {
        return next.run(request).await;
    }
    let refusal = refusal(
        StatusCode::UNAUTHORIZED,
        "send the token as `Authorization: Bearer …`",
    );
    ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response()
}

async fn take_turn(
    State(turns): State<Arc<Semaphore>>,
    Extension(turn): Extension<Arc<Turn>>,
    request: Request,
    next: Next,
) -> Response {
    if let Ok(Ok(permit)) = tokio::time::timeout(PATIENCE, turns.acquire_owned()).await {
        _ = turn.set(permit);
        return next.run(request).await;
    }
    let refusal = refusal(
        StatusCode::TOO_MANY_REQUESTS,
        "too many such requests are under way",
    );
    ([(header::RETRY_AFTER, PATIENCE.as_secs())], refusal).into_response()
}

fn refusal(code: StatusCode, error: &str) -> Response {
    (
        code,
        Json(serde_json::json!({ "ok": false, "error": error })),
    )
        .into_response()
}
