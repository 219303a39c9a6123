//! One module for each thing that the command line can ask for.

mod by_hand;
pub(crate) mod check;
mod dry_run;
pub(crate) mod init;
pub(crate) mod simulate;
pub(crate) mod status;
pub(crate) mod tick;
pub(crate) mod watch;
