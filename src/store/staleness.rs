//! Noticing that the data file has changed behind a lock table.
//!
//! A connection whose caller does the locking takes no lock on the data file. So nothing keeps that file from being
//! overwritten, or changed through another lock file, and the connection's lock table is then *stale*. A detached
//! connection's private table becomes stale with any change.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::meta_pages::{MetaPages, Stamp};
use crate::lock::{LockTable, Locks};
use crate::os::{DataFile, Mapping};
use crate::page::{CommitId, Meta};
use crate::wal;

/// Runs before each transaction and each sync. As a rule it compares a few words of the map, and makes no system call.
pub struct StalenessCheck {
    /// Shows the meta pages as they are now.
    map: Arc<Mapping>,
    /// The meta pages that the connection started from.
    first: Stamp,
    /// The commit that a detached connection shows, if a logged commit could follow it and change no meta page.
    logged: Option<Meta>,
    /// The digest of the last meta pages that needed a closer look, and agreed with the lock table.
    agreed: AtomicU64,
    is_stale: AtomicBool,
}

impl StalenessCheck {
    pub fn new(map: Arc<Mapping>, first: Stamp, head: Option<Meta>) -> StalenessCheck {
        let logged = head.filter(|head| head.wal.is_some());
        StalenessCheck { map, first, logged, agreed: AtomicU64::new(0), is_stale: AtomicBool::new(false) }
    }

    /// An observer makes system calls anyway. Unlike the map, they reach the copy that an overlay makes for a writer.
    fn stamp_now(&self, locks: &Locks, file: &DataFile) -> Option<Stamp> {
        if locks.observer().is_some() { Stamp::read(file).ok() } else { Some(Stamp::in_map(&self.map)) }
    }

    fn has_new_record(&self, file: &DataFile) -> bool {
        let Some(Meta { wal: Some(wal), id, identity, .. }) = &self.logged else { return false };
        wal::has_next_record(file, wal, *id, identity.page_size).unwrap_or(true)
    }

    /// Once a shared lock table is stale, it stays so.
    pub fn is_stale(&self, locks: &Locks, file: &DataFile) -> bool {
        if locks.is_detached() {
            // In this order, since the next record is overwritten only after a meta page has changed.
            return self.has_new_record(file) || self.stamp_now(locks, file) != Some(self.first);
        }
        if self.is_stale.load(Relaxed) {
            return true;
        }
        let (head, stamp) = (locks.table().head(), Stamp::in_map(&self.map));
        let version = head.version();
        let id = CommitId(version.id());
        if stamp.newest() == id && stamp.has(id, head.record_word(version, 1))
            || stamp.digest() == self.agreed.load(Relaxed)
        {
            return false;
        }
        match compare(locks.table(), file) {
            Comparison::Agrees(stamp) => self.agreed.store(stamp.digest(), Relaxed),
            Comparison::Stale => self.is_stale.store(true, Relaxed),
            Comparison::Unknown => {}
        }
        self.is_stale.load(Relaxed)
    }
}

pub enum Comparison {
    /// The lock table's own connections can have left these meta pages.
    Agrees(Stamp),
    Stale,
    /// There is no telling now, as when one of those connections is at work.
    Unknown,
}

/// Compares the meta pages of the file with what the lock table says of them.
pub fn compare(table: &LockTable, file: &DataFile) -> Comparison {
    let (version, is_repaired, mut record) =
        (table.head().version(), table.recovery().is_repaired(), Vec::new());
    table.head().copy_record(version, &mut record);
    let written_back = CommitId(table.write_back().written_back().id);
    let Ok(metas) = MetaPages::read(file) else { return Comparison::Unknown };
    let agrees = match (is_repaired, Meta::decode_trusted(&record)) {
        (true, Some(head)) => leads_to_head(&metas, &head, written_back, table.writer_lock().is_committing()),
        (true, None) => return Comparison::Unknown,
        (false, _) => table.recovery().explains(metas.stamp.digest()),
    };
    let is_still = || {
        MetaPages::read(file).is_ok_and(|again| again.stamp == metas.stamp)
            && table.head().version() == version
    };
    match agrees {
        true => Comparison::Agrees(metas.stamp),
        // A poisoned table must stay until all have closed it (invariant 8).
        false if is_still() && !table.sync_state().is_poisoned() => Comparison::Stale,
        false => Comparison::Unknown,
    }
}

/// Whether the newest meta page is of the commit that was written back last, or of one that is being written back or made.
fn leads_to_head(metas: &MetaPages, head: &Meta, written_back: CommitId, is_committing: bool) -> bool {
    let is_head = |meta: &Meta| {
        (meta.id, meta.main, meta.catalog) == (head.id, head.main, head.catalog)
            // The WAL is released in the head first, and in the meta pages afterwards.
            && (head.wal.is_none() || meta.wal.is_some())
    };
    let newest = metas.all().max_by_key(|meta| meta.id).expect("a synced meta page is intact");
    let is_logged_from = (written_back..head.id).contains(&newest.id)
        && newest.wal.map(|wal| wal.salt) == head.wal.map(|wal| wal.salt);
    newest.is_in_history_of(head)
        && (is_logged_from
            || newest.id == head.id && metas.all().any(is_head)
            || is_committing && newest.id == head.id.next())
}
