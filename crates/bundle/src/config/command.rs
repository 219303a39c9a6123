//! What a section runs, and what this host makes of it at the moment of a start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use timewindow_output::env;
use timewindow_process::{Program, User};

use super::setup::{Setup, Variables};

/// What a section runs.
#[derive(Clone, Debug)]
pub(crate) struct Command {
    pub(crate) program: Program,
    pub(crate) setup: Setup,
    /// Of each inner list, one must be set.
    pub(crate) required_env: Vec<Vec<String>>,
    /// Some section goes before it.
    pub(super) follows: bool,
}

/// A command's user and variables, as they are now.
pub(crate) struct Surroundings {
    pub(crate) user: Option<User>,
    /// On top of the runner's own.
    pub(crate) variables: BTreeMap<String, String>,
}

impl Command {
    /// What to say if its user, its `env_file` or its `required_env` keeps it from running.
    pub(crate) fn unmet_env(&self) -> Option<String> {
        (!self.awaits_file()).then(|| self.surroundings().err())?
    }

    /// What [`unmet_env`](Self::unmet_env) could not tell until the sections before it were done.
    pub(crate) fn unmet_env_at_turn(&self) -> Option<String> {
        (self.awaits_file() && !self.required_env.is_empty()).then(|| self.surroundings().err())?
    }

    /// Whether a section before it may write its `env_file`.
    fn awaits_file(&self) -> bool {
        let mut sources = self.setup.variables.iter();
        self.follows && sources.any(|source| matches!(source, Variables::File(_)))
    }

    pub(crate) fn surroundings(&self) -> Result<Surroundings, String> {
        let user = self.setup.user.as_deref().map(User::find).transpose();
        let user = user.map_err(|error| error.to_string())?;
        let mut variables = BTreeMap::new();
        if let Some(User { name, home, .. }) = &user {
            let own = [
                ("HOME", &*home.to_string_lossy()),
                ("USER", name),
                ("LOGNAME", name),
            ];
            variables.extend(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
        for source in &self.setup.variables {
            variables.extend(source.read()?);
        }
        let is_set = |name: &String| match variables.get(name) {
            Some(value) => !value.trim().is_empty(),
            None => env::var(name).is_some(),
        };
        let unmet = self
            .required_env
            .iter()
            .filter(|any| !any.iter().any(is_set));
        match &*Vec::from_iter(unmet.map(|any| any.join(" or "))).join(", and ") {
            "" => Ok(Surroundings { user, variables }),
            names => Err(format!("`required_env` is not met; set {names}")),
        }
    }

    /// Where it runs, as `user`, if the config file is in `base`.
    pub(crate) fn folder(&self, base: &Path, user: Option<&User>) -> Result<PathBuf, String> {
        let cwd = Path::new(self.setup.cwd.as_deref().unwrap_or_default());
        let folder = match cwd.strip_prefix("~") {
            Ok(rest) => {
                let home = (user.map(|user| user.home.clone()))
                    .or_else(|| env::var("HOME").map(PathBuf::from))
                    .or_else(|| Some(User::current()?.home));
                let home =
                    base.join(home.ok_or("`cwd` starts with `~`, and there is no home; set HOME")?);
                // Many service accounts have no home, and cron still runs their jobs. A login starts in `/`.
                if rest == "" && !home.exists() {
                    "/".into()
                } else {
                    home.join(rest)
                }
            }
            Err(_) => base.join(cwd),
        };
        // Without a final slash, for `PWD`.
        Ok(folder.components().collect())
    }
}
