//! A selection of snapshots, as one file to hand to someone else.
//!
//! It is an archive with no log and no records. After its last page come [`MARK`] and a checksum of
//! all the pages, which SQLite ignores.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};
use siphasher::sip::SipHasher13;
use tempfile::NamedTempFile;

use crate::error::{Cause, Error};
use crate::file::{self, Condition};
use crate::pack::Packer;
use crate::read::Reader;
use crate::room;
use crate::snapshot::Entry;

/// The most data that one snapshot in an extract may have, since whoever opens it did not make it.
pub const LARGEST_EXTRACTED: usize = 256 << 20;

const MARK: [u8; 8] = *b"collectd";
const TRAILER: u64 = 16;

/// An extract that is being written. Nothing is at its path until it is finished.
pub struct Extract {
    db: Connection,
    draft: NamedTempFile,
    path: PathBuf,
    snapshots: u64,
}

impl Extract {
    /// Begins one that only its owner can read.
    ///
    /// # Errors
    /// When `path` exists, or its folder cannot be written.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let create = || {
            if path.symlink_metadata().is_ok() {
                return Err(Cause::Exists);
            }
            let draft = NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
            let db = Connection::open(draft.path())?;
            db.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
            file::create_tables(&db)?;
            Ok(Self {
                db,
                draft,
                path: path.to_owned(),
                snapshots: 0,
            })
        };
        create().map_err(|cause| Error::at(path, cause))
    }

    /// Adds a snapshot, under the id that it has.
    ///
    /// # Errors
    /// When its data is over [`LARGEST_EXTRACTED`], or the disk fails.
    pub fn add(&mut self, entry: Entry) -> Result<(), Error> {
        let add = || {
            if LARGEST_EXTRACTED < entry.data.as_ref().map_or(0, String::len) {
                return Err(Cause::TooLarge(LARGEST_EXTRACTED));
            }
            (self.db)
                .prepare_cached("INSERT OR IGNORE INTO sources (name, record) VALUES (?, '{}')")?
                .execute([&entry.snapshot.source])?;
            Packer::new(&self.db, u64::MAX)?.insert(entry)
        };
        add().map_err(|cause| Error::at(&self.path, cause))?;
        self.snapshots += 1;
        Ok(())
    }

    /// Puts it in its place, on disk, and says how many snapshots it has.
    ///
    /// # Errors
    /// When the disk fails, or the path has been taken meanwhile.
    pub fn finish(self) -> Result<u64, Error> {
        let finish = || {
            self.db.execute_batch(&file::indexes())?;
            self.db.execute_batch("COMMIT")?;
            drop(self.db);
            let mut draft = self.draft.as_file();
            let trailer = trailer(draft)?;
            draft.write_all(&trailer)?;
            draft.sync_all()?;
            let folder = File::open(self.draft.path().with_file_name(""))?;
            (self.draft.persist_noclobber(&self.path)).map_err(io::Error::from)?;
            Ok::<_, Cause>(folder.sync_all()?)
        };
        finish().map_err(|cause| Error::at(&self.path, cause))?;
        Ok(self.snapshots)
    }
}

impl Reader {
    /// Opens an [`Extract`], or a copy of an archive. It writes nothing, even beside the file.
    ///
    /// # Errors
    /// When it is missing, newer, cut short or something else, or any byte of an extract has changed.
    pub fn open_extract(path: &Path) -> Result<Self, Error> {
        let db = connect(path).map_err(|cause| Error::at(path, cause))?;
        Ok(Self {
            db,
            path: path.to_owned(),
            condition: Condition::Whole,
            largest: LARGEST_EXTRACTED,
        })
    }
}

fn connect(path: &Path) -> Result<Connection, Cause> {
    let (path, mut header) = (path.canonicalize()?, [0; 20]);
    // Opening a pipe would wait for its writer.
    if !path.is_file() {
        return Err(Cause::NoExtract);
    }
    let file = File::open(&path)?;
    if file.read_exact_at(&mut header, 0).is_err() || !header.starts_with(b"SQLite format 3\0") {
        return Err(Cause::NoExtract);
    }
    let (pages, mut stored) = (file.metadata()?.len().saturating_sub(TRAILER), [0; 16]);
    file.read_exact_at(&mut stored, pages)?;
    let (is_marked, has_log) = (stored.starts_with(&MARK), header[18..] == [2, 2]);
    if is_marked && trailer((&file).take(pages))? != stored {
        return Err(Cause::Altered);
    }
    // Otherwise SQLite makes a log and its index, even to read.
    let is_still = is_marked || room::log_bytes(&path) == 0;
    let uri = file::uri(&path, is_still);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let db = Connection::open_with_flags(uri, flags)?;
    db.execute_batch("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON")?;
    match file::examine(&db, &path, if is_marked { TRAILER } else { 0 }) {
        Ok(Condition::Whole) if is_marked || has_log => {}
        Ok(Condition::Blank) | Err(Cause::Foreign) => return Err(Cause::NoExtract),
        Ok(_) => return Err(Cause::Altered),
        Err(cause) => return Err(cause),
    }
    // A view, or a column that is computed as it is read, could run for ever.
    let computed = "SELECT 1 FROM sqlite_schema AS it WHERE lower(type) = 'view'
                    OR EXISTS (SELECT * FROM pragma_table_xinfo(it.name) WHERE hidden)";
    if db.prepare(computed)?.exists([])? {
        return Err(Cause::NoExtract);
    }
    Ok(db)
}

fn trailer(pages: impl Read) -> io::Result<Vec<u8>> {
    let (mut pages, mut hasher) = (BufReader::with_capacity(1 << 16, pages), SipHasher13::new());
    while let bytes @ [_, ..] = pages.fill_buf()? {
        hasher.write(bytes);
        let length = bytes.len();
        pages.consume(length);
    }
    Ok([MARK, hasher.finish().to_le_bytes()].concat())
}
