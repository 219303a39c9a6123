//! The machine's processes, from `/proc`. Where there is none the table is empty, and a run is only
//! its first process group.

use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};
use std::time::Instant;
use std::{fs, io};

use nix::unistd;
use rustix::process::Pid;

#[derive(Default)]
pub(crate) struct Table {
    pub(crate) processes: Vec<Process>,
}

pub(crate) struct Process {
    pub(crate) id: Pid,
    pub(crate) session: Pid,
    /// Costs far more to read than the session, and is seldom needed.
    stat: OnceLock<Option<Stat>>,
}

struct Stat {
    parent: Option<Pid>,
    is_zombie: bool,
}

/// Whether there is a `/proc`, and it is that of our own PID namespace.
pub(crate) static IS_READABLE: LazyLock<bool> = LazyLock::new(|| {
    fs::read_link("/proc/self").is_ok_and(|id| id.as_os_str() == &*std::process::id().to_string())
});

impl Table {
    /// A table that was read after `since`. The latest is kept, so that many runs cost one reading.
    pub(crate) fn read_since(since: Instant) -> io::Result<Arc<Self>> {
        static LATEST: Mutex<Option<(Instant, Arc<Table>)>> = Mutex::new(None);
        let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, table) = match &*latest {
            Some(latest) if since < latest.0 => latest,
            _ => latest.insert((Instant::now(), Arc::new(Self::read()?))),
        };
        Ok(Arc::clone(table))
    }

    fn read() -> io::Result<Self> {
        let mut table = Self::default();
        if *IS_READABLE {
            for entry in fs::read_dir("/proc")? {
                let name = entry?.file_name();
                table
                    .processes
                    .extend(name.to_str().and_then(Process::named));
            }
        }
        Ok(table)
    }
}

// These ask nix, since rustix cannot return the id 0 that stands for one outside our namespace.
impl Process {
    fn named(name: &str) -> Option<Self> {
        let id = name.parse().ok()?;
        let session = unistd::getsid(Some(unistd::Pid::from_raw(id))).ok()?;
        Some(Self {
            id: Pid::from_raw(id)?,
            session: Pid::from_raw(session.as_raw())?,
            stat: OnceLock::new(),
        })
    }

    pub(crate) fn group(&self) -> Option<Pid> {
        let id = Some(unistd::Pid::from_raw(self.id.as_raw_pid()));
        let group = unistd::getpgid(id).ok()?;
        // It may have become a daemon since the table was read.
        let stayed = unistd::getsid(id).ok()?.as_raw() == self.session.as_raw_pid();
        Pid::from_raw(group.as_raw()).filter(|_| stayed)
    }

    pub(crate) fn parent(&self) -> Option<Pid> {
        self.stat()?.parent
    }

    pub(crate) fn is_zombie(&self) -> bool {
        self.stat().is_some_and(|stat| stat.is_zombie)
    }

    fn stat(&self) -> Option<&Stat> {
        let read = || {
            let stat = fs::read(format!("/proc/{}/stat", self.id.as_raw_pid())).ok()?;
            let stat = String::from_utf8_lossy(&stat);
            // The fields follow the program's name, which may hold anything.
            let mut fields = stat.rsplit_once(") ")?.1.split(' ');
            let (state, parent, threads) = (fields.next()?, fields.next()?, fields.nth(15)?);
            Some(Stat {
                parent: Pid::from_raw(parent.parse().ok()?),
                // The state is that of the first thread, which others may outlive.
                is_zombie: state == "Z" && threads == "1",
            })
        };
        self.stat.get_or_init(read).as_ref()
    }
}
