//! What the tables of a write transaction share, perhaps across threads, and the one rule for their changes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::catalog;
use super::open_table::{Listing, OpenTable, Status};
use crate::error::{ErrorKind, Result};
use crate::os::Mutex;
use crate::page::{CommitId, Layout, TableRecord};
use crate::space::Space;
use crate::store::{Connection, WriteGuard};
use crate::tree::{Pages, Path, Point, TreeMut, Value};
use crate::wal::Room;

pub struct Shared {
    pub(super) id: CommitId,
    /// Those of the commit that the transaction began at, and of the tables that it has closed.
    pub(super) pages: Box<Pages>,
    pub(super) space: Mutex<Box<Space>>,
    pub(super) room: Room,
    poisoned: AtomicBool,
    /// False if the caller lends out pointers into dirty pages, and so chooses the moments for early flushes itself.
    pub(super) flushes_unasked: bool,
    /// The tables of the running split that have been granted a [share](super::budget::Share).
    pub(super) shares: AtomicU64,
    /// Last, so that all dirty pages are gone when the next writer starts.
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

    /// Runs a change, which poisons the transaction unless it comes to its end (invariant 17).
    ///
    /// So whatever may refuse comes before this, and has nothing but shared borrows to work with: the codecs,
    /// the comparators, the limits and the quota.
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

    /// Takes back a nested transaction's pages, and its poison. But the freelist is not rolled back, so a
    /// failure inside that is the parent's too.
    pub(super) fn abort_nested(&mut self) {
        let space = self.space.get_mut();
        space.abort_nested();
        *self.poisoned.get_mut() = space.is_broken();
    }

    /// Opens a named table, or creates it if there is a layout to do so with.
    pub(super) fn open_table(
        &self,
        catalog: &mut TreeMut,
        name: &[u8],
        create: Option<&Layout>,
    ) -> Result<OpenTable> {
        let (record, changed) = match (catalog::find(catalog.view(), &self.pages, name)?, create) {
            (Some(found), _) => (found.record, false),
            (None, Some(layout)) => {
                let (record, mut path) = (TableRecord::empty(*layout), Path::default());
                let (hit, bytes) = (catalog.view().seek(&mut path, Point::before(name))?, record.to_bytes());
                catalog.check_quota(&path, hit, name, Value::Bytes(&bytes))?;
                self.change(|| catalog.put_at(&mut path, hit, name, Value::Bytes(&bytes)))?;
                (record, true)
            }
            (None, None) => return Err(ErrorKind::TableNotFound.into()),
        };
        let (resources, shape) = (self.guard.resources().clone(), record.layout.shape());
        let status = Status { listing: Listing::Named(name.into()), layout: record.layout, changed };
        Ok(OpenTable::new(
            status,
            TreeMut::new(Pages::clone(&self.pages), resources, record.tree, shape, self.id),
        ))
    }
}
