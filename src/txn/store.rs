//! One opener of a database: its files, its map, and its place among the other openers.

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use super::slots::Slots;
use super::timer::Timer;
use super::workspace::Workspace;
use super::{Access, Config, Location, Recovery};
use crate::error::{Error, ErrorKind, Result};
use crate::lock::{self, Board, Flag, Locks, Word};
use crate::os::{self, DataFile, Generation, Mapping};
use crate::page::{Identity, Meta, PageNo, PageSize};
use crate::tree::{Ledger, Pages, Verify};

/// A file below this size is never taken to be larger than memory.
const ALWAYS_CACHED: u64 = 16 << 20;

pub struct Store {
    pub(super) location: Location,
    real_path: PathBuf,
    pub(super) config: Config,
    pub(super) identity: Identity,
    pub(super) file: DataFile,
    pub(super) locks: Locks,
    pub(super) ledger: Arc<Ledger>,
    pub(super) timer: Timer,
    pub(super) recovery: Option<Recovery>,
    /// Counts this opener's write transactions.
    pub(super) writes: AtomicU64,
    /// Left by its last commit.
    pub(super) kept: Mutex<Option<Workspace>>,
    pub(super) pid: u32,
    generation: Generation,
    view: Mutex<FileView>,
    is_open: bool,
}

#[derive(Default)]
struct FileView {
    /// Snapshots keep older maps alive, so a borrowed slice never moves.
    map: Option<Arc<Mapping>>,
    /// The file was once seen to be this long. It shrinks only past every pin (invariant 2).
    seen_len: u64,
    memory: Option<u64>,
    random: bool,
}

impl Store {
    pub fn open(path: &Path, config: Config) -> Result<Arc<Store>> {
        let location = Location::new(path, config.single_file);
        Store::open_at(location.clone(), config, 3).map_err(|error| error.at(&location.data))
    }

    /// Opens the same database again for a forked child.
    pub fn rejoin(&self) -> Result<Arc<Store>> {
        Store::open(&self.real_path, Config { create: false, ..self.config.clone() })
    }

