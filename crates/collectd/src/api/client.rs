//! How local commands reach the running daemon.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use timewindow_archive::beside;
use timewindow_cli::Failure;
use timewindow_cli::serve::Token;
use timewindow_http::{Error, Method, Request, StatusCode, Url, header};

use super::Demanded;
use crate::TOOL;
use crate::report::Report;

/// The daemon at one address.
pub(crate) struct Client {
    address: SocketAddr,
    token: Option<Token>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClientError {
    #[error(
        "the daemon refused the token; set COLLECTD_TOKEN to the daemon's own, or unset it if that has none"
    )]
    Unauthorized,
    #[error("{0} (the daemon sees new sources after SIGHUP)")]
    UnknownSource(String),
    /// Nothing was started, and it will soon be gone.
    #[error("the daemon is shutting down")]
    Leaving,
    /// Nothing was started.
    #[error("the daemon cannot be reached: {0}")]
    Unreached(Error),
    #[error("the daemon did not answer: {0}")]
    Silent(Error),
    #[error("the daemon answered: {0}")]
    Other(String),
}

const PATIENCE: Duration = Duration::from_secs(10);

impl Client {
    pub(crate) fn new(address: SocketAddr, data: &Path) -> Result<Self, Failure> {
        Ok(Self {
            address,
            token: Token::from_environment(TOOL)?.or_else(|| Token::stored(&beside(data, "token"))),
        })
    }

    pub(crate) async fn status(&self) -> Result<Report, ClientError> {
        self.call(Method::GET, "status", &[], None, PATIENCE).await
    }

    /// Only if the daemon's definitions of `sources` have this `tag`.
    pub(crate) async fn collect_now(
        &self,
        sources: &[String],
        tag: &str,
    ) -> Result<Demanded, ClientError> {
        // Collections may queue for any length of time, so it is first seen to be answering at all.
        self.call::<serde::de::IgnoredAny>(Method::GET, "health", &[], None, PATIENCE)
            .await?;
        self.call(
            Method::POST,
            "collect/now",
            sources,
            Some(tag),
            Duration::MAX,
        )
        .await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        sources: &[String],
        tag: Option<&str>,
        timeout: Duration,
    ) -> Result<T, ClientError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Refusal {
            error: String,
            status: String,
        }
        let only_reads = method == Method::GET;
        let parameters = sources.iter().map(|source| ("source", source));
        let url = Url::parse_with_params(&format!("http://{}/{route}", self.address), parameters);
        let url = url.map_err(|error| ClientError::Other(error.to_string()))?;
        let authorization = self
            .token
            .as_ref()
            .and_then(|token| timewindow_http::bearer(token.as_str()))
            .map(|value| (header::AUTHORIZATION, value));
        let condition = tag.and_then(|tag| Some((header::IF_MATCH, tag.parse().ok()?)));
        let request = Request::new(method, url, timeout)
            .direct()
            .headers(authorization.into_iter().chain(condition).collect())
            .body_limit(usize::MAX);
        let response = timewindow_http::Client::new()
            .send(request)
            .await
            .map_err(|error| match error {
                Error::Connect(_) => ClientError::Unreached(error),
                Error::Broken(_) if only_reads => ClientError::Unreached(error),
                _ => ClientError::Silent(error),
            })?;

        let refusal = || serde_json::from_slice::<Refusal>(&response.body).unwrap_or_default();
        match response.status {
            StatusCode::UNAUTHORIZED => Err(ClientError::Unauthorized),
            StatusCode::NOT_FOUND => Err(ClientError::UnknownSource(refusal().error)),
            StatusCode::SERVICE_UNAVAILABLE if refusal().status != "storage_failing" => {
                Err(ClientError::Leaving)
            }
            StatusCode::OK | StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE => {
                serde_json::from_slice(&response.body)
                    .map_err(|error| ClientError::Other(error.to_string()))
            }
            status => Err(ClientError::Other(format!("{status} {}", refusal().error))),
        }
    }
}
