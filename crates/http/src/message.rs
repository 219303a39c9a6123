//! What a call sends, and what it gets back.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use url::Host;

use crate::{Bytes, HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Url, header};

/// One call, with its bounds. It has no `Debug`, because URLs and headers hold secrets.
#[derive(Clone)]
pub struct Request {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) timeout: Duration,
    pub(crate) body_limit: usize,
    pub(crate) direct: bool,
}

/// An answer of any status.
#[derive(Clone, Debug)]
pub struct Response {
    /// The status, which may be a redirect or an error.
    pub status: StatusCode,
    /// The headers.
    pub headers: HeaderMap,
    /// The body, up to the request's limit.
    pub body: Vec<u8>,
    /// Whether the body went on past the limit.
    pub truncated: bool,
}

impl Request {
    /// How many bytes of a response's body are read, unless [`Request::body_limit`] says otherwise.
    pub const DEFAULT_BODY_LIMIT: usize = 1 << 20;

    /// A call that ends within `timeout`, from looking up the host to the body's last byte.
    ///
    /// Credentials in `url` are sent as basic authentication.
    pub fn new(method: Method, url: Url, timeout: Duration) -> Self {
        Self {
            method,
            direct: is_loopback(&url),
            url,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            timeout,
            body_limit: Self::DEFAULT_BODY_LIMIT,
        }
    }

    /// Sets one header, replacing any of that name.
    #[must_use]
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// Sets several headers, replacing any of those names.
    #[must_use]
    pub fn headers(mut self, headers: HeaderMap) -> Self {
        self.headers.extend(headers);
        self
    }

    /// Sets the body to send.
    #[must_use]
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    /// Uses no proxy: for an address that is this machine's own, though not loopback.
    #[must_use]
    pub fn direct(mut self) -> Self {
        self.direct = true;
        self
    }

    /// Keeps at most this many bytes of the response's body, counted after decompression.
    #[must_use]
    pub fn body_limit(mut self, bytes: usize) -> Self {
        self.body_limit = bytes;
        self
    }
}

impl Response {
    /// The body as UTF-8, with U+FFFD for whatever is not.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// A header's value, if it is there and is visible ASCII.
    pub fn header(&self, name: impl header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// How long `Retry-After` asks to wait from `now`, whether it gives seconds or a date.
    ///
    /// A date that has passed is no wait. `None` if the header is missing or is neither.
    pub fn retry_after(&self, now: SystemTime) -> Option<Duration> {
        let value = self.header(header::RETRY_AFTER)?;
        if let Ok(seconds) = value.parse() {
            return Some(Duration::from_secs(seconds));
        }
        let date = httpdate::parse_http_date(value).ok()?;
        Some(date.duration_since(now).unwrap_or_default())
    }
}

/// The `Authorization` value that presents `token`, marked sensitive. `None` if the token holds a
/// line break or control character.
pub fn bearer(token: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// `text` as a URL, if it is an HTTP or HTTPS one.
pub fn parse_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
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

/// Whether a token sent to `url` is safe from the network.
pub fn keeps_secrets(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}
