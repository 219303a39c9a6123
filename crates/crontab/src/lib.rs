//! Turns a crontab into a `bundle.toml` that means what it meant to cron. It does no I/O.
//!
//! Debian's cron is the reference. `line` tells the kinds of line apart, `variable` and `job` read
//! one each, `name` names a job, and `config` writes them out.
//!
//! ```
//! use timewindow::Zone;
//! use timewindow_crontab::{Format, import};
//!
//! let crontab = b"# Nightly backup\n0 2 * * * ./backup.sh\n61 * * * * ./never.sh\n";
//! let import = import(crontab, Format::User, &Zone::utc())?;
//! assert_eq!(import.sections[0].name, "nightly-backup");
//! assert!(import.remarks[0].left_out);
//! # Ok::<(), timewindow_crontab::TooLarge>(())
//! ```

mod config;
mod job;
mod line;
mod name;
mod variable;

use serde::Serialize;
use timewindow::Zone;
use timewindow_config::MAX_FILE_BYTES;
use timewindow_output::secrets::Secrets;

pub use self::config::POLICY;

/// The largest crontab that is read.
pub const MAX_BYTES: usize = 1 << 20;

/// What separates columns.
const BLANKS: [char; 2] = [' ', '\t'];

/// Which columns a crontab has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A schedule and a command, as `crontab -l` prints them.
    User,
    /// With a user between the two, as in `/etc/crontab` and `/etc/cron.d`.
    System,
}

/// What became of a crontab.
#[derive(Default)]
pub struct Import {
    /// The text of the config. It is usable if it has a section.
    pub config: String,
    /// The jobs that it holds.
    pub sections: Vec<Section>,
    /// What did not carry over, or may surprise, in the order of the lines.
    pub remarks: Vec<Remark>,
    /// What looks secret in the crontab, and so in the config. Mask it in the remarks.
    pub secrets: Secrets,
}

/// A job that was imported.
#[derive(Debug, Serialize)]
pub struct Section {
    /// Unique in the config.
    pub name: String,
    /// Its line in the crontab, from 1.
    pub line: usize,
}

/// Something to say about one line.
#[derive(Debug, Serialize)]
pub struct Remark {
    /// Its line in the crontab, from 1.
    pub line: usize,
    /// Whether the config lacks what the line asks for, and has it only as a comment.
    pub left_out: bool,
    /// The cause, then the remedy or the nearest equivalent.
    pub message: String,
}

/// Why nothing was imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooLarge {
    /// The crontab is over [`MAX_BYTES`].
    #[error("it is over the limit of {} MiB; split it", MAX_BYTES >> 20)]
    Crontab,
    /// Each section repeats the variables that were set after the first job, and that adds up.
    #[error(
        "its config would be over the limit of {} MiB; split it, or set its variables above its first job",
        MAX_FILE_BYTES >> 20
    )]
    Config,
}

/// Imports `crontab`, whose cron reads schedules in `zone` unless a `CRON_TZ` names another.
///
/// # Errors
/// When it is too large. A line that cannot be used is only a [`Remark`].
pub fn import(crontab: &[u8], format: Format, zone: &Zone) -> Result<Import, TooLarge> {
    if MAX_BYTES < crontab.len() {
        return Err(TooLarge::Crontab);
    }
    let text = String::from_utf8_lossy(crontab);
    config::write(&line::read_all(&text, format), zone)
}
