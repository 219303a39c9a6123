//! Connects to PostgreSQL as libpq does, and reads query results as JSON, gently.
//!
//! An [`Address`] is a connection string, completed by libpq's variables and files.
//! [`Session::connect`] gives the driver's client for it. [`Turn::read`] runs named queries: each
//! read-only and under timeouts, in bounded memory, and over a few connections to a server at most.
//! That part is the feature `reader`.
//!
//! ```no_run
//! use std::{num::NonZero, path::Path, time::Duration};
//! use timewindow_postgres::{Address, Bounds, Databases, Query, Servers};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let address = Address::parse("postgres://me@db/shop?sslmode=verify-full", Path::new("."))?;
//! let queries = [Query::new("orders", "SELECT count(*) FROM orders")];
//! let bounds = Bounds {
//!     connections: NonZero::<u32>::MIN,
//!     timeout: Duration::from_secs(60),
//!     statement_timeout: Duration::from_secs(10),
//!     lock_timeout: Duration::from_secs(1),
//!     bytes: 1 << 20,
//! };
//! let servers = Servers::new();
//! let turn = servers.turn(&address, bounds.connections).await;
//! let reading = turn.read(&address, &Databases::Connected, &queries, bounds).await?;
//! assert_eq!(reading.json, r#"{"orders":[{"count":3}]}"#);
//! # Ok(())
//! # }
//! ```

mod address;
#[cfg(feature = "reader")]
mod answers;
#[cfg(feature = "reader")]
mod builtin;
mod certificate;
mod defaults;
mod error;
#[cfg(feature = "reader")]
mod facts;
#[cfg(feature = "reader")]
mod forbidden;
mod parameters;
mod passfile;
#[cfg(feature = "reader")]
mod query;
#[cfg(feature = "reader")]
mod rows;
#[cfg(feature = "reader")]
mod runner;
#[cfg(feature = "reader")]
mod servers;
mod session;
#[cfg(feature = "reader")]
mod sql;
mod tls;
#[cfg(feature = "reader")]
mod visit;

pub use self::address::Address;
pub use self::error::{AddressError, Error};
pub use self::session::Session;
#[cfg(feature = "reader")]
pub use self::{
    answers::{BOOKKEEPING, Reading},
    builtin::{Kind, Shape, shape},
    query::{Bounds, Databases, Query, builtin},
    servers::{Servers, Turn},
};
