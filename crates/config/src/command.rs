//! The keys that say what to run, and how: `command`, `shell` and `leftovers`.

use std::path::Path;

use serde_json::{Value as Json, json};
use timewindow_process::{Leftovers, Program};

use super::{Checked, Node, Place, Setting, Table, Value, Verbatim};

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
        let unused = |place: Place, owner| {
            place.report(format_args!("this applies only to {owner}"), "remove it")
        };
        if leftovers.is_given() && !command.is_given() {
            unused(leftovers.place(), "a `command`");
        }
        let is_line = !matches!(command.value, Ok(None | Some(Command::Direct(_))));
        if shell.is_given() && !is_line {
            unused(shell.place(), "a `command` that is a string");
        }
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

/// Whether `words` hand bash's `&>` to a plain POSIX shell. A config with such a command is refused.
pub fn misreads_redirection(words: &[String]) -> bool {
    line_for_sh(words).is_some_and(has_bash_redirection)
}

/// The line that `words` hand to a plain POSIX shell, if they do.
fn line_for_sh(words: &[String]) -> Option<&str> {
    let is_sh = |word: &String| {
        ["sh", "dash"]
            .iter()
            .any(|sh| Path::new(word).ends_with(sh))
    };
    let is_c = |word: &String| word.starts_with('-') && word.contains('c');
    let mut words = words.iter().skip_while(|word| !is_sh(word));
    let line = words.by_ref().skip_while(|word| !is_c(word)).nth(1);
    line.map(String::as_str)
}

/// Whether `line` has `&>` or `&>>` outside quotes, comments and here-documents.
fn has_bash_redirection(line: &str) -> bool {
    // What closes each quote or substitution that is open.
    let mut closers = Vec::new();
    let mut here_document_end = None;
    let (mut rest, mut starts_word) = (line, true);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match (c, closers.last()) {
            (_, Some(&closer)) if c == closer => drop(closers.pop()),
            (_, Some('\'')) => {}
            ('\\', _) => rest = &rest[rest.ceil_char_boundary(1)..],
            ('`', _) => closers.push(c),
            ('$', _) if rest.starts_with('(') => {
                closers.push(')');
                rest = &rest[1..];
            }
            (_, Some('"')) => {}
            ('\'' | '"', _) => closers.push(c),
            ('(', _) => closers.push(')'),
            ('#', _) if starts_word => rest = rest.trim_start_matches(|c| c != '\n'),
            ('<', _) if rest.starts_with('<') => {
                let mut words = rest.split(|c: char| !c.is_alphanumeric() && c != '_');
                here_document_end = words.find(|word| !word.is_empty());
            }
            ('\n', _) => {
                if let Some(end) = here_document_end.take() {
                    let body = rest
                        .split_inclusive('\n')
                        .take_while(|line| line.trim() != end);
                    rest = &rest[body.map(str::len).sum()..];
                }
            }
            ('&', _) if rest.starts_with('&') => rest = &rest[1..],
            ('&', _) if rest.starts_with('>') => return true,
            _ => {}
        }
        starts_word = c.is_whitespace() || c == ';';
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_redirection_that_the_shell_would_see_is_found() {
        for line in [
            "job &> log",
            "job&>>log",
            r#"echo "it's" \" é &>log"#,
            r#"echo "$(job &> log)""#,
            r#"echo "`job &> log`""#,
            "# it's\necho $# a#b &> log",
            "cat <<-'END'\nit's\n\tEND\njob &> log",
        ] {
            assert!(has_bash_redirection(line), "{line}");
        }
        for line in [
            "job > log 2>&1 & > other",
            "job &&> done",
            r#"bash -c 'job &> log' "$(a) &>" \&> log \"#,
            "job # &> log",
            "bash <<END\njob &> log\nEND",
        ] {
            assert!(!has_bash_redirection(line), "{line}");
        }
    }
}
