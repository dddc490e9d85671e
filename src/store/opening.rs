//! Opening a database: creating it if need be, and joining its other openers.

use std::fs::OpenOptions;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::slots::Slots;
use super::{Config, Location, Replay, Store};
use crate::error::{Error, ErrorKind, Result};
use crate::lock::{self, Flag, Locks, Word};
use crate::os::{self, DataFile};
use crate::page::{Identity, Meta, PageSize};

impl Store {
    pub fn open(path: &Path, config: Config, replay: Replay) -> Result<Arc<Store>> {
        let location = Location::new(path, config.single_file);
        Store::open_at(location.clone(), config, replay, 3).map_err(|error| error.at(&location.data))
    }

    /// Opens the same database again for a forked child.
    pub fn rejoin(&self) -> Result<Arc<Store>> {
        Store::open(&self.real_path, Config { create: false, ..self.config.clone() }, self.replay)
    }

    fn open_at(location: Location, config: Config, replay: Replay, retries: u32) -> Result<Arc<Store>> {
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
            seats: config.reader_slots,
            lock_data_file: config.lock_data_file,
        };
        let locks = Locks::open(&real_path, &lock_path, access)?;
        // A compaction may have swapped the file while this opener waited for it.
        if os::inode(&real_path)? != file.inode()? {
            drop(locks);
            let retries =
                retries.checked_sub(1).ok_or(ErrorKind::Busy("the data file keeps being replaced".into()))?;
            return Store::open_at(location, config, replay, retries);
        }
        let mut store = Store::new((location, real_path), config, (identity, file, locks), replay);
        if store.locks.is_first() {
            store.reset_activity();
            store.recovery = store.choose_head()?;
        } else if !store.board_is_of_this_file()? {
            return Err(
                ErrorKind::Busy("the data file was replaced while the database is open".into()).into()
            );
        }
        store.refuse_rescued_head()?;
        if store.config.read_only {
            store.replay_privately()?;
        } else if !store.board().is(Flag::Repaired) {
            let shared = Arc::new(store);
            Store::repair(&shared)?;
            store = Arc::into_inner(shared).expect("a repair keeps no reference");
        }
        // Not left to whoever created, copied or moved the file, who may have failed, died or not be done yet.
        if !store.config.read_only && !store.board().is(Flag::PathSynced) {
            os::sync_path(&store.real_path, store.file.disk())?;
            store.board().mark(Flag::PathSynced, true);
        }
        store.locks.finish_opening()?;
        store.enrol();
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
    attempt().or_else(|error| {
        if error.os_code() == os::already_exists().raw_os_error() { Ok(()) } else { Err(error) }
    })
}
