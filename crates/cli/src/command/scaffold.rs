//! The commands that help a newcomer start: `init`, `schema` and `completions`.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

pub use clap_complete::Shell;
use serde_json::{Value, json};
use timewindow_output::console::{self, Stream, Tone};
use timewindow_report::Exit;

use crate::Failure;

/// Writes each file, with its folders, and reports them. If any exists already, writes none.
///
/// # Errors
/// When a file exists or cannot be written.
pub fn init(files: &[(&Path, &str)]) -> Result<Exit, Failure> {
    if let Some((path, _)) = files
        .iter()
        .find(|(path, _)| path.symlink_metadata().is_ok())
    {
        return Err(Failure::usage(format_args!(
            "{} exists already, so nothing was written; move it away, or choose another file with --config",
            path.display()
        )));
    }
    for (path, contents) in files {
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::File::create_new(path)?.write_all(contents.as_bytes()))
            .map_err(|error| {
                Failure::failed(format_args!("cannot write {}: {error}", path.display()))
            })?;
        console::say(Tone::Good.line("wrote ").plain(path.display()));
    }
    if console::wants_json() {
        let written: Vec<_> = files
            .iter()
            .map(|(path, _)| path.to_string_lossy())
            .collect();
        console::json(&json!({ "written": written }));
    }
    Ok(Exit::Done)
}

/// Prints a config's [schema](timewindow_config::schema).
pub fn schema(schema: &Value) -> Exit {
    console::emit(Stream::Out, format!("{schema:#}\n").into_bytes());
    Exit::Done
}

/// Prints the script that completes the command line `C` in `shell`.
pub fn completions<C: clap::CommandFactory>(shell: Shell) -> Exit {
    let (mut command, mut script) = (C::command(), Vec::new());
    // Installed under a prefix, it must not take over the completions of the program that it avoids.
    let run_as = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = run_as
        .file_name()
        .and_then(OsStr::to_str)
        .unwrap_or(command.get_name())
        .to_owned();
    clap_complete::generate(shell, &mut command, name, &mut script);
    if console::wants_json() {
        console::json(&json!({ "script": String::from_utf8_lossy(&script) }));
    } else {
        console::emit(Stream::Out, script);
    }
    Exit::Done
}
