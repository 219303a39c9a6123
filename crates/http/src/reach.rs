//! Finding out whether a server can be reached, without sending it a request.

use std::time::Duration;

use hyper_util::client::legacy::connect::Connection;
use tower::BoxError;
use tower::util::MapFutureLayer;

use crate::causes::causes;
use crate::error::root_cause;
use crate::{Url, client, is_loopback};

/// The step at which connecting failed, and why. No variant holds the URL.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreachable {
    /// Looking up the host.
    #[error("the host's name does not resolve: {0}")]
    Dns(String),
    /// Connecting, or any step that ran out of time.
    #[error("no connection: {0}")]
    Connection(String),
    /// The handshake.
    #[error("TLS failed: {0}")]
    Tls(String),
}

/// Looks up `url`'s host, connects and shakes hands, with a call's proxies and trust. Then hangs up.
///
/// # Errors
///
/// When a step fails, or they outlast `timeout`.
pub async fn reach(url: &Url, timeout: Duration) -> Result<Reached, Unreachable> {
    let client = client::build(if is_loopback(url) {
        |builder| only_connecting(builder.no_proxy())
    } else {
        only_connecting
    });
    let client = client.map_err(|error| Unreachable::Connection(error.to_string()))?;
    let Err(error) = client.head(url.clone()).timeout(timeout).send().await else {
        return Ok(Reached::Server);
    };
    if let Some(&reached) = causes(&error).find_map(|cause| cause.downcast_ref()) {
        return Ok(reached);
    }
    let step = if error.is_dns() {
        Unreachable::Dns
    } else if causes(&error).any(|cause| cause.is::<rustls::Error>()) {
        Unreachable::Tls
    } else {
        Unreachable::Connection
    };
    Err(step(root_cause(error)))
}

/// Who answered. The connector yields it in place of a connection, so that no request can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reached {
    /// The server itself, perhaps through a tunnel.
    #[error("the server was reached")]
    Server,
    /// Only a proxy for plain HTTP, which goes no further without a request.
    #[error("the proxy was reached")]
    Proxy,
}

fn only_connecting(builder: reqwest::ClientBuilder) -> reqwest::ClientBuilder {
    builder.connector_layer(MapFutureLayer::new(hang_up))
}

async fn hang_up<T: Connection>(
    connecting: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    Err(match connecting.await?.connected().is_proxied() {
        true => Reached::Proxy.into(),
        false => Reached::Server.into(),
    })
}
