//! Pinning the head for a read transaction, and finding out who has pinned what.

use std::collections::btree_map::{BTreeMap, Entry};

use super::{Connection, Reader};
use crate::error::{ErrorKind, Result};
use crate::lock::{HeadVersion, Mode};
use crate::os;
use crate::page::{CommitId, Meta};
use crate::tree::Pages;

/// A read transaction's place in the lock table.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReaderSlot(usize);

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
        let Connection { locks, pid, mode, .. } = self.0;
        let (head, readers) = (locks.table().head(), locks.table().readers());
        loop {
            if let Some((slot, version)) = readers.pin(&head, locks.owner(), hint.0, known, record) {
                readers.label(slot, *pid, os::thread_tag(), os::unix_seconds());
                return Ok((ReaderSlot(slot), version));
            }
            if self.clear_dead()? == 0 && readers.list().count() == readers.capacity() {
                // A reader can do without a slot if its caller protects it, or if no writer sees its slots anyway.
                return match *mode == Mode::UnprotectedReader || !locks.is_shared() {
                    true => Ok((ReaderSlot(readers.capacity()), head.copy(known, record))),
                    false => Err(ErrorKind::ReadersFull { slots: readers.capacity() }.into()),
                };
            }
        }
    }

    /// Decodes the record that came with a pin, and returns it with its pages. Releases the pin if that fails.
    pub fn load_pinned(self, slot: ReaderSlot, record: &[u8]) -> Result<(Meta, Pages)> {
        let Connection { replayed, map, locks, .. } = self.0;
        let loaded = self.0.decode_published(record).and_then(|meta| {
            replayed.drop_if_unused(meta.id, locks);
            replayed.instead_of(meta.id).map_or_else(|| map.pages_of(&meta).map(|pages| (meta, pages)), Ok)
        });
        loaded.inspect_err(|_| self.unpin(slot))
    }

    /// Does nothing in a forked child, where the pin is the parent's.
    #[inline]
    pub fn unpin(self, slot: ReaderSlot) {
        if !self.0.is_inherited() {
            self.0.table().readers().unpin(slot.0);
        }
    }

    /// Lists every pin, ascending, and returns the oldest. The caller holds the writer lock (invariant 3).
    #[inline]
    pub(super) fn pins(self, pins: &mut Vec<u64>) -> CommitId {
        self.0.table().pins(pins);
        if self.0.mode.caller_locks() {
            // Readers whom the caller keeps apart may have no slot. As in LMDB, they may stay on a commit until the next but one.
            let id = self.0.head_version().id().saturating_sub(1);
            if let Err(index) = pins.binary_search(&id) {
                pins.insert(index, id);
            }
        }
        CommitId(pins[0])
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

    /// Each reader, and whether its process is running.
    pub fn list(self) -> Result<Vec<(Reader, bool)>> {
        let mut alive = BTreeMap::new();
        let with_state = |reader: Reader| match alive.entry(reader.owner) {
            Entry::Occupied(known) => Ok((reader, *known.get())),
            Entry::Vacant(place) => Ok((reader, *place.insert(self.0.locks.is_alive(reader.owner)?))),
        };
        self.0.table().readers().list().map(with_state).collect()
    }

    /// Frees the slots of connections that have died, and returns their count.
    pub fn clear_dead(self) -> Result<usize> {
        self.0.locks.clear_dead_readers()
    }
}
