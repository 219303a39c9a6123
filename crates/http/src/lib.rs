//! One bounded HTTP client.
//!
//! Every call has one deadline, and a limit on its body once decompressed. Redirects are returned,
//! not followed, and a request is sent again only if it [found no room](Error::NoRoom).
//!
//! Loopback is never proxied; other hosts obey `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and
//! `NO_PROXY`. An [`Error`] says whether the server may have received the request, and never
//! contains the URL.
//!
//! ```no_run
//! use std::time::Duration;
//! use timewindow_http::{Client, Method, Request, Url};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let url = Url::parse("https://app.example.com/stats")?;
//! let request = Request::new(Method::GET, url, Duration::from_secs(10)).body_limit(4096);
//! let response = Client::new().send(request).await?;
//! println!("{} {}", response.status, response.text());
//! # Ok(())
//! # }
//! ```

mod causes;
#[cfg(feature = "client")]
mod client;
#[cfg(feature = "client")]
mod connect;
#[cfg(feature = "client")]
mod error;
#[cfg(feature = "client")]
mod message;
#[cfg(feature = "client")]
mod reach;
pub mod tls;

#[cfg(feature = "client")]
pub use {
    bytes::Bytes,
    client::{Client, decode_text},
    error::Error,
    message::{Request, Response, bearer, is_loopback, keeps_secrets, parse_url},
    reach::{Reached, Unreachable, reach},
    reqwest::header::{self, HeaderMap, HeaderName, HeaderValue},
    reqwest::{Method, StatusCode},
    url::Url,
};
