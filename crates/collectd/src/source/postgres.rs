//! A PostgreSQL source: each query's rows as JSON.

use std::num::NonZero;
use std::time::{Duration, Instant};

use timewindow_output::secrets::{Mask, SHORTEST, Secrets};
use timewindow_output::terminal::Tail;
use timewindow_output::text;
use timewindow_postgres::{Address, Bounds, Databases, Error, Query, Servers, Turn};
use timewindow_process::{Capture, Deadline, Ending, Stopper};

use super::{Collected, Command, EXCERPT, Limits, Spool};

/// One for the process, so that a server's limit holds across a reload.
static SERVERS: Servers = Servers::new();

/// Each of a thousand databases may fail.
const NAMED_FAILURES: usize = 20;

/// A server, and what to ask it.
pub(crate) struct Postgres {
    pub address: Address,
    pub password_command: Option<Command>,
    pub queries: Queries,
}

/// Named queries, and how hard they may lean on the server.
#[derive(Clone, Debug)]
pub(crate) struct Queries {
    pub named: Vec<Query>,
    pub databases: Databases,
    pub connections: NonZero<u32>,
    pub statement_timeout: Duration,
    pub lock_timeout: Duration,
}

impl Postgres {
    pub(super) async fn turn(&self) -> Turn {
        SERVERS.turn(&self.address, self.queries.connections).await
    }

    /// An object with each query's rows, or `null` in place of those that failed.
    pub(super) async fn collect(
        &self,
        turn: Turn,
        limits: Limits,
        mut output: Spool,
        stopper: &Stopper,
    ) -> Collected {
        let (mut address, queries, began) = (self.address.clone(), &self.queries, Instant::now());
        let mut timeout = limits.timeout;
        if let Some(command) = &self.password_command {
            match password(command, limits, stopper).await {
                Ok(password) => address = address.with_password(&password),
                Err(failure) => return *failure,
            }
            timeout = timeout.saturating_sub(began.elapsed());
        }
        let mut secrets = Secrets::default();
        for password in address.passwords() {
            secrets.add_password(address.user().unwrap_or_default(), &password);
        }
        let bounds = Bounds {
            connections: queries.connections,
            timeout,
            statement_timeout: queries.statement_timeout,
            lock_timeout: queries.lock_timeout,
            bytes: limits.output_bytes(),
        };
        let describe = |error: &Error| match error.cause() {
            Error::TooLarge => limits.too_large(),
            _ => {
                let (mask, said) = (Mask::new(&secrets, SHORTEST), error.to_string());
                text::excerpt(mask.apply(&said).as_bytes(), false, EXCERPT)
            }
        };
        let reading = turn.read(&address, &queries.databases, &queries.named, bounds);
        let reading = match reading.await {
            Ok(reading) => reading,
            Err(Error::TimedOut) => {
                return Collected::timed_out(limits).saying("no connection was made");
            }
            Err(error) => return Collected::failed("cannot connect").saying(&describe(&error)),
        };

        let failures = reading.failures.iter().take(NAMED_FAILURES);
        let failures = failures.map(|(error, names)| match &names[..] {
            [] => describe(error),
            [name] => format!("query `{name}`: {}", describe(error)),
            _ => format!("queries `{}`: {}", names.join("`, `"), describe(error)),
        });
        let more = reading.failures.len().saturating_sub(NAMED_FAILURES);
        let more = (0 < more).then(|| format!("and {more} more"));
        let error = Vec::from_iter(failures.chain(more)).join("; ");
        output.secrets = Some(secrets);
        output.take(reading.json.into_bytes());
        if error.is_empty() {
            Collected::ok(output)
        } else if reading.timed_out {
            Collected::timed_out(limits).saying(&error).keeping(output)
        } else {
            Collected {
                is_timeout: reading.failures.iter().any(|(it, _)| it.is_cancelled()),
                ..Collected::failed(error).keeping(output)
            }
        }
    }
}

/// The one line that `command` prints.
async fn password(
    command: &Command,
    limits: Limits,
    stopper: &Stopper,
) -> Result<Vec<u8>, Box<Collected>> {
    const LONGEST: usize = 64 << 10;
    let failed = |cause: &str| Collected::failed(format_args!("`password_command` {cause}"));
    let deadline = Deadline::after(limits.timeout, limits.kill_grace);
    let (mut output, leftovers) = (Capture::new(LONGEST, LONGEST), command.program.leftovers);
    let run = timewindow_process::run(command.command(), leftovers, deadline, stopper, &mut output);
    let outcome = (run.await).map_err(|error| failed("cannot start").saying(&error.to_string()))?;

    let mut lines = output
        .stdout
        .split(|byte| b"\r\n".contains(byte))
        .filter(|it| !it.is_empty());
    let failure = match (outcome.ending, lines.next(), lines.next()) {
        (Ending::Exited(0), Some(password), None) => return Ok(password.to_vec()),
        (Ending::Exited(0) | Ending::Refused, ..) => failed("must print one line, of up to 64 KiB"),
        (Ending::Exited(code), ..) => failed(&format!("exited with {code}")),
        (Ending::Signalled(signal), ..) => failed(&format!("died of signal {signal}")),
        (Ending::TimedOut, ..) => Collected::timed_out(limits).saying("in `password_command`"),
        (Ending::Stopped(_), ..) => return Err(Collected::stopped().into()),
    };
    // What it printed may be the password, and a traced script repeats that.
    let mut printed = Secrets::default();
    printed.add(&String::from_utf8_lossy(&output.stdout));
    let stderr = String::from_utf8_lossy(&output.stderr);
    let stderr = Mask::new(&printed, SHORTEST).apply(&stderr);
    let tail = Tail {
        bytes: stderr.as_bytes(),
        lacks_start: output.stderr_cut,
        lacks_end: !outcome.ended_by_itself(),
    };
    Err(failure.saying(&tail.excerpt(EXCERPT)).into())
}
