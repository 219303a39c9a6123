//! Commands over Redis's own protocol, to one server or a cluster.

use std::time::Duration;

use futures_util::future::try_join_all;
use redis::aio::ConnectionLike;
use redis::cluster::ClusterClient;
use redis::cluster_async::{ClusterConnection, Connect};
use redis::{AsyncConnectionConfig, Cmd, ConnectionInfo, IntoConnectionInfo, RedisResult, Value};
use tokio::sync::Mutex;
use url::Url;

use super::node::Node;
use super::reply::{Command, Reply};
use crate::Error;

/// How a server refuses once it is no longer the primary. Its address may lead to the new one.
const DEMOTED: [&str; 4] = ["READONLY", "MASTERDOWN", "LOADING", "NOREPLICAS"];

pub(super) struct Resp {
    client: Client,
    /// Emptied by any failure, so that the next step starts afresh.
    connection: Mutex<Option<Connection>>,
}

enum Client {
    Server(Box<ConnectionInfo>),
    Cluster(Box<ClusterClient>),
}

#[derive(Clone)]
enum Connection {
    Server(Node),
    Cluster(ClusterConnection<Node>),
}

impl Resp {
    pub(super) fn server(url: &Url) -> RedisResult<Self> {
        let address = url.clone().into_connection_info()?;
        // Announcing the library would add a round trip to every tick.
        let settings = address.redis_settings().clone().set_skip_set_lib_name();
        Ok(Self::new(Client::Server(
            address.set_redis_settings(settings).into(),
        )))
    }

    pub(super) fn cluster(nodes: &[Url], timeout: Duration) -> RedisResult<Self> {
        let builder = ClusterClient::builder(nodes.iter().cloned())
            .connection_timeout(timeout)
            .response_timeout(timeout)
            .min_retry_wait(20);
        Ok(Self::new(Client::Cluster(builder.build()?.into())))
    }

    fn new(client: Client) -> Self {
        Self {
            client,
            connection: Mutex::default(),
        }
    }

    /// Sends every command before awaiting any reply.
    pub(super) async fn run(&self, commands: &[Command]) -> Result<Vec<Reply>, Error> {
        let mut outcome = self.attempt(commands).await;
        // Servers close idle connections and fail over, and all our commands are safe to repeat.
        let is_stale = match &outcome {
            Ok(replies) => replies.iter().any(is_demoted),
            Err(error) => error.is_connection_dropped(),
        };
        if is_stale {
            self.disconnect();
            outcome = self.attempt(commands).await;
        }
        outcome
            .map_err(Error::failed)
            .inspect_err(|_| self.disconnect())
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
            Client::Server(address) => {
                // The step's own timeout covers both; the defaults would cut it short.
                let config = AsyncConnectionConfig::new()
                    .set_connection_timeout(None)
                    .set_response_timeout(None);
                Connection::Server(Node::connect_with_config(*address.clone(), config).await?)
            }
            Client::Cluster(client) => {
                Connection::Cluster(client.get_async_generic_connection().await?)
            }
        };
        Ok(current.insert(connection).clone())
    }

    pub(super) fn disconnect(&self) {
        // If it is locked, a new connection is already on its way.
        if let Ok(mut current) = self.connection.try_lock() {
            *current = None;
        }
    }
}

fn is_demoted(reply: &Reply) -> bool {
    matches!(reply, Reply::Refused(why) if DEMOTED.iter().any(|code| why.contains(code)))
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
