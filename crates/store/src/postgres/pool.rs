//! A few connections to one database, whose tables are known to be ours.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use timewindow_postgres::{Address, Error as Fault, Session};
use tokio::sync::Semaphore;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use super::schema;
use crate::Error;

/// Each is opened only when the others are busy, so a tick makes do with one.
const CONNECTIONS: usize = 4;

/// Enough for the conflicts of a database whose default isolation is `serializable`.
const ATTEMPTS: u32 = 16;

/// A statement's parameter. With its type given, the statement needs no round trip to be prepared.
pub type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// Connections to one database, made as they are needed. Clones share them.
///
/// Nothing is kept in a session, so a pooler may give each statement another server connection.
#[derive(Clone, Debug)]
pub struct Pool(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    address: Address,
    writes: bool,
    turns: Semaphore,
    idle: Mutex<Vec<Session>>,
}

impl Pool {
    /// Connects to whichever of the address's hosts takes writes, and creates or upgrades the
    /// schema `timewindow` there.
    pub fn new(address: Address) -> Self {
        Self::with(address.writable(), true)
    }

    /// Creates nothing. While the schema is missing, every statement gives no rows.
    pub fn read_only(address: Address) -> Self {
        Self::with(address, false)
    }

    /// Runs one statement, as its own transaction, in one round trip. It must be safe to repeat:
    /// after a restart or a failover it is sent again. Dropping the future cuts its connection.
    ///
    /// # Errors
    /// When the server is not reached or refuses, or the schema has a newer version.
    pub async fn query(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, Error> {
        let _turn = self.0.turns.acquire().await;
        let mut attempt = 0;
        loop {
            attempt += 1;
            let Some(session) = self.session().await? else {
                return Ok(Vec::new());
            };
            let outcome = session.client().query_typed(sql, parameters).await;
            match outcome.map_err(Fault::from) {
                Ok(rows) => {
                    self.idle().push(session);
                    return Ok(rows);
                }
                Err(fault) if is_conflict(&fault) && attempt < ATTEMPTS => {
                    self.idle().push(session)
                }
                Err(fault) if is_stale(&fault) && attempt == 1 => self.disconnect(),
                Err(fault) => return Err(schema::explain(fault, &self.0.address)),
            }
        }
    }

    /// Connects ahead of the first statement, and so brings the schema up to date.
    ///
    /// # Errors
    /// As for [`query`](Self::query).
    pub async fn connect(&self) -> Result<(), Error> {
        let _turn = self.0.turns.acquire().await;
        let session = self.session().await?;
        self.idle().extend(session);
        Ok(())
    }

    /// Cuts the idle connections. When one has gone silent, the others are likely dead too.
    pub fn disconnect(&self) {
        self.idle().clear();
    }

    fn with(address: Address, writes: bool) -> Self {
        Self(Arc::new(Shared {
            address: address.or_application_name("timewindow"),
            writes,
            turns: Semaphore::new(CONNECTIONS),
            idle: Mutex::default(),
        }))
    }

    /// `None` if there is no schema to read.
    async fn session(&self) -> Result<Option<Session>, Error> {
        if let Some(session) = self.idle().pop() {
            return Ok(Some(session));
        }
        let connect = async {
            let session = Session::connect(&self.0.address).await?;
            let exists = schema::prepare(session.client(), self.0.writes).await?;
            Ok(exists.then_some(session))
        };
        // Boxed: connecting is rare, and its future is large.
        let connected = Box::pin(connect).await;
        connected.map_err(|fault| schema::explain(fault, &self.0.address))
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Session>> {
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_conflict(fault: &Fault) -> bool {
    matches!(
        fault,
        Fault::Server(
            SqlState::T_R_SERIALIZATION_FAILURE | SqlState::T_R_DEADLOCK_DETECTED,
            _
        )
    )
}

/// Whether the connection is lost, or leads to a server that is no longer the primary.
fn is_stale(fault: &Fault) -> bool {
    let Fault::Server(state, _) = fault else {
        return true;
    };
    *state == SqlState::READ_ONLY_SQL_TRANSACTION
        || ["08", "57P"]
            .iter()
            .any(|class| state.code().starts_with(class))
}
