//! A bounded HTTP server whose probes always answer, for a process that has other work to do.
//!
//! A new connection is never kept waiting: the oldest one makes way. Only a request that has its
//! turn on a route under [`at_most`] is safe from that. So every route that takes long, or answers
//! with much, belongs under `at_most`, and those limits bound all that clients can make it hold.
//!
//! ```no_run
//! use axum::Router;
//! use axum::routing::get;
//! use timewindow_serve::{Server, at_most, routes};
//!
//! # async fn run() -> std::io::Result<()> {
//! let open = Router::new().route("/health", get(async || "ok"));
//! let guarded = Router::new().route("/report", at_most(4, get(async || "a long report")));
//! let server = Server::bind(([127, 0, 0, 1], 8081).into()).await?;
//! server.serve(routes(open, guarded, "a token"), std::future::pending()).await;
//! # Ok(())
//! # }
//! ```

mod admit;
mod server;

pub use self::admit::{at_most, routes};
pub use self::server::Server;
