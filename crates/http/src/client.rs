//! Sending a request within its bounds.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use tower::util::MapFutureLayer;

use crate::connect::{self, CALL, Call, Latest};
use crate::{Error, HeaderValue, Method, Request, Response, Url, header, tls};

/// A pool of connections. It costs nothing until its first call, and clones share it.
#[derive(Clone, Debug, Default)]
pub struct Client {
    pools: Arc<Pools>,
}

impl Client {
    /// A client with no connection yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes one call, and hangs up at the body's limit. An answer of any status is `Ok`.
    ///
    /// # Errors
    ///
    /// When no complete answer arrives in time; see [`Error::may_have_been_received`].
    pub async fn send(&self, request: Request) -> Result<Response, Error> {
        self.call(&request, PastLimit::HangUp, |_| ControlFlow::Continue(()))
            .await
    }

    /// Like [`send`](Self::send), but reads the body to its end, since a server may stop its work
    /// when the client leaves. Only the start is kept; `take` sees every piece, in order, and
    /// can break to hang up.
    ///
    /// # Errors
    ///
    /// As for `send`, and also if the body is cut or late past its limit.
    pub async fn send_and_stream(
        &self,
        request: Request,
        take: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<Response, Error> {
        self.call(&request, PastLimit::Drain, take).await
    }

    async fn call(
        &self,
        request: &Request,
        past_limit: PastLimit,
        inspect: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<Response, Error> {
        let deadline = Instant::now() + request.timeout.min(LONGEST_TIMEOUT);
        let late = |_| Error::TimedOut(request.timeout);
        let pool = self.pool_for(request)?;
        let gate = self.gate_for(&request.url);
        let call = Call { deadline, gate };
        let mut pause = SHORTEST_PAUSE;
        let incoming = loop {
            let sending = CALL.scope(call.clone(), outgoing(pool, request).send());
            let sent = timeout_at(deadline, sending).await.map_err(late)?;
            match sent.map_err(Error::before_answer) {
                Err(Error::NoRoom(_)) if Instant::now() + 2 * pause < deadline => {
                    sleep(pause).await
                }
                sent => break sent?,
            }
            pause = LONGEST_PAUSE.min(2 * pause);
        };
        let reading = read(incoming, request, past_limit, inspect);
        let response = timeout_at(deadline, reading).await.map_err(late)?;
        response.map_err(Error::in_body)
    }

    fn gate_for(&self, url: &Url) -> Option<Arc<tokio::sync::Mutex<Latest>>> {
        let mut gates = (self.pools.gates.lock()).unwrap_or_else(PoisonError::into_inner);
        (url.scheme() == "https").then(|| Arc::clone(gates.entry(url.origin()).or_default()))
    }

    fn pool_for(&self, request: &Request) -> Result<&reqwest::Client, Error> {
        let pool = if request.direct {
            self.pools.direct.get_or_init(|| build(|b| b.no_proxy()))
        } else {
            self.pools.proxied.get_or_init(|| build(|b| b))
        };
        pool.as_ref().map_err(Clone::clone)
    }
}

/// A whole `body` in UTF-8, from the charset that `content_type` declares, with U+FFFD for what is
/// not text.
///
/// # Errors
///
/// Never in practice: the body is already there.
pub async fn decode_text(content_type: HeaderValue, body: Vec<u8>) -> Result<String, Error> {
    let mut whole = hyper::Response::new(body);
    (whole.headers_mut()).insert(header::CONTENT_TYPE, content_type);
    let text = reqwest::Response::from(whole).text().await;
    text.map_err(Error::in_body)
}

/// Keeps the deadline representable.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Under the 5 s after which Node and Apache close an idle connection. A request that crosses such
/// a close cannot be told from one that was received and then dropped.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// The waits for room double from the first to the second.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
enum PastLimit {
    HangUp,
    Drain,
}

#[derive(Debug, Default)]
struct Pools {
    gates: Mutex<HashMap<url::Origin, Arc<tokio::sync::Mutex<Latest>>>>,
    direct: OnceLock<Result<reqwest::Client, Error>>,
    proxied: OnceLock<Result<reqwest::Client, Error>>,
}

pub(crate) fn build(
    proxies: fn(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
) -> Result<reqwest::Client, Error> {
    let mut tls = tls::client_config().map_err(|error| Error::Invalid(error.to_string()))?;
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    proxies(reqwest::Client::builder())
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("timewindow/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .connector_layer(MapFutureLayer::new(connect::for_call))
        .build()
        .map_err(Error::before_answer)
}

fn outgoing(pool: &reqwest::Client, request: &Request) -> reqwest::RequestBuilder {
    let mut headers = request.headers.clone();
    if [Method::POST, Method::PUT, Method::PATCH, Method::DELETE].contains(&request.method) {
        // hyper leaves out a length of 0, and strict servers answer 411 without it.
        headers.insert(header::CONTENT_LENGTH, request.body.len().into());
    }
    pool.request(request.method.clone(), request.url.clone())
        .headers(headers)
        .body(request.body.clone())
}

async fn read(
    mut incoming: reqwest::Response,
    request: &Request,
    past_limit: PastLimit,
    mut inspect: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> reqwest::Result<Response> {
    let limit = request.body_limit;
    let (mut body, mut truncated) = (Vec::new(), false);
    while (!truncated || past_limit == PastLimit::Drain)
        && let Some(mut chunk) = incoming.chunk().await?
    {
        let flow = inspect(&chunk);
        let room = limit - body.len();
        truncated |= room < chunk.len();
        chunk.truncate(room);
        body.extend_from_slice(&chunk);
        if flow.is_break() {
            break;
        }
    }
    let headers = std::mem::take(incoming.headers_mut());
    Ok(Response {
        status: incoming.status(),
        headers,
        body,
        truncated,
    })
}
