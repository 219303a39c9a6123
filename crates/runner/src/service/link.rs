//! A replica's exchanges with the store, and the lease that they renew. One is under way at a time.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use timewindow::timestamp;
use timewindow_store::Error;
use timewindow_store::schedules::{Exchange, Fence, Reply, Want, Write};
use tokio::time::{sleep, timeout};

use super::settings::{Now, Settings};

/// The wait before an exchange that only repeats what failed, or found its row locked.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Its times are [steady](Now::steady).
pub(super) struct Link {
    settings: Arc<Settings>,
    /// That of the latest exchange.
    pub(super) fence: Fence,
    pub(super) is_busy: bool,
    /// When the next heartbeat is due.
    pub(super) beat_at: Timestamp,
    /// Until when no other replica takes over. `None` once that is known to have passed.
    pub(super) safe_until: Option<Timestamp>,
    /// An outage ends every lease, so the first replica back gives the others a moment to record
    /// their runs before it claims, and so takes over.
    pub(super) claims_from: Timestamp,
    unanswered: Option<i64>,
    /// How many of those that are unanswered took too long.
    timeouts: u8,
}

/// An exchange that is over.
pub(super) struct Answered {
    writes: Vec<Write>,
    sent: Timestamp,
    reply: Result<Reply, Error>,
}

impl Link {
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let (replica, sequence) = ((high ^ low).cast_signed(), 0);
        Self {
            settings,
            fence: Fence { replica, sequence },
            is_busy: false,
            beat_at: Timestamp::MIN,
            safe_until: None,
            claims_from: Timestamp::MIN,
            unanswered: None,
            timeouts: 0,
        }
    }

    pub(super) fn send(
        &mut self,
        writes: Vec<Write>,
        wants: Vec<Want>,
        is_repeat: bool,
        now: Now,
    ) -> impl Future<Output = Answered> + use<> {
        self.fence.sequence += 1;
        self.is_busy = true;
        let settings = Arc::clone(&self.settings);
        let exchange = Exchange {
            fence: self.fence,
            now: now.wall,
            simulated: settings.is_simulated(),
            lease: settings.term.lease(),
            unanswered: self.unanswered,
            writes,
            forget_before: timestamp::sub(now.wall, settings.history),
            wants,
        };
        let patience = settings.term.patience(self.timeouts);
        async move {
            if is_repeat || exchange.unanswered.is_some() {
                sleep(RETRY_PAUSE).await;
            }
            let reply = timeout(patience, settings.store.exchange(&exchange)).await;
            let reply = reply.unwrap_or(Err(Error::TimedOut(patience)));
            // A store that never waits must not keep the thread from the handlers.
            tokio::task::coop::consume_budget().await;
            let (writes, sent) = (exchange.writes, now.steady);
            Answered {
                writes,
                sent,
                reply,
            }
        }
    }

    /// The writes, and the reply to them. After a failure, that is to ask again.
    pub(super) fn receive(&mut self, answered: Answered, now: Now) -> (Vec<Write>, Reply) {
        let (term, sent) = (self.settings.term, answered.sent);
        self.note(answered.reply.as_ref().err());
        (self.is_busy, self.beat_at) = (false, timestamp::add(sent, term.beat()));
        let mut reply = Reply::default();
        match answered.reply {
            Ok(answer) => {
                (self.unanswered, self.timeouts, reply) = (None, 0, answer);
                self.safe_until = Some(timestamp::add(sent, term.safe()));
            }
            Err(error) => {
                let timed_out = matches!(error, Error::TimedOut(_));
                self.timeouts = self.timeouts.saturating_add(timed_out.into());
                if self.safe_until.is_none() {
                    self.claims_from = timestamp::add(now.steady, term.beat());
                }
                self.unanswered.get_or_insert(self.fence.sequence);
                reply.next = Some(Timestamp::MIN);
            }
        }
        (answered.writes, reply)
    }

    fn note(&self, fault: Option<&Error>) {
        if self.settings.fault.borrow().as_ref() != fault {
            match fault {
                Some(error) => tracing::error!("no run can start or be recorded: {error}"),
                None => tracing::info!("the store answers again"),
            }
            self.settings.fault.send_replace(fault.cloned());
        }
    }
}
