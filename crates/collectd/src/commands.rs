//! One module for each thing that the command line can ask for.

pub(crate) mod check;
pub(crate) mod diff;
pub(crate) mod export;
pub(crate) mod next;
pub(crate) mod now;
pub(crate) mod operate;
pub(crate) mod run;
pub(crate) mod show;
mod snapshots;
pub(crate) mod status;
