//! The processes of one run: starting the first, signalling all, and knowing when they are gone.
//!
//! The child leads a new session. Its descendants inherit that, whatever becomes of their parents
//! and process groups, so no run can mistake another's processes for its own.

use std::collections::HashSet;
use std::io::{self, PipeWriter};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, waitpgid,
};
use tokio::task::yield_now;

use crate::reaper::{Child, has_no_orphans};
use crate::table::{Process, Table};
use crate::{Launch, guardian};

/// A run's processes, killed on drop.
pub(crate) struct Session {
    leader: Child,
    /// The leader's session, and those that [`adopt`](Self::adopt) added. One that is seen to be
    /// empty is removed, since its id may then be given to a stranger.
    ids: HashSet<Pid>,
    /// The members at the last look, if all of them were zombies.
    zombies: Vec<Pid>,
    _guarded: guardian::Entry,
}

/// Nothing tells us when a grandchild exits or leaves the session, so we look this often.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

impl Session {
    pub(crate) fn start(
        launch: &Launch,
        stdout: PipeWriter,
        stderr: PipeWriter,
    ) -> io::Result<Self> {
        let entry = guardian::Entry::expecting(&stderr)?;
        let leader = Child::start(|| launch.start([&stdout, &stderr]))?;
        entry.started(leader.id);
        Ok(Self {
            ids: HashSet::from([leader.id]),
            leader,
            zombies: Vec::new(),
            _guarded: entry,
        })
    }

    /// Waits for the child itself to exit.
    pub(crate) async fn leader_exit(&mut self) -> ExitStatus {
        self.leader.wait().await
    }

    /// How the child itself exited, if it was seen to.
    pub(crate) fn leader_status(&self) -> Option<ExitStatus> {
        self.leader.status
    }

    /// Waits until no process is left.
    pub(crate) async fn emptied(&mut self) {
        self.leader_exit().await;
        let (mut since, mut pause) = (Instant::now(), Duration::from_millis(1));
        // Lets runs that end together share one table.
        yield_now().await;
        while !self.is_empty(since) {
            since = Instant::now();
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// Whether no process is left, by a table that was read after `since`.
    pub(crate) fn is_empty(&mut self, since: Instant) -> bool {
        if self.leader.status.is_none() || self.ids.is_empty() {
            return self.ids.is_empty();
        }
        if has_no_orphans() {
            self.ids.clear();
        } else if let Ok(table) = Table::read_since(since) {
            // Orphans come to us if we are PID 1 or a subreaper.
            for group in self.groups(&table) {
                while let Ok(Some(_)) = waitpgid(group, WaitOptions::NOHANG) {}
            }
            let members = Vec::from_iter(self.members(&table));
            self.ids.retain(|&id| {
                members.iter().any(|member| member.session == id)
                    || test_kill_process_group(id) != Err(Errno::SRCH)
            });
            // Zombies may never be reaped. It takes a second look to know that they left no child.
            let before = std::mem::take(&mut self.zombies);
            if !members.is_empty() && members.iter().all(|member| member.is_zombie()) {
                self.zombies.extend(members.iter().map(|member| member.id));
                self.ids.retain(|_| self.zombies != before);
            }
        }
        self.ids.is_empty()
    }

    /// Sends `signal` to every descendant that can be traced.
    pub(crate) async fn signal(&mut self, signal: Signal) {
        let since = Instant::now();
        yield_now().await;
        self.send(signal, since);
    }

    fn send(&mut self, signal: Signal, since: Instant) {
        if self.ids.is_empty() {
            return;
        }
        let table = Table::read_since(since).unwrap_or_default();
        while self.adopt(&table) {}
        // By group, since that also reaches a process which is forked meanwhile.
        for group in self.groups(&table) {
            // A failure means that the group has just gone, or is not ours to signal.
            _ = kill_process_group(group, signal);
            // A stopped process acts on no signal but SIGKILL until it is continued.
            _ = kill_process_group(group, Signal::CONT);
        }
    }

    /// Takes in the sessions of members' children, as `su` and `script` make them, and returns
    /// whether there were any. A daemon has no parent among the members.
    fn adopt(&mut self, table: &Table) -> bool {
        let members = HashSet::<_>::from_iter(self.members(table).map(|member| member.id));
        let known = self.ids.len();
        let is_child =
            |process: &&Process| process.parent().is_some_and(|id| members.contains(&id));
        let children = table.processes.iter().filter(is_child);
        self.ids.extend(children.map(|child| child.session));
        known < self.ids.len()
    }

    fn members<'a>(&self, table: &'a Table) -> impl Iterator<Item = &'a Process> {
        let all = table.processes.iter();
        all.filter(|process| self.ids.contains(&process.session))
    }

    fn groups(&self, table: &Table) -> HashSet<Pid> {
        let groups = self.members(table).filter_map(Process::group);
        groups.chain(self.ids.iter().copied()).collect()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.send(Signal::KILL, Instant::now());
    }
}
