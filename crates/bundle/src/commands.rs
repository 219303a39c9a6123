//! One module for each thing that the command line can ask for.

pub(crate) mod check;
pub(crate) mod init;
pub(crate) mod operate;
pub(crate) mod run;
pub(crate) mod simulate;
pub(crate) mod status;
pub(crate) mod watch;