    fn open_at(location: Location, config: Config, retries: u32) -> Result<Arc<Store>> {
        let page_size = PageSize::new(config.page_size)?;
        if !(1..=1 << 20).contains(&config.reader_slots) {
            return Err(Error::invalid(format!(
                "{} reader slots is not from 1 to 1048576",
                config.reader_slots
            )));
        }
        let open = || OpenOptions::new().read(true).write(!config.read_only).open(&location.data);
        let file = match open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound && config.create && !config.read_only => {
                create(&location, &config, page_size)?;
                open()?
            }
            result => result?,
        };
        let file = DataFile::new(file, config.disk.clone());
        // Before the lock file is touched, since it may be another library's. A writer can tear one look at the slots.
        let identity = Slots::read(&file).or_else(|_| Slots::read(&file))?.identity;
        let (real_path, lock_path) = location.resolve()?;
        let access = lock::Access {
            read_only: config.read_only,
            mode: config.file_mode,
            reader_slots: config.reader_slots,
            lock_data_file: config.lock_data_file,
        };
        let locks = Locks::open(&real_path, &lock_path, access)?;
        // A compaction may have swapped the file while this opener waited for it.
        if real_path.metadata()?.ino() != file.inode()? {
            drop(locks);
            let retries =
                retries.checked_sub(1).ok_or(ErrorKind::Busy("the data file keeps being replaced".into()))?;
            return Store::open_at(location, config, retries);
        }
        let mut store = Store {
            locks,
            ledger: Arc::new(Ledger::new(identity.page_size, config.write_budget)),
            timer: Timer::default(),
            recovery: None,
            writes: AtomicU64::new(0),
            kept: Mutex::default(),
            pid: std::process::id(),
            generation: Generation::current(),
            view: Mutex::default(),
            is_open: false,
            location,
            real_path,
            config,
            identity,
            file,
        };
        if store.locks.is_first() {
            store.recovery = store.choose_head()?;
        } else if !store.board_is_of_this_file()? {
            return Err(
                ErrorKind::Busy("the data file was replaced while the database is open".into()).into()
            );
        }
        if !store.config.read_only && !store.board().is(Flag::Repaired) {
            store.repair()?;
        }
        // Not left to whoever created, copied or moved the file, who may have failed, died or not be done yet.
        if !store.config.read_only && !store.board().is(Flag::PathSynced) {
            os::sync_path(&store.real_path, store.file.disk())?;
            store.board().mark(Flag::PathSynced, true);
        }
        store.locks.finish_opening()?;
        store.is_open = true;
        Ok(Arc::new(store))
    }

    pub(super) fn file_marks(&self) -> Result<[(Word, u64); 3]> {
        let uuid = self.identity.uuid;
        Ok([
            (Word::UuidLow, uuid as u64),
            (Word::UuidHigh, (uuid >> 64) as u64),
            (Word::Inode, self.file.inode()?),
        ])
    }

    pub(super) fn board_is_of_this_file(&self) -> Result<bool> {
        Ok(self.file_marks()?.into_iter().all(|(word, value)| self.board().get(word) == value))
    }

    pub fn path(&self) -> &Path {
        &self.location.data
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn page_size(&self) -> PageSize {
        self.identity.page_size
    }

    pub fn file(&self) -> &DataFile {
        &self.file
    }

    /// Makes this the only opener until it is dropped, so that it may replace the data file.
    pub fn exclude_others(&self) -> Result<()> {
        self.check_writable().and_then(|()| self.locks.exclude_others())
    }

    pub fn locks(&self) -> &Locks {
        &self.locks
    }

    #[inline]
    pub fn board(&self) -> &Board {
        self.locks.board()
    }

    pub fn recovery(&self) -> Option<Recovery> {
        self.recovery
    }

    /// Whether opening found a damaged meta slot that no writer has mended yet.
    pub fn has_damaged_slots(&self) -> bool {
        !self.board().is(Flag::Repaired) && self.recovery.is_some_and(|recovery| recovery.damaged_slots() > 0)
    }

    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.generation.is_inherited()
    }

    /// Does the timer's last sync now, since a transaction may keep the store from closing for long.
    pub fn stop_timer(&self) {
        if !self.is_inherited() && self.timer.stop() {
            let _ = self.sync();
        }
    }

    /// The published record.
    pub fn head(&self) -> Result<Meta> {
        let mut record = Vec::new();
        loop {
            let id = self.board().get(Word::Head);
            self.board().copy_record(id, &mut record);
            if self.board().get(Word::Head) == id {
                return self.decode_published(&record);
            }
        }
    }

    pub(super) fn decode_published(&self, record: &[u8]) -> Result<Meta> {
        let meta = Meta::decode_trusted(record).filter(|meta| meta.identity == self.identity);
        meta.ok_or_else(|| {
            ErrorKind::Busy("the lock file was overwritten while the database is open".into()).into()
        })
    }

    /// A writer always verifies, or damage could steer it: a delete might miss its key, or free another's pages.
    pub(super) fn writer_pages(&self, end: PageNo) -> Result<Pages> {
        let pages = self.pages(end)?;
        Ok(if self.config.verify == Verify::Never { pages.verifying(Verify::Once) } else { pages })
    }

    /// The pages below `end`, or those that the file has if it is shorter.
    pub(super) fn pages(&self, end: PageNo) -> Result<Pages> {
        let (size, mut view) = (self.page_size(), self.view.lock());
        if size.offset(end) > view.seen_len {
            view.seen_len = self.file.len()?;
        }
        let end = end.min(PageNo(view.seen_len / size.span(1)));
        let len = size.offset(end);
        let map = match &view.map {
            Some(map) if map.len() as u64 >= len => map.clone(),
            _ => {
                let file = self.file.as_file();
                let mut map = Mapping::new(file, len.max(size.span(1)) as usize, size.bytes())?;
                if self.config.write_map && !self.config.read_only {
                    map.add_writable(file);
                }
                let map = Arc::new(map);
                (view.map, view.random) = (Some(map.clone()), false);
                map
            }
        };
        let wants_random = match self.config.access {
            Access::Auto => {
                len > ALWAYS_CACHED && len > *view.memory.get_or_insert_with(os::available_memory)
            }
            access => access == Access::Random,
        };
        if wants_random && !view.random {
            map.expect_random_reads();
            view.random = true;
        }
        Ok(Pages::new(map, size, end, self.config.verify, view.random))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.is_inherited() {
            // The thread is the parent's.
            std::mem::forget(std::mem::take(&mut self.timer));
        } else if self.is_open {
            self.timer.stop();
            // Whoever wants to see an error calls `Env::close`. The next opener recovers.
            let _ = self.close();
        }
    }
}

/// Makes an empty database, unless someone else is faster.
fn create(location: &Location, config: &Config, page_size: PageSize) -> Result<()> {
    let attempt = || -> Result<()> {
        let (pending, _) = location.start(config.file_mode, config.disk.clone())?;
        let meta =
            Meta::empty(Identity { uuid: os::random_id(), page_size }, os::random_id() as u64, config.quota);
        pending.file().write(0, &meta.file_header())?;
        Ok(pending.sync_and_name()?)
    };
    attempt().or_else(|error| if error.os_code() == Some(libc::EEXIST) { Ok(()) } else { Err(error) })
}
