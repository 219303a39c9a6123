//! What can go wrong.

use std::path::PathBuf;

use tokio_postgres::error::SqlState;

/// Why a connection string is not usable. None quotes a value: it could be part of a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AddressError {
    /// It is in neither of libpq's spellings.
    #[error(
        "this is not a connection string; write postgres://user:password@host/database \
         with `@`, `/` and `?` in the password percent-encoded, or host=… user=… dbname=…"
    )]
    Syntax,
    /// The value of this parameter or variable is wrong, or asks for what cannot be done.
    #[error("the value of `{0}` is not supported; correct or remove it")]
    Value(String),
    /// This parameter or variable is unknown, or asks for what cannot be done.
    #[error("`{0}` is not supported; correct or remove it")]
    Parameter(String),
    /// An unknown parameter follows the password, and may be the rest of it.
    #[error("the parameter after the password is not supported; remove it, or quote the password")]
    AfterPassword,
    /// It names no host.
    #[error("there is no host; add one, or a socket's folder as host=/var/run/postgresql")]
    NoHost,
    /// No service file has a section of this name.
    #[error("there is no service `{0}`; add it to ~/.pg_service.conf, or set PGSERVICEFILE")]
    NoService(String),
    /// This service file is not usable.
    #[error("cannot use {path}: {1}", path = .0.display())]
    ServiceFile(PathBuf, String),
    /// Public authorities prove nothing unless the name is checked.
    #[error("sslrootcert=system needs sslmode=verify-full; anyone can get a public certificate")]
    WeakMode,
}

/// Why no connection was made, or a query gave no rows.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server refused, with this code and message.
    #[error("{1}{hint}", hint = hint(.0))]
    Server(SqlState, String),
    /// The connection could not be made, or was lost.
    #[error("{0}")]
    Connection(String),
    /// A certificate, key or revocation list is not usable.
    #[error("cannot use {path}: {1}", path = .0.display())]
    File(PathBuf, String),
    /// The server asked for a password, and there is none for it.
    #[error(
        "the server wants a password, and none is set for this host; \
         add one to the string, or to ~/.pgpass with mode 0600"
    )]
    NoPassword,
    /// `verify-ca` has no authority to verify with.
    #[error("sslmode=verify-ca needs sslrootcert=FILE, or ~/.postgresql/root.crt")]
    NoRoot,
    /// The role would see a part of the truth. This statement corrects that.
    #[error("the role cannot see all sessions and settings; as a superuser, run: {0}")]
    NotMonitor(String),
    /// Anything else could change the pooler.
    #[error("on PgBouncer's console, a query is one SHOW")]
    NotShow,
    /// This befell one of several databases.
    #[error("in database `{0}`: {1}")]
    InDatabase(String, Box<Error>),
    /// The rows are over [`Bounds::bytes`](crate::Bounds::bytes).
    #[error("the rows are too large")]
    TooLarge,
    /// [`Bounds::timeout`](crate::Bounds::timeout) has passed.
    #[error("no time was left")]
    TimedOut,
}

impl Error {
    /// Whether the server ended a query, as it does at `statement_timeout`.
    pub fn is_cancelled(&self) -> bool {
        matches!(self.cause(), Self::Server(SqlState::QUERY_CANCELED, _))
    }

    /// What went wrong, whatever the database.
    pub fn cause(&self) -> &Self {
        match self {
            Self::InDatabase(_, cause) => cause,
            other => other,
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    /// The driver's own text is only a category, such as "db error".
    fn from(error: tokio_postgres::Error) -> Self {
        match (error.as_db_error(), std::error::Error::source(&error)) {
            (Some(server), _) => Self::Server(server.code().clone(), server.message().to_owned()),
            (None, Some(cause)) if cause.to_string() == "password missing" => Self::NoPassword,
            (None, Some(cause)) => Self::Connection(format!("{error}: {cause}")),
            (None, None) => Self::Connection(error.to_string()),
        }
    }
}

fn hint(code: &SqlState) -> &'static str {
    match *code {
        SqlState::SYNTAX_ERROR | SqlState::FEATURE_NOT_SUPPORTED => {
            " (a query is one read-only SELECT, or one SHOW)"
        }
        _ => "",
    }
}
