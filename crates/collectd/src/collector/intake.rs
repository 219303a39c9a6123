//! Turning outputs into data: in the order in which they ended, and only so much at a time.

use std::sync::Arc;

use timewindow_output::secrets::{Mask, SHORTEST_CREDENTIAL};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use crate::data;
use crate::source::Spool;

pub(super) struct Intake {
    queue: Mutex<()>,
    /// One permit for each byte of output between here and the disk.
    room: Semaphore,
}

/// An output, ready to be stored.
#[derive(Default)]
pub(super) struct Admitted<'a> {
    pub data: Option<String>,
    /// What masking or decoding has to say.
    pub warning: Option<&'static str>,
    /// Why the output is lost, if it is.
    pub error: Option<String>,
    /// To be held until the data is stored.
    pub room: Option<SemaphorePermit<'a>>,
}

const NOT_TEXT: &str = "it holds U+FFFD, which stands for bytes that were not text";

const BYTES: u32 = 16 << 20;
/// What even an empty output counts as, so that only so many wait for the disk.
const LEAST: usize = 16 << 10;

impl Intake {
    pub(super) fn new() -> Self {
        Self {
            queue: Mutex::new(()),
            room: Semaphore::new(BYTES as usize),
        }
    }

    pub(super) async fn admit(&self, output: Option<Spool>, mask: &Arc<Mask>) -> Admitted<'_> {
        let _first = self.queue.lock().await;
        let mut admitted = Admitted::default();
        let Some(output) = output else {
            return admitted;
        };
        let bytes = output.len().clamp(LEAST, BYTES as usize) as u32;
        admitted.room = self.room.acquire_many(bytes).await.ok();
        let mut mask = Arc::clone(mask);
        if let Some(secrets) = &output.secrets {
            Arc::make_mut(&mut mask).extend(secrets, SHORTEST_CREDENTIAL);
        }
        let converting = tokio::task::spawn_blocking(move || {
            let (data, warning) = data::from_output(output.into_text()?, &mask);
            let is_spoilt = data.contains(char::REPLACEMENT_CHARACTER);
            Ok((Some(data), warning.or(is_spoilt.then_some(NOT_TEXT))))
        });
        match converting
            .await
            .unwrap_or_else(|error| Err(error.to_string()))
        {
            Ok(converted) => (admitted.data, admitted.warning) = converted,
            Err(error) => admitted.error = Some(error),
        }
        admitted
    }
}
