//! `collectd.toml`, checked.

mod cadence;
mod definitions;
mod postgres;
mod source;
mod stored;
#[cfg(test)]
mod tests;
mod values;
mod watching;

use std::net::Ipv4Addr;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use timewindow_archive::Retention;
use timewindow_cli::Common;
use timewindow_cli::{Args, Failure, Listen};
use timewindow_config::{self as config, Checked, CommandKeys, Loaded, Problems, Table};
use timewindow_report::PingUrl;
use timewindow_store::STATE_FOLDER;

use self::cadence::CadenceKeys;
pub(crate) use self::definitions::{Definitions, digest};
pub(crate) use self::source::SourceConfig;
use self::source::{DEFAULT_LIMITS, Inherited, read_limits, read_retries};
pub(crate) use self::stored::Stored;
use self::values::Size;
use crate::TOOL;
use crate::owner::Owner;
use crate::plan::Retries;
use crate::source::Sources;

const STORE_TIMEOUT: Duration = Duration::from_secs(3);

/// The whole file, with the environment's overrides.
#[derive(Debug)]
pub(crate) struct Config {
    pub common: Common,
    pub listen: Listen,
    pub data: PathBuf,
    pub owner: Owner,
    pub retention: Retention,
    pub concurrency: NonZero<u32>,
    pub store_timeout: Duration,
    /// Those that are enabled, in the file's order.
    pub sources: Vec<SourceConfig>,
    /// Only [`load`](Self::load) reads these.
    pub definitions: Arc<Definitions>,
}

impl Config {
    /// For collecting.
    pub(crate) fn load(args: &Args) -> Result<Self, Problems> {
        let mut definitions = Definitions::default();
        let loaded = config::load(&args.config_path(TOOL), |table| {
            Self::read(table, args, None, Some(&mut definitions))
        })?;
        Ok(Self {
            definitions: Arc::new(definitions),
            ..loaded.config
        })
    }

    /// With its notes. `timezone`, from the command line, overrides `schedule_timezone`.
    pub(crate) fn load_in_zone(
        args: &Args,
        timezone: Option<&str>,
    ) -> Result<Loaded<Self>, Problems> {
        config::load(&args.config_path(TOOL), |table| {
            Self::read(table, args, timezone, None)
        })
    }

    pub(crate) fn schema() -> serde_json::Value {
        config::schema(TOOL, |table| {
            Self::read(table, &Args::default(), None, None)
        })
    }

    pub(crate) fn source_names(&self) -> impl Iterator<Item = &Arc<str>> + Clone {
        self.sources.iter().map(|source| &source.name)
    }

    /// The sources that are `needed`, ready to collect. The others' secrets are registered too, since
    /// a command could print them.
    pub(crate) fn expand(&self, needed: impl Fn(&str) -> bool) -> Result<Sources, Failure> {
        let expanded = self
            .sources
            .iter()
            .map(|source| (&source.name, source.expand()));
        expanded
            .filter(|(name, _)| needed(name))
            .map(|(name, source)| Ok((Arc::clone(name), source?)))
            .collect()
    }

    fn read(
        table: &mut Table,
        args: &Args,
        timezone: Option<&str>,
        mut definitions: Option<&mut Definitions>,
    ) -> Checked<Self> {
        const CONCURRENCY: NonZero<u32> = NonZero::new(256).expect("not zero");
        let file = table.place();
        let common = Common::read(table, args, Some(TOOL));
        let listen = table.get(
            "listen",
            "The address of the HTTP API. Port 0 picks a free one. Default: 127.0.0.1:8081.",
        );
        let data = table.get(
            "data",
            "The SQLite file that holds the snapshots. Default: in .timewindow/.",
        );
        let age = table
            .get(
                "retention",
                "How long snapshots are kept. Default: 30d, and each source's last 12 good ones.",
            )
            .positive();
        let size = table.get(
            "max_size",
            "How large the snapshots' file may grow. Default: 1GiB.",
        );
        let concurrency = table.get(
            "concurrency",
            "How many collections may run at once. Default: 256.",
        );
        let store_timeout = table
            .get(
                "store_timeout",
                "How long a collection waits for the state before it goes ahead anyway. Default: 3s.",
            )
            .positive();

        let keys = CadenceKeys::read_top(table, timezone);
        let inherited = Inherited {
            cadence: keys.resolve(),
            keys,
            limits: read_limits(table, Ok(DEFAULT_LIMITS)),
            retries: read_retries(table, Ok(Retries::DEFAULT)),
            notifies: common.iter().all(|it| it.monitor.notifies()),
            commands: CommandKeys::read(table),
            folder: file.folder().into(),
            postgres_connections: postgres::read_connections(table),
        };
        let (mut listed, mut job_pings) = (false, Vec::new());
        let top = table.digests();
        let sources = table.entries(
            "sources",
            "What to collect, by name.",
            None,
            |name, table| {
                listed = true;
                let ping_url = PingUrl::read(table);
                let source = SourceConfig::read(name, table, &inherited)?;
                if let Some((source, definitions)) = source.as_ref().zip(definitions.as_mut()) {
                    definitions.add(&source.name, table, &top);
                }
                let ping = source.as_ref().zip(ping_url?);
                job_pings.extend(ping.map(|(source, url)| (source.name.to_string(), url)));
                Ok(source)
            },
        );
        if !listed && sources.is_ok() {
            return Err(file.report(
                "there are no sources",
                "add a [sources.NAME] table with a `command`, `url` or `postgres`",
            ));
        }

        inherited.cadence?;
        let mut common = common?;
        common.monitor.job_pings = job_pings;
        Ok(Self {
            listen: listen.or(Listen((Ipv4Addr::LOCALHOST, 8081).into()))?,
            owner: Owner {
                name: common.name.clone(),
                file: (file.folder()).join(file.path().file_name().unwrap_or_default()),
            },
            common,
            data: data.or(default_data(file.folder(), file.path()))?,
            retention: Retention {
                // A month would leave a monthly source no past.
                good: if age.is_given() { 1 } else { 12 },
                age: age.or(Duration::from_hours(30 * 24))?,
                bytes: size.or(Size(ByteSize::gib(1)))?.0.as_u64(),
            },
            concurrency: concurrency.or(CONCURRENCY)?,
            store_timeout: store_timeout.or(STORE_TIMEOUT)?,
            sources: sources?.into_iter().flatten().collect(),
            definitions: Arc::default(),
        })
    }
}

/// Named for the file, not for `name`: replicas share a name, and may share a folder.
fn default_data(folder: &Path, file: &Path) -> PathBuf {
    let stem = file.file_stem().unwrap_or_default();
    folder
        .join(STATE_FOLDER)
        .join(stem)
        .with_added_extension("snapshots.db")
}
