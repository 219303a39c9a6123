//! Where calls go. The secret goes with them, so no route may lead off the base URL's origin.

use std::fmt;

use timewindow_cli::config::Template;
use timewindow_cli::{Failure, env, secrets};
use timewindow_http::{Url, is_loopback};

/// An HTTPS origin, or an HTTP one on loopback, in its one canonical spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Origin(String);

/// A route's path and query.
#[derive(Clone, Debug)]
pub(crate) struct RoutePath {
    /// With its variables unexpanded, so that it is safe to show and to store.
    written: String,
    /// Only if it has variables.
    template: Option<Template>,
}

impl Origin {
    /// The error never quotes `text`, which may hold a password.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        let url =
            url.ok_or("the base URL is not an HTTP URL; write it as in https://app.example.com")?;
        if !keeps_secrets(&url) {
            Err(
                "the base URL is plain HTTP, which would expose CRON_SECRET; use https:// (http:// is for loopback only)",
            )
        } else if !url.username().is_empty() || url.password().is_some() {
            Err(
                "the base URL holds credentials; remove them, and put any that are needed in `headers`",
            )
        } else if url.path() != "/" || url.query().is_some() || url.fragment().is_some() {
            Err(
                "the base URL has a path, query or fragment; end it after the host or port, and put the rest in each route",
            )
        } else {
            Ok(Self(url.origin().ascii_serialization()))
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl RoutePath {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let written = text.trim().to_owned();
        check_path(&written)?;
        let template = written.contains("${").then(|| {
            Template::parse(&written)
                .ok_or("a `${` in this route does not name a variable; write `${NAME}`")
        });
        Ok(Self {
            template: template.transpose()?,
            written,
        })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.written
    }

    /// The whole URL, with variables expanded.
    pub(crate) fn on(&self, origin: &Origin) -> Result<Url, Failure> {
        let refuse =
            |cause: &dyn fmt::Display| Failure::usage(format_args!("`{}`: {cause}", self.written));
        // An app has many ways to quote a path, and its answers are shown and stored.
        let variables = self.template.iter().flat_map(Template::variables);
        variables
            .filter_map(env::var)
            .filter(|value| secrets::SHORTEST_CREDENTIAL <= value.len())
            .for_each(|value| secrets::register_url_part(&value));
        let expanded = self
            .template
            .as_ref()
            .map(Template::expand_url)
            .transpose()?;
        let path = expanded.as_ref().unwrap_or(&self.written);
        check_path(path).map_err(|cause| refuse(&cause))?;
        // The path starts with `/`, which ends the host and port.
        Url::parse(&format!("{origin}{path}")).map_err(|cause| refuse(&cause))
    }
}

/// Whether a token sent to `url` is safe from the network.
pub(crate) fn keeps_secrets(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}

/// Refuses what a URL parser would read as something other than it looks.
fn check_path(text: &str) -> Result<(), &'static str> {
    let path = text.split_once('?').map_or(text, |(path, _query)| path);
    let is_dots = |part: &str| {
        [".", "..", "%2e", ".%2e", "%2e.", "%2e%2e"]
            .iter()
            .any(|dots| part.eq_ignore_ascii_case(dots))
    };
    if !path.starts_with('/') || path.starts_with("//") {
        Err(
            "a route is a path on the base URL; start it with a single `/`, as in \"/api/cron/sweep\"",
        )
    } else if text.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\' || c == '#')
    {
        Err("a route cannot hold a space, control character, `\\` or `#`; percent-encode it")
    } else if path.split('/').any(is_dots) {
        Err("a route cannot have `.` or `..` as a part; write the path that it leads to")
    } else {
        Ok(())
    }
}
