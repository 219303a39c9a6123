//! Records, leases and history in memory, or on SQLite, PostgreSQL, Redis or Upstash.
//!
//! No Cargo feature is on by default. `memory`, `sqlite`, `postgres` and `redis` each add that store.
//! `conformance` adds the tests that every [`Backend`] must pass. `cli` adds what a command needs:
//! the three lasting stores, their spellings, and private files beside a config.
//!
//! A tick takes three bounded steps before it starts any work, however much work there is:
//! [`Store::open`], [`Store::acquire`] and [`Store::read`]. It then records what it does through
//! its [`Lease`], which the store honours only until a successor takes over.
//!
//! ```
//! # use std::time::Duration;
//! # use timewindow_store::{Acquired, Memory, Scope, Store};
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let scope = Scope::new("backup", "nightly", 1);
//! let store = Store::with(Memory::default().backend(scope), Duration::from_secs(5));
//!
//! let now = jiff::Timestamp::now();
//! if let Acquired::Won(lease) = store.acquire(now, None, Duration::ZERO).await? {
//!     let runs: u32 = store.read(&[]).await?.records.get("runs")?.unwrap_or(0);
//!     lease.put("runs", &(runs + 1));
//!     lease.release().await?;
//! }
//! assert_eq!(store.read(&[]).await?.records.get("runs")?, Some(1));
//! # Ok(()) }
//! ```

pub mod backend;
mod error;
#[cfg(feature = "sqlite")]
mod file_lock;
mod history;
mod lease;
mod location;
#[cfg(feature = "memory")]
mod memory;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "sqlite")]
mod private;
#[cfg(feature = "redis")]
mod redis;
pub mod schedules;
mod scope;
mod snapshot;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;
#[cfg(feature = "conformance")]
mod tests;

pub use backend::{Backend, Claim, LEASE_TERM};
pub use error::Error;
pub use history::{Entry, Page, Position, Query};
pub use lease::{Acquired, Holder, Lease, Life};
pub use location::Location;
#[cfg(feature = "cli")]
pub use location::spelling::LocationError;
#[cfg(feature = "memory")]
pub use memory::Memory;
pub use scope::Scope;
pub use snapshot::{Lookup, Published, Records, Snapshot};
pub use store::Store;
#[cfg(feature = "conformance")]
pub use tests::conformance;
#[cfg(feature = "sqlite")]
#[cfg_attr(not(feature = "cli"), doc(hidden))]
pub use {
    file_lock::FileLock,
    private::{STATE_FOLDER, create_private_file},
};
