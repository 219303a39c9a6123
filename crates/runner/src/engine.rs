//! The parts under the [`Scheduler`](crate::Scheduler), for a command that ticks under one lease.
//! A service needs none of them.
//!
//! A firing travels one way:
//!
//! 1. The [`scheduler`](crate::scheduler) wakes, for one [`tick`](crate::scheduler::tick) or as a [`Watch`](crate::scheduler::Watch).
//! 2. A pure [`Plan`] says what each [`Job`] owes, from its [`Spec`] and its [`Record`].
//! 3. The [`Session`] makes an [`Attempt`] durable, and only then yields the [`Started`] that the job
//!    needs in order to run.
//! 4. Its [`Ending`] goes into the record, and as a [`Run`](crate::Run) into the history, in one write.
//!
//! A [`State`] reads all that without the lease: a [`JobView`](crate::JobView) says how a job is.
//!
//! ```
//! use std::sync::Arc;
//! use std::time::Duration;
//! use timewindow_runner::scheduler::{self, Limits};
//! use timewindow_runner::store::{Memory, Scope, Store};
//! use timewindow_runner::engine::{Ending, FORMAT, Job, Opened, Options, Session, Spec, Started, Tick, Timetable};
//!
//! struct Sweep(Arc<Spec>);
//!
//! impl Job for Sweep {
//!     type Detail = ();
//!     fn spec(&self) -> &Arc<Spec> {
//!         &self.0
//!     }
//!     async fn run(&self, started: &Started) -> (Ending, ()) {
//!         println!("sweeping up to {}", started.attempt.slot());
//!         (Ending::done(), ())
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (minute, options) = (Duration::from_mins(1), Options::default());
//! let timetable = Timetable::new(vec!["* * * * *".parse()?], Vec::new());
//! let job = Arc::new(Sweep(Arc::new(Spec::new("sweep", timetable, minute))));
//! let store = Store::with(Memory::default().backend(Scope::new("app", "jobs", FORMAT)), minute);
//!
//! if let Opened::Ours(session) = Session::open(&store, &options, &|_, _| Ok(None)).await? {
//!     let plans = session.plan(&[job.spec()], &Tick::at(options.clock.now(), minute)).await?;
//!     let limits = Limits { concurrency: 1, budget: None };
//!     scheduler::tick(&session, &[job], plans, limits, |_, turn| assert!(turn.is_green())).await;
//!     assert!(session.close().await.is_empty());
//! }
//! # Ok(()) }
//! ```

pub use crate::claims::{Claims, Share, SharedSlot};
pub use crate::control::{Controls, Request};
pub use crate::job::{Cap, Job, Spec};
pub use crate::plan::{Hint, Hold, Plan, Row, Source, Stay, Tally, Tick};
pub use crate::recent::Recent;
pub use crate::record::{Attempts, Loss, Record, Served, Verdict};
pub use crate::run::{Attempt, End, Ending};
pub use crate::session::{Obstacle, Opened, Options, Session, Started};
pub use crate::state::{FORMAT, Migrate, Migrated, State};
pub use crate::stop::Stop;
pub use crate::timetable::{Count, Timetable};
