//! One module for each command.

mod check;
mod next;
mod now;
mod operate;
mod run;
mod snapshots;
mod status;

pub(crate) use self::check::check;
pub(crate) use self::next::next;
pub(crate) use self::now::now;
pub(crate) use self::operate::operate;
pub(crate) use self::run::run;
pub(crate) use self::snapshots::{export, show};
pub(crate) use self::status::status;
