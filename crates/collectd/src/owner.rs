//! Whose snapshots `data` holds. Two configs would prune and collect each other's.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use timewindow_archive::beside;
use timewindow_cli::Failure;
use timewindow_store::create_private_file;

/// A config. It is the same one while it keeps either its name or its file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub name: String,
    pub file: PathBuf,
}

impl Owner {
    /// Refuses `data` if it is another config's.
    pub(crate) fn check(&self, data: &Path) -> Result<(), Failure> {
        let real = |it: &Self| it.file.canonicalize().unwrap_or_else(|_| it.file.clone());
        match Self::of(data) {
            Some(other) if other.name != self.name && real(&other) != real(self) => {
                Err(Failure::usage(format_args!(
                    "{} holds the snapshots of `{}` ({}); give this config its own `data`, or, if it replaces that one, remove {}",
                    data.display(),
                    other.name,
                    other.file.display(),
                    note(data).display(),
                )))
            }
            _ => Ok(()),
        }
    }

    /// Makes `data` its own, unless that is another's. The caller has the lock.
    pub(crate) fn claim(&self, data: &Path) -> Result<(), Failure> {
        self.check(data)?;
        let write = || {
            create_private_file(&note(data))?;
            fs::write(note(data), serde_json::to_vec(self)?)
        };
        // A full disk must not keep the daemon from starting.
        if Self::of(data).as_ref() != Some(self)
            && let Err(error) = write()
        {
            tracing::warn!("{} was not written: {error}", note(data).display());
        }
        Ok(())
    }

    fn of(data: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(note(data)).ok()?).ok()
    }
}

fn note(data: &Path) -> PathBuf {
    beside(data, "owner")
}
