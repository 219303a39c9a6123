//! Safe output for the timewindow commands.
//!
//! A command prints only through [`console`] and `tracing`. Everything printed that way has its
//! [`secrets`] removed and is made inert [`text`].

pub mod console;
pub mod env;
pub mod github;
pub mod log;
pub mod secrets;
pub mod terminal;
pub mod text;
