//! A route as the engine's job: one request, and its quick retries.

mod answer;
mod body;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use timewindow::{Schedule, duration};
use timewindow_cli::Failure;
use timewindow_http::{Client, HeaderName, Request, Url};
use timewindow_output::env;
use timewindow_output::secrets::{self, Secrets};
use timewindow_runner::{End, Ending, Job, Spec, Started};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

pub(crate) use self::answer::{Answer, is_protected};
use self::body::Search;
use crate::config::{Config, Credential, IDEMPOTENCY_KEY, Origin, Route, SLOT, Times};

const SCHEDULE: HeaderName = HeaderName::from_static("x-vercel-cron-schedule");

/// The least waits before the two retries of a refusal that may soon pass.
const RETRY_AFTER: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

const KEPT_BODY_BYTES: usize = 64 << 10;

/// What all calls share.
pub(crate) struct Caller {
    pub(crate) client: Client,
    pub(crate) origin: Option<Origin>,
    /// Not where the state goes into the Actions cache, which pull requests can read.
    keeps_bodies: bool,
}

/// A route whose request has been tried out, so that a missing variable is found before any call is made.
pub(crate) struct Endpoint {
    caller: Arc<Caller>,
    route: Arc<Route>,
    credential: Credential,
}

impl Caller {
    pub(crate) fn new(config: &Config) -> Result<Arc<Self>, Failure> {
        Ok(Arc::new(Self {
            client: Client::new(),
            origin: config.origin()?,
            keeps_bodies: !env::on_github_actions()
                || config.common.state.locate().is_ok_and(|at| at.is_shared()),
        }))
    }

    pub(crate) fn endpoints<'a>(
        self: &Arc<Self>,
        routes: impl IntoIterator<Item = &'a Arc<Route>>,
    ) -> Result<Vec<Arc<Endpoint>>, Failure> {
        let mut found = Secrets::default();
        let endpoint = |route: &Arc<Route>| {
            let mut endpoint = Endpoint {
                caller: Arc::clone(self),
                route: Arc::clone(route),
                credential: Credential::None,
            };
            // One that is switched off needs none of its variables.
            if route.spec.enabled {
                let of_route = |error| Failure::usage(format_args!("`{}`: {error}", route.name()));
                endpoint.credential = route.credential().map_err(of_route)?;
                (route.url(self.origin.as_ref(), &Times::SAMPLE))
                    .and_then(|_| route.message.render(&Times::SAMPLE))
                    .map_err(of_route)?;
                route.list_secrets(&mut found);
            }
            Ok(Arc::new(endpoint))
        };
        let endpoints = routes.into_iter().map(endpoint).collect();
        secrets::register_all(&found);
        endpoints
    }
}

impl Job for Endpoint {
    type Detail = Answer;

    fn spec(&self) -> &Arc<Spec> {
        &self.route.spec
    }

    /// The retries share the route's timeout. None starts late, since running out would use the attempt.
    async fn run(&self, started: &Started) -> (Ending, Answer) {
        let (began, stop) = (Instant::now(), &started.stop);
        let left = || self.route.spec.timeout.saturating_sub(began.elapsed());
        let (mut least_waits, mut requests) = (RETRY_AFTER.into_iter(), 0);
        let mut answer = loop {
            requests += 1;
            let call = stop
                .aborting()
                .run_until_cancelled(self.call(started, left()));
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
                .filter(|&wait| self.route.spec.timeout / 2 < left().saturating_sub(wait))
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
    /// Sends one request, and waits no longer than `timeout` for all of its answer.
    async fn call(&self, started: &Started, timeout: Duration) -> Answer {
        let (route, slot) = (&self.route, started.attempt.slot());
        let key = route.idempotency_key(slot, started.formerly.as_deref());
        let (request, url) = match self.request(started, key, timeout) {
            Ok(made) => made,
            Err(error) => return Answer::none(End::Refused, &error.to_string()),
        };
        let mut search = Search::new(route.expect_body.as_deref().unwrap_or_default());
        let sent = (self.caller.client)
            .send_and_stream(request, |piece| {
                search.feed(piece);
                ControlFlow::Continue(())
            })
            .await;
        let answer = match sent {
            Ok(response) => self.judge(&url, &response, search.is_found()),
            Err(error) => Answer::missing(&error, route.spec.timeout),
        };
        tracing::debug!(%slot, %key, end = ?answer.kind, "called {}", route.name());
        answer
    }

    fn request(
        &self,
        started: &Started,
        key: Uuid,
        timeout: Duration,
    ) -> Result<(Request, Url), Failure> {
        let (route, slot) = (&self.route, started.attempt.slot());
        let schedule = route.schedule_at(slot);
        let times = Times {
            slot,
            previous_slot: &|| started.previous_slot(&route.spec.timetable),
            zone: schedule.map_or(Times::SAMPLE.zone, Schedule::zone),
        };
        let url = route.url(self.caller.origin.as_ref(), &times)?;
        let (mut headers, body) = route.message.render(&times)?;
        let schedule = schedule.map(|schedule| (SCHEDULE, schedule.expression().to_owned()));
        let own = [(SLOT, slot.to_string()), (IDEMPOTENCY_KEY, key.to_string())];
        for (name, text) in own.into_iter().chain(schedule) {
            let value = text.try_into().expect("none has a control character");
            headers.entry(name).or_insert(value);
        }
        self.credential.present(key, &body, &mut headers);
        let request = Request::new(route.message.method(), url.clone(), timeout);
        Ok((
            request
                .headers(headers)
                .body(body)
                .body_limit(KEPT_BODY_BYTES),
            url,
        ))
    }
}
