//! A route as the engine's job: one request, its quick retries, and what the answer means.

mod body;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use timewindow::duration;
use timewindow_cli::Failure;
use timewindow_http::{
    Client, Error, HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Url, header,
};
use timewindow_output::{env, secrets, text};
use timewindow_runner::{End, Ending, Job, Spec, Started};
use tokio::time::{Instant, sleep};

use self::body::Search;
use crate::config::{Config, IDEMPOTENCY_KEY, Origin, Route, SLOT};

const SCHEDULE: HeaderName = HeaderName::from_static("x-vercel-cron-schedule");

/// The least waits before the two retries of a refusal that may soon pass.
const RETRY_AFTER: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

const KEPT_BODY_BYTES: usize = 64 << 10;
const SHOWN_CHARACTERS: usize = 200;

/// What all calls share: the client, the secret and the file's headers.
pub(crate) struct Caller {
    pub(crate) client: Client,
    pub(crate) origin: Origin,
    headers: HeaderMap,
    /// Not where the state goes into the Actions cache, which pull requests can read.
    keeps_bodies: bool,
}

/// A route with its variables expanded, so that a missing one is found before any call is made.
pub(crate) struct Endpoint {
    caller: Arc<Caller>,
    route: Arc<Route>,
    url: Url,
    headers: HeaderMap,
}

/// How a request ended. Its text has no secret and nothing for a terminal to obey.
#[derive(Clone, Debug)]
pub(crate) struct Answer {
    kind: End,
    pub(crate) status: Option<StatusCode>,
    /// The start of the body.
    pub(crate) body: String,
    /// What went wrong, and the likely fix. `None` if the work is done.
    pub(crate) error: Option<String>,
    /// If the refusal may soon pass: the least time to wait before asking again.
    retry_after: Option<Duration>,
    /// More of the body, for the history.
    output: Option<String>,
    /// How many requests it took, and how long.
    pub(crate) requests: u64,
    pub(crate) took: Duration,
}

impl Caller {
    pub(crate) fn new(config: &Config) -> Result<Arc<Self>, Failure> {
        let origin = config.origin()?;
        let secret = env::var("CRON_SECRET").ok_or_else(|| {
            Failure::usage("CRON_SECRET is unset or blank; set it to the token that the routes expect, or use --dry-run")
        })?;
        let mut headers = config.headers.expand()?;
        headers.insert(
            header::AUTHORIZATION,
            bearer("CRON_SECRET", &secret).map_err(Failure::usage)?,
        );
        Ok(Arc::new(Self {
            client: Client::new(),
            origin,
            headers,
            keeps_bodies: !env::on_github_actions()
                || config.common.state.locate().is_ok_and(|at| at.is_shared()),
        }))
    }

    pub(crate) fn endpoints<'a>(
        self: &Arc<Self>,
        routes: impl IntoIterator<Item = &'a Arc<Route>>,
    ) -> Result<Vec<Arc<Endpoint>>, Failure> {
        let endpoint = |route: &Arc<Route>| {
            Ok(Arc::new(Endpoint {
                caller: Arc::clone(self),
                route: Arc::clone(route),
                url: route.path.on(&self.origin)?,
                headers: route.headers.expand()?,
            }))
        };
        routes.into_iter().map(endpoint).collect()
    }
}

impl Job for Endpoint {
    type Detail = Answer;

    fn spec(&self) -> &Arc<Spec> {
        &self.route.spec
    }

    /// The retries share the route's timeout.
    async fn run(&self, started: &Started) -> (Ending, Answer) {
        let (began, stop) = (Instant::now(), &started.stop);
        let left = || self.route.spec.timeout.saturating_sub(began.elapsed());
        let (mut least_waits, mut requests) = (RETRY_AFTER.into_iter(), 0);
        let mut answer = loop {
            requests += 1;
            let call = stop
                .aborting()
                .run_until_cancelled(self.call(started.attempt.slot(), left()));
            let answer = call.await.unwrap_or_else(|| {
                Answer::none(
                    End::Interrupted,
                    "stopped by a signal before the answer came",
                )
            });
            let wait = answer
                .retry_after
                .zip(least_waits.next())
                .map(|(asked, least)| asked.max(least));
            let Some((wait, error)) = wait
                .filter(|&wait| wait < left())
                .zip(answer.error.as_ref())
            else {
                break answer;
            };
            tracing::info!(
                "{}: {error}; retrying in {}",
                self.route.name(),
                duration::approximate(wait)
            );
            if stop
                .draining()
                .run_until_cancelled(sleep(wait))
                .await
                .is_none()
            {
                break answer;
            }
        };
        (answer.requests, answer.took) = (requests, began.elapsed());
        let separator = if answer.body.is_empty() { "" } else { ": " };
        let ending = Ending {
            kind: answer.kind,
            reason: (answer.error.as_ref())
                .map(|error| format!("{error}{separator}{}", answer.body)),
            output: answer.output.take(),
        };
        (ending, answer)
    }
}

impl Endpoint {
    /// Sends one request for `slot`, and waits no longer than `timeout` for all of its answer.
    async fn call(&self, slot: Timestamp, timeout: Duration) -> Answer {
        let Self {
            caller,
            route,
            url,
            headers,
        } = self;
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
            .headers(caller.headers.clone())
            .headers(headers.clone())
            .body_limit(KEPT_BODY_BYTES);

        let mut search = Search::new(route.expect_body.as_deref().unwrap_or_default());
        let sent = caller
            .client
            .send_and_drain(request, |piece| search.feed(piece))
            .await;
        let answer = match sent {
            Ok(response) => self.judge(&response, search.is_found()),
            Err(error) => Answer::missing(&error, route.spec.timeout),
        };
        tracing::debug!(%slot, %key, end = ?answer.kind, "called {}", route.name());
        answer
    }
}

/// The `Authorization` header for the token in the variable `name`.
fn bearer(name: &str, token: &str) -> Result<HeaderValue, String> {
    timewindow_http::bearer(token).ok_or_else(|| {
        format!("{name} holds a line break or control character; set it to the token alone")
    })
}

impl Answer {
    fn none(kind: End, error: &str) -> Self {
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

    fn missing(error: &Error, timeout: Duration) -> Self {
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
    fn judge(&self, response: &Response, has_expected: bool) -> Answer {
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
        let (kind, error) = match (status.as_u16(), &self.route.expect_body) {
            (200..=299, Some(expected)) if !has_expected => {
                failed(End::Failed, &format!(", but the body lacks `{expected}`"))
            }
            (200..=299, None) if body::is_html_document(&response.text()) => failed(
                End::Failed,
                ", but with a web page (check the path; if the route does answer with one, set `expect_body`)",
            ),
            (200..=299, _) => (End::Done, None),
            (300..=399, _) => failed(End::Refused, &self.explain_redirect(response)),
            (401 | 403, _) => failed(
                End::Refused,
                " (check CRON_SECRET, and any deployment protection)",
            ),
            (405, _) => failed(
                End::Refused,
                &format!(" (check `method`, which is {})", self.route.method),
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
            retry_after,
            output: (self.caller.keeps_bodies && !response.body.is_empty())
                .then(|| text::masked(&response.body, response.truncated)),
            requests: 1,
            took: Duration::ZERO,
        }
    }

    fn explain_redirect(&self, response: &Response) -> String {
        // Before it is parsed, which could re-encode a secret out of recognition.
        let location = response.header(header::LOCATION).map(secrets::redact);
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
