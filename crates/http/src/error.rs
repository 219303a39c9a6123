//! Why a call has no answer, and whether the server may have acted on it.

use std::error::Error as StdError;
use std::time::Duration;

use crate::causes::{causes, is_out_of_descriptors};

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
    /// Until the deadline, this process had no file descriptor to spare, or the server refused the
    /// HTTP/2 stream. Nothing was processed.
    #[error("no room for the request: {0}")]
    NoRoom(String),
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

    pub(crate) fn before_answer(error: reqwest::Error) -> Self {
        let kind = if error.is_builder() {
            Self::Invalid
        } else if causes(&error).any(is_refused_stream) {
            Self::NoRoom
        } else if !error.is_connect() {
            Self::Broken
        } else if is_out_of_descriptors(&error) {
            Self::NoRoom
        } else {
            Self::Connect
        };
        kind(root_cause(error))
    }

    pub(crate) fn in_body(error: reqwest::Error) -> Self {
        Self::Broken(root_cause(error))
    }
}

/// RFC 9113, section 8.7. h2 reports a GOAWAY only to the streams past the last one that the server
/// took, and hyper cancels only requests that it has not begun to write.
fn is_refused_stream(cause: &(dyn StdError + 'static)) -> bool {
    let refused = |error: &h2::Error| {
        error.is_remote()
            && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
    };
    cause.downcast_ref().is_some_and(refused)
        || cause.downcast_ref().is_some_and(hyper::Error::is_canceled)
}

/// The outer layers only say "error sending request".
pub(crate) fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    causes(&error).last().unwrap_or(&error).to_string()
}
