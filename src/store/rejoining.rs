//! Opening the same file again: in a forked child, and for a connection whose lock table has been [left behind](super::vigil).
//!
//! A reader without a lock file is *loose*. Nobody publishes a head for it, so each of its stores stands for the one commit that recovery
//! would choose, and the next takes over its descriptor and its map.

use std::fs::OpenOptions;
use std::path::Path;
use std::sync::Arc;

use super::Store;
use super::location::lock_path;
use super::opening::{Opened, TRIES, keeps_changing, replaced};
use super::slots::Slots;
use crate::error::Result;
use crate::lock::{Locks, Word};
use crate::os::{DataFile, Facts, FileId};

impl Store {
    pub fn is_loose(&self) -> bool {
        self.locks.is_loose()
    }

    /// A quicker test that comes before [`is_outdated`](Self::is_outdated).
    #[inline]
    pub fn may_be_outdated(&self) -> bool {
        self.current_in.is_inherited()
    }

    /// Whether new transactions need the store that [`rejoin`](Self::rejoin) gives.
    #[inline]
    pub fn is_outdated(&self) -> bool {
        self.may_be_outdated() && (self.is_inherited() || self.is_left_behind())
    }

    /// Opens the same files again, whatever has become of their names. Only one thread at a time may call this.
    pub fn rejoin(&self) -> Result<Arc<Store>> {
        (0..TRIES).find_map(|_| self.try_rejoin().transpose()).unwrap_or_else(|| Err(keeps_changing()))
    }

    fn try_rejoin(&self) -> Result<Option<Arc<Store>>> {
        let (file, name) = (self.file_for_successor()?, self.find_name());
        let slots = Slots::read_beside_writer(&file)?;
        let lock_path = name.as_deref().map(lock_path);
        let real_path = name.unwrap_or_else(|| self.real_path.clone());
        let opened = Opened { file, id: self.file_id, location: self.location.clone(), real_path };
        let parent = Some(&self.locks).filter(|_| self.is_inherited());
        let access = self.config.lock_access();
        let mut locks = Locks::open(opened.site(lock_path.as_deref(), parent), access)?;
        // The lock file is for whatever has the data file's name now. This connection must not be the one to make it its own.
        let is_supplanted = locks.is_shared()
            && locks.is_first()
            && Facts::of(opened.file.as_file())?.is_deleted()
            && !locks.is_deleted()?;
        if is_supplanted || !opened.is_served_by(&locks, slots.identity)? {
            let is_own = !is_supplanted && locks.board().get(Word::Inode) == self.file_id.inode;
            let take_name = |path: &Path| locks.take_name(path, self.file_id);
            locks = match self.config.read_only {
                _ if self.config.is_guest() => Locks::loose()?,
                _ if is_own && lock_path.as_deref().map_or(Ok(false), take_name)? => return Ok(None),
                true => locks.into_frozen(access, &replaced())?,
                false => return Err(replaced()),
            };
        }
        let mut store = Store::new(opened, self.config.clone(), slots.identity, locks, self.replay);
        store.expect_in_map(self.expected_in_map());
        if store.identity != self.identity {
            return store.start(&slots, None);
        }
        // In a forked child, a thread that it lacks may hold the locks on the view and on the head.
        let view = if self.is_inherited() { self.view.try_lock() } else { Some(self.view.lock()) };
        *store.view.get_mut() = view.map(|view| view.for_successor()).unwrap_or_default();
        store.start(&slots, (!self.is_inherited()).then(|| self.head()).transpose()?.as_ref())
    }

    /// A forked child gets a description of its own if it may, since Linux reports a failed write-back once to each. A
    /// guest needs none, and closing one would release its caller's locks.
    fn file_for_successor(&self) -> Result<DataFile> {
        let file = self.file.as_file();
        let is_intact = FileId::of_open(file).is_ok_and(|id| id == self.file_id);
        if is_intact && self.config.read_only {
            return Ok(self.file.clone());
        }
        match self.file_id.reopen(
            file,
            &self.real_path,
            OpenOptions::new().read(true).write(!self.config.read_only),
        ) {
            Ok(file) => Ok(DataFile::new(file, self.config.disk.clone())),
            Err(_) if is_intact => Ok(self.file.clone()),
            Err(error) => Err(error.into()),
        }
    }
}
