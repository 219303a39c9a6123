//! A web app on loopback, which records its calls and answers as a test tells it to.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures_util::stream::{self, StreamExt};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use crate::Ca;
use crate::host::{RUNTIME, listen};

/// A server that lives until it is dropped.
pub struct App {
    url: String,
    port: u16,
    site: Arc<Site>,
    server: JoinHandle<()>,
}

/// A request that the app received.
#[derive(Clone, Debug)]
pub struct Call {
    /// Such as `GET`.
    pub method: String,
    /// The path and query.
    pub path: String,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: String,
    /// When it arrived.
    pub at: Timestamp,
    /// How many calls to the same path and query came before it.
    pub earlier: usize,
}

/// How to answer a [`Call`].
#[must_use]
pub struct Reply {
    head: hyper::http::response::Builder,
    body: Option<Body>,
    delay: Duration,
}

impl App {
    /// Answers every call with 200.
    pub fn ok() -> Self {
        Self::start(|_| Reply::ok("ok"))
    }

    /// Answers each call with `handler`, which may block.
    pub fn start(handler: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        Self::serve(None, Box::new(handler))
    }

    /// Like [`start`](Self::start), over HTTPS with `ca`'s server certificate.
    pub fn start_tls(ca: &Ca, handler: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        Self::serve(Some(ca.server_config().into()), Box::new(handler))
    }

    /// Its origin, with no final slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Its port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Every call so far, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.site.calls.lock().unwrap().clone()
    }

    /// Returns the calls so far, and forgets them. [`Call::earlier`] goes on counting.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.site.calls.lock().unwrap())
    }

    fn serve(tls: Option<TlsAcceptor>, handler: Handler) -> Self {
        let (listener, port) = listen();
        let url = format!(
            "{}://127.0.0.1:{port}",
            if tls.is_some() { "https" } else { "http" }
        );
        let site = Arc::new(Site {
            handler,
            calls: Mutex::default(),
            counts: Mutex::default(),
        });
        let served = Arc::clone(&site);
        let server = RUNTIME.spawn(async move {
            let mut connections = JoinSet::<io::Result<()>>::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (site, tls) = (Arc::clone(&served), tls.clone());
                while connections.try_join_next().is_some() {}
                connections.spawn(async move {
                    socket.set_nodelay(true)?;
                    let socket = match tls {
                        Some(tls) => Either::Left(tls.accept(socket).await?),
                        None => Either::Right(socket),
                    };
                    let service =
                        hyper::service::service_fn(|request| Arc::clone(&site).answer(request));
                    http1::Builder::new()
                        .serve_connection(TokioIo::new(socket), service)
                        .await
                        .map_err(io::Error::other)
                });
            }
        });
        Self {
            url,
            port,
            site,
            server,
        }
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Call {
    /// A header's value; empty if it was not sent.
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }
}

impl Reply {
    /// 200, with `body`.
    pub fn ok(body: impl Into<Body>) -> Self {
        Self::status(200).body(body)
    }

    /// `status`, with no body.
    pub fn status(status: u16) -> Self {
        Self {
            head: Response::builder().status(status),
            body: Some(Body::empty()),
            delay: Duration::ZERO,
        }
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self::status(200).after(Duration::from_secs(3600))
    }

    /// Closes the connection without answering.
    pub fn hang_up() -> Self {
        Self {
            body: None,
            ..Self::status(200)
        }
    }

    /// With a header.
    pub fn header(mut self, name: &str, value: impl AsRef<str>) -> Self {
        self.head = self.head.header(name, value.as_ref());
        self
    }

    /// With a body.
    pub fn body(self, body: impl Into<Body>) -> Self {
        Self {
            body: Some(body.into()),
            ..self
        }
    }

    /// With a body that repeats `chunk` for ever, with a `pause` after each: huge, dripping or hung.
    pub fn endless(self, chunk: impl Into<Bytes>, pause: Duration) -> Self {
        let chunks =
            stream::repeat(chunk.into())
                .enumerate()
                .then(move |(sent, chunk)| async move {
                    if sent != 0 {
                        tokio::time::sleep(pause).await;
                    }
                    Ok::<_, Infallible>(chunk)
                });
        self.body(Body::from_stream(chunks))
    }

    /// Only after `delay`.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

type Handler = Box<dyn Fn(&Call) -> Reply + Send + Sync>;

struct Site {
    handler: Handler,
    calls: Mutex<Vec<Call>>,
    counts: Mutex<std::collections::HashMap<String, usize>>,
}

impl Site {
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, axum::BoxError> {
        let (at, (head, body)) = (Timestamp::now(), request.into_parts());
        let body = axum::body::to_bytes(Body::new(body), usize::MAX).await?;
        let path = head.uri.to_string();
        let count = *self
            .counts
            .lock()
            .unwrap()
            .entry(path.clone())
            .and_modify(|count| *count += 1)
            .or_insert(1);
        let call = Call {
            method: head.method.to_string(),
            path,
            headers: head.headers,
            body: String::from_utf8_lossy(&body).into_owned(),
            at,
            earlier: count - 1,
        };
        self.calls.lock().unwrap().push(call.clone());
        let reply = tokio::task::spawn_blocking(move || (self.handler)(&call)).await?;
        if !reply.delay.is_zero() {
            tokio::time::sleep(reply.delay).await;
        }
        Ok(reply.head.body(reply.body.ok_or("hung up")?)?)
    }
}
