//! Files that only their owner can read.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

/// The folder, beside a config file, that holds what the tools store by default.
pub const STATE_FOLDER: &str = ".timewindow";

/// Creates an empty file and its missing folders, for their owner alone. Leaves an existing file
/// unopened, because closing it would drop this process's SQLite locks on it.
///
/// # Errors
/// When a folder or the file cannot be created.
pub fn create_private_file(path: &Path) -> io::Result<()> {
    if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        if folder.ends_with(STATE_FOLDER) {
            // Configs live in repositories; their state must not be committed with them.
            fs::write(folder.join(".gitignore"), "*\n")?;
        }
    }
    match File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
    {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}
