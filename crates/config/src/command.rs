//! The keys that say what to run, and how: `command`, `shell` and `leftovers`.

use serde_json::{Value as Json, json};
use timewindow_process::{Leftovers, Program};

use super::{Checked, Node, Setting, Table, Value, Verbatim, misreads_redirection};

/// A table's `shell` and `leftovers`. Those at the top of a file hold for each of its commands.
#[derive(Clone, Debug)]
pub struct CommandKeys {
    shell: Checked<Option<Words>>,
    leftovers: Checked<Option<Leftovers>>,
}

impl CommandKeys {
    /// For a command that takes neither from the top of its file.
    pub const NONE: Self = Self {
        shell: Ok(None),
        leftovers: Ok(None),
    };

    /// Reads those at the top of a file.
    pub fn read(table: &mut Table) -> Self {
        let (shell, leftovers) = settings(table);
        Self {
            shell: shell.optional(),
            leftovers: leftovers.optional(),
        }
    }

    /// Reads the `command` of `table`, whose own `shell` and `leftovers` win over these.
    pub fn program(&self, table: &mut Table, help: &str) -> Setting<Program> {
        let command = table.get::<Command>("command", help);
        let (shell, leftovers) = settings(table);
        let leftovers = leftovers.only_if(command.is_given(), "a `command`");
        let is_line = !matches!(command.value, Ok(None | Some(Command::Direct(_))));
        let shell = shell.only_if(is_line, "a `command` that is a string");
        self.resolve(command, shell.optional(), leftovers.optional())
    }

    /// Reads a further command of `table` at `key`, which has no `shell` or `leftovers` of its own.
    pub fn helper(&self, table: &mut Table, key: &'static str, help: &str) -> Setting<Program> {
        self.resolve(table.get(key, help), Ok(None), Ok(None))
    }

    fn resolve(
        &self,
        command: Setting<Command>,
        shell: Checked<Option<Words>>,
        leftovers: Checked<Option<Leftovers>>,
    ) -> Setting<Program> {
        command.and_then(|command, place| {
            let words = match command {
                Command::Direct(Words(words)) => words,
                Command::Line(line) => {
                    let shell = shell?.or(self.shell.clone()?);
                    let shell = shell.map_or(Program::SH.map(String::from).into(), |words| words.0);
                    [shell, vec![line]].concat()
                }
            };
            if misreads_redirection(&words) {
                return Err(place.report(
                    "`sh` reads `&>` as `&`, so it would not wait for this command or see it fail",
                    r#"write `> FILE 2>&1`, or set `shell = ["bash", "-o", "pipefail", "-c"]`"#,
                ));
            }
            let leftovers = leftovers?.or(self.leftovers?).unwrap_or_default();
            Ok(Program { words, leftovers })
        })
    }
}

fn settings(table: &mut Table) -> (Setting<Words>, Setting<Leftovers>) {
    let shell = table.get(
        "shell",
        r#"What runs a `command` that is a string, which is added as the last word. Default: ["/bin/sh", "-c"]."#,
    );
    let leftovers = table.choice(
        "leftovers",
        "Processes that outlive a command: wait for them within its timeout (the default), or kill them.",
        &[("wait", Leftovers::Wait), ("kill", Leftovers::Kill)],
    );
    (shell, leftovers)
}

enum Command {
    Line(String),
    Direct(Words),
}

/// A program and its arguments.
#[derive(Clone, Debug)]
struct Words(Vec<String>);

impl Value for Command {
    fn read(node: &Node) -> Checked<Self> {
        if node.value.is_array() {
            return Words::read(node).map(Self::Direct);
        }
        // No shell expects the carriage returns of a file that was saved on Windows.
        Ok(Self::Line(String::read(node)?.replace("\r\n", "\n")))
    }

    fn schema() -> Json {
        json!({ "anyOf": [String::schema(), Words::schema()] })
    }
}

impl Value for Words {
    fn read(node: &Node) -> Checked<Self> {
        let words = Vec::from_iter(Vec::<Verbatim>::read(node)?.into_iter().map(|word| word.0));
        if words
            .first()
            .is_none_or(|program| program.trim().is_empty())
        {
            return Err(node.place.report(
                "this command names no program",
                "start the list with the program to run",
            ));
        }
        Ok(Self(words))
    }

    fn schema() -> Json {
        json!({ "type": "array", "items": Verbatim::schema(), "minItems": 1 })
    }
}
