//! The store by itself, in memory and on SQLite.

mod conformance;
mod file;
mod memory;
