//! Turning outputs into data: in the order in which they ended, and only so much at a time.

use std::sync::Arc;

use timewindow_cli::secrets::Mask;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use crate::data;

pub(super) struct Intake {
    queue: Mutex<()>,
    /// One permit for each byte of output between here and the disk.
    room: Semaphore,
}

const BYTES: u32 = 16 << 20;

impl Intake {
    pub(super) fn new() -> Self {
        Self {
            queue: Mutex::new(()),
            room: Semaphore::new(BYTES as usize),
        }
    }

    /// The data of `output` with any warning of masking, and its room, which is to be held until it is stored.
    pub(super) async fn admit(
        &self,
        output: Option<Vec<u8>>,
        mask: &Arc<Mask>,
    ) -> (
        Option<(String, Option<&'static str>)>,
        Option<SemaphorePermit<'_>>,
    ) {
        let _first = self.queue.lock().await;
        let Some(mut output) = output else {
            return (None, None);
        };
        let bytes = output.len().try_into().unwrap_or(BYTES).min(BYTES);
        let room = self.room.acquire_many(bytes).await.ok();
        let mask = Arc::clone(mask);
        let converting = tokio::task::spawn_blocking(move || {
            let warning = data::mask(&mut output, &mask);
            (data::from_output(&output), warning)
        });
        (converting.await.ok(), room)
    }
}
