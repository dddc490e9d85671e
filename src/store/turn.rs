//! A writer's turn: the writer lock, and all that may be done only under it.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::slots::{self, VOLATILE};
use super::{Durability, Route, Store};
use crate::error::Result;
use crate::lock::{Flag, Wait, Word};
use crate::os::Mapping;
use crate::page::{CommitId, Meta};

/// Dead readers are looked for once in this many turns, since that takes system calls.
const RECLAIM_EVERY: u64 = 16;

/// Holds the writer lock.
pub struct Turn {
    store: Arc<Store>,
}

impl Turn {
    /// Gives `None` if the wait for the writer lock ran out.
    pub fn take(store: &Arc<Store>, wait: Wait) -> Result<Option<Turn>> {
        store.check_writable()?;
        if !store.is_repaired() {
            store.repair_late()?;
        }
        if !store.lock_writer(wait)? {
            return Ok(None);
        }
        let turn = Turn { store: store.clone() };
        store.check_writable()?;
        store.finish_abandoned_commit(Wait::Forever)?;
        let turns = store.turns.load(Relaxed);
        store.turns.store(turns + 1, Relaxed);
        if turns.is_multiple_of(RECLAIM_EVERY) {
            store.clear_dead_readers()?;
        }
        Ok(Some(turn))
    }

    /// For a replay, beside which nobody can be writing.
    pub(super) fn alone(store: &Arc<Store>) -> Turn {
        Turn { store: store.clone() }
    }

    #[inline]
    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// Gives every commit that anyone may still read, ascending. Any pin that is taken later is on the head.
    pub fn read_pins(&self, pins: &mut Vec<u64>) {
        self.pins(pins);
    }

    /// Counts bytes of pages that were written, for the next sync.
    pub fn note_written(&self, bytes: u64) {
        self.board().add(Word::Unsynced, bytes);
        self.board().count(Word::PageBytes, bytes);
    }

    /// Makes `meta`, whose pages have all been written, the head. `record` is its WAL record, as
    /// [`Wal::append`](crate::page::Wal::append) takes it, and `map` is that of the transaction's pages.
    pub fn commit(&self, meta: &mut Meta, route: Route, record: &mut Vec<u8>, map: &Mapping) -> Result<()> {
        let board = self.board();
        debug_assert_eq!(meta.id, self.head_id().next());
        debug_assert!(self.page_size().offset(meta.end) <= board.get(Word::FileLen));
        let logging = if route == Route::Logged { meta.id.0 } else { 0 };
        if board.get(Word::Logging) != logging {
            board.set(Word::Logging, logging);
        }
        self.has_committed.store(true, Relaxed);
        // From here until it is cleared, the next writer must look at the slots (invariant 6).
        board.mark(Flag::Committing, true);
        match route {
            Route::Direct => {
                self.with_sync_lock(Wait::Forever, || self.make_durable(meta))?;
                self.publish(meta);
            }
            Route::Logged => {
                self.write_record(meta, record)?;
                self.write_volatile(meta, record, None)?;
                board.set(Word::Logged, meta.id.0);
                self.announce(meta.id, record);
            }
            Route::Deferred => {
                self.write_volatile(meta, record, Some(map))?;
                self.announce(meta.id, record);
            }
        }
        board.mark(Flag::Committing, false);
        self.count_commit(meta.id);
        if route != Route::Deferred {
            self.store.sync_receipt_soon();
        }
        // The commit stands whether or not the file can be shortened.
        let _ = self.trim_spare(meta);
        Ok(())
    }

    /// Leaves the slot's bytes in `bytes`.
    fn write_volatile(&self, meta: &mut Meta, bytes: &mut Vec<u8>, map: Option<&Mapping>) -> Result<()> {
        meta.synced_through = CommitId(self.board().durable().id);
        meta.encode(bytes);
        let slot = VOLATILE[(meta.id.0 & 1) as usize];
        if map.is_some_and(|map| slots::overwrite(map, slot, bytes)) {
            return Ok(());
        }
        self.or_poison(slots::write(&self.file, slot, bytes))
    }

    /// Commits a transaction that changed nothing. It uses no id, but what it read becomes as durable as a change
    /// would have.
    pub fn commit_nothing(self, durability: Durability) -> Result<()> {
        if durability == Durability::Deferred || self.durable_id() >= self.head_id() {
            return Ok(());
        }
        let store = self.store.clone();
        drop(self);
        store.sync()
    }
}

impl Store {
    /// Returns whether a thread of any process waits for the writer lock.
    #[cfg(feature = "unstable")]
    pub fn is_writer_wanted(&self) -> bool {
        self.locks.is_writer_wanted()
    }
}

impl Deref for Turn {
    type Target = Store;

    #[inline]
    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if !self.is_inherited() {
            self.ledger.trim();
            self.locks.unlock_writer();
        }
    }
}
