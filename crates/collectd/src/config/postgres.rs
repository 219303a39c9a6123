//! The keys of a PostgreSQL source.

use std::num::NonZero;
use std::path::Path;
use std::time::Duration;

use timewindow_cli::Failure;
use timewindow_config::{Checked, Map, Setting, Table, Template};
use timewindow_output::secrets::{self, Secrets};
use timewindow_postgres::{Address, Query, builtin};

use crate::TOOL;
use crate::source::postgres::{Postgres, Queries};

/// A PostgreSQL source, with its variables not yet expanded.
#[derive(Debug)]
pub(super) struct PostgresConfig {
    address: Template,
    queries: Queries,
}

impl PostgresConfig {
    /// `None` if the source is of another kind.
    pub(super) fn read(
        table: &mut Table,
        folder: &Path,
        connections: Checked<NonZero<u32>>,
    ) -> Option<Checked<Self>> {
        let address = table
            .get::<Template>("postgres", "A PostgreSQL connection string.")
            .try_map(|template| match template.literal() {
                Some(text) => Address::parse(&text, folder).map(|_| template),
                None => Ok(template),
            });
        let named = table
            .get::<Map<String>>(
                "queries",
                "SELECT or SHOW statements by name, in place of the built-in set.",
            )
            .try_map(|Map(named)| {
                let queries = named.into_iter().map(|(name, sql)| Query::new(name, sql));
                Some(Vec::from_iter(queries))
                    .filter(|named| !named.is_empty())
                    .ok_or("`queries` is empty; add one, or remove it to get the built-in set")
            });
        let [statement_timeout, lock_timeout] = [
            (
                "statement_timeout",
                "How long one query may take. Default: 10s.",
            ),
            (
                "lock_timeout",
                "How long a query may wait for a lock. Default: 1s.",
            ),
        ]
        .map(|(key, help)| table.get::<Duration>(key, help).positive());

        if !address.is_given() {
            refuse(named);
            refuse(statement_timeout);
            refuse(lock_timeout);
            return None;
        }
        let checked = || {
            Ok(Self {
                address: address.required("")?,
                queries: Queries {
                    named: named.optional()?.unwrap_or_else(builtin),
                    connections: connections?,
                    statement_timeout: statement_timeout.or(Duration::from_secs(10))?,
                    lock_timeout: lock_timeout.or(Duration::from_secs(1))?,
                },
            })
        };
        Some(checked())
    }

    /// Its own secrets. Only the parser can tell where a quoted password ends.
    pub(super) fn list_secrets(&self, folder: &Path, found: &mut Secrets) {
        self.address.list_secrets(found);
        if let Ok(Postgres { address, .. }) = self.expand(folder)
            && let Some(password) = address.password()
        {
            found.add_password(address.user().unwrap_or_default(), password);
        }
    }

    /// Relative paths start at `folder`.
    pub(super) fn expand(&self, folder: &Path) -> Result<Postgres, Failure> {
        let address =
            Address::parse(&self.address.expand_url()?, folder).map_err(Failure::usage)?;
        if let Some(password) = address.password() {
            secrets::register_password(address.user().unwrap_or_default(), password);
        }
        Ok(Postgres {
            address: address.or_application_name(TOOL),
            queries: self.queries.clone(),
        })
    }
}

/// From the top of the file, since a server's sources share them.
pub(super) fn read_connections(table: &mut Table) -> Checked<NonZero<u32>> {
    const DEFAULT: NonZero<u32> = NonZero::new(4).expect("not zero");
    let help = "How many connections one PostgreSQL server gets at once. Default: 4.";
    table.get("postgres_connections", help).or(DEFAULT)
}

fn refuse<T>(setting: Setting<T>) {
    _ = setting.try_map(|_| Err::<(), _>("this applies only to a `postgres` source; remove it"));
}
