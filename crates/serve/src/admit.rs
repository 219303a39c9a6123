//! Which requests get to a route: those with the token, and only so many at once.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::MethodRouter;
use axum::{Extension, Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A connection's turn on its route. It is given back once the whole answer has left.
pub(crate) type Turn = OnceLock<OwnedSemaphorePermit>;

/// How long a request waits for its turn.
const PATIENCE: Duration = Duration::from_secs(5);

/// The `open` routes, and behind the `token` all else: the `guarded` routes, and 404. It is sent
/// as a bearer token, or by browsers as the Basic password.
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
    if presented(&request).is_some_and(|word| word.ct_eq(token.as_bytes()).into()) {
        return next.run(request).await;
    }
    let refusal = refusal(
        StatusCode::UNAUTHORIZED,
        "send the token as `Authorization: Bearer …`, or as the password with any user name",
    );
    let challenges = ["Bearer", r#"Basic realm="timewindow", charset="UTF-8""#];
    let challenges = challenges.map(|challenge| (header::WWW_AUTHENTICATE, challenge));
    (AppendHeaders(challenges), refusal).into_response()
}

fn presented(request: &Request) -> Option<Vec<u8>> {
    let (scheme, word) = split(
        request.headers().get(header::AUTHORIZATION)?.as_bytes(),
        b' ',
    )?;
    // A browser remembers a password, and would add it to a form that another site posts here.
    let is_form = !request.method().is_safe() && request.headers().contains_key(header::ORIGIN);
    match &*scheme.to_ascii_lowercase() {
        b"bearer" => Some(word.trim_ascii().to_vec()),
        b"basic" if !is_form => {
            let pair = BASE64_STANDARD.decode(word.trim_ascii()).ok()?;
            Some(split(&pair, b':')?.1.to_vec())
        }
        _ => None,
    }
}

fn split(bytes: &[u8], at: u8) -> Option<(&[u8], &[u8])> {
    let mut parts = bytes.splitn(2, |&byte| byte == at);
    parts.next().zip(parts.next())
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
