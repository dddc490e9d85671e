//! Opening a database: creating it if need be, and joining its other connections.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::location::lock_path;
use super::slots::Slots;
use super::{Config, Location, Replay, Store, vigil};
use crate::error::{Error, ErrorKind, Result};
use crate::lock::{self, Flag, Locks, Site, Word};
use crate::os::{self, DataFile, Facts, FileId};
use crate::page::{Identity, Meta, PageSize};

/// How often to start again when the files change under a connection.
pub(super) const TRIES: usize = 4;

/// A data file that is open, and how it was reached.
pub(super) struct Opened {
    pub file: DataFile,
    pub id: FileId,
    pub location: Location,
    /// Its last part is no symbolic link.
    pub real_path: PathBuf,
}

impl Opened {
    pub fn site<'s>(&'s self, lock_path: Option<&'s Path>, parent: Option<&'s Locks>) -> Site<'s> {
        Site { data: self.file.as_file(), data_id: self.id, data_path: &self.real_path, lock_path, parent }
    }

    /// Whether the lock table is this file's, or may be made so.
    pub fn is_served_by(&self, locks: &Locks, identity: Identity) -> Result<bool> {
        let is_left_behind = || matches!(vigil::agrees(locks.board(), &self.file), Some((false, _)));
        // A connection who keeps no vigil itself can rely on the residents.
        Ok(locks.is_first()
            || has_marks(locks, identity, self.id)
                && (locks.is_resident() && locks.has_residents()? || !is_left_behind()))
    }
}

impl Config {
    pub(super) fn lock_access(&self) -> lock::Access {
        let Config { read_only, reader_slots: seats, caller_locks, unlocked, .. } = *self;
        lock::Access { read_only, seats, caller_locks, unlocked }
    }
}

impl Store {
    pub fn open(path: &Path, config: Config, replay: Replay) -> Result<Arc<Store>> {
        let location = Location::new(path, config.single_file)?;
        let open = || {
            let page_size = PageSize::new(config.page_size)?;
            if !(1..=lock::MOST_SEATS).contains(&config.reader_slots) {
                let (slots, most) = (config.reader_slots, lock::MOST_SEATS);
                return Err(Error::invalid(format!("{slots} reader slots is not from 1 to {most}")));
            }
            let opened =
                (0..TRIES).find_map(|_| Store::try_open(&location, &config, page_size, replay).transpose());
            opened.unwrap_or_else(|| Err(keeps_changing()))
        };
        open().map_err(|error| error.at(&location.data))
    }

