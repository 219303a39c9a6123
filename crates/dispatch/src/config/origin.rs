//! Where calls go, and who said so.

use std::fmt;

use serde::Serialize;
use timewindow_cli::Failure;
use timewindow_config::{Checked, Table, Template};
use timewindow_http::{keeps_secrets, parse_url};
use timewindow_output::env;

const KEY: &str = "base_url";
const VARIABLE: &str = "CRON_BASE_URL";

/// An HTTPS origin, or an HTTP one on loopback. It displays as its one canonical spelling.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Origin {
    #[serde(rename = "base_url")]
    url: String,
    /// The key's name or the variable's.
    #[serde(rename = "base_url_source")]
    source: &'static str,
    /// The other origin that the key names, if the variable won over one.
    #[serde(rename = "base_url_overrides")]
    overrides: Option<String>,
}

/// The `base_url` setting, with its variables not yet expanded.
pub(super) struct BaseUrl {
    chosen: Template,
    in_file: Option<Template>,
    source: &'static str,
}

impl Origin {
    /// As in "https://b.example, from CRON_BASE_URL, which overrides base_url https://a.example".
    pub(crate) fn describe(&self) -> String {
        let Self {
            url,
            source,
            overrides,
        } = self;
        match overrides {
            Some(other) => format!("{url}, from {source}, which overrides {KEY} {other}"),
            None => format!("{url}, from {source}"),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

impl BaseUrl {
    pub(super) fn read(table: &mut Table) -> Checked<Option<Self>> {
        let mut in_file = None;
        let chosen = table
            .get::<Template>(
                KEY,
                "The app's origin: HTTPS, or HTTP on loopback. CRON_BASE_URL wins.",
            )
            .and_then(|url, _| Ok(in_file.insert(url).clone()))
            .or_env(VARIABLE)
            .check_literal(parse_origin)
            .optional()?;
        Ok(chosen.map(|chosen| Self {
            chosen,
            in_file,
            source: env::var(VARIABLE).map_or(KEY, |_| VARIABLE),
        }))
    }

    /// Whether all its variables are set.
    pub(super) fn is_complete(&self) -> bool {
        self.chosen.expand_url().is_ok()
    }

    pub(super) fn origin(&self) -> Result<Origin, Failure> {
        let resolve = |url: &Template| parse_origin(&url.expand_url()?).map_err(Failure::usage);
        let url = resolve(&self.chosen)?;
        let in_file = self.in_file.as_ref().and_then(|url| resolve(url).ok());
        Ok(Origin {
            overrides: in_file.filter(|other| *other != url),
            source: self.source,
            url,
        })
    }
}

pub(super) fn missing() -> Failure {
    Failure::usage("there is no base URL; set `base_url` in the config, or CRON_BASE_URL")
}

/// The canonical spelling of an origin. The error never quotes `text`, which may hold a password.
pub(crate) fn parse_origin(text: &str) -> Result<String, &'static str> {
    let url = parse_url(text)
        .ok_or("the base URL is not an HTTP URL; write it as in https://app.example.com")?;
    if !keeps_secrets(&url) {
        Err(
            "the base URL is plain HTTP, which would expose CRON_SECRET; use https:// (http:// is for loopback only)",
        )
    } else if !url.username().is_empty() || url.password().is_some() {
        Err("the base URL holds credentials; remove them, and put any that are needed in `auth`")
    } else if url.path() != "/" || url.query().is_some() || url.fragment().is_some() {
        Err(
            "the base URL has a path, query or fragment; end it after the host or port, and put the rest in each route",
        )
    } else {
        Ok(url.origin().ascii_serialization())
    }
}
