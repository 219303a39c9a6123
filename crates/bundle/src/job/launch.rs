//! What a child is given: its folder, user and variables. Their secrets are masked from then on.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use jiff::Timestamp;
use timewindow_output::secrets::{self, Secrets};
use timewindow_process::{Launch, User};
use timewindow_runner::Started;

use crate::config::{Command, Config, Surroundings};

/// Masks the secrets of every section, since one job may print what was meant for another.
pub(crate) fn mask_secrets(config: &Config) {
    let sources = config
        .commands
        .iter()
        .flat_map(|command| &command.setup.variables);
    let sources = HashSet::<_>::from_iter(sources);
    let variables = sources
        .into_iter()
        .flat_map(|source| source.read().unwrap_or_default());
    mask(config, variables, &config.common.folder);
    let mut found = Secrets::default();
    for command in &config.commands {
        found.add_command(&command.program.words);
    }
    secrets::register_all(&found);
}

/// The runner's secret variables that `job` is not given: another user gets only those it requires.
fn withheld(job: &Command, user: Option<&User>) -> Vec<OsString> {
    if user.is_none_or(User::is_current) {
        return Vec::new();
    }
    let is_withheld = |(name, value): &(OsString, OsString)| {
        let value = value.to_string_lossy();
        // A short password may be part of a folder's name by chance.
        name != "PATH"
            && secrets::redact(&value) != value
            && !job.required_env.iter().flatten().any(|own| name == &**own)
    };
    let withheld = std::env::vars_os().filter(is_withheld);
    withheld.map(|(name, _)| name).collect()
}

/// The section's command for the run `started`, in a process that `began` then; or what to say.
pub(super) fn prepare(
    config: &Config,
    section: usize,
    started: &Started,
    began: Timestamp,
) -> Result<Launch, String> {
    const COMPLETION_KEY: &str = "BUNDLE_COMPLETION_KEY";
    let job = &config.commands[section];
    let keys = &config.bundle.sections[section].keys;
    let Surroundings { user, variables } = job.surroundings()?;
    let folder = job.folder(&config.common.folder, user.as_ref())?;
    let mut command = job.program.command();
    for name in withheld(job, user.as_ref()) {
        command.env_remove(name);
    }
    command
        .current_dir(&folder)
        .env("PWD", &folder)
        // That of an outer `bundle` is not this job's.
        .env_remove(COMPLETION_KEY)
        .envs(&variables)
        .envs(keys.completion.iter().map(|key| (COMPLETION_KEY, key)))
        .envs([
            (
                "BUNDLE_RUN_STARTED_AT_MS",
                began.as_millisecond().to_string(),
            ),
            ("TIMEWINDOW_SLOT", format!("{:.0}", started.attempt.slot())),
            ("TIMEWINDOW_ATTEMPT", started.attempt.number.to_string()),
            ("TIMEWINDOW_RUN_ID", started.id.to_string()),
        ]);
    // A file may have changed since the start, and a `*_FILE` is found from the child's folder.
    mask(config, variables, &folder);
    Ok(Launch {
        user,
        ..command.into()
    })
}

/// Says which secrets a section that failed did not get, since that may be why.
pub(super) fn name_withheld(job: &Command, section: &str) {
    let Ok(Surroundings { user, variables }) = job.surroundings() else {
        return;
    };
    let mut names = withheld(job, user.as_ref());
    names.retain(|name| !variables.contains_key(&*name.to_string_lossy()));
    if !names.is_empty() {
        tracing::warn!(
            "`{section}` runs as another user, so it did not get {}; if it needs one, name that in `required_env`",
            names.join(", ".as_ref()).display()
        );
    }
}

fn mask(config: &Config, variables: impl IntoIterator<Item = (String, String)>, folder: &Path) {
    let mut found = Secrets::declaring(&config.common.secrets);
    for (name, value) in variables {
        found.add_variable(&name, &value, folder);
    }
    secrets::register_all(&found);
}
