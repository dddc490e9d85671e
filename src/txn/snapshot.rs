//! A pinned commit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Found, Name, catalog};
use crate::error::{ErrorKind, Result};
use crate::page::Meta;
use crate::store::{Connection, HeadVersion, ReaderSlot};
use crate::tree::{Pages, Tree};

/// A snapshot outlives its pin, so that it can be renewed. If the head has not moved, that decodes and copies nothing.
pub struct Snapshot {
    slot: ReaderSlot,
    head_version: HeadVersion,
    /// How many read transactions share the pin. The last one to end releases it.
    holders: AtomicUsize,
    meta: Meta,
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
            pages,
            record,
        })
    }

    /// Pins the head again, for one holder, after the last has left.
    #[inline]
    pub fn renew(&mut self) -> Result<()> {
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
