//! A queue in front of an output, so that a reader who stalls holds up a thread and not a deadline.

use std::collections::VecDeque;
use std::io;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use tokio::sync::Notify;

use super::Stream;

/// Relayed output waits while this much is queued.
pub(super) const RELAY_BYTES: usize = 512 << 10;

/// The command's own lines never wait; past this much they are dropped, and counted.
const LIMIT_BYTES: usize = 16 << 20;

/// After a write, short lines gather for this long. Waking the writer for each costs more than they do.
const GATHER: Duration = Duration::from_millis(2);

/// Lines share a write up to this much. A pipe takes so much in one piece, whoever else writes to it.
const SHARED_BYTES: usize = rustix::pipe::PIPE_BUF;

/// Whose output it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Own,
    /// It waits for room, so none is dropped, however long its lines.
    Relayed,
}

pub(super) struct Outlet {
    queue: Mutex<Queue>,
    emptied: Notify,
    writer: OnceLock<Option<Thread>>,
}

struct Queue {
    chunks: VecDeque<(Stream, Vec<u8>)>,
    /// Counts the chunk that is being written, too.
    bytes: usize,
    dropped_bytes: usize,
    /// The writer will not look again until it is woken.
    is_asleep: bool,
}

impl Outlet {
    pub(super) const fn new() -> Self {
        Self {
            queue: Mutex::new(Queue {
                chunks: VecDeque::new(),
                bytes: 0,
                dropped_bytes: 0,
                is_asleep: false,
            }),
            emptied: Notify::const_new(),
            writer: OnceLock::new(),
        }
    }

    pub(super) fn push(&'static self, stream: Stream, chunk: Vec<u8>, origin: Origin) {
        let spawn = || {
            let builder = thread::Builder::new().name("output".into());
            let writer = builder.spawn(|| self.write_forever()).ok()?;
            Some(writer.thread().clone())
        };
        let Some(writer) = self.writer.get_or_init(spawn) else {
            return write(stream, &chunk);
        };
        let mut queue = self.queue();
        if origin == Origin::Own && LIMIT_BYTES < queue.bytes {
            queue.dropped_bytes += chunk.len();
            return;
        }
        queue.bytes += chunk.len();
        match queue.chunks.back_mut() {
            Some((to, last)) if *to == stream && last.len() + chunk.len() <= SHARED_BYTES => {
                last.extend(chunk)
            }
            _ => queue.chunks.push_back((stream, chunk)),
        }
        let wakes = std::mem::take(&mut queue.is_asleep) || SHARED_BYTES < queue.bytes;
        drop(queue);
        if wakes {
            writer.unpark();
        }
    }

    /// What is queued, and what was dropped for want of room.
    pub(super) fn unwritten_bytes(&self) -> usize {
        let queue = self.queue();
        queue.bytes + queue.dropped_bytes
    }

    /// Empties the queue, and returns the [unwritten bytes](Self::unwritten_bytes) as they were.
    pub(super) fn discard(&self) -> usize {
        let mut queue = self.queue();
        let unwritten = queue.bytes + queue.dropped_bytes;
        let discarded: usize = queue.chunks.drain(..).map(|(_, chunk)| chunk.len()).sum();
        queue.bytes -= discarded;
        queue.dropped_bytes += discarded;
        unwritten
    }

    pub(super) async fn holds_at_most(&self, bytes: usize) {
        loop {
            let emptied = self.emptied.notified();
            if self.queue().bytes <= bytes {
                return;
            }
            self.writer
                .get()
                .into_iter()
                .flatten()
                .for_each(Thread::unpark);
            emptied.await;
        }
    }

    fn write_forever(&self) {
        let mut has_written = false;
        loop {
            let mut queue = self.queue();
            let next = queue.chunks.pop_front();
            queue.is_asleep = next.is_none() && !has_written;
            drop(queue);
            match &next {
                Some((stream, chunk)) => {
                    write(*stream, chunk);
                    self.queue().bytes -= chunk.len();
                    self.emptied.notify_waiters();
                }
                None if has_written => thread::park_timeout(GATHER),
                None => thread::park(),
            }
            has_written = next.is_some();
        }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

static STDOUT_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Why stdout first refused a write, unless it was that its reader had left.
pub(super) fn stdout_error() -> Option<&'static io::Error> {
    STDOUT_ERROR.get()
}

/// Writes at once. Output that nobody can take is dropped: the work matters more than its log.
pub(super) fn write(stream: Stream, bytes: &[u8]) {
    if let Err(error) = write_all(stream, bytes)
        && error.kind() != io::ErrorKind::BrokenPipe
        && stream == Stream::Out
    {
        STDOUT_ERROR.get_or_init(|| error);
    }
}

fn write_all(stream: Stream, mut bytes: &[u8]) -> io::Result<()> {
    let fd = stream.fd();
    while !bytes.is_empty() {
        match rustix::io::write(fd, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::INTR) => {}
            // Node and other parents leave the pipes that they share with us non-blocking.
            Err(Errno::AGAIN) => drop(rustix::event::poll(
                &mut [PollFd::new(&fd, PollFlags::OUT)],
                None,
            )),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_output_is_counted_and_not_kept() {
        static STALLED: Outlet = Outlet::new();
        STALLED.writer.get_or_init(|| Some(thread::current()));
        (0..40).for_each(|_| STALLED.push(Stream::Out, vec![0; 1 << 20], Origin::Own));
        assert_eq!(STALLED.queue().chunks.len(), 17);
        assert_eq!(STALLED.unwritten_bytes(), 40 << 20);
    }
}
