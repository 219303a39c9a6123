//! The token that guards a server.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use timewindow_output::{env, secrets};
use timewindow_store::create_private_file;

use crate::Failure;

/// What a client must present: `TOOL_TOKEN`, or else a generated word in a file. It has no `Debug`.
pub struct Token(String);

impl Token {
    /// The one in `tool`'s variable, which is never written down.
    ///
    /// # Errors
    /// When no header could carry it.
    pub fn from_environment(tool: &str) -> Result<Option<Self>, Failure> {
        let name = format!("{}_TOKEN", tool.to_uppercase());
        match env::var(&name) {
            Some(token) if token.contains(|c: char| c.is_ascii_control()) => Err(Failure::usage(
                format_args!("{name} holds a line break or control character; remove it"),
            )),
            token => Ok(token.map(Self)),
        }
    }

    /// The one that was generated into `path`, if this user may read it.
    pub fn stored(path: &Path) -> Option<Self> {
        let text = fs::read_to_string(path).ok()?;
        secrets::register(&text);
        Some(Self(text.trim().to_owned())).filter(|token| !token.0.is_empty())
    }

    /// It lasts across restarts, so that a scraper can be given the file.
    ///
    /// # Errors
    /// When there is none, and `path` cannot be written.
    pub fn stored_or_generated(path: &Path) -> Result<Self, Failure> {
        let generate = || {
            create_private_file(path)?;
            let mut file = fs::File::options().append(true).open(path)?;
            // A watch and its standby may start together, and must end up with the same.
            file.lock()?;
            if fs::read_to_string(path)?.trim().is_empty() {
                let mut random = [0; 32];
                getrandom::fill(&mut random).map_err(io::Error::other)?;
                let token = String::from_iter(random.map(|byte| format!("{byte:02x}")));
                file.write_all(token.as_bytes())?;
            }
            Self::stored(path).ok_or(io::Error::from(io::ErrorKind::InvalidData))
        };
        Self::stored(path)
            .map_or_else(generate, Ok)
            .map_err(|error| {
                Failure::failed(format_args!("cannot write {}: {error}", path.display()))
            })
    }

    /// The word itself.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}
