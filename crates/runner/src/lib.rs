//! Runs scheduled jobs so that every firing is run, still owed, or on record with the reason why not.
//!
//! A firing travels one way:
//!
//! 1. The [`scheduler`] wakes, for one [`tick`](scheduler::tick) or as a [`Watch`](scheduler::Watch).
//! 2. A pure [`Plan`] says what each [`Job`] owes, from its [`Spec`] and its [`Record`].
//! 3. The [`Session`] makes an [`Attempt`] durable, and only then yields the [`Started`] that the job
//!    needs in order to run.
//! 4. Its [`Ending`] goes into the record, and as a [`Run`] into the history, in one write.
//!
//! A [`State`] reads all that without the lease: a [`JobView`] says how a job is.
//!
//! ```
//! use std::sync::Arc;
//! use std::time::Duration;
//! use timewindow_runner::scheduler::{self, Limits};
//! use timewindow_runner::store::{Memory, Scope, Store};
//! use timewindow_runner::{Ending, FORMAT, Job, Opened, Options, Session, Spec, Started, Tick, Timetable};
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
//!
//! The engine knows no config file, terminal or exit code. It installs no signal handler, logger or
//! TLS provider, and starts no process.

mod claims;
mod control;
mod event;
mod job;
mod operate;
mod plan;
mod record;
mod run;
pub mod scheduler;
mod session;
mod state;
mod stop;
mod timetable;
mod view;

pub use claims::{Claims, Share, SharedSlot};
pub use control::{Controls, Pause, Request};
pub use event::Event;
pub use job::{Cap, CatchUp, Job, Spec};
pub use plan::{Hint, Hold, Plan, Row, Source, Tally, Tick};
pub use record::{Attempts, LastError, Loss, Record, Served, Verdict};
pub use run::{Attempt, End, Ending, Outcome, Run, Trigger};
pub use session::{Obstacle, Opened, Options, Session, Started};
pub use state::{FORMAT, Migrate, Migrated, State};
pub use stop::Stop;
pub use timetable::{Count, Timetable};
pub use timewindow_store as store;
pub use view::{Health, JobView};
