//! What to ask, where, and within what bounds.

use std::num::NonZero;
use std::time::Duration;

use crate::builtin::{self, Builtin};

/// A named statement.
#[derive(Clone, Debug)]
pub struct Query(pub(crate) Statement);

#[derive(Clone, Debug)]
pub(crate) enum Statement {
    Builtin {
        builtin: &'static Builtin,
        query_text: bool,
    },
    Own {
        name: String,
        sql: String,
        key: Vec<String>,
    },
}

/// Where to run the queries that see only one database.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Databases {
    /// In the address's own.
    #[default]
    Connected,
    /// In each that lets the role in, except templates. Rows start with a column `database`.
    All,
    /// In each of these. Rows start with a column `database`.
    Named(Vec<String>),
}

/// The bounds on one reading.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// How many readings may be connected to one server.
    pub connections: NonZero<u32>,
    /// For connecting and all the queries. It does not count the wait for one of `connections`,
    /// unless the server has stopped answering.
    pub timeout: Duration,
    /// For one query.
    pub statement_timeout: Duration,
    /// For one wait for a lock.
    pub lock_timeout: Duration,
    /// For the JSON.
    pub bytes: usize,
}

/// What an administrator wants to know of PostgreSQL 13 or later. It needs the role `pg_monitor`, and
/// selects no query text, and no setting that could hold a password.
pub fn builtin() -> Vec<Query> {
    let query = |builtin| {
        Query(Statement::Builtin {
            builtin,
            query_text: false,
        })
    };
    builtin::ALL.iter().map(query).collect()
}

impl Query {
    /// `sql` is one `SELECT`, `WITH`, `VALUES`, `TABLE` or `SHOW`.
    pub fn new(name: impl Into<String>, sql: impl Into<String>) -> Self {
        Self(Statement::Own {
            name: name.into(),
            sql: sql.into(),
            key: Vec::new(),
        })
    }

    /// Names the columns that tell the rows of a [`new`](Self::new) query apart.
    #[must_use]
    pub fn with_key(mut self, columns: Vec<String>) -> Self {
        if let Statement::Own { key, .. } = &mut self.0 {
            *key = columns;
        }
        self
    }

    /// Whether a [`builtin`](builtin()) query selects the text of statements, where it has any.
    #[must_use]
    pub fn with_query_text(mut self, wanted: bool) -> Self {
        if let Statement::Builtin { query_text, .. } = &mut self.0 {
            *query_text = wanted;
        }
        self
    }

    /// What its columns mean, if it is built in.
    pub fn shape(&self) -> Option<&'static crate::Shape> {
        match self.0 {
            Statement::Builtin { builtin, .. } => Some(&builtin.shape),
            Statement::Own { .. } => None,
        }
    }

    /// Its field in the JSON.
    pub fn name(&self) -> &str {
        match &self.0 {
            Statement::Builtin { builtin, .. } => builtin.name,
            Statement::Own { name, .. } => name,
        }
    }

    pub(crate) fn as_builtin(&self) -> Option<&'static Builtin> {
        match self.0 {
            Statement::Builtin { builtin, .. } => Some(builtin),
            Statement::Own { .. } => None,
        }
    }

    pub(crate) fn is_per_database(&self) -> bool {
        self.as_builtin().is_none_or(|it| it.shape.per_database)
    }
}
