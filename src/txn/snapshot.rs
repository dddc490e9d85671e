//! A pinned commit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Found, Name, catalog};
use crate::error::{ErrorKind, Result};
use crate::page::Meta;
use crate::store::{Edition, Seat, Store};
use crate::tree::{Pages, Tree};

/// It outlives its pin so that it can be renewed, which costs nothing more if the head has not moved.
pub struct Snapshot {
    seat: Seat,
    edition: Edition,
    /// Those who share the pin. The last to leave releases it.
    holders: AtomicUsize,
    meta: Meta,
    pages: Pages,
    record: Vec<u8>,
    /// Last, so that the map has gone if this closes the store, which may then cut the file.
    store: Arc<Store>,
}

impl Snapshot {
    /// Pins the head, for one holder.
    pub fn new(store: &Arc<Store>) -> Result<Snapshot> {
        let mut record = Vec::new();
        let (seat, edition) = store.pin(Seat::default(), None, &mut record)?;
        let (meta, pages) = store.load_pinned(seat, &record)?;
        Ok(Snapshot {
            store: store.clone(),
            seat,
            edition,
            holders: AtomicUsize::new(1),
            meta,
            pages,
            record,
        })
    }

    /// Pins the head again, for one holder, after the last has left.
    #[inline]
    pub fn renew(&mut self) -> Result<()> {
        let edition;
        (self.seat, edition) = self.store.pin(self.seat, Some(self.edition), &mut self.record)?;
        if edition != self.edition {
            (self.meta, self.pages) = self.store.load_pinned(self.seat, &self.record)?;
            self.edition = edition;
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
            self.store.unpin(self.seat);
        }
    }

    #[inline]
    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    #[cfg(feature = "unstable")]
    #[inline]
    pub fn edition(&self) -> Edition {
        self.edition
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
