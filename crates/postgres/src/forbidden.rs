//! Getting round what a host forbids.
//!
//! Hosts forbid functions in many ways, and PostgreSQL checks privileges even in a branch that is not
//! taken, so the only sure test is to try.

use tokio_postgres::error::SqlState;

use crate::error::Error;
use crate::rows::Rows;

/// Tries again a built-in query that failed with `error`. Gives its rows, and the calls that had to be
/// replaced by null.
pub(crate) async fn recover<F: Future<Output = Result<Rows, Error>>>(
    sql: &str,
    error: Error,
    run: impl Fn(String) -> F,
) -> Result<(Rows, Vec<String>), Error> {
    let without = |calls: &[String]| {
        run(calls
            .iter()
            .fold(sql.to_owned(), |sql, call| sql.replace(call, "NULL")))
    };
    let calls = optional_calls(sql);
    match error {
        _ if calls.is_empty() => return Err(error),
        // The query passes over locked tables, but this one was locked after it had looked.
        Error::Server(SqlState::LOCK_NOT_AVAILABLE, _) => {
            return Ok((without(&[]).await?, Vec::new()));
        }
        _ if !may_be_forbidden(&error) => return Err(error),
        _ => {}
    }
    let (mut rows, mut forbidden) = (without(&calls).await?, calls.clone());
    for call in calls {
        let others = Vec::from_iter(forbidden.iter().filter(|other| **other != call).cloned());
        match without(&others).await {
            Ok(fuller) => (rows, forbidden) = (fuller, others),
            Err(error) if may_be_forbidden(&error) => {}
            Err(error) => return Err(error),
        }
    }
    Ok((rows, forbidden))
}

/// Trouble with the connection, the data, a conflict, resources, a lock, a timeout or the disk is a failure.
pub(crate) fn may_be_forbidden(error: &Error) -> bool {
    let troubles = ["08", "22", "40", "53", "55P03", "57", "58"];
    matches!(error, Error::Server(code, _) if !troubles.iter().any(|it| code.code().starts_with(it)))
}

/// Each distinct `pg_function(…)` that is followed by a cast, which gives its null a type.
fn optional_calls(sql: &str) -> Vec<String> {
    let mut calls = Vec::new();
    for (start, _) in sql.match_indices("pg_") {
        let call = sql[start..]
            .split_once(")::")
            .map(|(call, _)| format!("{call})"));
        calls.extend(
            call.filter(|call| !call.contains(char::is_whitespace) && !calls.contains(call)),
        );
    }
    calls
}
