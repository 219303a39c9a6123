//! The verdict that a command gives to its parent and to its monitors.

/// The one table of exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// 0: the due work happened, or nothing was due.
    Done,
    /// 1: work failed or did not happen.
    Failed,
    /// 2: bad usage or config, and nothing was started.
    Usage,
    /// 128 + n: stopped by signal n with work unfinished.
    Signal(i32),
}

impl Exit {
    /// [`Done`](Self::Done) or [`Failed`](Self::Failed).
    pub fn from_success(success: bool) -> Self {
        if success { Self::Done } else { Self::Failed }
    }

    /// The process's exit status.
    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::Signal(number) => u8::try_from(number.saturating_add(128)).unwrap_or(u8::MAX),
        }
    }
}
