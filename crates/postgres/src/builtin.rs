//! A server's own statistics, and how their queries get round what a host forbids.

use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::error::SqlState;

use crate::error::Error;
use crate::query::{Query, Runner};
use crate::rows::Rows;
use crate::session::Session;

/// What an administrator wants to know of PostgreSQL 13 or later. It needs the role `pg_monitor`, and
/// selects no query text, and no setting that could hold a password.
pub fn builtin() -> Vec<Query> {
    let sections = include_str!("builtin.sql").split("\n-- name: ").skip(1);
    let query = |(name, sql): (&str, &str)| Query {
        is_builtin: true,
        needs_monitor: sql.contains("-- needs: pg_monitor"),
        is_ranked: sql.contains("-- ranked"),
        ..Query::new(name.trim(), sql)
    };
    sections
        .filter_map(|section| section.split_once('\n'))
        .map(query)
        .collect()
}

/// Fails, with the remedy, unless the role has what `pg_monitor` gives.
pub(crate) async fn require_monitor(session: &Session) -> Result<(), Error> {
    const REMEDY: &str = "
        SELECT format(CASE
            WHEN 160000 <= current_setting('server_version_num')::int THEN 'GRANT pg_monitor TO %I WITH INHERIT TRUE'
            WHEN rolinherit THEN 'GRANT pg_monitor TO %I'
            ELSE 'GRANT pg_monitor TO %1$I; ALTER ROLE %1$I INHERIT' END, rolname)
        FROM pg_roles WHERE rolname = current_user
        AND NOT (pg_has_role('pg_read_all_stats', 'USAGE') AND pg_has_role('pg_read_all_settings', 'USAGE'))";
    if session.is_console {
        return Err(Error::NotShow);
    }
    for message in session.client().simple_query(REMEDY).await? {
        if let SimpleQueryMessage::Row(row) = message {
            return Err(Error::NotMonitor(
                row.try_get(0)?.unwrap_or_default().to_owned(),
            ));
        }
    }
    Ok(())
}

/// The rows of a built-in query, and the calls that had to be replaced by null.
///
/// Hosts forbid functions in many ways, and PostgreSQL checks privileges even in a branch that is not
/// taken, so the only sure test is to try.
pub(crate) async fn run<'a>(
    runner: Runner<'_>,
    sql: &'a str,
) -> Result<(Rows, Vec<&'a str>), Error> {
    let without = async |calls: &[&str]| {
        let sql = calls
            .iter()
            .fold(sql.to_owned(), |sql, call| sql.replace(call, "NULL"));
        match runner.run(&sql).await {
            // The query passes over locked tables, but this one was locked after it had looked.
            Err(Error::Server(SqlState::LOCK_NOT_AVAILABLE, _)) => runner.run(&sql).await,
            outcome => outcome,
        }
    };
    let calls = optional_calls(sql);
    match without(&[]).await {
        Err(error) if may_be_forbidden(&error) && !calls.is_empty() => {}
        outcome => return Ok((outcome?, Vec::new())),
    }
    let (mut rows, mut forbidden) = (without(&calls).await?, calls.clone());
    for call in calls {
        let others = Vec::from_iter(forbidden.iter().copied().filter(|other| *other != call));
        match without(&others).await {
            Ok(fuller) => (rows, forbidden) = (fuller, others),
            Err(error) if may_be_forbidden(&error) => {}
            Err(error) => return Err(error),
        }
    }
    Ok((rows, forbidden))
}

/// Each distinct `pg_function(…)` that is followed by a cast, which gives its null a type.
fn optional_calls(sql: &str) -> Vec<&str> {
    let mut calls = Vec::new();
    for (start, _) in sql.match_indices("pg_") {
        let call = sql[start..]
            .split_once(")::")
            .map(|(call, _)| &sql[start..=start + call.len()]);
        calls.extend(
            call.filter(|call| !call.contains(char::is_whitespace) && !calls.contains(call)),
        );
    }
    calls
}

/// Trouble with the connection, a conflict, resources, a lock, a timeout or the disk is a failure.
fn may_be_forbidden(error: &Error) -> bool {
    let troubles = ["08", "40", "53", "55P03", "57", "58"];
    matches!(error, Error::Server(code, _) if !troubles.iter().any(|it| code.code().starts_with(it)))
}
