//! Running a list of queries into one JSON object.

use std::fmt::Display;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::builtin;
use crate::error::Error;
use crate::query::{Bounds, Query, Runner};
use crate::rows::{self, Rows};
use crate::session::Session;

/// What a list of queries gave.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reading {
    /// An object with each query's array of rows, or `null` for one that failed. With built-in
    /// queries it also has `left_out`: the rows that did not fit, and the functions that are forbidden.
    pub json: String,
    /// Each distinct failure, with the names of the queries that it befell.
    pub failures: Vec<(Error, Vec<String>)>,
    /// Whether [`Bounds::timeout`] passed before the end.
    pub timed_out: bool,
}

struct Answer<'a> {
    query: &'a Query,
    rows: Result<Rows, Error>,
    forbidden: Vec<&'a str>,
}

/// A query's failure stops no other.
pub(crate) async fn read(
    session: &Session,
    queries: &[Query],
    bounds: Bounds,
    deadline: Instant,
) -> Reading {
    let mut monitor = Ok(());
    if queries.iter().any(|query| query.needs_monitor) {
        monitor = until(deadline, builtin::require_monitor(session)).await;
    }
    let mut room = bounds
        .bytes
        .saturating_sub(queries.iter().map(overhead).sum());
    let mut answers = Vec::new();
    for query in queries {
        let may_leave_out = query.is_ranked;
        let runner = Runner {
            session,
            bounds,
            deadline,
            room,
            may_leave_out,
        };
        let outcome = until(deadline, async {
            match &monitor {
                Err(error) if query.needs_monitor => Err(error.clone()),
                _ if query.is_builtin => builtin::run(runner, &query.sql).await,
                _ => Ok((runner.run(&query.sql).await?, Vec::new())),
            }
        });
        let (rows, forbidden) = match outcome.await {
            Ok((rows, forbidden)) => (Ok(rows), forbidden),
            Err(error) => (Err(error), Vec::new()),
        };
        if !query.is_ranked {
            room = room.saturating_sub(rows.as_ref().map_or(0, Rows::bytes));
        }
        answers.push(Answer {
            query,
            rows,
            forbidden,
        });
        share(room, &mut answers);
    }
    let failures = failures(&answers);
    Reading {
        timed_out: !failures.is_empty() && deadline <= Instant::now(),
        json: to_json(&answers),
        failures,
    }
}

/// Does not even start `work` after the deadline.
pub(crate) async fn until<T>(
    deadline: Instant,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    if deadline <= Instant::now() {
        return Err(Error::TimedOut);
    }
    timeout_at(deadline, work)
        .await
        .unwrap_or(Err(Error::TimedOut))
}

/// The most that a query adds to the JSON, beside its rows.
fn overhead(query: &Query) -> usize {
    const LEFT_OUT: usize = 256;
    let key = Value::from(query.name.as_str()).to_string().len();
    key + "{:null}".len() + if query.is_builtin { LEFT_OUT } else { 0 }
}

/// Makes the ranked queries fit `room` together. The longest gives way first.
fn share(room: usize, answers: &mut [Answer<'_>]) {
    let ranked = answers.iter_mut().filter(|answer| answer.query.is_ranked);
    let mut ranked = Vec::from_iter(ranked.filter_map(|answer| answer.rows.as_mut().ok()));
    while room < ranked.iter().map(|rows| rows.bytes()).sum()
        && let Some(longest) = ranked.iter_mut().max_by_key(|rows| rows.bytes())
    {
        longest.pop();
    }
}

fn to_json(answers: &[Answer<'_>]) -> String {
    let left_out = Value::from_iter(answers.iter().filter_map(|answer| {
        let (rows, functions) = (answer.rows.as_ref().ok()?.left_out, &answer.forbidden);
        (0 < rows || !functions.is_empty())
            .then(|| json!({ "query": answer.query.name, "rows": rows, "functions": functions }))
    }));
    let fields = answers.iter().map(|answer| {
        let value: &dyn Display = answer.rows.as_ref().map_or(&"null", |rows| rows);
        (answer.query.name.as_str(), value)
    });
    let has_builtin = answers.iter().any(|answer| answer.query.is_builtin);
    rows::object(fields.chain(has_builtin.then_some(("left_out", &left_out as _))))
}

fn failures(answers: &[Answer<'_>]) -> Vec<(Error, Vec<String>)> {
    let mut failures = Vec::<(Error, Vec<String>)>::new();
    for Answer { query, rows, .. } in answers {
        let Err(error) = rows else { continue };
        match failures.iter_mut().find(|(known, _)| known == error) {
            Some((_, names)) => names.push(query.name.clone()),
            None => failures.push((error.clone(), vec![query.name.clone()])),
        }
    }
    failures
}
