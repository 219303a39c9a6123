//! The `url` key: a route that is somewhere else than on the base URL.

use timewindow_cli::Failure;
use timewindow_config::Template;
use timewindow_http::{Url, keeps_secrets};
use timewindow_output::secrets::Secrets;

use super::path::check_path;
use super::pattern::{ANY_TIME, Pattern, Syntax, Times, split_origin};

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

    /// `None` while a variable in it is unset.
    pub(super) fn origin(&self) -> Option<String> {
        let text = Template::parse(&self.written_origin)?.expand_url().ok()?;
        Some(Url::parse(&text).ok()?.origin().ascii_serialization())
    }

    /// Its path and query, as the mirror compares them.
    pub(super) fn path(&self) -> String {
        split_origin(&self.pattern.sketch()).1.to_owned()
    }

    pub(super) fn render(&self, times: &Times) -> Result<Url, Failure> {
        check_url(&self.pattern.render(Syntax::Url, times)?).map_err(Failure::usage)
    }

    /// The path of a webhook is often all that it takes to get in.
    pub(super) fn list_secrets(&self, found: &mut Secrets) {
        let is_in_path = |name: &&str| !self.written_origin.contains(&format!("${{{name}}}"));
        Syntax::Url.list_secrets(self.pattern.variables().filter(is_in_path), found);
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
    let url = (Url::parse(text).ok())
        .filter(|url| ["http", "https"].contains(&url.scheme()) && text.contains("://"))
        .ok_or("the `url` is not an HTTP URL; write it as in https://example.com/hook")?;
    if !keeps_secrets(&url) {
        return Err(
            "the `url` is plain HTTP, which would expose its secrets; use https:// (http:// is for loopback only)",
        );
    } else if !url.username().is_empty() || url.password().is_some() {
        return Err(CREDENTIALS);
    }
    check_path(&format!(
        "/{}",
        split_origin(text).1.trim_start_matches('/')
    ))?;
    Ok(url)
}
