//! The schema `timewindow`: its versions, and what its refusals mean.

use timewindow_postgres::{Address, Error as Fault};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use crate::Error;

/// The script at index N takes the schema from version N to the next. Once released, it never changes.
const MIGRATIONS: &[&str] = &[concat!(
    include_str!("v1/scopes.sql"),
    include_str!("v1/history.sql"),
    include_str!("v1/lease.sql"),
    include_str!("v1/claims.sql"),
    include_str!("v1/schedules.sql"),
)];

/// The version of the schema that this program writes.
pub const VERSION: i32 = MIGRATIONS.len() as i32;

/// What `timewindow.refuse_newer` raises.
const NEWER: &str = "TW001";

/// Upgrades the schema if `writes`, and returns whether there is one.
pub(super) async fn prepare(client: &Client, writes: bool) -> Result<bool, Fault> {
    let check = "SELECT timewindow.check_version($1)";
    let found = match client
        .query_typed_one(check, &[(&VERSION, Type::INT4)])
        .await
    {
        Ok(row) => row.try_get(0)?,
        Err(error) => match error.code() {
            Some(&SqlState::INVALID_SCHEMA_NAME | &SqlState::UNDEFINED_FUNCTION) => 0,
            _ => return Err(error.into()),
        },
    };
    if writes && found < VERSION {
        client.batch_execute(&upgrade()).await?;
    }
    Ok(writes || 0 < found)
}

/// One message, so one transaction, whose lock no paused client can keep.
fn upgrade() -> String {
    let steps = (1..).zip(MIGRATIONS).map(|(version, script)| {
        format!(
            "IF (SELECT version FROM timewindow.version) < {version} THEN
                 EXECUTE $script${script}$script$;
                 UPDATE timewindow.version SET version = {version} WHERE true;
             END IF;"
        )
    });
    format!(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
         SELECT pg_advisory_xact_lock(hashtext('timewindow'), 0);
         DO $upgrade$ BEGIN
             -- Not IF NOT EXISTS, which needs the right to create even what is there.
             IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'timewindow') THEN
                 CREATE SCHEMA timewindow;
             END IF;
             IF to_regclass('timewindow.version') IS NULL THEN
                 CREATE TABLE timewindow.version (version int PRIMARY KEY);
                 INSERT INTO timewindow.version VALUES (0);
             END IF;
             {steps}
             PERFORM timewindow.check_version({VERSION});
         END $upgrade$",
        steps = String::from_iter(steps)
    )
}

pub(super) fn explain(fault: Fault, address: &Address) -> Error {
    let Fault::Server(state, message) = fault else {
        return Error::failed(fault);
    };
    let mut numbers = message.split(' ').filter_map(|word| word.parse().ok());
    match numbers.next().zip(numbers.next()) {
        Some((found, supported)) if state.code() == NEWER => {
            Error::NewerFormat { found, supported }
        }
        _ if state == SqlState::INSUFFICIENT_PRIVILEGE => {
            let role = address.user().unwrap_or("ROLE").replace('"', "\"\"");
            Error::failed(format_args!(
                "{message}; as the database's owner, run `CREATE SCHEMA timewindow AUTHORIZATION \
                 \"{role}\"`. If another role is to own the tables, let it connect once to create \
                 or upgrade them, then run `GRANT USAGE ON SCHEMA timewindow TO \"{role}\"; GRANT \
                 SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA timewindow TO \"{role}\"`"
            ))
        }
        _ => Error::Failed(message),
    }
}
