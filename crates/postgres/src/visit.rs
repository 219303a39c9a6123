//! Running a list of queries in each database. No failure, of a query or a database, stops another.

use std::collections::BTreeMap;

use serde::Deserialize;
use tokio::time::Instant;
use tokio_postgres::error::SqlState;

use crate::address::Address;
use crate::answers::{Answers, Outcome, Reading};
use crate::builtin::Builtin;
use crate::error::Error;
use crate::facts::Facts;
use crate::forbidden;
use crate::query::{Bounds, Databases, Query, Statement};
use crate::runner::{Runner, until};
use crate::session::Session;

/// Reads through `session`, which is to `address`, and then through one connection to each other database.
pub(crate) async fn read(
    session: Session,
    address: &Address,
    databases: &Databases,
    queries: &[Query],
    bounds: Bounds,
    deadline: Instant,
) -> Reading {
    let mut tour = Tour {
        queries,
        answers: Answers::new(queries, *databases != Databases::Connected, bounds.bytes),
        waiting: BTreeMap::new(),
        bounds,
        deadline,
    };
    let others = tour.start(&session, databases).await;
    session.close().await;
    for name in others {
        let address = address.clone().with_database(&name);
        match until(deadline, Session::connect(&address)).await {
            Ok(session) => {
                let chosen = tour.chosen(|index, query| {
                    query.is_per_database() || tour.waiting.contains_key(&index)
                });
                tour.visit(&session, Some(&name), chosen).await;
                session.close().await;
            }
            Err(error) if *databases == Databases::All && is_closed(&error) => {
                let outcome = Outcome::NotApplicable(error.to_string());
                tour.answers.add(None, Some(&name), outcome);
            }
            Err(error) => tour.answers.add(None, Some(&name), Outcome::Failed(error)),
        }
    }
    for (index, reason) in tour.waiting {
        (tour.answers).add(Some(index), None, Outcome::NotApplicable(reason));
    }
    tour.answers.finish(deadline <= Instant::now())
}

struct Tour<'a> {
    queries: &'a [Query],
    answers: Answers<'a>,
    /// The server-wide queries that have not applied so far, and why. Another database may have their extension.
    waiting: BTreeMap<usize, String>,
    bounds: Bounds,
    deadline: Instant,
}

#[derive(Deserialize)]
struct Database {
    name: String,
    is_open: bool,
    is_current: bool,
}

impl<'a> Tour<'a> {
    /// Reads all that the first connection can, and gives the databases that remain.
    async fn start(&mut self, session: &Session, databases: &Databases) -> Vec<String> {
        if *databases == Databases::Connected {
            self.visit(session, None, self.chosen(|_, _| true)).await;
            return Vec::new();
        }
        let listing = self.runner(session);
        let listed = match listing.ask::<Database>(LIST).await {
            Ok(listed) => listed,
            Err(error) => {
                for index in 0..self.queries.len() {
                    (self.answers).add(Some(index), None, Outcome::Failed(error.clone()));
                }
                return Vec::new();
            }
        };
        let mut names = Vec::new();
        if let Databases::Named(named) = databases {
            names.clone_from(named);
            names.sort();
            names.dedup();
        }
        for database in listed.iter().filter(|_| *databases == Databases::All) {
            if database.is_open {
                names.push(database.name.clone());
            } else {
                let outcome = Outcome::NotApplicable("the role may not connect".to_owned());
                self.answers.add(None, Some(&database.name), outcome);
            }
        }
        let current = listed.iter().find(|database| database.is_current);
        let here = current.and_then(|it| names.extract_if(.., |name| *name == it.name).next());
        let chosen = self.chosen(|_, query| here.is_some() || !query.is_per_database());
        self.visit(session, here.as_deref(), chosen).await;
        names
    }

    fn chosen(&self, choose: impl Fn(usize, &Query) -> bool) -> Vec<(usize, &'a Query)> {
        let queries = self.queries.iter().enumerate();
        Vec::from_iter(queries.filter(|(index, query)| choose(*index, query)))
    }

