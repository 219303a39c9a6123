//! Holding output as it arrives: in memory while all collections together are small, else on disk.
//!
//! Nothing here waits for room. A collection that did would use up its timeout, or its server's.

use std::io::{self, Read, Seek, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::{SpooledData, SpooledTempFile};
use timewindow_http::HeaderValue;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Limits;

/// What the spools of all collections share.
pub(crate) struct Spools {
    /// Where they overflow to, in files that have no name. The system's own folder may be memory.
    folder: PathBuf,
    /// One permit for each byte.
    memory: Arc<Semaphore>,
}

/// One collection's output.
pub(crate) struct Spool {
    /// What an HTTP server called it, which may name its charset.
    pub content_type: Option<HeaderValue>,
    /// Why it took no more, if so.
    pub refusal: Option<String>,
    bytes: SpooledTempFile,
    length: usize,
    limits: Limits,
    memory: Arc<Semaphore>,
    held: Option<OwnedSemaphorePermit>,
}

const SHARED_BYTES: usize = 32 << 20;
/// An output this small is not worth a file.
const OWN_BYTES: usize = 64 << 10;

impl Spools {
    pub(crate) fn new(folder: PathBuf) -> Self {
        let memory = Arc::new(Semaphore::new(SHARED_BYTES));
        Self { folder, memory }
    }

    pub(crate) fn open(&self, limits: Limits) -> Spool {
        Spool {
            content_type: None,
            refusal: None,
            bytes: tempfile::spooled_tempfile_in(usize::MAX, &self.folder),
            length: 0,
            limits,
            memory: Arc::clone(&self.memory),
            held: None,
        }
    }
}

impl Spool {
    /// Breaks, with a [`refusal`](Self::refusal), past `max_output` or if the disk fails.
    pub(super) fn push(&mut self, bytes: &[u8]) -> ControlFlow<()> {
        self.length += bytes.len();
        if self.limits.output_bytes() < self.length {
            self.refusal = Some(self.limits.too_large());
        } else if let Err(error) = self.write(bytes) {
            self.refusal = Some(format!("the output could not be set aside: {error}"));
        }
        match self.refusal {
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.length
    }

    /// All of it, in UTF-8 if it has a `content_type`. This blocks.
    pub(crate) fn into_bytes(self) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        match self.bytes.into_inner() {
            SpooledData::InMemory(cursor) => bytes = cursor.into_inner(),
            SpooledData::OnDisk(mut file) => {
                let read = file.rewind().and_then(|()| file.read_to_end(&mut bytes));
                read.map_err(|error| format!("the output could not be read back: {error}"))?;
            }
        }
        if let Some(content_type) = self.content_type {
            let decoding = timewindow_http::decode_text(content_type, bytes);
            let text = tokio::runtime::Handle::current().block_on(decoding);
            bytes = text.map_err(|error| error.to_string())?.into_bytes();
        }
        let fits = bytes.len() <= self.limits.output_bytes();
        fits.then_some(bytes).ok_or_else(|| self.limits.too_large())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if OWN_BYTES < self.length && !self.bytes.is_rolled() {
            let wanted = bytes.len().try_into().unwrap_or(u32::MAX);
            match (
                Arc::clone(&self.memory).try_acquire_many_owned(wanted),
                &mut self.held,
            ) {
                (Ok(more), Some(held)) => held.merge(more),
                (Ok(first), None) => self.held = Some(first),
                (Err(_), _) => {
                    self.bytes.roll()?;
                    self.held = None;
                }
            }
        }
        self.bytes.write_all(bytes)
    }
}
