//! The keys that set a command up, as a crontab does: its folder, variables, user and output.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use timewindow_config::{Checked, Map, Node, OneOrMany, Place, Table, Value, Verbatim};
use timewindow_process::User;

use super::env_file;

/// Those keys in one table, or a section's on top of the file's.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    /// As written, since `~` depends on the user.
    pub(crate) cwd: Option<String>,
    /// A later one wins.
    pub(crate) variables: Vec<Variables>,
    pub(crate) user: Option<String>,
    pub(crate) output: Option<Output>,
}

/// Some variables. A file is read at each start, so that a changed secret needs no reload.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Variables {
    File(PathBuf),
    Written(Arc<[(String, String)]>),
}

/// How a command's lines are passed on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Output {
    #[default]
    Prefixed,
    Raw,
}

impl Setup {
    /// What this host lacks earns only a note: a config is often checked far from where it runs.
    pub(super) fn read(table: &mut Table) -> Checked<Self> {
        let cwd = table
            .get(
                "cwd",
                "The folder to run in. `~` is the home of `user`, else the runner's. Default: this file's folder.",
            )
            .and_then(|cwd: String, place| {
                let path = place.folder().join(&cwd);
                if !Path::new(&cwd).starts_with("~") && !path.is_dir() {
                    place.note(format_args!("there is no folder {} here", path.display()));
                }
                Ok(cwd)
            });
        let files = table.get::<OneOrMany<(PathBuf, Place)>>(
            "env_file",
            "Files of NAME=value lines, read at each start. `env` wins over them.",
        );
        let env = table
            .get("env", "Variables to set, exactly as written.")
            .and_then(read_env);
        let user = table
            .get(
                "user",
                "Whom to run as: USER or USER:GROUP, by name or id. Any other than the runner needs root.",
            )
            .and_then(|Account(user), place| {
                _ = User::find(&user).inspect_err(|error| place.note(error));
                Ok(user)
            });
        let output = table.choice(
            "output",
            "Each line after its section's name (the default), or raw: masked, and nothing added.",
            &[("prefixed", Output::Prefixed), ("raw", Output::Raw)],
        );
        let files = files.or(OneOrMany(Vec::new()))?.0.into_iter();
        let files = files.map(|(path, place)| {
            match env_file::read(&path) {
                Ok(variables) => note_references(&variables, &place),
                Err(why) => place.note(why),
            }
            Variables::File(path)
        });
        Ok(Self {
            variables: files.chain(env.optional()?).collect(),
            cwd: cwd.optional()?,
            user: user.optional()?,
            output: output.optional()?,
        })
    }

    /// A section's own keys, and for those that it lacks the `file`'s. Variables add up.
    pub(super) fn over(self, file: &Self) -> Self {
        Self {
            cwd: self.cwd.or_else(|| file.cwd.clone()),
            variables: [&file.variables[..], &self.variables].concat(),
            user: self.user.or_else(|| file.user.clone()),
            output: self.output.or(file.output),
        }
    }
}

impl Variables {
    /// The names and values as they are now, or why they cannot be had.
    pub(crate) fn read(&self) -> Result<Vec<(String, String)>, String> {
        match self {
            Self::File(path) => env_file::read(path),
            Self::Written(variables) => Ok(variables.to_vec()),
        }
    }
}

fn read_env(Map(variables): Map<Verbatim>, place: &Place) -> Checked<Variables> {
    let variables = Vec::from_iter(variables.into_iter().map(|(name, value)| (name, value.0)));
    note_references(&variables, place);
    for (name, _) in &variables {
        Variable::check(name, place)?;
    }
    Ok(Variables::Written(variables.into()))
}

fn note_references(variables: &[(String, String)], place: &Place) {
    for (name, _) in variables.iter().filter(|(_, value)| value.contains("${")) {
        place.note(format_args!(
            "`{name}` is passed as written; to expand a variable, set it in `command`"
        ));
    }
}

/// A user's name, or an id, which needs no quotes.
struct Account(String);

impl Value for Account {
    fn read(node: &Node) -> Checked<Self> {
        let word = node.as_word().filter(|word| !word.is_empty());
        word.map(Self)
            .ok_or_else(|| node.expected("a name such as \"app\", or ids such as \"1000:1000\""))
    }

    fn schema() -> serde_json::Value {
        serde_json::json!({ "type": ["string", "integer"] })
    }
}

/// The name of an environment variable.
pub(super) struct Variable(pub(super) String);

impl Variable {
    fn check(name: &str, place: &Place) -> Checked<()> {
        if name.is_empty() || name.contains(|c: char| c.is_whitespace() || "=$,\0".contains(c)) {
            return Err(place.report(
                "a variable's name here is not usable",
                "write one bare name, such as API_TOKEN",
            ));
        }
        Ok(())
    }
}

impl Value for Variable {
    /// A slip such as `"TOKEN=value"` must not be quoted.
    const SECRET: bool = true;

    fn read(node: &Node) -> Checked<Self> {
        let name = String::read(node)?;
        Self::check(&name, node.place()).map(|()| Self(name))
    }

    fn schema() -> serde_json::Value {
        String::schema()
    }
}
