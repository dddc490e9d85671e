//! What the tables of a write transaction share, perhaps across threads, and the rule that a failed change poisons it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::error::{ErrorKind, Result};
use crate::os::Mutex;
use crate::page::CommitId;
use crate::space::Space;
use crate::store::{Connection, WriteGuard};
use crate::tree::Pages;
use crate::wal::Room;

pub struct Shared {
    /// The id that the commit will have.
    pub(super) id: CommitId,
    /// The pages of the commit that the transaction began at, and of the tables that it has closed.
    pub(super) pages: Box<Pages>,
    pub(super) space: Mutex<Box<Space>>,
    /// How many more bytes the commit's WAL record may take.
    pub(super) room: Room,
    poisoned: AtomicBool,
    /// False if the caller lends out pointers into dirty pages, and so chooses the moments for early flushes itself.
    pub(super) flushes_unasked: bool,
    /// How many tables of the running split have been granted a [share](super::split_share::Share).
    pub(super) shares: AtomicU64,
    /// Whether a table that has been closed has the names of codecs. The commit then needs their feature bit.
    pub(super) has_closed_codec_names: bool,
    /// This field is last, so that all dirty pages are dropped before the next writer starts.
    pub(super) guard: WriteGuard,
}

impl Shared {
    #[inline]
    pub(super) fn new(
        id: CommitId,
        pages: Box<Pages>,
        space: Box<Space>,
        room: Room,
        guard: WriteGuard,
    ) -> Shared {
        Shared {
            id,
            pages,
            space: Mutex::new(space),
            room,
            poisoned: AtomicBool::new(false),
            flushes_unasked: true,
            shares: AtomicU64::new(0),
            has_closed_codec_names: false,
            guard,
        }
    }

    #[inline]
    pub(super) fn into_parts(self) -> (Box<Space>, Box<Pages>, WriteGuard) {
        (self.space.into_inner(), self.pages, self.guard)
    }

    #[inline]
    pub(super) fn connection(&self) -> &Connection {
        &self.guard
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn check(&self) -> Result<()> {
        self.pages.check_process()?;
        if self.poisoned.load(Relaxed) { Err(ErrorKind::TxnPoisoned.into()) } else { Ok(()) }
    }

    /// Runs a change. If it fails or panics, the transaction is poisoned (invariant 17).
    ///
    /// So everything that may refuse a change must run before this: the codecs, the comparators, the limits and the quota.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn change<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        struct Poison<'s>(&'s AtomicBool);
        impl Drop for Poison<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let poison = Poison(&self.poisoned);
        let done = change()?;
        std::mem::forget(poison);
        Ok(done)
    }

    /// Frees a nested transaction's pages, and clears its poison. The freelist is not rolled back, so a failure in the
    /// allocator poisons the parent too.
    pub(super) fn abort_nested(&mut self) {
        let space = self.space.get_mut();
        space.abort_nested();
        *self.poisoned.get_mut() = space.is_broken();
    }
}
