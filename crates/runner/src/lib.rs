//! A durable scheduler for Rust services: every firing is run, still owed, or on record with the
//! reason why not.
//!
//! # A first job
//!
//! A job is an async function, made into a [`Handler`]. A [`Scheduler`] runs it, and keeps its books
//! in a store. Each store is a Cargo feature: `memory`, `sqlite`, `redis` or `postgres`.
//!
//! ```no_run
//! use std::time::Duration;
//! use timewindow_runner::{BoxError, Context, Handler, MemoryStore, Scheduler};
//!
//! async fn sweep(run: Context) -> Result<(), BoxError> {
//!     println!("sweeping {}", run.window());
//!     Ok(())
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), BoxError> {
//!     let sweep = Handler::new("sweep", sweep).schedule("*/5 * * * *".parse()?);
//!     let scheduler = Scheduler::builder(MemoryStore::new()).handler(sweep).start().await?;
//!     tokio::signal::ctrl_c().await?;
//!     Ok(scheduler.shutdown(Duration::from_secs(20)).await?)
//! }
//! ```
//!
//! # A schedule for each tenant, and a test
//!
//! Many schedules can name one handler, each with a key and a payload of its own. They can be
//! [set](Scheduler::set), [paused](Scheduler::pause) and [backfilled](Scheduler::backfill) at any
//! time. Under a [`TestClock`], days pass at once.
//!
//! ```
//! use std::time::Duration;
//! use timewindow_runner::{BoxError, Context, Handler, MemoryStore, Outcome, Schedule, Scheduler, TestClock, Zone};
//!
//! async fn remind(run: Context<u64>) -> Result<(), BoxError> {
//!     println!("reminding tenant {} as {}", run.payload, run.idempotency_key());
//!     if run.attempt() == 1 { Err("the mail server is down".into()) } else { Ok(()) }
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), BoxError> {
//! let clock = TestClock::new("2027-03-01T00:00Z".parse()?);
//! let scheduler = Scheduler::builder(MemoryStore::new())
//!     .handler(Handler::new("remind", remind).attempts(3))
//!     .clock(&clock)
//!     .start()
//!     .await?;
//! let nightly = Schedule::parse("0 2 * * *", &Zone::named("Asia/Tokyo")?)?;
//! scheduler.set("tenant-7", "remind", &nightly, &7).await?;
//!
//! clock.advance(Duration::from_hours(24)).await;
//! let runs = scheduler.history("tenant-7", 10).await?;
//! assert_eq!((runs[0].outcome, runs[1].outcome), (Outcome::Ok, Outcome::Failed));
//! # Ok(()) }
//! ```
//!
//! # Replicas, and exactly once
//!
//! Give each process a `PostgresStore` with the same service name, and they share the work. It
//! creates its own tables. If one dies, another takes over its runs within a
//! [term](service::Builder::term).
//!
//! Nobody knows what such a run had done, unless its work is in that database too. Then mark the
//! handler [`exactly_once`](Handler::exactly_once), and end its transaction with one SQL call. The
//! work and the slot commit together; and if the run has been taken over, the call fails, and
//! neither does.
//!
//! ```no_run
//! use timewindow_runner::{BoxError, Context, Handler, PostgresStore, Scheduler};
//!
//! const URL: &str = "postgres://app@localhost/shop";
//!
//! async fn invoice(run: Context<i64>) -> Result<(), BoxError> {
//!     // Any driver will do, and a real service would use its pool.
//!     let (mut client, connection) = tokio_postgres::connect(URL, tokio_postgres::NoTls).await?;
//!     tokio::spawn(connection);
//!
//!     let transaction = client.transaction().await?;
//!     let insert = "INSERT INTO invoices (tenant, slot) VALUES ($1, $2::text::timestamptz)";
//!     transaction.execute(insert, &[&run.payload, &run.slot().to_string()]).await?;
//!     transaction.execute("SELECT timewindow.complete_run($1)", &[&run.ticket()]).await?;
//!     Ok(transaction.commit().await?)
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), BoxError> {
//! let scheduler = Scheduler::builder(PostgresStore::connect(URL, "billing").await?)
//!     .handler(Handler::new("invoice", invoice).exactly_once())
//!     .start()
//!     .await?;
//! scheduler.set("tenant-7", "invoice", &"CRON_TZ=Asia/Tokyo 0 2 * * *".parse()?, &7).await?;
//! # Ok(()) }
//! ```
//!
//! Each slot is now tried until it commits, however long the outage. To add a schedule in the
//! transaction that adds its tenant, use SQL in place of `set`:
//!
//! ```sql
//! SELECT timewindow.set_schedule('billing', 'tenant-7', 'invoice', 'CRON_TZ=Asia/Tokyo 0 2 * * *', '7')
//! ```
//!
//! To know that all is well, alert on each [`Status`] whose health [is red](Health::is_red), and
//! put [`Scheduler::fault`] in your health check.
//!
//! [`service`] has the timing of a takeover, what a deploy must do, the SQL functions and the limits.
//!
//! The crate installs no signal handler, logger or TLS provider, and starts no process. To build a
//! command that ticks under one lease, see the [`engine`].

mod claims;
mod control;
pub mod engine;
mod event;
mod job;
mod operate;
mod plan;
mod recent;
mod record;
mod run;
pub mod scheduler;
pub mod service;
mod session;
mod state;
mod stop;
mod timetable;
mod view;

pub use control::Pause;
// Shown only in their module, so that this page has just what a service needs.
#[doc(hidden)]
pub use engine::*;
pub use event::Event;
pub use jiff::Timestamp;
pub use job::CatchUp;
pub use record::LastError;
pub use run::{Outcome, Run, Trigger};
#[doc(inline)]
pub use service::{BoxError, Cancelled, Context, Handler, Scheduler, Status, TestClock};
pub use timewindow::{Schedule, Window, Zone};
pub use timewindow_store as store;
#[cfg(feature = "memory")]
pub use timewindow_store::schedules::MemoryStore;
#[cfg(feature = "postgres")]
pub use timewindow_store::schedules::PostgresStore;
#[cfg(feature = "redis")]
pub use timewindow_store::schedules::RedisStore;
#[cfg(feature = "sqlite")]
pub use timewindow_store::schedules::SqliteStore;
pub use view::{Health, JobView};
