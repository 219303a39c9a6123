//! The commands that help a newcomer start: `init`, `schema` and `completions`.

use std::fmt::Display;
use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::{Value, json};
use timewindow_output::console::{self, Stream, Tone};
use timewindow_report::Exit;

use crate::Failure;

/// What a tool prints about itself, for editors and shells. It flattens this into its subcommands.
#[derive(Clone, Copy, Debug, clap::Subcommand)]
pub enum Describe {
    /// Print the config's JSON Schema
    #[command(after_help = example("TOOL schema > TOOL.schema.json"))]
    Schema,
    /// Print a shell's completion script
    #[command(after_help = example("source <(TOOL completions bash)"))]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

impl Describe {
    /// Carries it out for the command line `C`, whose config has this [`schema`](timewindow_config::schema).
    pub fn run<C: CommandFactory>(self, schema: fn() -> Value) -> Exit {
        match self {
            Self::Schema => console::emit(Stream::Out, format!("{:#}\n", schema()).into_bytes()),
            Self::Completions { shell } => completions::<C>(shell),
        }
        Exit::Done
    }
}

/// Who may read a new file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    /// Whoever the umask allows.
    Anyone,
    /// Only its owner.
    Owner,
}

/// [Writes](write()) each file for anyone to read, and reports them, also as JSON.
///
/// # Errors
/// When a file exists or cannot be written.
pub fn init(files: &[(&Path, &str)]) -> Result<Exit, Failure> {
    write(files, Readers::Anyone)?;
    let written = Vec::from_iter(files.iter().map(|(path, _)| path.to_string_lossy()));
    console::json(&json!({ "written": written }));
    Ok(Exit::Done)
}

/// Writes each file, with its folders, and says so. If any exists already, writes none.
///
/// # Errors
/// When a file exists or cannot be written.
pub fn write(files: &[(&Path, &str)], readers: Readers) -> Result<(), Failure> {
    if let Some((path, _)) = files
        .iter()
        .find(|(path, _)| path.symlink_metadata().is_ok())
    {
        return Err(Failure::usage(format_args!(
            "{} exists already, so nothing was written; move it away, or choose another file with --config",
            path.display()
        )));
    }
    let mut new = fs::File::options();
    new.write(true).create_new(true).mode(match readers {
        Readers::Anyone => 0o666,
        Readers::Owner => 0o600,
    });
    for (path, contents) in files {
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| new.open(path)?.write_all(contents.as_bytes()))
            .map_err(|error| {
                Failure::failed(format_args!("cannot write {}: {error}", path.display()))
            })?;
        console::say(Tone::Good.line("wrote ").plain(path.display()));
    }
    Ok(())
}

/// Ends `init` with what to do now, numbered.
pub fn next_steps(steps: impl IntoIterator<Item = impl Display>) {
    let steps = (1..)
        .zip(steps)
        .map(|(number, step)| format!("  {number}. {step}").into());
    console::say_all(["next:".into()].into_iter().chain(steps));
}

/// Prints the script that completes the command line `C` in `shell`.
fn completions<C: CommandFactory>(shell: Shell) {
    let (mut command, mut script) = (C::command(), Vec::new());
    let name = run_as().unwrap_or_else(|| command.get_name().to_owned());
    clap_complete::generate(shell, &mut command, name, &mut script);
    if console::wants_json() {
        console::json(&json!({ "script": String::from_utf8_lossy(&script) }));
    } else {
        console::emit(Stream::Out, script);
    }
}

/// Installed under a prefix, a tool must not pass for the program whose name it avoids.
fn run_as() -> Option<String> {
    let program = PathBuf::from(std::env::args_os().next()?);
    Some(program.file_name()?.to_str()?.to_owned())
}

/// The end of a command's help, with this program's name for each `TOOL` in `line`.
fn example(line: &str) -> String {
    let tool = run_as().unwrap_or_default();
    format!("Example:\n  {}", line.replace("TOOL", &tool))
}
