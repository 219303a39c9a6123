//! The bearer token: `COLLECTD_TOKEN`, or else a generated one in a file beside the database.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use timewindow_cli::Failure;
use timewindow_http::HeaderValue;
use timewindow_output::{env, secrets};
use timewindow_store::create_private_file;

use timewindow_archive::beside;

/// It has no `Debug`.
pub(crate) struct Token(String);

impl Token {
    /// The one in the environment, which is never written down.
    pub(crate) fn from_environment() -> Result<Option<Self>, Failure> {
        match env::var("COLLECTD_TOKEN").map(Self) {
            Some(token) if token.header().is_none() => Err(Failure::usage(
                "COLLECTD_TOKEN holds a line break or control character; remove it",
            )),
            token => Ok(token),
        }
    }

    /// The one that was generated for `data`, if this user may read it.
    pub(crate) fn stored(data: &Path) -> Option<Self> {
        let text = fs::read_to_string(beside(data, "token")).ok()?;
        secrets::register(&text);
        Some(Self(text.trim().to_owned())).filter(|token| !token.0.is_empty())
    }

    /// It lasts across restarts, so that a scraper can be given the file.
    pub(crate) fn stored_or_generated(data: &Path) -> Result<Self, Failure> {
        let path = beside(data, "token");
        let generate = || {
            let mut random = [0; 32];
            getrandom::fill(&mut random).map_err(io::Error::other)?;
            let token: String = random.iter().map(|byte| format!("{byte:02x}")).collect();
            create_private_file(&path)?;
            File::create(&path)?.write_all(token.as_bytes())?;
            secrets::register(&token);
            io::Result::Ok(Self(token))
        };
        Self::stored(data)
            .map_or_else(generate, Ok)
            .map_err(|error| {
                Failure::failed(format_args!("cannot write {}: {error}", path.display()))
            })
    }

    /// The value of an `Authorization` header that presents it.
    pub(super) fn header(&self) -> Option<HeaderValue> {
        timewindow_http::bearer(&self.0)
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}
