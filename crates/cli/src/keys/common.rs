//! The top-level keys that all three tools share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use timewindow_config::{Checked, Table, Template, VariableName};
use timewindow_output::secrets::Secrets;
use timewindow_output::{env, secrets};
use timewindow_report::MonitorConfig;
use timewindow_runner::Options;
use timewindow_store::{Location, LocationError};

use crate::{Args, Failure};

/// The settings that every config has.
#[derive(Clone, Debug)]
pub struct Common {
    /// What scopes its records, and labels its metrics.
    pub name: String,
    /// The config file's absolute folder: where children run, and relative paths start.
    pub folder: PathBuf,
    /// Where state lives.
    pub state: State,
    /// Whether a tick goes on without state when the store fails. It exits 1 either way.
    pub runs_unrecorded: bool,
    /// How long history is kept.
    pub history: Duration,
    /// The flags with which another command reaches the same config and state.
    pub flags: Vec<String>,
    /// The variables that are secret whatever their names sound like.
    pub secrets: Arc<[String]>,
    /// Who is told of each tick.
    pub monitor: MonitorConfig,
    /// A Redis key in which to publish each heartbeat, if its tool offers that.
    pub heartbeat_key: Option<String>,
}

/// Where state lives, with its variables not yet expanded.
#[derive(Clone, Debug)]
pub struct State {
    written: Option<Template>,
    folder: PathBuf,
    /// The config's name, if that is only its tool's, as every other app's may be.
    borrowed_name: Option<String>,
}

impl Common {
    /// Reads the shared keys, and the variable and flag that override `state`. Registers the
    /// environment's secrets, now that it is known which are declared, and where their files are.
    ///
    /// A file with the `usual` stem needs a `name` to share a server, since other apps have that stem too.
    pub fn read(table: &mut Table, args: &Args, usual: Option<&str>) -> Checked<Self> {
        let file = table.place();
        let folder = file.folder().to_owned();
        let stem = file
            .path()
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let name = table.get(
            "name",
            "Scopes this config's records in the state. Default: the file's name.",
        );
        let is_borrowed = !name.is_given() && usual == Some(&stem);
        let borrowed_name = is_borrowed.then(|| stem.clone());
        let name = name.or(stem);
        let state = table
            .get::<Template>(
                "state",
                "Where state lives: a file, postgres://, redis://, rediss://, redis+cluster://, upstash or none. \
                 Default: SQLite in .timewindow/. TIMEWINDOW_STATE wins, and --state over that.",
            )
            .or_env("TIMEWINDOW_STATE")
            .overridden("--state", args.state.as_deref())
            .check_literal(|text| match Location::parse(text, &folder, env::var) {
                // A check needs no secret; the run that does will say so.
                Ok(_) | Err(LocationError::Unset(_)) => Ok(()),
                Err(error) => Err(error),
            });
        let on_state_error = table.choice(
            "on_state_error",
            "When the store fails: start nothing (fail, the default), or go on without it (run). Both exit 1.",
            &[("fail", false), ("run", true)],
        );
        let history = table.get(
            "history",
            "How long the history of runs is kept. Default: 30d.",
        );
        let config = args
            .config
            .as_ref()
            .map(|path| format!("--config={}", path.display()));
        let flags = config
            .into_iter()
            .chain(args.state.as_ref().map(|state| format!("--state={state}")));
        let monitor = MonitorConfig::read(table, name.as_deref().unwrap_or_default());
        let declared = table.get::<Vec<VariableName>>(
            "secrets",
            "Variables to mask in all output, beside those whose names sound secret.",
        );
        let declared = declared
            .or(Vec::new())?
            .into_iter()
            .map(|name| name.0)
            .collect();
        secrets::register_all(Secrets::declaring(&declared).add_environment(&folder));
        Ok(Self {
            secrets: declared,
            name: name?,
            state: State {
                written: state.optional()?,
                folder: folder.clone(),
                borrowed_name,
            },
            folder,
            runs_unrecorded: on_state_error.or(false)?,
            history: history.positive().or(Options::default().history)?,
            flags: flags.collect(),
            monitor: monitor?,
            heartbeat_key: None,
        })
    }
}

impl State {
    /// Whether the user chose it, by key, variable or flag.
    pub fn is_set(&self) -> bool {
        self.written.is_some()
    }

    /// Expands it, and registers its password as a secret.
    ///
    /// # Errors
    /// A usage failure, when a variable is unset or the result names no place, or when a config with
    /// no name of its own would share a server.
    pub fn locate(&self) -> Result<Location, Failure> {
        let Some(written) = &self.written else {
            return Ok(Location::default_in(&self.folder));
        };
        let location = Location::parse(&written.expand_url()?, &self.folder, env::var)
            .map_err(|error| Failure::usage(format_args!("`state`: {error}")))?;
        tracing::debug!("the state is in {location}");
        match (&location, location.secret()) {
            (Location::Postgres(address), Some(password)) => {
                secrets::register_password(address.user().unwrap_or_default(), password);
            }
            (_, Some(secret)) => secrets::register_url_part(secret),
            (_, None) => {}
        }
        match &self.borrowed_name {
            Some(name) if location.is_shared() => Err(Failure::usage(format_args!(
                "{name}.toml has no `name`, so on a server it would share its records with any other app's; \
                 add a `name` of its own, or `name = \"{name}\"` to keep the records that it has"
            ))),
            _ => Ok(location),
        }
    }
}
