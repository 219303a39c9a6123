//! A route's path. CRON_SECRET goes with each call, so no path may lead off the base URL's origin.

use timewindow_cli::Failure;
use timewindow_http::Url;
use timewindow_output::secrets::{self, Secrets};

use super::origin::Origin;
use super::pattern::{self, Pattern, Times};
use super::syntax::Syntax;

/// A route's path and query.
#[derive(Clone, Debug)]
pub(crate) struct RoutePath(Pattern);

impl RoutePath {
    /// Also registers the secrets in `text`, so that no problem with it shows them.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        mask(text.trim());
        let pattern = Pattern::parse(text.trim())?;
        check_path(&pattern.sample(Syntax::Url))?;
        Ok(Self(pattern))
    }

    /// As the mirror compares it.
    pub(super) fn sketch(&self) -> String {
        self.0.sketch()
    }

    /// The whole URL.
    pub(super) fn on(&self, origin: &Origin, times: &Times) -> Result<Url, Failure> {
        let path = self.0.render(Syntax::Url, times)?;
        check_path(&path).map_err(Failure::usage)?;
        // The path starts with `/`, which ends the host and port.
        Url::parse(&format!("{origin}{path}")).map_err(Failure::usage)
    }

    pub(super) fn list_secrets(&self, found: &mut Secrets) {
        pattern::list_secrets(self.0.values(), found);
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

pub(super) fn is_secret(name: &str, value: &str) -> bool {
    // As often as not, `key=daily` chooses the job.
    let shortest = if name.eq_ignore_ascii_case("key") {
        secrets::SHORTEST_CREDENTIAL
    } else {
        secrets::SHORTEST
    };
    let is_filled_in = ["${", "{slot", "{previous_slot"]
        .iter()
        .any(|start| value.contains(start));
    shortest <= value.len() && !is_filled_in && secrets::sounds_secret(name)
}

/// Refuses what a URL parser would read as something other than it looks.
pub(super) fn check_path(text: &str) -> Result<(), &'static str> {
    let path = text.split_once('?').map_or(text, |(path, _query)| path);
    let is_dots = |part: &str| {
        [".", "..", "%2e", ".%2e", "%2e.", "%2e%2e"]
            .iter()
            .any(|dots| part.eq_ignore_ascii_case(dots))
    };
    if !path.starts_with('/') || path.starts_with("//") {
        Err(
            "a route is a path on the base URL; start it with a single `/`, as in \"/api/cron/sweep\", or give it a `url`",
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