    fn runner<'s>(&self, session: &'s Session) -> Runner<'s> {
        Runner {
            session,
            bounds: self.bounds,
            deadline: self.deadline,
            server_deadline: None,
        }
    }

    async fn visit(
        &mut self,
        session: &Session,
        database: Option<&str>,
        chosen: Vec<(usize, &Query)>,
    ) {
        let runner = self.runner(session);
        let builtins = Vec::from_iter(chosen.iter().filter_map(|(index, query)| match query.0 {
            Statement::Builtin {
                builtin,
                query_text,
            } => Some((*index, builtin, query_text)),
            Statement::Own { .. } => None,
        }));
        if !builtins.is_empty() {
            self.run_builtins(runner, database, builtins).await;
        }
        for (index, query) in chosen {
            if let Statement::Own { sql, .. } = &query.0 {
                let rows = runner.run(sql, self.answers.rows_for(index, database));
                let outcome = (rows.await)
                    .map_or_else(Outcome::Failed, |rows| Outcome::Rows(rows, Vec::new()));
                self.answers.add(Some(index), database, outcome);
            }
        }
    }

    /// Takes two round trips, and more only for a query that fails.
    async fn run_builtins(
        &mut self,
        mut runner: Runner<'_>,
        database: Option<&str>,
        builtins: Vec<(usize, &Builtin, bool)>,
    ) {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let facts = runner.ask::<Facts>(Facts::SQL).await;
        let facts = facts.and_then(|mut rows| rows.pop().ok_or(Error::NotShow));
        runner.server_deadline =
            (facts.as_ref().ok()).map(|facts| u128::from(facts.clock_ms) + left.as_millis() + 1);

        let mut due = Vec::new();
        for (index, builtin, query_text) in builtins {
            let database = database.filter(|_| builtin.shape.per_database);
            self.waiting.remove(&index);
            let planned =
                (facts.as_ref()).map(|it| (builtin.sql(it, query_text), &it.missing_grant));
            let outcome = match planned {
                Err(error) => Outcome::Failed(error.clone()),
                Ok((Err(reason), _)) if builtin.shape.per_database => {
                    Outcome::NotApplicable(reason)
                }
                Ok((Err(reason), _)) => {
                    self.waiting.insert(index, reason);
                    continue;
                }
                Ok((_, Some(grant))) if builtin.needs_monitor => {
                    Outcome::Failed(Error::NotMonitor(grant.clone()))
                }
                Ok((Ok(sql), _)) => {
                    due.push((index, builtin, database, sql));
                    continue;
                }
            };
            self.answers.add(Some(index), database, outcome);
        }
        let sent = runner.send(due.iter().map(|(.., sql)| sql.as_str()));
        let mut failed = Vec::new();
        for (due @ (index, _, database, _), sent) in due.iter().zip(sent) {
            let rows = self.answers.rows_for(*index, *database);
            match runner.receive(sent, rows).await {
                Ok(rows) => {
                    (self.answers).add(Some(*index), *database, Outcome::Rows(rows, Vec::new()));
                }
                Err(error) => failed.push((due, error)),
            }
        }
        for ((index, builtin, database, sql), error) in failed {
            let rows = &self.answers.rows_for(*index, *database);
            let run = |sql: String| async move { runner.fetch(&sql, rows.clone()).await };
            let outcome = match forbidden::recover(sql, error, run).await {
                Ok((rows, functions)) => Outcome::Rows(rows, functions),
                Err(error) if builtin.is_optional && forbidden::may_be_forbidden(&error) => {
                    Outcome::NotApplicable(error.to_string())
                }
                Err(error) => Outcome::Failed(error),
            };
            self.answers.add(Some(*index), *database, outcome);
        }
    }
}

const LIST: &str = include_str!("builtin/databases.sql");

/// Whether `pg_hba.conf` keeps the role out, as on a host's own databases, or it was dropped meanwhile.
fn is_closed(error: &Error) -> bool {
    matches!(
        error,
        Error::Server(
            SqlState::INVALID_AUTHORIZATION_SPECIFICATION | SqlState::INVALID_CATALOG_NAME,
            _
        )
    )
}
