//! A scheduler inside a service, whose replicas all work.
//!
//! A firing travels one way:
//!
//! 1. The `replica` claims what is due for its [`Handler`]s from the [`ScheduleStore`].
//! 2. A pure `turn` asks the [`Plan`](crate::Plan) for one attempt, and words its start as a write.
//! 3. Once that is durable, the handler is one of the `runs`, with a [`Context`].
//! 4. Its end, its row of history and the release of its claim are one write.
//!
//! [`ScheduleStore`]: timewindow_store::schedules::ScheduleStore

mod builder;
mod context;
mod error;
mod handler;
mod lane;
mod operate;
mod replica;
mod runs;
mod scheduler;
mod settings;
mod test_clock;
mod turn;

pub use self::builder::Builder;
pub use self::context::{Cancelled, Context};
pub use self::error::{BoxError, Error};
pub use self::handler::Handler;
pub use self::operate::Status;
pub use self::scheduler::Scheduler;
pub use self::test_clock::TestClock;
