//! Holding output as it arrives: in memory while all collections together are small, else on disk.
//!
//! What does not fit waits in unnamed files in the folder of `data`.
//! Nothing here waits for room. A collection that did would use up its timeout, or its server's.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, mpsc};
use std::thread;

use bstr::ByteVec;
use timewindow_http::HeaderValue;
use timewindow_output::secrets::Secrets;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Limits;

/// What the spools of all collections share.
pub(crate) struct Spools {
    /// Where they overflow to, in files that have no name. The system's own folder may be memory.
    folder: Arc<Path>,
    /// One permit for each byte.
    memory: Arc<Semaphore>,
}

/// One collection's output.
pub(crate) struct Spool {
    /// What an HTTP server called it, which may name its charset.
    pub content_type: Option<HeaderValue>,
    /// Secrets that only this collection knows, such as a token that was made for it.
    pub secrets: Option<Secrets>,
    /// Why it took no more, if so.
    pub refusal: Option<String>,
    bytes: Vec<u8>,
    overflow: Option<Overflow>,
    folder: Arc<Path>,
    length: usize,
    limits: Limits,
    memory: Arc<Semaphore>,
    held: Option<OwnedSemaphorePermit>,
}

/// A file that is made at its first write, or why it failed.
type Overflow = Arc<Mutex<io::Result<Option<File>>>>;

type Task = Box<dyn FnOnce() + Send>;

/// Writes in order, off the thread that keeps time. Only a disk that falls this far behind holds
/// that thread up: the alternative is to hold the outputs in memory after all.
static WRITER: LazyLock<mpsc::SyncSender<Task>> = LazyLock::new(|| {
    let (tasks, queue) = mpsc::sync_channel::<Task>(128);
    // If it cannot start, each send fails.
    drop(thread::Builder::new().spawn(|| queue.into_iter().for_each(|task| task())));
    tasks
});

const SHARED_BYTES: usize = 32 << 20;
/// An output this small is not worth a file.
const OWN_BYTES: usize = 64 << 10;

impl Spools {
    pub(crate) fn new(folder: PathBuf) -> Self {
        let memory = Arc::new(Semaphore::new(SHARED_BYTES));
        Self {
            folder: folder.into(),
            memory,
        }
    }

    pub(crate) fn open(&self, limits: Limits) -> Spool {
        Spool {
            content_type: None,
            secrets: None,
            refusal: None,
            bytes: Vec::new(),
            overflow: None,
            folder: Arc::clone(&self.folder),
            length: 0,
            limits,
            memory: Arc::clone(&self.memory),
            held: None,
        }
    }
}

impl Spool {
    /// Breaks, with a [`refusal`](Self::refusal), past `max_output`.
    pub(super) fn push(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        self.bytes.extend_from_slice(bytes);
        self.account(bytes.len())
    }

    /// Takes all of the output at once, and does not copy it.
    pub(super) fn take(&mut self, bytes: Vec<u8>) {
        self.bytes = bytes;
        _ = self.account(self.bytes.len());
    }

    pub(crate) fn len(&self) -> usize {
        self.length
    }

    /// All of it, with U+FFFD for what is not text. This blocks.
    pub(crate) fn into_text(self) -> Result<String, String> {
        let mut bytes = self.bytes;
        if let Some(overflow) = self.overflow {
            let read = read_back(&overflow, &mut bytes);
            read.map_err(|error| format!("the output could not be set aside: {error}"))?;
        }
        let Some(content_type) = self.content_type else {
            return Ok(bytes.into_string_lossy());
        };
        let text = Handle::current().block_on(timewindow_http::decode_text(content_type, bytes));
        let text = text.map_err(|error| error.to_string())?;
        let fits = text.len() <= self.limits.output_bytes();
        fits.then_some(text).ok_or_else(|| self.limits.too_large())
    }

    /// For the last `added` of its bytes.
    fn account(&mut self, added: usize) -> ControlFlow<()> {
        self.length += added;
        if self.limits.output_bytes() < self.length {
            (self.refusal, self.bytes) = (Some(self.limits.too_large()), Vec::new());
        } else if self.hold(added).is_err() {
            self.refusal = Some("no thread could be started to set the output aside".into());
        }
        match self.refusal {
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        }
    }

    fn hold(&mut self, added: usize) -> Result<(), mpsc::SendError<Task>> {
        if OWN_BYTES < self.length && self.overflow.is_none() {
            let wanted = added.try_into().unwrap_or(u32::MAX);
            match (
                Arc::clone(&self.memory).try_acquire_many_owned(wanted),
                &mut self.held,
            ) {
                (Ok(more), Some(held)) => held.merge(more),
                (Ok(first), None) => self.held = Some(first),
                (Err(_), _) => self.overflow = Some(Arc::new(Mutex::new(Ok(None)))),
            }
        }
        let Some(overflow) = self.overflow.clone() else {
            return Ok(());
        };
        let (bytes, held) = (std::mem::take(&mut self.bytes), self.held.take());
        let folder = Arc::clone(&self.folder);
        WRITER.send(Box::new(move || {
            let mut file = overflow.lock().unwrap_or_else(PoisonError::into_inner);
            *file = std::mem::replace(&mut *file, Ok(None)).and_then(|file| {
                let mut file = file.map_or_else(|| tempfile::tempfile_in(folder), Ok)?;
                file.write_all(&bytes).map(|()| Some(file))
            });
            drop(held);
        }))
    }
}

fn read_back(overflow: &Overflow, bytes: &mut Vec<u8>) -> io::Result<()> {
    // Earlier tasks are done once this one is dropped.
    let (last, done) = mpsc::channel::<()>();
    _ = WRITER.send(Box::new(|| drop(last)));
    _ = done.recv();
    let mut file = overflow.lock().unwrap_or_else(PoisonError::into_inner);
    let mut file = std::mem::replace(&mut *file, Ok(None))?.ok_or(io::ErrorKind::NotFound)?;
    file.rewind()?;
    file.read_to_end(bytes).map(drop)
}
