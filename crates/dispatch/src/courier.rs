//! Carrying out a route's plan: record the attempt, make the call, record the result.

use std::cell::RefCell;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::{Budget, duration};
use timewindow_cli::config::OnStateError;
use timewindow_store::{Error, Lease};
use tokio::time::{Instant, sleep};

use crate::call::{Answer, Caller, Endpoint};
use crate::config::{Config, Route};
use crate::outcome::{Outcome, Status};
use crate::plan::{Call, Effect, Fate, Plan, Tally};
use crate::stop::Stop;

/// The least waits before the two retries of a refusal that may soon pass.
const BACKOFF: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

/// Makes calls, as long as the lease, the budget and the signals allow.
pub(crate) struct Courier<'a> {
    pub(crate) caller: &'a Caller,
    /// `None` when nothing is recorded.
    pub(crate) lease: Option<&'a Lease>,
    pub(crate) on_state_error: OnStateError,
    pub(crate) budget: Option<Budget>,
    pub(crate) stop: &'a Stop,
    /// Once a write has failed, later calls do not each wait to find that out.
    pub(crate) store_error: RefCell<Option<Error>>,
}

impl<'a> Courier<'a> {
    pub(crate) fn new(
        config: &Config,
        caller: &'a Caller,
        lease: Option<&'a Lease>,
        stop: &'a Stop,
    ) -> Self {
        Self {
            caller,
            lease,
            on_state_error: config.common.on_state_error,
            budget: config.budget,
            stop,
            store_error: RefCell::default(),
        }
    }

    /// Stores a new plan's record. From then on, what it owes outlives this process.
    pub(crate) fn begin<'r>(&self, route: &'r Route, plan: &mut Plan) -> Outcome<'r> {
        let outcome = Outcome::planned(route, plan);
        if let Some(error) = &outcome.error {
            plan.record
                .failed(Timestamp::now(), format!("given up: {error}"));
        }
        if plan.has_moved() {
            self.store(route, plan);
        }
        outcome
    }

    /// Makes the plan's calls in order, until none is left or one stays owed.
    pub(crate) async fn deliver(
        &self,
        endpoint: &Endpoint<'_>,
        plan: &mut Plan<'_>,
        outcome: &mut Outcome<'_>,
    ) {
        let began = Instant::now();
        while let Some(call) = plan.next_call() {
            if self.make(endpoint, plan, call, outcome).await == Fate::Owed {
                break;
            }
        }
        if outcome.status == Status::Due {
            outcome.status = Status::Ok;
        }
        outcome.tally = Tally {
            owed: plan.left_to_later_ticks(),
            ..plan.tally
        };
        outcome.last_success = plan.record.last_success;
        outcome.duration_ms = u64::try_from(began.elapsed().as_millis())
            .ok()
            .filter(|_| outcome.calls != 0);
    }

    /// One call and its retries, which share the route's timeout.
    async fn make(
        &self,
        endpoint: &Endpoint<'_>,
        plan: &mut Plan<'_>,
        call: Call,
        outcome: &mut Outcome<'_>,
    ) -> Fate {
        let route = endpoint.route;
        let mut backoff = BACKOFF.into_iter();
        let mut left = route.timeout;
        let mut refusal: Option<String> = None;
        loop {
            if let Err(obstacle) = self.admit(route, plan, call, left).await {
                match refusal {
                    Some(error) => outcome.fall_short(Status::Failed, error),
                    None => outcome.fall_short(Status::Deferred, obstacle),
                }
                return Fate::Owed;
            }
            let sent = Instant::now();
            outcome.calls += 1;
            let answer = self.caller.call(endpoint, call.slot, left);
            let Some(answer) = self.stop.calling.run_until_cancelled(answer).await else {
                // The attempt stays charged, exactly as if the process had been killed.
                outcome.fall_short(Status::Failed, "stopped by a signal before the answer came");
                return Fate::Owed;
            };
            let fate = self.settle(route, plan, call, &answer);
            outcome.http_status = answer.status.map(|status| status.as_u16());
            outcome.body = Some(answer.body).filter(|body| !body.is_empty());
            let Some(error) = answer.error else {
                return fate;
            };

            let wait = answer
                .retry_after
                .zip(backoff.next())
                .map(|(asked, least)| asked.max(least));
            left = left.saturating_sub(sent.elapsed());
            let Some(wait) = wait.filter(|&wait| wait < left) else {
                outcome.fall_short(Status::Failed, error);
                return fate;
            };
            tracing::info!(
                "{}: {error}; retrying in {}",
                route.name(),
                duration::approximate(wait)
            );
            refusal = Some(error);
            self.stop.waiting.run_until_cancelled(sleep(wait)).await;
            left -= wait;
        }
    }

    /// Charges the call and makes that durable, or says why it must not start.
    async fn admit(
        &self,
        route: &Route,
        plan: &mut Plan<'_>,
        call: Call,
        timeout: Duration,
    ) -> Result<(), String> {
        self.may_start(timeout)?;
        let last_call = plan.record.last_call.replace(Timestamp::now());
        plan.charge(call);
        self.store(route, plan);
        // Lets the other routes that are ready queue their records, to share the one write.
        tokio::task::yield_now().await;
        if let Some(lease) = self.lease
            && self.store_error.borrow().is_none()
            && let Err(error) = lease.flush().await
        {
            self.store_error.replace(Some(error));
        }
        // The write took time, and may have found the lease gone.
        self.may_start(timeout).inspect_err(|_| {
            plan.settle(call, Effect::Refused);
            plan.record.last_call = last_call;
            self.store(route, plan);
        })
    }

    fn may_start(&self, timeout: Duration) -> Result<(), String> {
        let elapsed = timewindow_cli::started().elapsed();
        if let Some(signal) = self.stop.signal() {
            Err(format!("stopped by signal {signal}"))
        } else if self.lease.is_some_and(|lease| !lease.is_held()) {
            Err("the lease was lost".to_owned())
        } else if let (Some(error), OnStateError::Fail) =
            (&*self.store_error.borrow(), self.on_state_error)
        {
            Err(error.to_string())
        } else if let Some(budget) = self
            .budget
            .filter(|budget| !budget.admits(elapsed, timeout))
        {
            let [timeout, left] = [timeout, budget.remaining(elapsed)].map(duration::approximate);
            Err(format!(
                "its timeout of {timeout} does not fit the {left} left of the budget"
            ))
        } else {
            Ok(())
        }
    }

    fn settle(&self, route: &Route, plan: &mut Plan, call: Call, answer: &Answer) -> Fate {
        let (fate, now) = (plan.settle(call, answer.effect), Timestamp::now());
        if let Some(error) = &answer.error {
            let given_up = if fate == Fate::GivenUp {
                "given up: "
            } else {
                ""
            };
            let separator = if answer.body.is_empty() { "" } else { ": " };
            plan.record
                .failed(now, format!("{given_up}{error}{separator}{}", answer.body));
        } else {
            plan.record.last_success = Some(now);
        }
        self.store(route, plan);
        fate
    }

    fn store(&self, route: &Route, plan: &Plan) {
        if let Some(lease) = self.lease {
            lease.put(route.name(), &plan.record);
        }
    }
}
