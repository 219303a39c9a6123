//! The listener, and the bounds that keep its clients from taking what collections need.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use timewindow_cli::Failure;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Token, router};
use crate::engine::Engine;

/// A bound socket, not yet served.
pub(crate) struct Server {
    listener: TcpListener,
    pub address: SocketAddr,
}

/// More wait in the kernel's queue, where they hold none of our descriptors.
const CONNECTIONS: usize = 128;
/// For a request's line and headers. No route reads a body.
const HEAD_TIMEOUT: Duration = Duration::from_secs(3);
const HEAD_BYTES: usize = 64 << 10;
/// For the last answers to leave, at shutdown; and before accepting again, when out of descriptors.
const MOMENT: Duration = Duration::from_millis(500);

impl Server {
    pub(crate) async fn bind(address: SocketAddr) -> Result<Self, Failure> {
        let bound = TcpListener::bind(address).await.and_then(|listener| {
            Ok(Self {
                address: listener.local_addr()?,
                listener,
            })
        });
        bound.map_err(|error| {
            Failure::failed(format_args!(
                "cannot listen on {address}: {error}; set `listen` to a free address"
            ))
        })
    }

    /// Where a command on this machine reaches it.
    pub(crate) fn local_address(&self) -> SocketAddr {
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
    pub(crate) async fn serve(self, engine: Arc<Engine>, token: Token, stop: CancellationToken) {
        let service = TowerToHyperService::new(router(engine, token));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(HEAD_BYTES)
            .keep_alive(false)
            .half_close(true);
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Some(_) = connections.join_next() => {}
                accepted = self.listener.accept(), if connections.len() < CONNECTIONS => match accepted {
                    Ok((socket, _)) => drop(connections.spawn(http.serve_connection(TokioIo::new(socket), service.clone()))),
                    Err(_) => tokio::time::sleep(MOMENT).await,
                },
            }
        }
        drop(self.listener);
        _ = tokio::time::timeout(MOMENT, connections.join_all()).await;
    }
}
