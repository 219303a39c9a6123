//! A route's path. CRON_SECRET goes with each call, so no path may lead off the base URL's origin.

use std::fmt;

use timewindow_cli::Failure;
use timewindow_config::Template;
use timewindow_http::Url;
use timewindow_output::{env, secrets};

use super::origin::Origin;

/// A route's path and query.
#[derive(Clone, Debug)]
pub(crate) struct RoutePath {
    written: String,
    masked: String,
    /// Only if it has variables.
    template: Option<Template>,
}

impl RoutePath {
    /// Also registers the secrets in `text`, so that no problem with it shows them.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let written = text.trim().to_owned();
        let masked = mask(&written);
        check_path(&written)?;
        let template = written.contains("${").then(|| {
            Template::parse(&written)
                .ok_or("a `${` in this route does not name a variable; write `${NAME}`")
        });
        Ok(Self {
            template: template.transpose()?,
            written,
            masked,
        })
    }

    /// As in the config, where it may hold a secret.
    pub(crate) fn written(&self) -> &str {
        &self.written
    }

    /// With no secret and no variable's value, so that it is safe to show and to store.
    pub(super) fn masked(&self) -> &str {
        &self.masked
    }

    /// The whole URL, with variables expanded.
    pub(crate) fn on(&self, origin: &Origin) -> Result<Url, Failure> {
        let refuse =
            |cause: &dyn fmt::Display| Failure::usage(format_args!("`{}`: {cause}", self.masked));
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

/// Masks and registers the secrets that are written out in a query. The result depends on `route`
/// alone, since it names a record that commands with no secrets read too.
pub(crate) fn mask(route: &str) -> String {
    let Some((path, query)) = route.split_once('?') else {
        return route.to_owned();
    };
    let pairs = query.split('&').map(|pair| match pair.split_once('=') {
        Some((name, value)) if is_secret(name, value) => {
            secrets::register_url_part(value);
            format!("{name}={}", secrets::MASK)
        }
        _ => pair.to_owned(),
    });
    format!("{path}?{}", Vec::from_iter(pairs).join("&"))
}

fn is_secret(name: &str, value: &str) -> bool {
    // As often as not, `key=daily` chooses the job.
    let shortest = if name.eq_ignore_ascii_case("key") {
        secrets::SHORTEST_CREDENTIAL
    } else {
        secrets::SHORTEST
    };
    shortest <= value.len() && !value.contains("${") && secrets::sounds_secret(name)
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
