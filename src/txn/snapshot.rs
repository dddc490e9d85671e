//! A pinned commit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Found, Name, catalog};
use crate::error::{ErrorKind, Result};
use crate::page::{Meta, PageNo};
use crate::store::{Connection, HeadVersion, ReaderSlot, SnapshotTree};
use crate::tree::{Pages, Tree};

/// A snapshot outlives its pin, so that it can be renewed. If the head has not moved, that decodes and copies nothing.
pub struct Snapshot {
    slot: ReaderSlot,
    head_version: HeadVersion,
    /// How many read transactions share the pin. The last one to end releases it.
    holders: AtomicUsize,
    meta: Meta,
    /// `meta` is that of a named snapshot, which the pinned commit lists.
    is_named: bool,
    pages: Pages,
    record: Vec<u8>,
    /// This field is last, so that the map is gone before the connection closes and perhaps cuts the file.
    connection: Arc<Connection>,
}

impl Snapshot {
    /// Pins the head, for one holder.
    pub fn new(connection: &Arc<Connection>) -> Result<Snapshot> {
        let mut record = Vec::new();
        let (slot, head_version, meta, pages) = connection.reader_table().pin_anew(&mut record)?;
        Ok(Snapshot {
            connection: connection.clone(),
            slot,
            head_version,
            holders: AtomicUsize::new(1),
            meta,
            is_named: false,
            pages,
            record,
        })
    }

    /// Pins the head, and shows a named snapshot of it. That pin keeps the named one's pages too (invariant 25).
    pub fn named(connection: &Arc<Connection>, name: &str) -> Result<Snapshot> {
        let head = Snapshot::new(connection)?;
        let missing = || ErrorKind::SnapshotNotFound { name: name.into() }.into();
        let found = head.snapshot_tree().find(name).and_then(|found| found.ok_or_else(missing));
        let meta = found.inspect_err(|_| head.remove_holder())?.record;
        Ok(Snapshot { meta, is_named: true, ..head })
    }

    /// Where the file ends, if that is before the commit's end. A named snapshot may have had a free tail that has been cut off since.
    pub fn cut_short_at(&self) -> Option<PageNo> {
        Some(self.pages.end()).filter(|&end| end < self.meta.end && !self.is_named)
    }

    pub fn snapshot_tree(&self) -> SnapshotTree<'_> {
        SnapshotTree::new(&self.meta, &self.pages)
    }

    /// Pins the head again, for one holder, after the last has left.
    #[inline]
    pub fn renew(&mut self) -> Result<()> {
        debug_assert!(!self.is_named);
        let readers = self.connection.reader_table();
        let (slot, head_version) = readers.pin(self.slot, Some(self.head_version), &mut self.record)?;
        self.slot = slot;
        if head_version != self.head_version || readers.is_written_back_since(&self.pages) {
            (self.slot, self.head_version, self.meta, self.pages) =
                readers.load(slot, head_version, &mut self.record)?;
        }
        *self.holders.get_mut() = 1;
        Ok(())
    }

    #[inline]
    pub fn add_holder(&self) {
        self.holders.fetch_add(1, Ordering::Relaxed);
    }

    #[inline]
    pub fn remove_holder(&self) {
        if self.holders.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.connection.reader_table().unpin(self.slot);
        }
    }

    #[inline]
    pub fn connection(&self) -> &Arc<Connection> {
        &self.connection
    }

    #[cfg(feature = "unstable")]
    #[inline]
    pub fn head_version(&self) -> HeadVersion {
        self.head_version
    }

    #[inline]
    pub fn meta(&self) -> &Meta {
        &self.meta
    }

    #[inline]
    pub fn pages(&self) -> &Pages {
        &self.pages
    }

    #[inline]
    pub fn catalog(&self) -> Tree<'_> {
        Tree::plain(&self.pages, &self.meta.catalog)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn find(&self, name: Name<'_>) -> Result<Found<'_>> {
        match name {
            None => self.pages.check_process().map(|()| Found::stored(&self.pages, None, self.meta.main)),
            Some(name) => catalog::find(self.catalog(), &self.pages, name)?
                .ok_or_else(|| ErrorKind::TableNotFound.into()),
        }
    }
}
