//! Finding what is stored, even while the config has a mistake in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use timewindow_archive::Reader;
use timewindow_cli::{Args, Common, Failure};
use timewindow_config as config;
use toml::de::DeTable;

use super::{Config, default_data};
use crate::TOOL;
use crate::state::{Pauses, State};

/// All that the reading commands need of the config.
pub(crate) struct Stored {
    pub name: String,
    pub data: PathBuf,
    /// The config's sources; `None` if it is not usable.
    pub sources: Option<Vec<Arc<str>>>,
    /// Likewise, its shared keys and its `store_timeout`.
    pub shared: Option<(Common, Duration)>,
    flags: Vec<String>,
}

impl Stored {
    /// A config's problems are only printed, so long as it still leads to a file of snapshots.
    pub(crate) fn find(args: &Args) -> Result<Self, Failure> {
        match Config::load_in_zone(args, None) {
            Ok(config::Loaded { config, .. }) => Ok(Self {
                sources: Some(config.source_names().cloned().collect()),
                name: config.common.name.clone(),
                shared: Some((config.common, config.store_timeout)),
                flags: args.flags(),
                data: config.data,
            }),
            Err(problems) => {
                let Some(stored) = Self::despite_problems(&args.config_path(TOOL), args) else {
                    return Err(problems.into());
                };
                problems.print();
                let data = stored.data.display();
                tracing::warn!("the config is not usable; this is what {data} holds");
                Ok(stored)
            }
        }
    }

    pub(crate) fn open(&self) -> Result<Reader, Failure> {
        Reader::open(&self.data).map_err(Failure::failed)
    }

    /// What is stored can be shown even where the state cannot be found.
    pub(crate) async fn pauses(&self) -> Pauses {
        match self
            .shared
            .as_ref()
            .map(|(common, timeout)| State::new(common, *timeout))
        {
            Some(Ok(state)) => return state.pauses().await,
            Some(Err(failure)) => tracing::warn!("pauses cannot be read: {failure}"),
            None => {}
        }
        Pauses::default()
    }

    /// The command line that does `verb` to `source` under this config.
    pub(crate) fn command(&self, verb: &str, source: &str) -> String {
        timewindow_cli::command_line(TOOL, &self.flags, verb, source)
    }

    fn despite_problems(file: &Path, args: &Args) -> Option<Self> {
        let (text, file) = (
            config::read_text(file).ok()?,
            std::path::absolute(file).ok()?,
        );
        let (keys, folder) = (
            DeTable::parse_recoverable(&text).0.into_inner(),
            file.parent()?,
        );
        let word = |key| keys.get(key).map(|value| value.get_ref().as_str());
        let data = match word("data") {
            Some(path) => folder.join(path?.trim()),
            None => default_data(folder, &file),
        };
        let name = word("name").flatten().or(file.file_stem()?.to_str())?;
        data.is_file().then(|| Self {
            name: name.to_owned(),
            data,
            sources: None,
            shared: None,
            flags: args.flags(),
        })
    }
}
