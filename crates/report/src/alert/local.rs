//! The memory of alerts that one host keeps for itself.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Memory;
use crate::file;

/// It is in the first of some files that can be written, and in this process even if none can.
#[derive(Default)]
pub(crate) struct Local(Mutex<Option<Memory>>);

impl Local {
    pub(crate) fn read(&self, files: &[PathBuf]) -> Option<Memory> {
        let known = self.known().clone();
        known.or_else(|| files.iter().find_map(|path| read_own(path)))
    }

    pub(crate) fn write(&self, files: &[PathBuf], memory: &Memory) {
        let json = serde_json::to_string(memory).expect("it is plain data");
        let replace = |path: &PathBuf| {
            // On a full disk, the old file would outrank the next one.
            let written = file::replace(path, &json, 0o600);
            written.inspect_err(|_| _ = fs::remove_file(path)).is_ok()
        };
        if !files.iter().any(replace) {
            tracing::warn!("no file can remember this alert, so another process may repeat it");
        }
        *self.known() = Some(memory.clone());
    }

    pub(crate) fn forget(&self, files: &[PathBuf]) {
        files.iter().for_each(|path| _ = fs::remove_file(path));
        self.known().take();
    }

    fn known(&self) -> MutexGuard<'_, Option<Memory>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Another user's file could silence an alert, or make one up.
fn read_own(path: &Path) -> Option<Memory> {
    let owner = fs::symlink_metadata(path).ok()?.uid();
    let text = (owner == rustix::process::geteuid().as_raw()).then(|| fs::read(path));
    serde_json::from_slice(&text?.ok()?).ok()
}
