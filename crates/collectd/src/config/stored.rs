//! Finding what is stored, even while the config has a mistake in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use timewindow_archive::Reader;
use timewindow_cli::{Args, Common, Failure};
use timewindow_config::{self as config, Table};
use timewindow_runner::{Spec, Timetable};
use toml::de::DeTable;

use super::{Config, STORE_TIMEOUT, default_data};
use crate::TOOL;
use crate::owner::Owner;
use crate::plan::Cadence;
use crate::state::{Pauses, State};

/// All that the reading commands need of the config.
pub(crate) struct Stored {
    pub common: Common,
    pub data: PathBuf,
    /// Whether `data` came from `export --archive`, and not from a config.
    pub is_extract: bool,
    pub store_timeout: Duration,
    /// The config's sources; `None` if it is not usable.
    pub sources: Option<Vec<Arc<str>>>,
    /// `None` if the config is not usable.
    pub owner: Option<Owner>,
    /// The sources' cadences and timeouts.
    timings: Vec<(Cadence, Duration)>,
}

impl From<&Config> for Stored {
    fn from(config: &Config) -> Self {
        Self {
            sources: Some(config.source_names().cloned().collect()),
            timings: (config.sources.iter())
                .map(|it| (it.cadence.clone(), it.limits.timeout))
                .collect(),
            common: config.common.clone(),
            data: config.data.clone(),
            owner: Some(config.owner.clone()),
            is_extract: false,
            store_timeout: config.store_timeout,
        }
    }
}

impl Stored {
    /// A config's problems are only printed, so long as it still leads to a file of snapshots.
    pub(crate) fn find(args: &Args) -> Result<Self, Failure> {
        let problems = match Config::load_in_zone(args, None) {
            Ok(loaded) => return Ok(Self::from(&loaded.config)),
            Err(problems) => problems,
        };
        let Some(stored) = Self::despite_problems(args) else {
            return Err(problems.into());
        };
        problems.print();
        let data = stored.data.display();
        tracing::warn!("the config is not usable; this is what {data} holds");
        Ok(stored)
    }

    /// A file from `export --archive`, which needs no config.
    pub(crate) fn extract(file: &Path) -> Result<Self, Failure> {
        let args = Args::default();
        let read = |table: &mut Table| Common::read(table, &args, None);
        let blank = config::parse(&args.config_path(TOOL), "", read)?.config;
        Ok(Self {
            is_extract: true,
            ..Self::without_sources(blank, file.to_owned())
        })
    }

    /// The sources, as the shared commands know them.
    pub(crate) fn specs(&self) -> Vec<Arc<Spec>> {
        let sources = self.sources.iter().flatten().zip(&self.timings);
        let specs = sources.map(|(name, (cadence, timeout))| {
            let schedule = cadence.schedule().map(|it| vec![it.clone()]);
            let timetable =
                schedule.map_or_else(Timetable::default, |it| Timetable::new(it, Vec::new()));
            Arc::new(Spec::new(&**name, timetable, *timeout))
        });
        specs.collect()
    }

    pub(crate) fn open(&self) -> Result<Reader, Failure> {
        let open = if self.is_extract {
            Reader::open_extract
        } else {
            Reader::open
        };
        open(&self.data).map_err(Failure::failed)
    }

    /// What is stored can be shown even where the state cannot be found.
    pub(crate) async fn pauses(&self) -> Pauses {
        match State::new(&self.common, self.store_timeout) {
            Ok(state) => state.pauses().await,
            Err(failure) => {
                tracing::warn!("pauses cannot be read: {failure}");
                Pauses::default()
            }
        }
    }

    fn despite_problems(args: &Args) -> Option<Self> {
        let file = std::path::absolute(args.config_path(TOOL)).ok()?;
        let (text, folder) = (config::read_text(&file).ok()?, file.parent()?);
        let keys = DeTable::parse_recoverable(&text).0.into_inner();
        let word = |key| keys.get(key).map(|value| value.get_ref().as_str());
        let data = match word("data") {
            Some(path) => folder.join(path?.trim()),
            None => default_data(folder, &file),
        };
        let line = |key| Some(format!("{key} = {}\n", serde_json::json!(word(key)??)));
        let shared = String::from_iter(["name", "state"].into_iter().filter_map(line));
        let common = |table: &mut Table| Common::read(table, args, Some(TOOL));
        let read = |text| config::parse(&file, text, common);
        let common = read(&shared).or_else(|_| read("")).ok()?.config;
        data.is_file().then(|| Self::without_sources(common, data))
    }

    fn without_sources(common: Common, data: PathBuf) -> Self {
        Self {
            common,
            data,
            is_extract: false,
            store_timeout: STORE_TIMEOUT,
            sources: None,
            owner: None,
            timings: Vec::new(),
        }
    }
}
