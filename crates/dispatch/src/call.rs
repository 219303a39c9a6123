//! One request to one route, and what its answer means.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use timewindow::duration;
use timewindow_cli::{Failure, env, text};
use timewindow_http::{
    Client, Error, HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Url,
    header,
};
use uuid::Uuid;

use crate::config::{Config, Origin, Route};
use crate::plan::Effect;

/// The headers that a config may not set.
pub(crate) const OWN_HEADERS: [HeaderName; 5] = [
    header::AUTHORIZATION,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    SLOT,
    IDEMPOTENCY_KEY,
];

const SLOT: HeaderName = HeaderName::from_static("x-cron-slot");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

const BODY_BYTES: usize = 4 << 10;
const SEARCHED_BODY_BYTES: usize = 1 << 20;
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
        let mut request = Request::new(route.method.clone(), url.clone(), timeout)
            .headers(self.headers.clone())
            .headers(headers.clone())
            .body_limit(if route.expect_body.is_some() {
                SEARCHED_BODY_BYTES
            } else {
                BODY_BYTES
            });
        let key = Uuid::new_v5(
            &Uuid::NAMESPACE_URL,
            format!("{} {slot}", route.name()).as_bytes(),
        );
        for (name, value) in [(SLOT, slot.to_string()), (IDEMPOTENCY_KEY, key.to_string())] {
            request = request.header(
                name,
                value.try_into().expect("times and UUIDs are visible ASCII"),
            );
        }
        if ![Method::GET, Method::HEAD].contains(&route.method) {
            // Some front ends answer 411 without it.
            request = request.header(header::CONTENT_LENGTH, 0.into());
        }
        match self.client.send(request).await {
            Ok(response) => endpoint.judge(&response),
            Err(error) => Answer::missing(&error, route.timeout),
        }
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
            retry_after: matches!(error, Error::Connect(_)).then_some(Duration::ZERO),
        }
    }
}

impl Endpoint<'_> {
    fn judge(&self, response: &Response) -> Answer {
        let status = response.status;
        let failed = |effect, why: &str| {
            (
                effect,
                Some(text::clean(&format!("{status}{why}")).into_owned()),
            )
        };
        let (effect, error) = match (status.as_u16(), &self.route.expect_body) {
            (200..300, Some(expected)) if !response.text().contains(expected) => {
                let part = if response.truncated {
                    "first MiB of the body"
                } else {
                    "body"
                };
                failed(
                    Effect::Unknown,
                    &format!(", but the {part} lacks `{expected}`"),
                )
            }
            (200..300, _) => (Effect::Done, None),
            (300..400, _) => failed(Effect::Refused, &self.explain_redirect(response)),
            (401 | 403, _) => failed(
                Effect::Refused,
                " (check CRON_SECRET, and any deployment protection)",
            ),
            (405, _) => failed(
                Effect::Refused,
                &format!(" (check `method`, which is {})", self.route.method),
            ),
            (400..500 | 503, _) => failed(Effect::Refused, ""),
            _ => failed(Effect::Unknown, ""),
        };
        let passing = matches!(
            status,
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE
        );
        Answer {
            effect,
            status: Some(status),
            body: text::excerpt(&response.body, response.truncated, SHOWN_CHARACTERS),
            error,
            retry_after: passing
                .then(|| response.retry_after(SystemTime::now()).unwrap_or_default()),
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
