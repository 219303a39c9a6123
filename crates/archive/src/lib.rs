//! A durable, pruned, checksummed file of snapshots, with a small [`Record`] for each source.
//!
//! It is one SQLite file. Whoever has its [`Lock`] writes through an [`Archive`], and any number of
//! processes read it meanwhile through a [`Reader`]. A write is on disk when it resolves. What the
//! data and the records mean is the caller's business. An [`Extract`] is a selection, to hand on.

mod error;
mod export;
mod extract;
mod file;
mod history;
mod keyframe;
mod lock;
mod pack;
mod pause;
mod prune;
mod read;
mod regroup;
mod room;
mod snapshot;
mod unpack;
mod write;

pub use self::error::Error;
pub use self::export::{Export, Filter};
pub use self::extract::{Extract, LARGEST_EXTRACTED};
pub use self::history::{Fate, Gap, Past, Search};
pub use self::lock::{Lock, beside};
pub use self::prune::Retention;
pub use self::read::{Reader, Which};
pub use self::snapshot::{Entry, Snapshot, Status, Trigger};
pub use self::write::{Archive, Change, Record};
