//! The commands that do one thing and exit.

mod check;
mod next;
mod now;
mod snapshots;
mod status;

pub(crate) use self::check::check;
pub(crate) use self::next::next;
pub(crate) use self::now::now;
pub(crate) use self::snapshots::{export, show};
pub(crate) use self::status::status;
