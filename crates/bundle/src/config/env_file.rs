//! Reading an `env_file`. No message quotes it, since any line may hold a secret.

use std::path::Path;

use dotenvor::Entry;

/// Its names and values, or what to say of it.
pub(super) fn read(path: &Path) -> Result<Vec<(String, String)>, String> {
    parse(path).map_err(|why| format!("cannot use `env_file` {}: {why}", path.display()))
}

fn parse(path: &Path) -> Result<Vec<(String, String)>, String> {
    // Opening a pipe could wait for ever.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err("it is not a regular file".to_owned());
    }
    let text = timewindow_config::read_text(path).map_err(|error| error.to_string())?;
    let entries = dotenvor::parse_str(&text)
        .map_err(|error| format!("{error}; write NAME=value, or NAME='value'"))?;
    let lines = Vec::from_iter(text.lines());
    let variable = |Entry {
                        key, value, line, ..
                    }| {
        // To Node the rest is a comment, and to Docker and the shell it is part of the value.
        let written = lines
            .get(line as usize - 1)
            .and_then(|line| line.split_once('='));
        if written.is_some_and(|(_, written)| is_cut_at_hash(written, &value)) {
            return Err(format!(
                "line {line} has a `#` that may or may not start a comment; quote the value, or put a space before the `#`"
            ));
        }
        Ok((key, value))
    };
    entries.into_iter().map(variable).collect()
}

fn is_cut_at_hash(written: &str, value: &str) -> bool {
    let written = if value.is_empty() {
        written
    } else {
        written.trim_start()
    };
    written
        .strip_prefix(value)
        .is_some_and(|rest| rest.starts_with('#'))
}
