//! Finding out whether a server can be reached, without sending it a request.

use std::time::Duration;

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
pub async fn reach(url: &Url, timeout: Duration) -> Result<(), Unreachable> {
    let client = client::build(if is_loopback(url) {
        |builder| only_connecting(builder.no_proxy())
    } else {
        only_connecting
    });
    let client = client.map_err(|error| Unreachable::Connection(error.to_string()))?;
    let sent = client.head(url.clone()).timeout(timeout).send().await;
    let failure = sent
        .err()
        .filter(|error| !causes(error).any(|cause| cause.is::<Reached>()));
    failure.map_or(Ok(()), |error| {
        let step = if error.is_dns() {
            Unreachable::Dns
        } else if causes(&error).any(|cause| cause.is::<rustls::Error>()) {
            Unreachable::Tls
        } else {
            Unreachable::Connection
        };
        Err(step(root_cause(error)))
    })
}

/// What the connector yields in place of a connection, so that no request can be written to it.
#[derive(Debug, thiserror::Error)]
#[error("the server was reached")]
struct Reached;

fn only_connecting(builder: reqwest::ClientBuilder) -> reqwest::ClientBuilder {
    builder.connector_layer(MapFutureLayer::new(hang_up))
}

async fn hang_up<T>(connecting: impl Future<Output = Result<T, BoxError>>) -> Result<T, BoxError> {
    connecting.await?;
    Err(Reached.into())
}