    /// Gives `None` if the files changed meanwhile.
    fn try_open(
        location: &Location,
        config: &Config,
        page_size: PageSize,
        replay: Replay,
    ) -> Result<Option<Arc<Store>>> {
        let may_create = config.create && !config.read_only;
        let open = || os::open_resolved(&location.data, !config.read_only);
        let (file, real_path) = match open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound && may_create => {
                create(location, config, page_size)?;
                open()?
            }
            result => result?,
        };
        let facts = Facts::of(&file)?;
        let (file, id) = (DataFile::new(file, config.disk.clone()), facts.id);
        let opened = Opened { file, id, location: location.clone(), real_path };
        // Before the lock file is touched, since it may be another library's.
        let is_empty = may_create && facts.is_file && facts.len == 0;
        let slots = (!is_empty).then(|| Slots::read_beside_writer(&opened.file)).transpose()?;
        let lock_path = lock_path(&opened.real_path);
        let mut locks = Locks::open(opened.site(Some(&lock_path), None), config.lock_access())?;
        // A compaction may have swapped the file while this connection waited for it.
        if !locks.is_loose() && !id.is_at(&opened.real_path) {
            return Ok(None);
        }
        let slots = match slots {
            Some(slots) => slots,
            None if opened.file.len()? > 0 => Slots::read_beside_writer(&opened.file)?,
            None if locks.is_first() => format(&opened.file, config, page_size)?,
            None if locks.take_name(&lock_path, id)? => return Ok(None),
            None => return Err(replaced()),
        };
        if !opened.is_served_by(&locks, slots.identity)? {
            if config.is_guest() {
                locks = Locks::loose()?;
            } else {
                return if locks.take_name(&lock_path, id)? { Ok(None) } else { Err(replaced()) };
            }
        }
        let store = Store::new(opened, config.clone(), slots.identity, locks, replay);
        store.expect_in_map(slots.stamp.newest());
        store.start(&slots, None)
    }

    /// Takes a store whose locks have just been opened, after these slots were read, to where others may open too. `known`
    /// is a commit that was found whole before. Gives `None` if it has no lock file, and a writer got in its way.
    pub(super) fn start(mut self, slots: &Slots, known: Option<&Meta>) -> Result<Option<Arc<Store>>> {
        if self.locks.is_loose() {
            match self.start_loose(slots, known) {
                Err(_) if Slots::read_beside_writer(&self.file)?.stamp != slots.stamp => return Ok(None),
                result => result?,
            }
            return Ok(Some(Arc::new(self)));
        }
        if self.locks.is_first() {
            self.reset_activity();
            self.choose_head(&self.read_slots_to_recover()?, None)?;
        }
        self.refuse_rescued_head()?;
        // Those who come after the repair hear only of a loss.
        let is_repaired = self.board().is(Flag::Repaired);
        self.recovery = self.recovery_on_board().filter(|found| !is_repaired || found.has_rejected());
        if !self.config.read_only && !is_repaired {
            let shared = Arc::new(self);
            Store::repair_if_there_is_room(&shared)?;
            self = Arc::into_inner(shared).expect("a repair keeps no reference");
        }
        self.replay_privately()?;
        // Not left to whoever created, copied or moved the file, who may have failed, died or not be done yet.
        if !self.config.read_only
            && !self.board().is(Flag::PathSynced)
            && let Some(path) = self.find_name()
        {
            os::sync_path(&path, self.file.disk())?;
            self.board().mark(Flag::PathSynced, true);
        }
        if self.config.caller_locks {
            self.begin_vigil(slots.stamp)?;
        }
        self.locks.finish_opening()?;
        self.enrol();
        self.is_open = true;
        if self.locks.is_first() {
            // Whoever had it last may have died with it mapped. Failing to cut it harms nothing.
            let _ = self.cut_unmapped();
        }
        Ok(Some(Arc::new(self)))
    }

    fn start_loose(&mut self, slots: &Slots, known: Option<&Meta>) -> Result<()> {
        self.choose_head(slots, known)?;
        self.recovery = self.recovery_on_board();
        self.replay_privately()?;
        self.begin_vigil(slots.stamp)
    }

    /// A path that leads to the data file now.
    pub fn find_name(&self) -> Option<PathBuf> {
        self.file_id.find(self.file.as_file(), &self.real_path)
    }

    pub(super) fn mark_board(&self) {
        marks(self.identity, self.file_id)
            .into_iter()
            .for_each(|(word, value)| self.board().set(word, value));
    }

    pub(super) fn board_is_of_this_file(&self) -> bool {
        self.locks.is_initialised() && has_marks(&self.locks, self.identity, self.file_id)
    }
}

/// The words by which a lock table says whose it is.
fn marks(Identity { uuid, .. }: Identity, file: FileId) -> [(Word, u64); 3] {
    [(Word::UuidLow, uuid as u64), (Word::UuidHigh, (uuid >> 64) as u64), (Word::Inode, file.inode)]
}

fn has_marks(locks: &Locks, identity: Identity, file: FileId) -> bool {
    marks(identity, file).into_iter().all(|(word, value)| locks.board().get(word) == value)
}

pub(super) fn replaced() -> Error {
    ErrorKind::Busy("the data file was replaced while the database is open".into()).into()
}

pub(super) fn keeps_changing() -> Error {
    ErrorKind::Busy("the data file keeps being replaced or changed".into()).into()
}

fn new_header(config: &Config, page_size: PageSize) -> Vec<u8> {
    Meta::empty(Identity::new(page_size), os::random_id() as u64, config.quota).file_header()
}

/// Makes an empty database, unless someone else is faster.
fn create(location: &Location, config: &Config, page_size: PageSize) -> Result<()> {
    let attempt = || -> Result<()> {
        let (pending, _) =
            location.start(os::FileAccess::Mode(config.file_mode.unwrap_or(0o666)), config.disk.clone())?;
        pending.file().write(0, &new_header(config, page_size))?;
        Ok(pending.sync_and_name()?)
    };
    attempt().or_else(|error| {
        if error.os_code() == os::already_exists().raw_os_error() { Ok(()) } else { Err(error) }
    })
}

/// Programs make an empty file to reserve a name or set an owner, and may have it open. So it is filled where it is, by an
/// connection who is alone.
fn format(file: &DataFile, config: &Config, page_size: PageSize) -> Result<Slots> {
    file.write(0, &new_header(config, page_size))
        .and_then(|()| file.sync())
        .inspect_err(|_| _ = file.set_len(0))?;
    Slots::read(file)
}
