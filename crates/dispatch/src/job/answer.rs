//! What an answer, or the lack of one, means.

use std::time::{Duration, SystemTime};

use timewindow::duration;
use timewindow_http::{Error, Response, StatusCode, Url, header};
use timewindow_output::{secrets, text};
use timewindow_runner::End;

use super::{Endpoint, body};

const SHOWN_CHARACTERS: usize = 200;

/// Where the hosts' logins are, and how their pages and cookies name them.
const LOGINS: [&str; 5] = [
    "vercel.com/sso-api",
    "_vercel_sso_nonce",
    "_vercel_password",
    "Protected deployment",
    ".cloudflareaccess.com",
];

/// How a request ended. Its text has no secret and nothing for a terminal to obey.
#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub(super) kind: End,
    pub(crate) status: Option<StatusCode>,
    /// The start of the body.
    pub(crate) body: String,
    /// What went wrong, and the likely fix. `None` if the work is done.
    pub(crate) error: Option<String>,
    /// If the refusal may soon pass: the least time to wait before asking again.
    pub(super) retry_after: Option<Duration>,
    /// More of the body, for the history.
    pub(super) output: Option<String>,
    /// How many requests it took, and how long.
    pub(crate) requests: u64,
    pub(crate) took: Duration,
}

impl Answer {
    pub(super) fn none(kind: End, error: &str) -> Self {
        Self {
            kind,
            status: None,
            body: String::new(),
            error: Some(text::clean(error).into_owned()),
            retry_after: None,
            output: None,
            requests: 1,
            took: Duration::ZERO,
        }
    }

    pub(super) fn missing(error: &Error, timeout: Duration) -> Self {
        let (kind, why) = match error {
            _ if !error.may_have_been_received() => (End::Refused, error.to_string()),
            Error::TimedOut(_) => (
                End::Abandoned,
                format!("timed out after {}", duration::format(timeout)),
            ),
            _ => (End::Failed, error.to_string()),
        };
        Self {
            retry_after: matches!(error, Error::Connect(_)).then_some(Duration::ZERO),
            ..Self::none(kind, &why)
        }
    }
}

impl Endpoint {
    /// Only what provably did nothing is `Refused`: a handler may answer 400 or 503 after its work.
    pub(super) fn judge(&self, url: &Url, response: &Response, has_expected: bool) -> Answer {
        let status = response.status;
        let retry_after = response.retry_after(SystemTime::now()).filter(|_| {
            matches!(
                status,
                StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
            )
        });
        let failed = |kind, why: &str| {
            (
                kind,
                Some(text::clean(&format!("{status}{why}")).into_owned()),
            )
        };
        let is_expected = match &self.route.expect_status {
            // A status is listed as the app's word, which the host in front of it cannot give.
            Some(_) if !status.is_success() && response.header("x-vercel-error").is_some() => false,
            Some(_) if is_protected(response) => false,
            Some(listed) => listed.iter().any(|expected| expected.matches(status)),
            None => status.is_success(),
        };
        let (kind, error) = match (status.as_u16(), &self.route.expect_body) {
            (_, Some(expected)) if is_expected && !has_expected => {
                failed(End::Failed, &format!(", but the body lacks `{expected}`"))
            }
            (200..=299, None) if is_expected && body::is_html_document(&response.text()) => failed(
                End::Failed,
                ", but with a web page (check the path; if the route does answer with one, set `expect_body`)",
            ),
            _ if is_expected => (End::Done, None),
            (200..=299, _) => failed(End::Failed, ", which `expect_status` does not list"),
            (300..=399, _) => failed(End::Refused, &self.explain_redirect(url, response)),
            (401 | 403, _) if !self.route.sends_cron_secret() => failed(
                End::Refused,
                &format!(" (check `auth`, which is {})", self.route.auth_name()),
            ),
            (401 | 403, _) => failed(
                End::Refused,
                " (check CRON_SECRET, and any deployment protection)",
            ),
            (405, _) => failed(
                End::Refused,
                &format!(
                    " (check `method`, which is {})",
                    self.route.message.method()
                ),
            ),
            (404, _) => failed(End::Refused, ""),
            _ if retry_after.is_some() => failed(End::Refused, ""),
            _ => failed(End::Failed, ""),
        };
        Answer {
            kind,
            status: Some(status),
            body: text::excerpt(&response.body, response.truncated, SHOWN_CHARACTERS),
            error,
            retry_after: retry_after.filter(|_| kind == End::Refused),
            output: (self.caller.keeps_bodies && !response.body.is_empty())
                .then(|| text::masked(&response.body, response.truncated)),
            requests: 1,
            took: Duration::ZERO,
        }
    }

    fn explain_redirect(&self, url: &Url, response: &Response) -> String {
        // Before it is parsed, which could re-encode a secret out of recognition.
        let location = response.header(header::LOCATION).map(secrets::redact);
        let Some(target) = location.and_then(|location| url.join(&location).ok()) else {
            return "; redirects are not followed".to_owned();
        };
        let (origin, path, asked) = (
            target.origin().ascii_serialization(),
            target.path(),
            url.path(),
        );
        let fix = if target.origin() != url.origin() && path == asked {
            match self.route.own_url() {
                Some(_) => format!("move the `url` to {origin}"),
                None => format!("set the base URL to {origin}"),
            }
        } else if path.strip_suffix('/') == Some(asked) {
            format!("add the trailing slash: {path}")
        } else if asked.strip_suffix('/') == Some(path) {
            format!("remove the trailing slash: {path}")
        } else {
            "list the final path, or let the route past the login or middleware in front of it"
                .to_owned()
        };
        let shown = |text: String| text::excerpt(text.as_bytes(), false, SHOWN_CHARACTERS);
        format!(
            " to {}; redirects are not followed, so {}",
            shown(origin + path),
            shown(fix)
        )
    }
}

/// Whether the host, and not the app, turned the request away.
pub(crate) fn is_protected(response: &Response) -> bool {
    let headers = &response.headers;
    let values = [header::LOCATION, header::SET_COOKIE]
        .into_iter()
        .flat_map(|name| headers.get_all(name));
    let texts = values.map(|value| String::from_utf8_lossy(value.as_bytes()));
    let names_login = |text: &str| LOGINS.iter().any(|login| text.contains(login));
    let is_challenge = |name| headers.contains_key(name);
    !response.status.is_success()
        && (["x-vercel-mitigated", "cf-mitigated"]
            .into_iter()
            .any(is_challenge)
            || response.header("x-vercel-error") == Some("UNAUTHORIZED")
            || texts
                .chain([response.text()])
                .any(|text| names_login(&text)))
}
