//! The body that a URL answers a GET with.

use timewindow_http::{Client, Error, HeaderMap, Method, Request, Url, header, parse_url};
use timewindow_output::text;

use super::{Collected, EXCERPT, Limits, Spool};

/// A URL, and the headers to send it.
pub(crate) struct Endpoint {
    pub url: Url,
    pub headers: HeaderMap,
}

/// Of a body, for an error to quote.
const START_BYTES: usize = 16 << 10;

/// Reads a source's `url`. The error leaves it out: it may hold a secret.
pub(crate) fn parse(text: &str) -> Result<Url, &'static str> {
    parse_url(text)
        .ok_or("`url` is not an HTTP URL; write it whole, starting with https:// or http://")
}

impl Endpoint {
    pub(super) async fn collect(
        &self,
        limits: Limits,
        mut body: Spool,
        client: &Client,
    ) -> Collected {
        let request = Request::new(Method::GET, self.url.clone(), limits.timeout)
            .headers(self.headers.clone())
            .body_limit(START_BYTES);
        let mut response = match client
            .send_and_stream(request, |piece| body.push(piece))
            .await
        {
            Ok(response) => response,
            Err(Error::TimedOut(_)) => return Collected::timed_out(limits),
            Err(error) => return Collected::failed(error),
        };
        body.content_type = response.headers.remove(header::CONTENT_TYPE);
        let status = response.status;
        if let Some(target) = response
            .header(header::LOCATION)
            .filter(|_| status.is_redirection())
        {
            // A login page's address often carries a token in its query or fragment.
            let target = text::excerpt(target.as_bytes(), false, EXCERPT);
            let target = target.split(['?', '#']).next().unwrap_or_default();
            Collected::failed(format_args!(
                "answered {status}, and redirects are not followed; it points to {target}"
            ))
        } else if !status.is_success() {
            let cut = response.truncated || body.refusal.is_some();
            let said = text::excerpt(&response.body, cut, EXCERPT);
            Collected::failed(format_args!("answered {status}"))
                .saying(&said)
                .keeping(body)
        } else if let Some(coding) = response.header(header::CONTENT_ENCODING).filter(is_packed) {
            Collected::failed(format_args!(
                "its body is compressed as `{}`; only `gzip` and `deflate` can be read",
                text::excerpt(coding.as_bytes(), false, EXCERPT)
            ))
        } else {
            Collected::ok(body)
        }
    }
}

/// Whether a coding that the client has not undone is a compression. Some servers put a charset there.
fn is_packed(coding: &&str) -> bool {
    let coding = coding.to_ascii_lowercase();
    ["gzip", "deflate", "br", "zstd", "compress"]
        .iter()
        .any(|name| coding.contains(name))
}
