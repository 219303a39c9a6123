//! Reading an `env_file`. No message quotes it, since any line may hold a secret.
//!
//! The dotenv crates either expand the `$` in a password, or lose the lines after `# A='b`.

use std::path::Path;

const BLANKS: [char; 3] = [' ', '\t', '\u{feff}'];

/// Its names and values, or what to say of it.
pub(super) fn read(path: &Path) -> Result<Vec<(String, String)>, String> {
    // Opening a pipe could wait for ever.
    let text = if path.metadata().is_ok_and(|found| !found.is_file()) {
        Err("it is not a regular file".to_owned())
    } else {
        timewindow_config::read_text(path).map_err(|error| error.to_string())
    };
    text.and_then(|text| parse(&text))
        .map_err(|why| format!("cannot use `env_file` {}: {why}", path.display()))
}

fn parse(text: &str) -> Result<Vec<(String, String)>, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut lines = (1..).zip(text.lines());
    let mut variables = Vec::new();
    while let Some((number, line)) = lines.next() {
        if !is_comment(line) {
            let variable = variable(line, lines.by_ref().map(|(_, line)| line));
            variables.push(variable.map_err(|why| format!("line {number} {why}"))?);
        }
    }
    Ok(variables)
}

/// A quoted value may go on in the lines `below`.
fn variable<'a>(
    line: &'a str,
    below: impl Iterator<Item = &'a str>,
) -> Result<(String, String), &'static str> {
    const NO_VARIABLE: &str = "sets no variable; write NAME=value, or NAME='value'";
    let (name, written) = line.split_once('=').ok_or(NO_VARIABLE)?;
    let name = match Vec::from_iter(name.split(BLANKS).filter(|word| !word.is_empty()))[..] {
        [name] | ["export", name] => name,
        _ => return Err(NO_VARIABLE),
    };
    let value = match written.trim_start().split_at_checked(1) {
        Some(("'", rest)) => quoted('\'', rest, below)?,
        Some(("\"", rest)) => quoted('"', rest, below)?,
        Some(("`", _)) => return Err("has a ` that may or may not be a quote; use ' instead"),
        _ => match written.split_once('#') {
            None => written.trim().to_owned(),
            Some((value, _)) if value.ends_with(BLANKS) => value.trim().to_owned(),
            // To Node the rest is a comment, and to Docker and the shell it is part of the value.
            Some(_) => {
                return Err(
                    "has a `#` that may or may not start a comment; quote the value, or put a space before the `#`",
                );
            }
        },
    };
    let is_name = (name.chars()).all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    (is_name && !value.contains('\0'))
        .then(|| (name.to_owned(), value))
        .ok_or(NO_VARIABLE)
}

/// The value up to the closing `quote`, from the `rest` of its first line on.
fn quoted<'a>(
    quote: char,
    rest: &'a str,
    below: impl Iterator<Item = &'a str>,
) -> Result<String, &'static str> {
    let mut value = String::new();
    for line in [rest].into_iter().chain(below) {
        let mut chars = line.chars();
        while let Some(c) = chars.next() {
            match c {
                _ if c == quote && is_comment(chars.as_str()) => return Ok(value),
                _ if c == quote => {
                    return Err("has text after its closing quote; quote the whole value, once");
                }
                '\\' if quote == '"' => match chars.next() {
                    Some('n') => value.push('\n'),
                    Some('r') => value.push('\r'),
                    Some('t') => value.push('\t'),
                    Some(escaped @ ('\\' | '"' | '$')) => value.push(escaped),
                    other => value.extend([c].into_iter().chain(other)),
                },
                _ => value.push(c),
            }
        }
        value.push('\n');
    }
    Err("opens a quote that is never closed; close it")
}

/// Or blank.
fn is_comment(text: &str) -> bool {
    let mut visible = (text.chars()).filter(|c| !c.is_whitespace() && !BLANKS.contains(c));
    visible.next().is_none_or(|first| first == '#')
}
