//! A writer's turn: the writer lock, and all that may be done only under it.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::slots::{self, VOLATILE};
use super::{Durability, Store};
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
        if !store.locks.lock_writer(wait)? {
            return Ok(None);
        }
        let turn = Turn { store: store.clone() };
        store.check_writable()?;
        store.finish_abandoned_commit()?;
        if store.turns.fetch_add(1, Relaxed).is_multiple_of(RECLAIM_EVERY) {
            store.clear_dead_readers()?;
        }
        Ok(Some(turn))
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
    }

    /// Comes before a commit writes its pages. Gives the durability that it is to have.
    pub fn begin_commit(&self, wanted: Durability) -> Result<Durability> {
        self.check_writable()?;
        match (wanted, self.config.sync_interval) {
            // A transaction that has outlived its environment has no timer to sync it.
            (Durability::Deferred, Some(interval)) if !self.timer.start(&self.store, interval)? => {
                Ok(Durability::Synced)
            }
            _ => Ok(wanted),
        }
    }

    /// Makes `meta`, whose pages have all been written, the head. `map` is that of the transaction's pages.
    pub fn commit(&self, meta: &mut Meta, durability: Durability, map: &Mapping) -> Result<()> {
        let board = self.board();
        debug_assert_eq!(meta.id, self.head_id().next());
        debug_assert!(self.page_size().offset(meta.end) <= board.get(Word::FileLen));
        // From here until it is cleared, the next writer must look at the slots (invariant 6).
        board.mark(Flag::Committing, true);
        match durability {
            Durability::Synced => {
                self.with_sync_lock(|| self.make_durable(meta))?;
                self.publish(meta);
            }
            Durability::Deferred => {
                meta.synced_through = CommitId(board.durable().id);
                let mut record = Vec::with_capacity(Meta::FIXED_LEN + meta.free_inline.len());
                meta.encode(&mut record);
                let slot = VOLATILE[(meta.id.0 & 1) as usize];
                if !slots::overwrite(map, slot, &record) {
                    self.or_poison(slots::write(&self.file, slot, &record))?;
                }
                self.announce(meta.id, &record);
            }
        }
        board.mark(Flag::Committing, false);
        // The commit stands whether or not the file can be shortened.
        let _ = self.trim_spare(meta);
        Ok(())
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
