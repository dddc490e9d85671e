//! Pinning the head for a read transaction, and finding out who has pinned what.

use std::collections::hash_map::{Entry, HashMap};

use super::{Connection, Reader, keeps_changing, waiting};
use crate::collections::sort_by;
use crate::error::{ErrorKind, Result};
use crate::lock::{Doing, HeadVersion, Mode, Observer};
use crate::os;
use crate::page::{CommitId, Meta};
use crate::tree::Pages;

/// A read transaction's place in the lock table. An observer has none, and keeps here the commit that it pins.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReaderSlot(u64);

/// A pin, with the commit that it is on.
pub type Loaded = (ReaderSlot, HeadVersion, Meta, Pages);

/// The reader slots, as one connection uses them.
#[derive(Clone, Copy)]
pub struct ReaderTable<'c>(pub(super) &'c Connection);

impl ReaderTable<'_> {
    /// Pins the head, in the slot `hint` if that is free. Its encoded record is put in `record`, unless its version is `known`.
    #[inline]
    pub fn pin(
        self,
        hint: ReaderSlot,
        known: Option<HeadVersion>,
        record: &mut Vec<u8>,
    ) -> Result<(ReaderSlot, HeadVersion)> {
        self.0.catch_up_with_own_writer()?;
        let Connection { locks, pid, mode, .. } = self.0;
        if let Some(observer) = locks.observer() {
            return self.pin_as(observer, known, record);
        }
        let (head, readers) = (locks.table().head(), locks.table().readers());
        loop {
            if let Some((slot, version)) = readers.pin(&head, locks.owner(), hint.0 as usize, known, record) {
                readers.label(slot, *pid, os::thread_tag(), os::unix_seconds());
                return Ok((ReaderSlot(slot as u64), version));
            }
            if self.clear_dead()? == 0 && readers.list().count() == readers.capacity() {
                // A reader can do without a slot if its caller protects it, or if no writer sees its slots anyway.
                return match *mode == Mode::UnprotectedReader || !locks.is_shared() {
                    true => Ok((ReaderSlot(readers.capacity() as u64), head.copy(known, record))),
                    false => Err(ErrorKind::ReadersFull { slots: readers.capacity() }.into()),
                };
            }
        }
    }

    #[cold]
    fn pin_as(
        self,
        observer: &Observer,
        known: Option<HeadVersion>,
        record: &mut Vec<u8>,
    ) -> Result<(ReaderSlot, HeadVersion)> {
        let head = self.0.table().head();
        loop {
            let version = head.version();
            observer.pin(version.id())?;
            let is_outdated = self.0.is_detached() && self.0.is_stale();
            if !is_outdated && head.copy(known, record) == version {
                return Ok((ReaderSlot(version.id()), version));
            }
            observer.unpin(version.id());
            if is_outdated {
                return Err(keeps_changing());
            }
        }
    }

    /// Pins the head, and [loads](Self::load) it.
    pub fn pin_anew(self, record: &mut Vec<u8>) -> Result<Loaded> {
        let (slot, version) = self.pin(ReaderSlot::default(), None, record)?;
        self.load(slot, version, record)
    }

    /// Decodes the record that came with a pin, and finds its pages. It may move the pin to a later head, and releases it if it fails.
    pub fn load(
        self,
        mut slot: ReaderSlot,
        mut version: HeadVersion,
        record: &mut Vec<u8>,
    ) -> Result<Loaded> {
        let Connection { replayed, map, locks, .. } = self.0;
        let written_back = loop {
            match locks.table().written_back_for(version) {
                Some(id) => break CommitId(id),
                None => self.unpin(slot),
            }
            (slot, version) = self.pin(slot, None, record)?;
        };
        let loaded = self.0.decode_published(record).and_then(|meta| {
            replayed.drop_if_unused(meta.id, || self.oldest_own());
            let (meta, pages) = match replayed.instead_of(meta.id) {
                Some(replayed) => replayed,
                None => {
                    let cache = self.0.cache_view(meta.id, written_back)?;
                    let pages = map.pages_of(&meta, written_back)?.with_cache(cache);
                    (meta, pages)
                }
            };
            Ok((slot, version, meta, pages))
        });
        loaded.inspect_err(|_| self.unpin(slot))
    }

    /// Whether a snapshot that is renewed on the same head could now do with less of the write cache.
    #[inline]
    pub fn is_written_back_since(self, pages: &Pages) -> bool {
        pages
            .cache()
            .is_some_and(|cache| cache.written_back.0 != self.0.table().write_back().written_back().id)
    }

    /// Does nothing in a forked child, where the pin is the parent's.
    #[inline]
    pub fn unpin(self, slot: ReaderSlot) {
        match self.0.locks.observer() {
            _ if self.0.is_inherited() => {}
            Some(observer) => observer.unpin(slot.0),
            None => self.0.table().readers().unpin(slot.0 as usize),
        }
    }

    /// The oldest commit that a transaction of this connection pins.
    fn oldest_own(self) -> Option<CommitId> {
        let in_slots = self.0.table().readers().list().filter(|reader| reader.owner == self.0.locks.owner());
        in_slots.map(|reader| reader.id).chain(self.own_observed()).min().map(CommitId)
    }

    /// The commits that this connection pins as an observer.
    fn own_observed(self) -> Vec<u64> {
        self.0.locks.observer().map(Observer::pinned).unwrap_or_default()
    }

    /// Adds the pins of the observers among the other connections. If they cannot be known, nobody may go on writing.
    #[inline]
    fn add_observers(self, pins: &mut Vec<u64>) {
        let first = pins.len();
        if self.0.locks.add_observers_pins(pins).is_err() {
            waiting::poison(self.0.table());
        }
        if pins.len() > first {
            // A later one is of a data file that has been replaced since.
            let tip = self.0.tip_version().id();
            pins.retain(|&pin| pin <= tip);
        }
    }

    /// Lists every pin, ascending, and returns the oldest. The caller holds the writer lock (invariant 3).
    #[inline]
    pub(super) fn pins(self, pins: &mut Vec<u64>) -> CommitId {
        self.0.table().pins(pins, |pins| self.add_observers(pins));
        if self.0.mode.caller_locks() {
            // Readers whom the caller keeps apart may have no slot. As in LMDB, they may stay on a commit until the next but one.
            let id = self.0.head_version().id().saturating_sub(1);
            if let Err(index) = pins.binary_search(&id) {
                pins.insert(index, id);
            }
        }
        CommitId(pins[0])
    }

    /// Like [`pins`](Self::pins), for those that hold frames of the write cache.
    pub(super) fn snapshot_pins(self, pins: &mut Vec<u64>) {
        self.0.table().snapshot_pins(pins, |pins| self.add_observers(pins));
    }

    /// The number of slots. Without a lock file there is no limit, and this is the number that one would be made with.
    pub fn capacity(self) -> usize {
        if self.0.locks.is_shared() {
            self.0.table().readers().capacity()
        } else {
            self.0.config.reader_slots
        }
    }

    /// The most slots that have been taken at once.
    pub fn most_used(self) -> usize {
        self.0.table().readers().most_used()
    }

    /// Whether no snapshot is open. Once the slots have all been taken, there may be one that has none.
    pub(super) fn is_surely_idle(self) -> Result<bool> {
        let mut observed = self.own_observed();
        self.0.locks.add_observers_pins(&mut observed)?;
        Ok(observed.is_empty()
            && self.in_slots()?.iter().all(|&(_, is_alive)| !is_alive)
            && self.most_used() < self.0.table().readers().capacity())
    }

    /// Each reader that has a slot, and whether its process is running.
    fn in_slots(self) -> Result<Vec<(Reader, bool)>> {
        let mut alive = HashMap::new();
        let with_state = |reader: Reader| match alive.entry(reader.owner) {
            Entry::Occupied(known) => Ok((reader, *known.get())),
            Entry::Vacant(place) => Ok((reader, *place.insert(self.0.locks.is_alive(reader.owner)?))),
        };
        self.0.table().readers().list().map(with_state).collect()
    }

    /// Each reader, and whether its process is running. Those of observers come last, and their threads and ages are unknown.
    pub fn list(self) -> Result<Vec<(Reader, bool)>> {
        let mut pins = Vec::new();
        self.0.locks.add_observers_pins(&mut pins)?;
        let names = if pins.is_empty() { Vec::new() } else { self.0.locks.observers()? };
        let pinners = |id| {
            names
                .iter()
                .filter(move |&&(_, doing)| doing == Doing::pinning(id))
                .map(move |&(pid, _)| (id, pid))
        };
        let own = self.own_observed().into_iter().map(|id| (id, self.0.pid));
        let mut observed = Vec::from_iter(pins.into_iter().flat_map(pinners).chain(own));
        sort_by(&mut observed, Ord::cmp);
        observed.dedup();
        let observer = |(slot, (id, pid))| {
            (Reader { slot, owner: 0, id, pid, thread: 0, began: os::unix_seconds() }, true)
        };
        let mut readers = self.in_slots()?;
        readers.extend((self.0.table().readers().capacity()..).zip(observed).map(observer));
        Ok(readers)
    }

    /// Frees the slots of connections that have died, and returns their count.
    pub fn clear_dead(self) -> Result<usize> {
        self.0.locks.clear_dead_readers()
    }
}
