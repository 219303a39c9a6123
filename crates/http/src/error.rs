//! Why a call has no answer, and whether the server may have acted on it.

use std::time::Duration;

/// A call that got no complete answer. No variant holds the URL.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The request cannot be made, for example because its scheme is not HTTP. Nothing was sent.
    #[error("the request cannot be made: {0}")]
    Invalid(String),
    /// Looking up the host, connecting or the TLS handshake failed or ran out of time. Nothing was
    /// sent.
    #[error("no connection: {0}")]
    Connect(String),
    /// The deadline passed after connecting. The request may have been received.
    #[error("timed out after {0:.1?}")]
    TimedOut(Duration),
    /// The connection broke, or the answer was not HTTP. The request may have been received.
    #[error("the connection broke: {0}")]
    Broken(String),
}

impl Error {
    /// Whether the server may have received the request, so that sending it again could repeat work.
    pub fn may_have_been_received(&self) -> bool {
        matches!(self, Self::TimedOut(_) | Self::Broken(_))
    }

    pub(crate) fn from_reqwest(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let mut cause: &dyn std::error::Error = &error;
        // The outer layers only say "error sending request".
        while let Some(source) = cause.source() {
            cause = source;
        }
        let cause = cause.to_string();
        if error.is_builder() {
            Self::Invalid(cause)
        } else if error.is_connect() {
            Self::Connect(cause)
        } else {
            Self::Broken(cause)
        }
    }
}
