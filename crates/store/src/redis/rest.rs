//! Commands over Upstash's REST API.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use timewindow_http::header::{AUTHORIZATION, CONTENT_TYPE};
use timewindow_http::{Client, HeaderMap, HeaderName, HeaderValue, Method, Request, Url};

use super::reply::{Command, Reply, unexpected};
use crate::Error;

/// Without it, the service silently replaces bytes that are not UTF-8.
const ENCODING: HeaderName = HeaderName::from_static("upstash-encoding");

/// Sent back with each request, so that a read cannot go to a replica that is behind our last write.
const SYNC_TOKEN: HeaderName = HeaderName::from_static("upstash-sync-token");

/// Well above the 10 MB that the service itself allows a request.
const REPLY_BYTES: usize = 256 << 20;

pub(super) struct Rest {
    client: Client,
    pipeline: Url,
    headers: Mutex<HeaderMap>,
    timeout: Duration,
}

impl Rest {
    pub(super) fn new(url: &Url, token: &str, timeout: Duration) -> Result<Self, Error> {
        let bearer = timewindow_http::bearer(token).ok_or_else(|| {
            Error::failed("the Upstash token has characters that a header cannot carry")
        })?;
        let headers = HeaderMap::from_iter([
            (AUTHORIZATION, bearer),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (ENCODING, HeaderValue::from_static("base64")),
        ]);
        let mut pipeline = url.clone();
        pipeline.set_path(&format!("{}/pipeline", url.path().trim_end_matches('/')));
        Ok(Self {
            client: Client::new(),
            pipeline,
            headers: Mutex::new(headers),
            timeout,
        })
    }

    pub(super) async fn run(&self, commands: &[Command]) -> Result<Vec<Reply>, Error> {
        let request = Request::new(Method::POST, self.pipeline.clone(), self.timeout)
            .headers(self.headers().clone())
            .body(serde_json::to_vec(commands).map_err(Error::failed)?)
            .body_limit(REPLY_BYTES);
        let sent = match self.client.send(request.clone()).await {
            // Servers close idle connections, and all our commands are safe to repeat.
            Err(timewindow_http::Error::Broken(_)) => self.client.send(request).await,
            sent => sent,
        };
        let response = sent.map_err(|error| match error {
            timewindow_http::Error::TimedOut(timeout) => Error::TimedOut(timeout),
            other => Error::failed(other),
        })?;
        if let Some(token) = response.headers.get(SYNC_TOKEN) {
            self.headers().insert(SYNC_TOKEN, token.clone());
        }
        match serde_json::from_slice(&response.body).unwrap_or_default() {
            Value::Array(answers) if response.status.is_success() => {
                answers.iter().map(answer).collect()
            }
            body => Err(Error::failed(format_args!(
                "Upstash answered {}: {}",
                response.status,
                body["error"].as_str().unwrap_or("no list of results"),
            ))),
        }
    }

    fn headers(&self) -> MutexGuard<'_, HeaderMap> {
        self.headers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Each command can fail by itself, inside HTTP 200.
fn answer(answer: &Value) -> Result<Reply, Error> {
    match answer["error"].as_str() {
        Some(why) => Ok(Reply::Refused(why.to_owned())),
        None => answer.get("result").and_then(reply).ok_or_else(unexpected),
    }
}

fn reply(value: &Value) -> Option<Reply> {
    match value {
        Value::Null => Some(Reply::Nil),
        Value::Number(number) => number.as_i64().map(Reply::Number),
        // The one string that is never encoded.
        Value::String(text) if text == "OK" => Some(Reply::Bytes(b"OK".to_vec())),
        Value::String(text) => BASE64_STANDARD.decode(text).ok().map(Reply::Bytes),
        Value::Array(values) => values
            .iter()
            .map(reply)
            .collect::<Option<_>>()
            .map(Reply::List),
        Value::Bool(_) | Value::Object(_) => None,
    }
}
