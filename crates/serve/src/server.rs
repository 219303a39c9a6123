//! The listener, and the bounds on its connections.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio_io_timeout::TimeoutWriter;

use crate::admit::Turn;

/// A bound socket, not yet served.
#[derive(Debug)]
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
}

/// How many connections may be open without a turn on a route.
const WAITING: usize = 128;
/// For a request's line and headers.
const HEAD_TIMEOUT: Duration = Duration::from_secs(3);
const HEAD_BYTES: usize = 64 << 10;
/// A client that takes nothing for this long is hung up on.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// For the last answers to leave, at shutdown; and before accepting again, when out of descriptors.
const MOMENT: Duration = Duration::from_millis(500);

impl Server {
    /// Listens on `address`.
    ///
    /// # Errors
    /// When it is in use, or not this machine's.
    pub async fn bind(address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
        })
    }

    /// Where it listens, with the port that it got.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where a client on this machine reaches it.
    pub fn local_address(&self) -> SocketAddr {
        match self.address {
            SocketAddr::V4(any) if any.ip().is_unspecified() => {
                (Ipv4Addr::LOCALHOST, any.port()).into()
            }
            SocketAddr::V6(any) if any.ip().is_unspecified() => {
                (Ipv6Addr::LOCALHOST, any.port()).into()
            }
            one => one,
        }
    }

    /// Answers one request on each connection, until `stop`.
    pub async fn serve(self, routes: Router, stop: impl Future<Output = ()>) {
        let (mut stop, mut connections) = (pin!(stop), JoinSet::new());
        let mut waiting = VecDeque::<(Weak<Turn>, AbortHandle)>::new();
        loop {
            let accepted = tokio::select! {
                () = &mut stop => break,
                Some(_) = connections.join_next() => continue,
                accepted = self.listener.accept() => accepted,
            };
            waiting.retain(|(turn, _)| turn.upgrade().is_some_and(|turn| turn.get().is_none()));
            if accepted.is_err() || WAITING <= waiting.len() {
                match waiting.pop_front() {
                    Some((_, oldest)) => oldest.abort(),
                    None => tokio::time::sleep(MOMENT).await,
                }
            }
            if let Ok((socket, _)) = accepted {
                let turn = Arc::new(Turn::new());
                let watched = Arc::downgrade(&turn);
                waiting.push_back((
                    watched,
                    connections.spawn(answer(socket, routes.clone(), turn)),
                ));
            }
            // A request that is already there is answered before later ones can crowd it out.
            tokio::task::yield_now().await;
        }
        drop(self.listener);
        let all_ended = async { while connections.join_next().await.is_some() {} };
        _ = tokio::time::timeout(MOMENT, all_ended).await;
    }
}

async fn answer(socket: TcpStream, routes: Router, turn: Arc<Turn>) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(Arc::clone(&turn));
        routes.call(request)
    });
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(STALL_TIMEOUT));
    // An error is the client's, and ends only its own connection.
    _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(HEAD_BYTES)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(Box::pin(socket)), service)
        .await;
}
