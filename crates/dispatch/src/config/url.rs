//! The `url` key: a route that is somewhere else than on the base URL.

use std::net::IpAddr;

use timewindow_cli::Failure;
use timewindow_config::Template;
use timewindow_http::{Url, keeps_secrets, parse_url};
use timewindow_output::secrets::Secrets;

use super::path::check_path;
use super::pattern::{self, ANY_TIME, Pattern, Times};
use super::syntax::{Syntax, split_origin};

/// A whole URL. Any of it may be secret, so only its origin is ever shown.
#[derive(Clone, Debug)]
pub(crate) struct RouteUrl {
    pattern: Pattern,
    /// Canonical, unless it has variables.
    written_origin: String,
}

impl RouteUrl {
    pub(super) fn parse(template: Template) -> Result<Self, &'static str> {
        let pattern = Pattern::of(&template)?;
        let sketch = pattern.sketch();
        let (origin, _) = split_origin(&sketch);
        let written_origin = if origin.contains(ANY_TIME) {
            return Err("a placeholder cannot be part of the host; put it in the path or query");
        } else if origin.contains('@') {
            return Err(CREDENTIALS);
        } else if origin.contains("${") {
            origin.to_owned()
        } else {
            check_url(&pattern.sample(Syntax::Url))?
                .origin()
                .ascii_serialization()
        };
        Ok(Self {
            pattern,
            written_origin,
        })
    }

    /// Safe to show: it has the names of variables, and not their values.
    pub(crate) fn written_origin(&self) -> &str {
        &self.written_origin
    }

    /// Its origin, and its path and query as the mirror compares them. `None` while a variable in the
    /// origin is unset.
    pub(super) fn locate(&self) -> Option<(String, String)> {
        let start = Template::parse(&self.written_origin)?.expand_url().ok()?;
        let path = [&start, &self.pattern.sketch()].map(|text| split_origin(text).1.to_owned());
        Some((
            Url::parse(&start).ok()?.origin().ascii_serialization(),
            path.concat(),
        ))
    }

    pub(super) fn render(&self, times: &Times) -> Result<Url, Failure> {
        check_url(&self.pattern.render(Syntax::Url, times)?).map_err(Failure::usage)
    }

    /// The path of a webhook is often all that it takes to get in.
    pub(super) fn list_secrets(&self, found: &mut Secrets) {
        let in_origin = self.written_origin.matches("${").count();
        pattern::list_secrets(self.pattern.values().skip(in_origin), found);
        if !split_origin(&self.pattern.sketch()).1.starts_with('/') {
            let paths = self.pattern.values().take(in_origin);
            pattern::list_secrets(paths.map(|url| split_origin(&url).1.to_owned()), found);
        }
        let url = self.pattern.render(Syntax::Url, &Times::SAMPLE);
        let url = url.unwrap_or_default();
        found.add_url(&url);
        for part in split_origin(&url).1.split('/') {
            found.add_strays(part);
        }
    }
}

const CREDENTIALS: &str = "the `url` holds credentials; move them to `auth`, as `basic`";

/// The error never quotes `text`.
fn check_url(text: &str) -> Result<Url, &'static str> {
    // The parser would skip further slashes, and take the start of the path for the host.
    let has_host =
        matches!(split_origin(text).0.split_once("://"), Some((_, host)) if !host.is_empty());
    let url = parse_url(text)
        .filter(|_| has_host)
        .ok_or("the `url` is not an HTTP URL; write it as in https://example.com/hook")?;
    if !keeps_secrets(&url) && !is_internal(&url) {
        return Err(
            "the `url` is plain HTTP, which would expose its secrets; use https:// (http:// is for private networks only)",
        );
    } else if !url.username().is_empty() || url.password().is_some() {
        return Err(CREDENTIALS);
    }
    // The host too: a `#` there would cut off the path.
    check_path(&format!("/{text}"))?;
    Ok(url)
}

/// Whether the host is one that only a private network has, such as a cluster's service.
fn is_internal(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    match (host.trim_matches(['[', ']']).parse(), host.rsplit_once('.')) {
        (Ok(IpAddr::V4(address)), _) => address.is_private(),
        (Ok(IpAddr::V6(address)), _) => address.is_unique_local(),
        (Err(_), name) => name.is_none_or(|(_, last)| ["internal", "local", "svc"].contains(&last)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_refused_unless_its_host_and_path_are_what_they_look_like() {
        for (text, is_usable) in [
            ("https://a.test", true),
            ("https://a.test?day={slot}", true),
            ("https://[::1]:8443//hook?next=https://b.test/../c", true),
            ("https://a.test#/hook", false),
            (r"https://a.test\hook", false),
            ("https:///${HOST}/hook", false),
            ("https:/{slot:%Y}.test/?next=https://b.test", false),
        ] {
            let url = Template::parse(text).map(RouteUrl::parse);
            assert_eq!(url.map(|url| url.is_ok()), Some(is_usable), "{text}");
        }
    }
}
