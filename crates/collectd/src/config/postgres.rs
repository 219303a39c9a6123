//! The keys of a PostgreSQL source.

use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use timewindow_cli::Failure;
use timewindow_config::{
    Checked, CommandKeys, Map, Node, OneOrMany, Place, Table, Template, Value,
};
use timewindow_output::secrets::{self, Secrets};
use timewindow_postgres::AddressError::{NoHost, NoService, ServiceFile};
use timewindow_postgres::{Address, BOOKKEEPING, Databases, Kind, Query, builtin, shape};
use timewindow_process::Program;

use crate::TOOL;
use crate::source::Command;
use crate::source::postgres::{Postgres, Queries};

/// A PostgreSQL source, with its variables not yet expanded.
#[derive(Debug)]
pub(super) struct PostgresConfig {
    address: Template,
    password_command: Option<Program>,
    queries: Queries,
}

const OWNER: &str = "a `postgres` source";

struct DatabasesKey(Databases);

impl PostgresConfig {
    /// `None` if the source is of another kind.
    pub(super) fn read(
        table: &mut Table,
        folder: &Path,
        commands: &CommandKeys,
        connections: Checked<NonZero<u32>>,
    ) -> Option<Checked<Self>> {
        let address = table
            .get::<Template>("postgres", "A PostgreSQL connection string.")
            .check_literal(|text| match Address::parse(text, folder) {
                // These depend on who runs it, and only a collection needs them.
                Ok(_) | Err(NoHost | NoService(_) | ServiceFile(..)) => Ok(()),
                Err(error) => Err(error),
            });
        let is_used = address.is_given();
        let help = "A command that prints the password, before each collection.";
        let password_command = commands
            .helper(table, "password_command", help)
            .only_if(is_used, OWNER);
        let help = r#""all", or a list of names. Default: the one that `postgres` names."#;
        let databases = table.get("databases", help).only_if(is_used, OWNER);
        let named = read_queries(table, is_used, databases.is_given());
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
        .map(|(key, help)| table.get(key, help).positive().only_if(is_used, OWNER));

        is_used.then(|| {
            Ok(Self {
                address: address.required("")?,
                password_command: password_command.optional()?,
                queries: Queries {
                    named: named?,
                    databases: databases.or(DatabasesKey(Databases::Connected))?.0,
                    connections: connections?,
                    statement_timeout: statement_timeout.or(Duration::from_secs(10))?,
                    lock_timeout: lock_timeout.or(Duration::from_secs(1))?,
                },
            })
        })
    }

    /// Whether `name` is one of its built-in queries, and describes only a moment.
    pub(super) fn is_passing(&self, name: &str) -> bool {
        let named = self.queries.named.iter().find(|query| query.name() == name);
        (named.and_then(Query::shape)).is_some_and(|shape| shape.kind == Kind::Activity)
    }

    /// The secrets in its string. Each collection adds the passwords that it uses.
    pub(super) fn list_secrets(&self, found: &mut Secrets) {
        self.address.list_secrets(found);
    }

    /// Relative paths start at `folder`.
    pub(super) fn expand(&self, folder: &Arc<Path>) -> Result<Postgres, Failure> {
        let address = Address::parse_with_environment(&self.address.expand_url()?, folder)
            .map_err(Failure::usage)?;
        if let Some(password) = address.password() {
            secrets::register_password(address.user().unwrap_or_default(), password);
        }
        Ok(Postgres {
            address: address.or_application_name(TOOL),
            password_command: self.password_command.clone().map(|program| Command {
                program,
                folder: Arc::clone(folder),
            }),
            queries: self.queries.clone(),
        })
    }
}

