//! The schedules of a service, which its replicas claim one by one.
//!
//! A [`Backend`](crate::Backend) gives one holder all the records of a config. Here there may be a
//! million, and many holders, so each schedule is a row that says when it next needs a replica.
//! Only those who write a store of their own need more than a store's constructor:
//! they implement [`ScheduleStore`], and run `conformance::check` on it, from the Cargo
//! feature of that name.

#[cfg(feature = "conformance")]
pub mod conformance;
mod contract;
mod document;
#[cfg(feature = "memory")]
mod memory;
#[cfg(any(feature = "postgres", feature = "redis", feature = "sqlite"))]
mod numbers;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlite")]
mod sqlite;

pub use self::contract::{
    Definition, Exchange, Fence, Past, Put, Reply, ScheduleStore, Stored, Then, Verdict, Want,
    Write,
};
pub use self::document::Document;
#[cfg(feature = "memory")]
pub use self::memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use self::postgres::PostgresStore;
#[cfg(feature = "redis")]
pub use self::redis::RedisStore;
#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteStore;
