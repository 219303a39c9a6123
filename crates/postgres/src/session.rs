//! One connection, made as each of libpq's `sslmode` values asks.

use std::time::Duration;

use rustls::CertificateError;
use tokio::task::JoinSet;
use tokio_postgres::config::SslMode as Wire;
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Connection, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::address::Address;
use crate::error::{AddressError, Error};
use crate::tls::SslMode;

/// Without `connect_timeout`, how long a silent host is waited for before the next is tried beside it.
const TURN: Duration = Duration::from_secs(2);

/// A connection, which is cut when this is dropped.
#[derive(Debug)]
pub struct Session {
    client: Client,
    connection: JoinSet<Result<(), tokio_postgres::Error>>,
    /// Whether this is PgBouncer's own console, which has commands in place of SQL.
    #[cfg(feature = "reader")]
    pub(crate) is_console: bool,
}

impl Session {
    /// Connects. Certificate files are read each time, so that a renewal needs no restart.
    ///
    /// # Errors
    ///
    /// If a file is not usable, or the server is not reached, is not trusted, or refuses.
    pub async fn connect(address: &Address) -> Result<Self, Error> {
        let connector = MakeRustlsConnect::new(address.tls.client_config()?);
        let (mut hosts, mut tries) = (address.configs().into_iter(), JoinSet::new());
        let mut failure = Error::Connection(AddressError::NoHost.to_string());
        let (client, driver) = loop {
            let mut turn = Duration::MAX;
            if let Some(config) = hosts.next() {
                turn = config.get_connect_timeout().copied().unwrap_or(TURN);
                tries.spawn(connect_to(config, address.tls.mode, connector.clone()));
            }
            match tokio::time::timeout(turn, tries.join_next()).await {
                Ok(Some(Ok(Ok(connected)))) => break connected,
                Ok(Some(Ok(Err(error)))) => failure = error,
                Ok(None) => return Err(failure),
                _ => {}
            }
        };
        #[cfg(feature = "reader")]
        let is_console = driver
            .parameter("server_version")
            .is_some_and(|version| version.ends_with("/bouncer"));
        let mut connection = JoinSet::new();
        connection.spawn(driver);
        Ok(Self {
            client,
            connection,
            #[cfg(feature = "reader")]
            is_console,
        })
    }

    /// The driver's client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Says goodbye, which keeps the server's log quiet, but does not wait long on a dead peer.
    pub async fn close(mut self) {
        drop(self.client);
        _ = tokio::time::timeout(Duration::from_secs(1), self.connection.join_next()).await;
    }
}

type Driver = Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

async fn connect_to(
    mut host: Config,
    mode: SslMode,
    connector: MakeRustlsConnect,
) -> Result<(Client, Driver), Error> {
    let (first, second) = match mode {
        SslMode::Disable => (Wire::Disable, None),
        SslMode::Allow => (Wire::Disable, Some(Wire::Require)),
        SslMode::Prefer => (Wire::Prefer, Some(Wire::Disable)),
        SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => (Wire::Require, None),
    };
    let tried = host.ssl_mode(first).connect(connector.clone()).await;
    match (tried, second) {
        (Err(error), Some(wire)) if libpq_would_try_the_other_way(&error) => {
            let again = host.ssl_mode(wire).connect(connector).await;
            again.map_err(|_| error.into())
        }
        (tried, _) => Ok(tried?),
    }
}

/// Whether `pg_hba.conf` has no line for such a connection, or the certificate is plainly bad. Any
/// other failed handshake might have worked with OpenSSL, so it is no reason to go unencrypted.
fn libpq_would_try_the_other_way(error: &tokio_postgres::Error) -> bool {
    use CertificateError::*;
    let handshake = std::error::Error::source(error).and_then(|cause| {
        cause
            .downcast_ref::<std::io::Error>()?
            .get_ref()?
            .downcast_ref()
    });
    error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
        || matches!(
            handshake,
            Some(rustls::Error::InvalidCertificate(
                UnknownIssuer | Revoked | Expired | ExpiredContext { .. }
            ))
        )
}
