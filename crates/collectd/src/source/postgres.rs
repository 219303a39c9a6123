//! A PostgreSQL source: each query's rows as JSON.

use std::time::Duration;

use serde_json::{Value, json};
use timewindow_cli::{secrets, text};
use timewindow_postgres::{Address, Queries, QueryError};
use tokio::time::{Instant, timeout_at};

use super::{Collected, EXCERPT, Limits};

/// A server, and what to ask it.
pub(crate) struct Postgres {
    address: Address,
    queries: Queries,
}

impl Postgres {
    /// Also keeps the password out of all output.
    pub(crate) fn new(address: Address, queries: Queries) -> Self {
        if let Some(password) = address.password() {
            secrets::register_password(address.user().unwrap_or_default(), password);
        }
        Self { address, queries }
    }

    /// An object with each query's rows, or `{"error": …}` in place of those that failed.
    pub(super) async fn collect(&self, limits: Limits) -> Collected {
        let deadline = timewindow_process::Deadline::after(limits.timeout, Duration::ZERO).at;
        let session = match timeout_at(deadline, timewindow_postgres::connect(&self.address)).await
        {
            Ok(Ok(session)) => session,
            Ok(Err(error)) => return Collected::failed("cannot connect").saying(&excerpt(&error)),
            Err(_) => return Collected::timed_out(limits).saying("no connection was made"),
        };

        let (mut fields, mut errors) = (Vec::new(), Vec::new());
        let mut room = limits.output_bytes();
        for (name, sql) in &self.queries.named {
            let rows =
                match timeout_at(deadline, self.queries.run(&session, sql, room, deadline)).await {
                    Ok(Ok(rows)) => Ok(rows),
                    Ok(Err(QueryError::TooLarge)) => Err(limits.too_large()),
                    Ok(Err(error)) => Err(excerpt(&error.to_string())),
                    Err(_) => Err("no time was left".to_owned()),
                };
            let value = rows.unwrap_or_else(|error| {
                errors.push(format!("query `{name}`: {error}"));
                json!({ "error": error }).to_string()
            });
            room = room.saturating_sub(value.len());
            fields.push(format!("{}:{value}", Value::from(name.as_str())));
        }

        let output = format!("{{{}}}", fields.join(",")).into_bytes();
        let errors = errors.join("; ");
        if errors.is_empty() {
            Collected::ok(output)
        } else if deadline <= Instant::now() {
            Collected::timed_out(limits).saying(&errors).keeping(output)
        } else {
            Collected::failed(errors).keeping(output)
        }
    }
}

fn excerpt(said: &str) -> String {
    text::excerpt(said.as_bytes(), false, EXCERPT)
}
