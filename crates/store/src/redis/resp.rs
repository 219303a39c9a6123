//! Commands over Redis's own protocol, to one server or a cluster.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::try_join_all;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{AsyncConnectionConfig, Cmd, IntoConnectionInfo, RedisResult, TlsCertificates, Value};
use timewindow_http::tls;
use tokio::sync::Mutex;
use url::Url;

use super::{Command, Reply};
use crate::Error;
use crate::error::bounded;

pub(super) struct Resp {
    client: Client,
    /// Emptied by any failure, so that the next step starts afresh.
    connection: Mutex<Option<Connection>>,
    timeout: Duration,
}

enum Client {
    Server(Box<redis::Client>),
    Cluster(Box<ClusterClient>),
}

#[derive(Clone)]
enum Connection {
    Server(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Resp {
    pub(super) fn server(url: &Url, timeout: Duration) -> RedisResult<Self> {
        let address = url.clone().into_connection_info()?;
        // Announcing the library would add a round trip to every tick.
        let settings = address.redis_settings().clone().set_skip_set_lib_name();
        let address = address.set_redis_settings(settings);
        let client = match system_roots(url) {
            Some(roots) => redis::Client::build_with_tls(address, roots)?,
            None => redis::Client::open(address)?,
        };
        Ok(Self::new(Client::Server(client.into()), timeout))
    }

    pub(super) fn cluster(nodes: &[Url], timeout: Duration) -> RedisResult<Self> {
        let mut builder = ClusterClient::builder(nodes.iter().cloned())
            .connection_timeout(timeout)
            .response_timeout(timeout)
            .min_retry_wait(20);
        if let Some(roots) = nodes.first().and_then(system_roots) {
            builder = builder.certs(roots);
        }
        Ok(Self::new(Client::Cluster(builder.build()?.into()), timeout))
    }

    fn new(client: Client, timeout: Duration) -> Self {
        Self {
            client,
            connection: Mutex::default(),
            timeout,
        }
    }

    /// Sends every command before awaiting any reply.
    pub(super) async fn run(&self, commands: &[Command]) -> Result<Vec<Reply>, Error> {
        let outcome = bounded(self.timeout, async {
            match self.attempt(commands).await {
                // Servers close idle connections, and all our commands are safe to repeat.
                Err(error) if error.is_connection_dropped() => {
                    self.disconnect();
                    self.attempt(commands).await
                }
                outcome => outcome,
            }
            .map_err(Error::failed)
        })
        .await;
        outcome.inspect_err(|_| self.disconnect())
    }

    async fn attempt(&self, commands: &[Command]) -> RedisResult<Vec<Reply>> {
        // Boxed: connecting is rare, and its future would nest every caller's past the compiler's limit.
        let connection = Box::pin(self.connection()).await?;
        let commands = commands.iter().map(|words| Cmd::new().arg(words).take());
        let values = match connection {
            _ if commands.len() == 0 => Vec::new(),
            Connection::Server(mut server) => {
                let mut pipeline = redis::pipe();
                for command in commands {
                    pipeline.add_command(command);
                }
                server
                    .req_packed_commands(&pipeline, 0, pipeline.len())
                    .await?
            }
            // A pipeline cannot span slots, but commands sent together share a round trip as well.
            Connection::Cluster(cluster) => {
                try_join_all(commands.map(|command| {
                    let mut cluster = cluster.clone();
                    async move { cluster.req_packed_command(&command).await }
                }))
                .await?
            }
        };
        Ok(values.into_iter().map(reply).collect())
    }

    async fn connection(&self) -> RedisResult<Connection> {
        let mut current = self.connection.lock().await;
        if let Some(connection) = &*current {
            return Ok(connection.clone());
        }
        let connection = match &self.client {
            Client::Server(client) => {
                // The step's own timeout covers both; the defaults would cut it short.
                let config = AsyncConnectionConfig::new()
                    .set_connection_timeout(None)
                    .set_response_timeout(None);
                Connection::Server(
                    client
                        .get_multiplexed_async_connection_with_config(&config)
                        .await?,
                )
            }
            Client::Cluster(client) => Connection::Cluster(client.get_async_connection().await?),
        };
        Ok(current.insert(connection).clone())
    }

    fn disconnect(&self) {
        // If it is locked, a new connection is already on its way.
        if let Ok(mut current) = self.connection.try_lock() {
            *current = None;
        }
    }
}

/// The system's roots, for a TLS address. Where it has none, the client uses its bundled ones.
fn system_roots(url: &Url) -> Option<TlsCertificates> {
    if url.scheme() != "rediss" {
        return None;
    }
    // The client would panic if it had to choose; an error means that the choice is made.
    let _ = Arc::unwrap_or_clone(tls::provider()).install_default();
    let mut usable = rustls::RootCertStore::empty();
    let pem: String = tls::system_certificates()
        .into_iter()
        .filter(|root| usable.add(root.clone()).is_ok())
        .map(|root| BASE64_STANDARD.encode(root))
        .map(|root| format!("-----BEGIN CERTIFICATE-----\n{root}\n-----END CERTIFICATE-----\n"))
        .collect();
    (!pem.is_empty()).then(|| TlsCertificates {
        client_tls: None,
        root_cert: Some(pem.into_bytes()),
    })
}

fn reply(value: Value) -> Reply {
    match value {
        Value::Nil => Reply::Nil,
        Value::Int(number) => Reply::Number(number),
        Value::Okay => Reply::Bytes(b"OK".to_vec()),
        Value::BulkString(bytes) => Reply::Bytes(bytes),
        Value::Array(values) => Reply::List(values.into_iter().map(reply).collect()),
        Value::Map(pairs) => Reply::List(
            pairs
                .into_iter()
                .flat_map(<[Value; 2]>::from)
                .map(reply)
                .collect(),
        ),
        Value::ServerError(error) => Reply::Refused(format!(
            "{} {}",
            error.code(),
            error.details().unwrap_or_default()
        )),
        _ => Reply::Refused("a reply of an unknown kind".to_owned()),
    }
}
