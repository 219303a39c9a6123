//! One request to one route, and what its answer means.

mod body;

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use timewindow::duration;
use timewindow_cli::{Failure, env, text};
use timewindow_http::{
    Client, Error, HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Url, header,
};

use self::body::Search;
use crate::config::{Config, IDEMPOTENCY_KEY, Origin, Route, SLOT};
use crate::plan::Effect;

const SCHEDULE: HeaderName = HeaderName::from_static("x-vercel-cron-schedule");

const KEPT_BODY_BYTES: usize = 4 << 10;
const SHOWN_CHARACTERS: usize = 200;

/// What all calls share: the client, the secret and the file's headers.
pub(crate) struct Caller {
    pub(crate) client: Client,
    pub(crate) origin: Origin,
    headers: HeaderMap,
}

/// A route with its variables expanded, so that a missing one is found before any call is made.
pub(crate) struct Endpoint<'a> {
    pub(crate) route: &'a Route,
    url: Url,
    headers: HeaderMap,
}

/// How a request ended. Its text has no secret and nothing for a terminal to obey.
#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub(crate) effect: Effect,
    pub(crate) status: Option<StatusCode>,
    /// The start of the body.
    pub(crate) body: String,
    /// What went wrong, and the likely fix. `None` if the work is done.
    pub(crate) error: Option<String>,
    /// Whether the route's `timeout` ran out, so that the server may still be at work.
    pub(crate) timed_out: bool,
    /// If the refusal may soon pass: the least time to wait before asking again.
    pub(crate) retry_after: Option<Duration>,
}

impl Caller {
    pub(crate) fn new(config: &Config) -> Result<Self, Failure> {
        let origin = config.origin()?;
        let secret = env::var("CRON_SECRET").ok_or_else(|| {
            Failure::usage("CRON_SECRET is unset or blank; set it to the token that the routes expect, or use --dry-run")
        })?;
        let mut headers = config.headers.expand()?;
        headers.insert(
            header::AUTHORIZATION,
            bearer("CRON_SECRET", &secret).map_err(Failure::usage)?,
        );
        Ok(Self {
            client: Client::new(),
            origin,
            headers,
        })
    }

    pub(crate) fn endpoints<'a>(
        &self,
        routes: impl IntoIterator<Item = &'a Route>,
    ) -> Result<Vec<Endpoint<'a>>, Failure> {
        let endpoint = |route: &'a Route| {
            Ok(Endpoint {
                route,
                url: route.path.on(&self.origin)?,
                headers: route.headers.expand()?,
            })
        };
        routes.into_iter().map(endpoint).collect()
    }

    /// Sends one request for `slot`, and waits no longer than `timeout` for all of its answer.
    pub(crate) async fn call(
        &self,
        endpoint: &Endpoint<'_>,
        slot: Timestamp,
        timeout: Duration,
    ) -> Answer {
        let Endpoint {
            route,
            url,
            headers,
        } = endpoint;
        let schedule = route
            .schedule_at(slot)
            .map(|schedule| (SCHEDULE, schedule.expression().to_owned()));
        let key = route.idempotency_key(slot);
        let own = [(SLOT, slot.to_string()), (IDEMPOTENCY_KEY, key.to_string())]
            .into_iter()
            .chain(schedule)
            .map(|(name, text)| (name, text.try_into().expect("none has a control character")));
        let request = Request::new(route.method.clone(), url.clone(), timeout)
            .headers(own.collect())
            .headers(self.headers.clone())
            .headers(headers.clone())
            .body_limit(KEPT_BODY_BYTES);

        let mut search = Search::new(route.expect_body.as_deref().unwrap_or_default());
        let sent = self
            .client
            .send_and_drain(request, |piece| search.feed(piece))
            .await;
        let answer = match sent {
            Ok(response) => endpoint.judge(&response, search.is_found()),
            Err(error) => Answer::missing(&error, route.timeout),
        };
        tracing::debug!(%slot, %key, effect = ?answer.effect, answer.timed_out, "called {}", route.name());
        answer
    }
}

/// The `Authorization` header for the token in the variable `name`.
pub(crate) fn bearer(name: &str, token: &str) -> Result<HeaderValue, String> {
    timewindow_http::bearer(token).ok_or_else(|| {
        format!("{name} holds a line break or control character; set it to the token alone")
    })
}

impl Answer {
    fn missing(error: &Error, timeout: Duration) -> Self {
        let message = match error {
            Error::TimedOut(_) => format!("timed out after {}", duration::format(timeout)),
            _ => text::clean(&error.to_string()).into_owned(),
        };
        Self {
            effect: if error.may_have_been_received() {
                Effect::Unknown
            } else {
                Effect::Refused
            },
            status: None,
            body: String::new(),
            error: Some(message),
            timed_out: matches!(error, Error::TimedOut(_)),
            retry_after: matches!(error, Error::Connect(_)).then_some(Duration::ZERO),
        }
    }
}

impl Endpoint<'_> {
    /// Only what provably did nothing is `Refused`: a handler may answer 400 or 503 after its work.
    fn judge(&self, response: &Response, has_expected: bool) -> Answer {
        let status = response.status;
        let retry_after = response.retry_after(SystemTime::now()).filter(|_| {
            matches!(
                status,
                StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
            )
        });
        let failed = |effect, why: &str| {
            (
                effect,
                Some(text::clean(&format!("{status}{why}")).into_owned()),
            )
        };
        let (effect, error) = match (status.as_u16(), &self.route.expect_body) {
            (200..=299, Some(expected)) if !has_expected => failed(
                Effect::Unknown,
                &format!(", but the body lacks `{expected}`"),
            ),
            (200..=299, None) if body::is_html_document(&response.text()) => failed(
                Effect::Unknown,
                ", but with a web page (check the path; if the route does answer with one, set `expect_body`)",
            ),
            (200..=299, _) => (Effect::Done, None),
            (300..=399, _) => failed(Effect::Refused, &self.explain_redirect(response)),
            (401 | 403, _) => failed(
                Effect::Refused,
                " (check CRON_SECRET, and any deployment protection)",
            ),
            (405, _) => failed(
                Effect::Refused,
                &format!(" (check `method`, which is {})", self.route.method),
            ),
            (404, _) => failed(Effect::Refused, ""),
            _ if retry_after.is_some() => failed(Effect::Refused, ""),
            _ => failed(Effect::Unknown, ""),
        };
        Answer {
            effect,
            status: Some(status),
            body: text::excerpt(&response.body, response.truncated, SHOWN_CHARACTERS),
            error,
            timed_out: false,
            retry_after,
        }
    }

    fn explain_redirect(&self, response: &Response) -> String {
        // Before it is parsed, which could re-encode a secret out of recognition.
        let location = response
            .header(header::LOCATION)
            .map(timewindow_cli::secrets::redact);
        let Some(target) = location.and_then(|location| self.url.join(&location).ok()) else {
            return "; redirects are not followed".to_owned();
        };
        let (origin, path, asked) = (
            target.origin().ascii_serialization(),
            target.path(),
            self.url.path(),
        );
        let fix = if target.origin() != self.url.origin() && path == asked {
            format!("set the base URL to {origin}")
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
