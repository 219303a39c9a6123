//! What a store of schedules must do.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::watch;

use super::document::Document;
use crate::Error;

/// Where one service keeps its schedules. Each step is atomic, and durable once it returns. The
/// caller bounds it in time, so it may be dropped at any point.
#[async_trait]
pub trait ScheduleStore: Send + Sync + 'static {
    /// Adds or changes schedules, whose keys all differ.
    ///
    /// One that is stored with the same handler, schedule and payload is left alone. Any other
    /// that is stored gets a new version and is due at once, and keeps its `since` unless its
    /// schedule has changed.
    async fn put(&self, schedules: Vec<Put>) -> Result<(), Error>;

    /// Removes a schedule and its history. False if there was none.
    async fn remove(&self, key: &str) -> Result<bool, Error>;

    /// The first `limit` schedules whose keys are not before `from`, in the order of their bytes.
    async fn list(&self, from: &str, limit: usize) -> Result<Vec<Stored>, Error>;

    /// Sets a schedule's controls, gives it a new version and makes it due at once. False, with
    /// nothing changed, unless it has `version`.
    async fn control(&self, key: &str, version: i64, controls: Document) -> Result<bool, Error>;

    /// A schedule's latest `limit` rows of history, highest id first.
    async fn history(&self, key: &str, limit: usize) -> Result<Vec<Document>, Error>;

    /// Does all that a replica asks, in the order of [`Exchange`]'s fields.
    ///
    /// # Errors
    /// Also, with nothing changed, if a later exchange of that replica has been made.
    async fn exchange(&self, exchange: &Exchange) -> Result<Reply, Error>;

    /// Signals each change that a replica may not know of. Without it, replicas poll.
    fn changes(&self) -> Option<watch::Receiver<()>> {
        None
    }

    /// What a handler needs in order to complete its run in a transaction of its own, if the store
    /// allows that.
    fn ticket(&self, _key: &str, _fence: Fence) -> Option<String> {
        None
    }
}

/// What is to be run, and when.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    /// Its identity.
    pub key: Arc<str>,
    /// The name of the function that runs it.
    pub handler: Arc<str>,
    /// A [`timewindow::Schedule`], as text.
    pub schedule: Arc<str>,
    /// The handler's argument, as JSON.
    pub payload: Arc<str>,
    /// When it got this `schedule`.
    pub since: Timestamp,
}

/// A schedule to store.
#[derive(Clone, Debug)]
pub struct Put {
    /// The schedule.
    pub definition: Definition,
    /// When it is first due, if it is new. `None` is never.
    pub wake: Option<Timestamp>,
    /// Its first [record](Stored::record), if it is new.
    pub record: Document,
}

/// A schedule as it is stored.
#[derive(Clone, Debug)]
pub struct Stored {
    /// What was put.
    pub definition: Arc<Definition>,
    /// Rises when the definition or the controls change.
    pub version: i64,
    /// What operators have asked of it.
    pub controls: Option<Document>,
    /// What its holders have written.
    pub record: Option<Document>,
    /// Whether a handler has committed its [ticket](ScheduleStore::ticket) since that write.
    pub completed: bool,
}

/// One claim on a schedule. Writes that bear another are refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fence {
    /// Who made it: a random number, new for each start.
    pub replica: i64,
    /// In which of its exchanges. It rises from 1.
    pub sequence: i64,
}

/// All that a replica has to say at one moment. It makes one exchange at a time, so its starts,
/// ends and claims share a commit.
#[derive(Clone, Debug)]
pub struct Exchange {
    /// Names this exchange, and the claims that it makes.
    pub fence: Fence,
    /// The replica's time, by which schedules are due. If that is a [step](Self::SKEW) back from
    /// the last exchange's, a store makes every schedule due. One on a server also refuses a time
    /// that is so far from its own.
    pub now: Timestamp,
    /// Whether `now` is a test's. If not, a store on a server times leases by its own clock.
    pub simulated: bool,
    /// The replica counts as alive for this long.
    pub lease: Duration,
    /// The answers to its exchanges from this one on were lost, so their claims are given back.
    pub unanswered: Option<i64>,
    /// At most one for each claim.
    pub writes: Vec<Write>,
    /// A schedule's history from before this may go, oldest first, as it gets new rows.
    pub forget_before: Timestamp,
    /// What to claim: schedules that are due, and that no live replica holds, longest due first.
    /// An exchange that wants nothing ends no other replica's claims.
    pub wants: Vec<Want>,
}

impl Exchange {
    /// Two readings of the time that are further apart than this cannot both be right.
    pub const SKEW: Duration = Duration::from_mins(1);
}

/// How many more schedules of one handler a replica can take.
#[derive(Clone, Debug)]
pub struct Want {
    /// The handler.
    pub handler: Arc<str>,
    /// At least 1.
    pub room: usize,
}

/// A holder's write to one schedule.
#[derive(Clone, Debug)]
pub struct Write {
    /// The schedule.
    pub key: Arc<str>,
    /// The [`Fence::sequence`] of its claim.
    pub claim: i64,
    /// Its version when it was claimed.
    pub version: i64,
    /// What [`Stored::completed`] must be, if it matters.
    pub completed: Option<bool>,
    /// The new record, which also clears `completed`. `None` leaves both.
    pub record: Option<Document>,
    /// Rows to add to its history, by rising id. A repeat of one is not added again.
    pub history: Vec<Past>,
    /// What becomes of the claim.
    pub then: Then,
}

/// A row of history.
#[derive(Clone, Debug)]
pub struct Past {
    /// Rises within its schedule.
    pub id: u64,
    /// The time that its age goes by.
    pub at: Timestamp,
    /// Whether it tells of trouble.
    pub failed: bool,
    /// The rest.
    pub run: Document,
}

/// What a write does to its claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    /// It stands.
    Hold,
    /// It is given back, and the schedule is next due at this time, or with `None` never. If its
    /// version has changed, it stays due.
    Release(Option<Timestamp>),
}

/// The answer to an [`Exchange`].
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// One for each write, in order.
    pub verdicts: Vec<Verdict>,
    /// The schedules that are now the replica's.
    pub claimed: Vec<Stored>,
    /// When to ask again: no later than the next waking after `now` of a wanted handler's
    /// schedule. For a store that signals [changes](ScheduleStore::changes), also no later than
    /// the end of another holder's lease.
    pub next: Option<Timestamp>,
}

/// What came of a [`Write`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It was made.
    Written,
    /// It was made, and the schedule's version has changed since the claim.
    Outdated,
    /// It was refused: the claim has ended, or the schedule is gone.
    Fenced,
    /// It was not made, because [`Write::completed`] is wrong.
    Contradicted,
    /// It was not made, because someone's transaction has the row. Try again.
    Busy,
}

impl Verdict {
    /// Whether the write was made.
    pub fn is_written(self) -> bool {
        matches!(self, Self::Written | Self::Outdated)
    }
}

#[cfg(any(feature = "memory", feature = "sqlite"))]
pub(super) fn overtaken() -> Error {
    Error::failed("a later exchange has overtaken this one")
}
