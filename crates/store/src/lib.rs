//! Records, leases and history in memory, or on SQLite, Redis or Upstash.
//!
//! A tick takes three bounded steps before it starts any work, however much work there is:
//! [`Store::open`], [`Store::acquire`] and [`Store::read`]. It then records what it does through
//! its [`Lease`], which the store honours only until a successor takes over.
//!
//! ```
//! # use std::time::Duration;
//! # use timewindow_store::{Acquired, Location, Scope, Store};
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let location = Location::default_in(folder.path());
//! let scope = Scope::new("backup", "nightly", 1);
//! let store = Store::open(&location, scope, Duration::from_secs(5)).await?;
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

// The conformance suite is also run from outside, on real servers, so it names this crate.
#[cfg(test)]
#[cfg(feature = "sqlite")]
extern crate self as timewindow_store;

pub mod backend;
mod error;
mod file_lock;
mod history;
mod lease;
mod location;
mod memory;
mod private;
#[cfg(feature = "redis")]
mod redis;
mod scope;
mod snapshot;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;
#[cfg(test)]
#[cfg(feature = "sqlite")]
mod tests;

pub use backend::{Backend, Claim, LEASE_TERM};
pub use error::Error;
pub use file_lock::FileLock;
pub use history::{Entry, Page, Position, Query};
pub use lease::{Acquired, Holder, Lease, Life};
pub use location::{Location, LocationError};
pub use memory::Memory;
pub use private::{STATE_FOLDER, create_private_file};
pub use scope::Scope;
pub use snapshot::{Lookup, Published, Records, Snapshot};
pub use store::Store;
