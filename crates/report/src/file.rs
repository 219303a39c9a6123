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
    // Root could rename over `/dev/null`.
    if path.metadata().is_ok_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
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

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn only_a_regular_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let [file, socket] = ["file", "socket"].map(|name| folder.path().join(name));
        fs::write(&file, "old").unwrap();
        UnixListener::bind(&socket).unwrap();

        replace(&file, "new", 0o644).unwrap();
        assert_eq!(fs::read_to_string(file).unwrap(), "new");
        assert!(replace(&socket, "new", 0o644).is_err());
        assert!(!socket.is_file());
    }
}
