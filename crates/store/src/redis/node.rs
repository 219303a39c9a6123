//! A connection to one server. The client's own TLS cannot be told whom to trust, so ours is used.

use std::io;
use std::sync::Arc;

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster_async::Connect;
use redis::{
    AsyncConnectionConfig, Cmd, ConnectionAddr, IntoConnectionInfo, Pipeline, RedisFuture, Value,
};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

#[derive(Clone)]
pub(super) struct Node {
    connection: MultiplexedConnection,
    /// The task behind a TLS connection, which ends with the last clone.
    _driver: Arc<JoinSet<()>>,
}

impl Connect for Node {
    fn connect_with_config<'a, T>(
        address: T,
        config: AsyncConnectionConfig,
    ) -> RedisFuture<'a, Self>
    where
        T: IntoConnectionInfo + Send + 'a,
    {
        Box::pin(async move {
            let (address, mut tasks) = (address.into_connection_info()?, JoinSet::new());
            let connection = if let ConnectionAddr::TcpTls { host, port, .. } = address.addr() {
                let trust = timewindow_http::tls::client_config().map_err(io::Error::other)?;
                let name = host.clone().try_into().map_err(io::Error::other)?;
                let socket = TcpStream::connect((host.as_str(), *port)).await?;
                socket.set_nodelay(true)?;
                let stream = TlsConnector::from(Arc::new(trust))
                    .connect(name, socket)
                    .await?;
                let (connection, driver) = MultiplexedConnection::new_with_config(
                    address.redis_settings(),
                    stream,
                    config,
                )
                .await?;
                tasks.spawn(driver);
                connection
            } else {
                MultiplexedConnection::connect_with_config(address, config).await?
            };
            Ok(Self {
                connection,
                _driver: Arc::new(tasks),
            })
        })
    }
}

impl ConnectionLike for Node {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        self.connection.req_packed_command(command)
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.connection.req_packed_commands(pipeline, offset, count)
    }

    fn get_db(&self) -> i64 {
        self.connection.get_db()
    }
}
