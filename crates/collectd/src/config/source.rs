//! One `[sources.NAME]` table.

mod masks;

use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use timewindow::Backoff;
use timewindow_cli::Failure;
use timewindow_config::{Checked, CommandKeys, Headers, Place, Table, Template};
use timewindow_process::Program;

use super::cadence::CadenceKeys;
use super::postgres::PostgresConfig;
use super::values::Size;
use super::watching;
use crate::gauge::Gauge;
use crate::plan::{Cadence, Retries};
use crate::source::url::{self, Endpoint};
use crate::source::{Command, Limits, Source};

/// A source, with its variables not yet expanded.
#[derive(Debug)]
pub(crate) struct SourceConfig {
    pub name: Arc<str>,
    pub cadence: Cadence,
    pub limits: Limits,
    pub retries: Retries,
    pub gauges: Vec<Gauge>,
    /// If it alerts on a change: the fields that count, or none if all do.
    pub changed: Option<Vec<String>>,
    kind: Kind,
    folder: Arc<Path>,
}

/// What a source takes from the top of the file, unless it says otherwise.
pub(super) struct Inherited {
    pub keys: CadenceKeys,
    pub cadence: Checked<Cadence>,
    pub limits: Checked<Limits>,
    pub retries: Checked<Retries>,
    pub notifies: bool,
    pub commands: CommandKeys,
    pub folder: Arc<Path>,
    pub postgres_connections: Checked<NonZero<u32>>,
}

#[derive(Debug)]
enum Kind {
    Command(Program),
    Url(Template, Headers),
    Postgres(PostgresConfig),
}

impl SourceConfig {
    /// The key that says what it is.
    pub(crate) fn kind(&self) -> &'static str {
        match self.kind {
            Kind::Command(_) => "command",
            Kind::Url(..) => "url",
            Kind::Postgres(..) => "postgres",
        }
    }

    /// Expands its variables, and registers its secrets.
    pub(crate) fn expand(&self) -> Result<Source, Failure> {
        let expand = || {
            Ok::<_, Failure>(match &self.kind {
                Kind::Command(program) => Source::Command(Command {
                    program: program.clone(),
                    folder: Arc::clone(&self.folder),
                }),
                Kind::Url(template, headers) => {
                    let url = url::parse(&template.expand_url()?).map_err(Failure::usage)?;
                    Source::Url(Box::new(Endpoint {
                        url,
                        headers: headers.expand()?,
                    }))
                }
                Kind::Postgres(postgres) => {
                    Source::Postgres(Box::new(postgres.expand(&self.folder)?))
                }
            })
        };
        expand()
            .map_err(|failure| Failure::usage(format_args!("source `{}`: {failure}", self.name)))
    }

    /// `None` if it is switched off.
    pub(super) fn read(
        name: &str,
        table: &mut Table,
        inherited: &Inherited,
    ) -> Checked<Option<Self>> {
        let name = check_name(name, &table.place());
        let kind = Kind::read(table, inherited);
        let cadence = CadenceKeys::read_source(table, &inherited.keys)
            .map_or_else(|| inherited.cadence.clone(), |keys| keys.resolve());
        let limits = read_limits(table, inherited.limits);
        let retries = read_retries(table, inherited.retries);
        let gauges = watching::read_gauges(table);
        let changed = watching::read_changed(
            table,
            inherited.notifies,
            |name| matches!(&kind, Ok(Kind::Postgres(postgres)) if postgres.is_passing(name)),
        );
        let enabled = table.get("enabled", "Set it to false to switch the source off.");
        let source = Self {
            name: name?,
            cadence: cadence?,
            limits: limits?,
            retries: retries?,
            gauges: gauges?,
            changed: changed?,
            kind: kind?,
            folder: Arc::clone(&inherited.folder),
        };
        Ok(enabled.or(true)?.then_some(source))
    }
}

pub(super) const DEFAULT_LIMITS: Limits = Limits {
    timeout: Duration::from_secs(60),
    kill_grace: Duration::from_secs(5),
    max_output: ByteSize::mib(16),
};

pub(super) fn read_limits(table: &mut Table, defaults: Checked<Limits>) -> Checked<Limits> {
    // Each snapshot is held in memory, and is one SQLite value.
    const LARGEST: ByteSize = ByteSize::mib(256);
    let timeout = table
        .get("timeout", "How long one collection may take. Default: 60s.")
        .positive();
    let kill_grace = table.get(
        "kill_grace",
        "How long a command has between SIGTERM and SIGKILL. Default: 5s.",
    );
    let max_output = table
        .get(
            "max_output",
            "More output than this fails the snapshot. Default: 16MiB.",
        )
        .refuse_if(
            |Size(size)| LARGEST < *size,
            "`max_output` is too large; use at most \"256MiB\"",
        );
    let defaults = defaults?;
    Ok(Limits {
        timeout: timeout.or(defaults.timeout)?,
        kill_grace: kill_grace.or(defaults.kill_grace)?,
        max_output: max_output.or(Size(defaults.max_output))?.0,
    })
}

pub(super) fn read_retries(table: &mut Table, defaults: Checked<Retries>) -> Checked<Retries> {
    let attempts = table.get(
        "attempts",
        "How often a slot is tried, until the next comes. Default: 1.",
    );
    let backoff = table.get(
        "backoff",
        "The wait after a failed attempt, and after repeated timeouts. It doubles, up to an hour. Default: 30s.",
    );
    let defaults = defaults?;
    Ok(Retries {
        attempts: attempts.or(defaults.attempts)?,
        backoff: backoff.optional()?.map(Backoff::new).or(defaults.backoff),
    })
}

impl Kind {
    fn read(table: &mut Table, inherited: &Inherited) -> Checked<Self> {
        let command = inherited
            .commands
            .program(table, "A command whose standard output is the data.");
        let url = table
            .get::<Template>("url", "A URL whose body is the data.")
            .check_literal(url::parse);
        let postgres = PostgresConfig::read(
            table,
            &inherited.folder,
            &inherited.commands,
            inherited.postgres_connections,
        );

        let headers = table
            .get("headers", "Headers to send to `url`.")
            .only_if(url.is_given(), "a `url` source");

        let place = table.place();
        match (command.is_given(), url.is_given(), postgres) {
            (true, false, None) => Ok(Self::Command(command.required("")?)),
            (false, true, None) => Ok(Self::Url(
                url.required("")?,
                headers.or(Headers::default())?,
            )),
            (false, false, Some(postgres)) => Ok(Self::Postgres(postgres?)),
            (false, false, None) => Err(place.report(
                "this source has nothing to collect",
                "add `command`, `url` or `postgres`",
            )),
            _ => Err(place.report(
                "this source has more than one of `command`, `url` and `postgres`",
                "make each a source of its own",
            )),
        }
    }
}

fn check_name(name: &str, place: &Place) -> Checked<Arc<str>> {
    const LONGEST: usize = 200;
    if name.is_empty()
        || LONGEST < name.len()
        || name != name.trim()
        || name.contains(char::is_control)
    {
        let remedy = format_args!(
            "use 1 to {LONGEST} bytes, with no control characters and no space at either end"
        );
        return Err(place.report("this is not usable as a source's name", remedy));
    }
    Ok(name.into())
}
