//! Sending a request within its bounds.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tower::BoxError;
use tower::util::MapFutureLayer;
use url::Host;

use crate::{Error, Request, Response, Url, tls};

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

    /// Makes one call. An answer of any status is `Ok`.
    ///
    /// # Errors
    ///
    /// When no complete answer arrives in time; see [`Error::may_have_been_received`].
    pub async fn send(&self, request: Request) -> Result<Response, Error> {
        let timeout = request.timeout;
        let deadline = Instant::now() + timeout.min(LONGEST_TIMEOUT);
        let pool = self.pool_for(&request)?;
        let exchange = DEADLINE.scope(deadline, exchange(pool, request));
        match timeout_at(deadline, exchange).await {
            Ok(result) => result.map_err(Error::from_reqwest),
            Err(_) => Err(Error::TimedOut(timeout)),
        }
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

/// Whether `url` names this machine: `localhost`, `127.0.0.0/8` or `::1`.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.eq_ignore_ascii_case("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

/// Keeps the deadline representable.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Under the 5 s after which Node and Apache close an idle connection. A request that crosses such
/// a close cannot be told from one that was received and then dropped.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

tokio::task_local! {
    /// The deadline of the call that is being polled, for the connector that it starts.
    static DEADLINE: Instant;
}

#[derive(Debug, Default)]
struct Pools {
    direct: OnceLock<Result<reqwest::Client, Error>>,
    proxied: OnceLock<Result<reqwest::Client, Error>>,
}

fn build(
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
        .connector_layer(MapFutureLayer::new(connect_by_deadline))
        .build()
        .map_err(Error::from_reqwest)
}

/// Gives the connector the call's own deadline. It is polled before the call's timer, so running
/// out of time while connecting is a failure to connect: nothing was sent.
fn connect_by_deadline<T, F>(connecting: F) -> impl Future<Output = Result<T, BoxError>>
where
    F: Future<Output = Result<T, BoxError>>,
{
    let deadline = DEADLINE.try_get();
    async move {
        let Ok(deadline) = deadline else {
            return connecting.await;
        };
        timeout_at(deadline, connecting)
            .await
            .unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into()))
    }
}

async fn exchange(pool: &reqwest::Client, request: Request) -> reqwest::Result<Response> {
    let mut outgoing = pool
        .request(request.method, request.url)
        .headers(request.headers);
    if let Some(body) = request.body {
        outgoing = outgoing.body(body);
    }
    let mut incoming = outgoing.send().await?;
    let mut response = Response {
        status: incoming.status(),
        headers: std::mem::take(incoming.headers_mut()),
        body: Vec::new(),
        truncated: false,
    };
    while !response.truncated
        && let Some(mut chunk) = incoming.chunk().await?
    {
        let room = request.body_limit - response.body.len();
        response.truncated = room < chunk.len();
        chunk.truncate(room);
        response.body.extend_from_slice(&chunk);
    }
    Ok(response)
}
