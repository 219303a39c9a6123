//! A scheduler inside a service, whose replicas all work.
//!
//! # Replicas
//!
//! A replica claims only what is due for its own handlers, so a rolling deploy loses nothing. It
//! notices another's changes within a tenth of a [term](Builder::term). With the default of 10 s:
//!
//! | After its last heartbeat | A replica that is dead, frozen or cut off |
//! |---|---|
//! | 7 s | Cancels its runs, if it can |
//! | 8 s | Drops them |
//! | 9 to 10 s | Loses them to another. They are `interrupted`, and its late writes are refused. |
//!
//! An interrupted run has used its attempt, so set a term that outlasts your database's restarts.
//! A run that was cancelled is not done, even if it then returns `Ok`. PostgreSQL and Redis time the
//! term by their own clock, and refuse a replica whose clock is over a minute from it.
//!
//! Trouble goes to `tracing` as warnings and errors, and each run has a span, `run`. An error's text
//! is stored in the history as it is, so keep secrets out of it.
//!
//! # Deploys
//!
//! Schedules are data, so one that the code no longer mentions stays. If no replica has its handler,
//! it turns [overdue](crate::Health::Overdue).
//!
//! | To | Do |
//! |---|---|
//! | Change a timing or a policy | Edit it. The old timing still runs what it owes. |
//! | End a job, or only its [`Handler::schedule`] | Also call [`Scheduler::remove`] after each start. |
//! | Rename a handler | [`Scheduler::set`] each key with the new name, which keeps its history. A handler's own schedule starts afresh, so remove the old. |
//!
//! # SQL functions
//!
//! On PostgreSQL these work from any driver, inside your own transaction. Their arguments are text.
//!
//! | Function | Does |
//! |---|---|
//! | `timewindow.complete_run(ticket)` | Completes a run. If that is over, it raises `TW002`, so nothing commits. |
//! | `timewindow.set_schedule(service, key, handler, schedule, payload)` | As [`Scheduler::set`]. A schedule that does not parse is stored, and is failing. It starts by the database's clock, also in a test. |
//! | `timewindow.remove_schedule(service, key)` | As [`Scheduler::remove`] |
//!
//! An [`exactly_once`](Handler::exactly_once) handler that returns `Ok` without committing has
//! failed. A slot that keeps failing holds back the later ones.
//!
//! # Limits
//!
//! - `concurrency` is for each replica; there is no limit across them.
//! - A handler that blocks its thread cannot be dropped, and on a single-threaded runtime it stops
//!   the heartbeat.
//! - A run under way when its schedule is removed may overlap one of a new schedule with that key.
//! - A timing that is replaced before any replica has taken it up leaves no record of its firings:
//!   the one before it lasts until the last edit. A first timing from [`Scheduler::set`] is never lost.
//! - Redis can forget recent writes when it fails over, and a run may then be repeated. If it loses
//!   them all, or a SQLite file is removed, a replica has a [fault](Scheduler::fault) until it is restarted.
//! - Each run's start, end and history are stored, so it takes more CPU than a plain timer, and on
//!   PostgreSQL makes fewer runs a second than a batched queue.
//! - Replicas poll the store ten times in a term.
//!
//! # How it works
//!
//! A firing travels one way:
//!
//! 1. The `replica` wakes, and its `link` claims what is due for its [`Handler`]s from the [`ScheduleStore`].
//! 2. For each of these `claims`, a pure `turn` asks the [`Plan`](crate::Plan) for one attempt, and
//!    words its start as a write.
//! 3. Once that is durable, the handler is one of the `runs`, with a [`Context`].
//! 4. Its end, its row of history and the release of its claim are one write.
//!
//! [`ScheduleStore`]: timewindow_store::schedules::ScheduleStore

mod builder;
mod claims;
mod context;
mod error;
mod handler;
mod lane;
mod link;
mod operate;
mod replica;
mod runs;
mod scheduler;
mod settings;
mod status;
mod test_clock;
mod turn;

pub use self::builder::Builder;
pub use self::context::{Cancelled, Context};
pub use self::error::{BoxError, Error};
pub use self::handler::Handler;
pub use self::scheduler::Scheduler;
pub use self::status::Status;
pub use self::test_clock::TestClock;
