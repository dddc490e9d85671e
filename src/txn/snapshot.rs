//! A pinned commit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Found, Name, Store, catalog};
use crate::error::{ErrorKind, Result};
use crate::os;
use crate::page::Meta;
use crate::tree::{Pages, Tree};

/// It outlives its pin so that it can be renewed, which costs nothing more if the head has not moved.
pub struct Snapshot {
    store: Arc<Store>,
    slot: usize,
    /// Those who share the pin. The last to leave releases it.
    holders: AtomicUsize,
    meta: Meta,
    pages: Pages,
    record: Vec<u8>,
}

impl Snapshot {
    /// Pins the head, for one holder.
    pub fn new(store: &Arc<Store>) -> Result<Snapshot> {
        let mut record = Vec::new();
        let (slot, _) = pin(store, 0, None, &mut record)?;
        let (meta, pages) = load(store, slot, &record)?;
        Ok(Snapshot { store: store.clone(), slot, holders: AtomicUsize::new(1), meta, pages, record })
    }

    /// Pins the head again, for one holder, after the last has left.
    #[inline]
    pub fn renew(&mut self) -> Result<()> {
        let id;
        (self.slot, id) = pin(&self.store, self.slot, Some(self.meta.id.0), &mut self.record)?;
        if id != self.meta.id.0 {
            (self.meta, self.pages) = load(&self.store, self.slot, &self.record)?;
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
        if self.holders.fetch_sub(1, Ordering::AcqRel) == 1 && !self.store.is_inherited() {
            self.store.board().unpin(self.slot);
        }
    }

    #[inline]
    pub fn store(&self) -> &Arc<Store> {
        &self.store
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

    #[inline(always)]
    pub fn find(&self, name: Name<'_>) -> Result<Found<'_>> {
        match name {
            None => self.pages.check_process().map(|()| Found::stored(&self.pages, None, self.meta.main)),
            Some(name) => catalog::find(self.catalog(), &self.pages, name)?
                .ok_or_else(|| ErrorKind::TableNotFound.into()),
        }
    }
}

#[inline]
fn pin(store: &Store, hint: usize, known: Option<u64>, record: &mut Vec<u8>) -> Result<(usize, u64)> {
    let board = store.board();
    loop {
        if let Some((slot, id)) = board.pin_head(store.locks.owner(), hint, known, record) {
            board.label(slot, store.pid, os::thread_tag());
            return Ok((slot, id));
        }
        if store.locks.clear_dead_readers()? == 0 && board.readers().count() == board.slots() {
            return Err(ErrorKind::ReadersFull { slots: board.slots() }.into());
        }
    }
}

/// Releases the pin if it fails.
fn load(store: &Store, slot: usize, record: &[u8]) -> Result<(Meta, Pages)> {
    let loaded =
        store.decode_published(record).and_then(|meta| store.pages(meta.end).map(|pages| (meta, pages)));
    loaded.inspect_err(|_| store.board().unpin(slot))
}
