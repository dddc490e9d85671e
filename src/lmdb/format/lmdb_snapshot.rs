//! One committed state of an LMDB file, and the check that no writer has overwritten its pages while they were read.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use super::lmdb_lock_file::LockFile;
use super::lmdb_meta::{Meta, Tree};
use super::storage::{Storage, Window};
use super::variant::libmdbx;
use super::walker::{Visitor, Walker};
use crate::dump::flags::TableFlags;
use crate::error::{Error, ErrorKind, Result};
use crate::os;

const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(20);

/// A named table.
#[derive(Clone, Debug)]
pub(crate) struct NamedTree {
    pub name: Vec<u8>,
    pub tree: Tree,
}

/// The newest commit of a file at the time it was opened.
#[derive(Debug)]
pub(crate) struct Snapshot {
    storage: Storage,
    path: PathBuf,
    pub lock_file: LockFile,
    pub meta: Meta,
    /// Set if the other meta page is unreadable, so that `meta` may be one commit behind.
    meta_damage: Option<Error>,
    pub file_len: u64,
}

impl Snapshot {
    /// Opens a directory that holds `data.mdb`, or a data file.
    pub fn open(path: &Path) -> Result<Snapshot> {
        let open = || {
            let data = if path.is_dir() { path.join("data.mdb") } else { path.to_owned() };
            if !data.exists() && path.join("mdbx.dat").exists() {
                return Err(libmdbx());
            }
            // Opening a FIFO would wait for ever.
            if !data.metadata()?.is_file() {
                return Err(ErrorKind::NotADatabase.into());
            }
            Snapshot::new(Storage::File(os::open_to_read(&data)?), path, LockFile::beside(&data))
        };
        open().map_err(|error| error.at(path))
    }

    #[cfg(feature = "unstable")]
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Snapshot> {
        Snapshot::new(Storage::Memory(bytes), Path::new("(memory)"), LockFile::default())
    }

    fn new(storage: Storage, path: &Path, lock_file: LockFile) -> Result<Snapshot> {
        let (meta, meta_damage) = settled_meta(&storage)?;
        let file_len = storage.len()?;
        Ok(Snapshot { storage, path: path.to_owned(), lock_file, meta, meta_damage, file_len })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The map size that LMDB would open the file with.
    pub fn map_size(&self) -> u64 {
        let used = self.meta.last_page.saturating_add(1).saturating_mul(self.meta.page_size as u64);
        self.meta.map_size.max(used)
    }

    pub fn walker(&self) -> Walker<'_> {
        Walker::new(&self.meta, Window::new(&self.storage), self.file_len)
    }

    /// Fails if either meta page is damaged.
    pub fn require_sound_metas(&self) -> Result<()> {
        match self.meta_damage.as_ref().map(Error::kind) {
            Some(ErrorKind::Damaged { page, problem }) => Err(Error::damaged(*page, problem)),
            Some(other) => Err(Error::damaged(0, format!("one of LMDB's meta pages is unreadable: {other}"))),
            None => Ok(()),
        }
    }

    /// Fails with [`ErrorKind::Busy`] unless all that has been read so far belongs to this commit.
    ///
    /// LMDB's transaction S+3 is the first that may reuse a page of commit S, and it starts after S+2 commits.
    fn confirm(&self) -> Result<()> {
        let (now, _) = settled_meta(&self.storage)?;
        if now == self.meta || Some(now.txn) == self.meta.txn.checked_add(1) {
            return Ok(());
        }
        Err(busy())
    }

    /// Runs `read` and confirms it. Damage that a writer explains is reported as [`ErrorKind::Busy`].
    pub fn confirmed<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = read();
        self.confirm().map_err(|error| error.at(&self.path))?;
        result.map_err(|error| match error.kind() {
            // It came from the caller's output: a failed read of this file is damage.
            ErrorKind::Io(_) => error,
            _ => error.at(&self.path),
        })
    }

    /// Runs `read` on the newest commit at `path`, and again, a few times, while it fails as busy and
    /// `may_retry` agrees.
    pub fn retry<T>(
        path: &Path,
        may_retry: impl Fn() -> bool,
        mut read: impl FnMut(&Snapshot) -> Result<T>,
    ) -> Result<T> {
        let mut attempt = 1;
        loop {
            match Snapshot::open(path).and_then(|snapshot| read(&snapshot)) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::Busy(_)) && attempt < ATTEMPTS && may_retry() => {}
                result => return result,
            }
            thread::sleep(FIRST_PAUSE * attempt * attempt);
            attempt += 1;
        }
    }

    /// The named tables, in stored order. `damage` decides whether to carry on past what is unreadable.
    pub fn tables(&self, damage: impl FnMut(Error) -> Result<()>) -> Result<Vec<NamedTree>> {
        let mut catalog = Catalog { tables: Vec::new(), terminated: self.meta.layout.version > 1, damage };
        if !self.meta.main.flags.has(TableFlags::DUP_SORT) {
            self.walker().walk(&self.meta.main, &mut catalog)?;
        }
        Ok(catalog.tables)
    }

    /// Calls `record` with each free-list record's transaction and runs of pages, which ascend in a sound file.
    pub fn free_list(&self, mut record: impl FnMut(u64, Vec<Range<u64>>)) -> Result<()> {
        let (layout, free) = (self.meta.layout, &self.meta.free);
        let mut decode = |key: &[u8], value: &[u8]| {
            let words: Vec<u64> =
                value.chunks(layout.word).filter_map(|word| layout.word_at(word, 0)).collect();
            let pages =
                words.split_first().and_then(|(&count, rest)| rest.get(..usize::try_from(count).ok()?));
            let (txn, pages) = layout.word_at(key, 0).zip(pages).ok_or_else(|| {
                Error::damaged(free.root.unwrap_or(free.holder), "a free-list record under it is too short")
            })?;
            let runs = pages.chunk_by(|high, low| high.checked_sub(1) == Some(*low)).rev();
            record(txn, runs.map(|run| run[run.len() - 1]..run[0].saturating_add(1)).collect());
            Ok(())
        };
        self.walker().walk(free, &mut decode).map(drop)
    }
}

/// Collects the named tables from the main tree.
struct Catalog<F> {
    tables: Vec<NamedTree>,
    /// Whether names are stored with a trailing NUL.
    terminated: bool,
    damage: F,
}

impl<F: FnMut(Error) -> Result<()>> Visitor for Catalog<F> {
    fn wants_entries(&self) -> bool {
        false
    }

    fn entry(&mut self, _: &[u8], _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn table(&mut self, key: &[u8], tree: Tree, _: &[u8]) -> Result<()> {
        let name = key.strip_suffix(b"\0").filter(|_| self.terminated).unwrap_or(key);
        self.tables.push(NamedTree { name: name.to_vec(), tree });
        Ok(())
    }

    fn damage(&mut self, error: Error) -> Result<()> {
        (self.damage)(error)
    }
}

/// Reads the meta pages until two reads agree, since they have no checksum to show a write in progress.
fn settled_meta(storage: &Storage) -> Result<(Meta, Option<Error>)> {
    let mut previous = Meta::newest(storage)?.0;
    for _ in 0..100 {
        let (meta, damage) = Meta::newest(storage)?;
        if meta == previous {
            return Ok((meta, damage));
        }
        previous = meta;
    }
    Err(busy())
}

fn busy() -> Error {
    let advice =
        "the LMDB database changed while it was read; pause its writers, or work from an `mdb_copy` of it";
    ErrorKind::Busy(advice.into()).into()
}
