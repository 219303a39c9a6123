//! Carrying a child's output to the caller, in bounded memory.

use std::cell::Cell;
use std::future::poll_fn;
use std::io::{self, PipeWriter};
use std::mem::MaybeUninit;
use std::ops::ControlFlow;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::unix::pipe::Receiver;

use crate::Ending;

/// Which of a child's outputs some bytes came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// Where a child's output goes.
///
/// Waiting and writing are separate, so that a deadline can cut the wait short and lose nothing.
pub trait Sink {
    /// Waits until there is room for more. Meanwhile the child's pipes fill and hold it back.
    ///
    /// The future may be dropped at any point. Once the run has ended, what its pipes still hold
    /// is written without this wait.
    fn ready(&mut self) -> impl Future<Output = ()> {
        async {}
    }

    /// Takes the next bytes, cut anywhere. `Break` ends the child as [`Ending::Refused`].
    fn write(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()>;

    /// Hears why the child is being ended early, before it is signalled.
    fn ending(&mut self, _why: Ending) {}
}

/// A [`Sink`] that keeps all of stdout, up to a limit, and the end of stderr.
#[derive(Clone, Debug)]
pub struct Capture {
    /// Standard output: incomplete if the run ended as [`Ending::Refused`].
    pub stdout: Vec<u8>,
    /// The last bytes of standard error.
    pub stderr: Vec<u8>,
    /// Whether there was more standard error than that.
    pub stderr_cut: bool,
    stdout_limit: usize,
    stderr_limit: usize,
}

impl Capture {
    /// More than `stdout_limit` bytes ends the child; of stderr, `stderr_limit` are kept.
    pub fn new(stdout_limit: usize, stderr_limit: usize) -> Self {
        Self {
            stdout: Vec::new(),
            stderr: Vec::new(),
            stderr_cut: false,
            stdout_limit,
            stderr_limit,
        }
    }
}

impl Sink for Capture {
    fn write(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        match stream {
            Stream::Stdout if self.stdout.len() + bytes.len() > self.stdout_limit => {
                return ControlFlow::Break(());
            }
            Stream::Stdout => self.stdout.extend_from_slice(bytes),
            Stream::Stderr => {
                self.stderr.extend_from_slice(bytes);
                let excess = self.stderr.len().saturating_sub(self.stderr_limit);
                self.stderr_cut |= excess != 0;
                self.stderr.drain(..excess);
            }
        }
        ControlFlow::Continue(())
    }
}

/// The reading ends of a child's two pipes, and their sink.
pub(crate) struct Output<'a, S> {
    pipes: [Pipe; 2],
    pub(crate) sink: &'a mut S,
    /// The sink wants no more. Output is still read, so that the child can exit in good order.
    pub(crate) refused: bool,
}

impl<'a, S: Sink> Output<'a, S> {
    /// Also returns the child's stdout and stderr.
    pub(crate) fn open(sink: &'a mut S) -> io::Result<(Self, PipeWriter, PipeWriter)> {
        let (out, stdout) = Pipe::open(Stream::Stdout)?;
        let (err, stderr) = Pipe::open(Stream::Stderr)?;
        Ok((
            Self {
                pipes: [out, err],
                sink,
                refused: false,
            },
            stdout,
            stderr,
        ))
    }

    /// Relays until the sink refuses, which is forever if it never does. Cancel safe.
    pub(crate) async fn until_refused(&mut self) {
        while !self.refused {
            self.relay_once().await;
        }
    }

    /// Relays while `work` runs.
    pub(crate) async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                result = &mut work => return result,
                () = self.relay_once() => {}
            }
        }
    }

    /// Relays what the pipes hold now, and no more: a daemon may write forever. Returns whether
    /// one still holds a pipe.
    pub(crate) fn finish(&mut self) -> bool {
        let held = [0, 1].map(|index| with_buffer(|buffer| self.empty(index, buffer)));
        held.contains(&true)
    }

    fn empty(&mut self, index: usize, buffer: &mut Buffer) -> bool {
        let Some(receiver) = self.pipes[index].receiver.take() else {
            return false;
        };
        let mut unread = rustix::io::ioctl_fionread(&receiver).unwrap_or(0);
        // Read directly: the runtime may not have noticed the last write yet.
        while let Ok((bytes, _)) = rustix::io::read(&receiver, &mut *buffer) {
            if bytes.is_empty() {
                return false;
            }
            self.deliver(self.pipes[index].stream, bytes);
            match unread.checked_sub(bytes.len() as u64) {
                Some(rest) => unread = rest,
                None => break,
            }
        }
        true
    }

    async fn relay_once(&mut self) {
        self.sink.ready().await;
        poll_fn(|context| {
            // Both get a turn, so that a flood on one does not starve the other.
            let ready = [0, 1].map(|index| {
                with_buffer(|buffer| self.poll_read(index, buffer, context)).is_ready()
            });
            if ready.contains(&true) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
        // A child that prints without pause must not keep timers from firing.
        tokio::task::yield_now().await;
    }

    fn poll_read(
        &mut self,
        index: usize,
        buffer: &mut Buffer,
        context: &mut Context<'_>,
    ) -> Poll<()> {
        let mut buffer = ReadBuf::uninit(buffer);
        let pipe = &mut self.pipes[index];
        let Some(receiver) = &mut pipe.receiver else {
            return Poll::Pending;
        };
        let read = ready!(Pin::new(receiver).poll_read(context, &mut buffer));
        if read.is_err() || buffer.filled().is_empty() {
            pipe.receiver = None;
            return Poll::Pending;
        }
        #[cfg(target_os = "linux")]
        pipe.widen_if_full(buffer.filled().len());
        let stream = pipe.stream;
        self.deliver(stream, buffer.filled());
        Poll::Ready(())
    }

    fn deliver(&mut self, stream: Stream, bytes: &[u8]) {
        self.refused = self.refused || self.sink.write(stream, bytes).is_break();
    }
}

/// The most that one read takes, and the capacity that a busy pipe is given.
const CHUNK: usize = 256 * 1024;

type Buffer = [MaybeUninit<u8>];

/// Lends the thread's one buffer, so that a waiting child holds none. It is not on the stack, where
/// every page of it would be touched however little is read.
fn with_buffer<T>(read: impl FnOnce(&mut Buffer) -> T) -> T {
    thread_local!(static SPARE: Cell<Option<Box<Buffer>>> = const { Cell::new(None) });
    let mut buffer = SPARE.take().unwrap_or_else(|| Box::new_uninit_slice(CHUNK));
    let result = read(&mut buffer);
    SPARE.set(Some(buffer));
    result
}

struct Pipe {
    stream: Stream,
    /// `None` after the end of the file.
    receiver: Option<Receiver>,
}

impl Pipe {
    fn open(stream: Stream) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        let receiver = Receiver::from_owned_fd_unchecked(reader.into())?;
        Ok((
            Self {
                stream,
                receiver: Some(receiver),
            },
            writer,
        ))
    }

    /// A child that fills its pipe gets a wider one, so that the two of us take turns less often.
    /// Not every child does, since the kernel rations a user's pipe memory.
    #[cfg(target_os = "linux")]
    fn widen_if_full(&self, read: usize) {
        const USUAL_CAPACITY: usize = 64 * 1024;
        if let (Some(receiver), USUAL_CAPACITY) = (&self.receiver, read) {
            _ = rustix::pipe::fcntl_setpipe_size(receiver, CHUNK);
        }
    }
}
