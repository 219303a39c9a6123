//! Writing the files that monitors read, within a time.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::timeout;

/// Off the runtime's thread, because a network disk can hang.
pub(crate) async fn write(
    path: PathBuf,
    within: Duration,
    write: impl FnOnce(&Path) -> io::Result<()> + Send + 'static,
) {
    let shown = path.display().to_string();
    let outcome =
        async { timeout(within, tokio::task::spawn_blocking(move || write(&path))).await?? };
    match outcome.await {
        Ok(()) => tracing::debug!("wrote {shown}"),
        Err(error) => tracing::warn!("cannot write {shown}: {error}"),
    }
}

/// By renaming, so that nobody reads half a file.
pub(crate) fn replace(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    file.persist(path)
        .map(drop)
        .map_err(|failure| failure.error)
}