/// Reads the keys that choose the queries. There are none unless the source `is_used`.
fn read_queries(table: &mut Table, is_used: bool, has_databases: bool) -> Checked<Vec<Query>> {
    let own = table
        .get::<Map<(String, Place)>>("queries", "SELECT or SHOW statements by name.")
        .only_if(is_used, OWNER)
        .refuse_if(
            |own| own.0.is_empty(),
            "`queries` is empty; add one, or remove it to get the built-in set",
        );
    let keys = table
        .get::<Map<(OneOrMany<String>, Place)>>(
            "query_keys",
            "For each of `queries`, the columns that tell its rows apart.",
        )
        .only_if(is_used, OWNER);
    let has_builtin = table
        .get(
            "builtin",
            "Whether to run the built-in set. Default: only without `queries`.",
        )
        .only_if(is_used, OWNER);
    let without = table
        .get::<Vec<(String, Place)>>("without", "Built-in queries to leave out.")
        .only_if(is_used, OWNER);
    let query_text = table
        .get(
            "query_text",
            "Whether built-in queries keep the text of statements. Default: false.",
        )
        .only_if(is_used, OWNER);
    if !is_used {
        return Ok(Vec::new());
    }

    let (Map(own), Map(keys)) = (own.or(Map(Vec::new()))?, keys.or(Map(Vec::new()))?);
    let has_builtin = has_builtin.or(own.is_empty())?;
    let mut problems = Vec::new();
    let for_builtin = [
        without.is_given().then(|| without.place()),
        query_text.is_given().then(|| query_text.place()),
    ];
    for place in for_builtin.iter().flatten().filter(|_| !has_builtin) {
        let cause = "this applies only to the built-in set";
        problems.push(place.report(cause, "add `builtin = true`, or remove it"));
    }
    let (without, query_text) = (without.or(Vec::new())?, query_text.or(false)?);
    for (_, place) in without.iter().filter(|(name, _)| shape(name).is_none()) {
        problems.push(place.report("no built-in query has this name", "correct or remove it"));
    }
    for (name, (_, place)) in &keys {
        if own.iter().all(|(known, _)| known != name) {
            let cause = format_args!("`queries` has no `{name}`");
            problems.push(place.report(cause, "correct or remove it"));
        }
    }

    let mut queries = if has_builtin { builtin() } else { Vec::new() };
    queries.retain(|query| without.iter().all(|(name, _)| name != query.name()));
    let has_bookkeeping = has_builtin || has_databases || !keys.is_empty();
    for (name, (sql, place)) in own {
        if queries.iter().any(|query| query.name() == name) {
            let cause = format_args!("a built-in query is named `{name}` too");
            problems.push(place.report(cause, "rename this, or list that in `without`"));
        } else if has_bookkeeping && BOOKKEEPING.contains(&&*name) {
            problems.push(place.report(format_args!("`{name}` is reserved"), "rename it"));
        }
        let key = keys.iter().find(|(known, _)| *known == name);
        let key = key.map_or(Vec::new(), |(_, (columns, _))| columns.0.clone());
        queries.push(Query::new(name, sql).with_key(key));
    }
    if queries.is_empty() {
        problems.push(
            table
                .place()
                .report("this source has no query to run", "add `queries`"),
        );
    }
    let queries = queries.into_iter().map(|it| it.with_query_text(query_text));
    problems.pop().map_or_else(|| Ok(queries.collect()), Err)
}

impl Value for DatabasesKey {
    fn read(node: &Node) -> Checked<Self> {
        let names = match node.as_word().as_deref() {
            Some("all") => return Ok(Self(Databases::All)),
            Some(_) => Vec::new(),
            None => Vec::read(node)?,
        };
        if names.is_empty() {
            return Err(node.expected(r#""all", or a list of names such as ["shop"]"#));
        }
        Ok(Self(Databases::Named(names)))
    }

    fn schema() -> serde_json::Value {
        json!({ "anyOf": [{ "const": "all" }, Vec::<String>::schema()] })
    }
}

/// From the top of the file, since a server's sources share them.
pub(super) fn read_connections(table: &mut Table) -> Checked<NonZero<u32>> {
    const DEFAULT: NonZero<u32> = NonZero::new(4).expect("not zero");
    let help = "How many connections one PostgreSQL server gets at once. Default: 4.";
    table.get("postgres_connections", help).or(DEFAULT)
}
