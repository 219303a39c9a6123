//! The kit for black-box tests and benchmarks: real binaries, and real servers on loopback.
//!
//! The binaries must be built first, which `cargo xtask verify` does. In here, a panic is a failed test.

mod app;
pub mod bench;
mod ca;
mod host;
mod pgbouncer;
mod postgres;
mod project;
mod proxy;
mod redis_server;
mod upstash;

pub use app::{App, Call, Reply};
pub use ca::Ca;
pub use host::{binary, free_port, repository, require, skip, wait_until};
pub use pgbouncer::PgBouncer;
pub use postgres::Postgres;
pub use project::{Output, Project, Run, Running};
pub use proxy::{Fault, Proxy};
pub use redis_server::{Redis, RedisCluster};
pub use rustix::process::Signal;
pub use upstash::Upstash;

/// Runs the Rust in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../docs/start/library.md")]
    struct Start;

    #[doc = include_str!("../../docs/reference/library.md")]
    struct Reference;
}
