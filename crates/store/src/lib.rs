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
//!
//! # Layout
//!
//! A scope is `TOOL:NAME`; for `dispatch`, the base URL follows. Each `bundle run --only` under way
//! also holds the lease of a scope `bundle:NAME@seatN`, which has no records. On a server, a lease is
//! renewed every 5 s (on Upstash, 10 s), and ends by the server's clock.
//!
//! | PostgreSQL table | Holds |
//! |---|---|
//! | `version` | The schema's version |
//! | `scopes` | Each scope's format, heartbeat, lease, room for history and note for other base URLs |
//! | `records` | Its records and controls, as JSON by key |
//! | `history`, `history_growth` | The entries with their output, and the bytes that pruning has yet to count |
//! | `claims` | The replica that is collecting a slot, or how that ended |
//! | `schedules`, `runs`, `replicas` | A service's [schedules], their history, and its replicas' leases |
//!
//! Names, JSON and output are `bytea` there, so that any text is kept as it is. Read them with
//! `convert_from(json, 'UTF8')`. Commands that only read create nothing, and can use a standby.
//!
//! | Redis key, after `timewindow:{SCOPE}:` | Type | Holds |
//! |---|---|---|
//! | `records` | hash | `record:KEY` for each record; `controls`, `format`, `heartbeat`; `owner` and `sequence`, of the last write; `memo`, `cutoff` and `unpruned`, for pruning |
//! | `lease` | string, expiring | The holder's token: a random id, its process, host and start |
//! | `on-time` | string | Nothing; it expires when the holder passes its worst case |
//! | `history` | sorted set | `ID:JOB` for each entry, in the order of storing |
//! | `entries`, `outputs` | hashes | Each entry and its output, by `ID:JOB` |
//! | `claim:KEY` | string, expiring | The replica that is collecting a slot, or how that ended |
//! | `variants`, under `TOOL:NAME` alone | hash | What each base URL's ticks tell those of the others |
//!
//! The braces keep a scope's keys in one cluster slot.
//!
//! | SQLite table | Holds |
//! |---|---|
//! | `scopes` | Each scope's format, heartbeat and last holder |
//! | `records` | Its records, as JSON by key |
//! | `extras` | Its controls, its note for other base URLs, and the size and age of its history |
//! | `history`, `latest` | The entries, each with a checksum, and where each job's latest is |
//! | `checksums` | Sums over the first three tables, which each tick checks |
//!
//! Each lease there is a lock on an empty `.lock` file, and an empty `-created` file tells an emptied
//! database from a new one.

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
