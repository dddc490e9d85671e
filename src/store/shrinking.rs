//! What the store does towards a compaction in place.

use std::sync::Arc;

use super::Store;
use crate::error::Result;
use crate::lock::{Wait, Word};
use crate::os;

/// The seconds for which a request to pack low holds. A compaction that was killed leaves no more than that behind.
const LEASE: u64 = 30;

/// While one exists, no connection cuts the file, so that a scrub can erase the tail before the filesystem gets it back.
pub struct CutBan(Arc<Store>);

impl CutBan {
    pub fn new(store: &Arc<Store>) -> Result<CutBan> {
        store.locks.begin_scrub().map(|()| CutBan(store.clone()))
    }
}

impl Drop for CutBan {
    fn drop(&mut self) {
        // A forked child holds none of its parent's locks.
        if !self.0.is_inherited() {
            self.0.locks.end_scrub();
        }
    }
}

impl Store {
    /// Asks every writer to put its pages low in the file and to make no WAL, or withdraws that.
    pub fn ask_to_pack_low(&self, is_wanted: bool) {
        self.board().set(Word::PackUntil, if is_wanted { os::unix_seconds() + LEASE } else { 0 });
    }

    #[inline]
    pub fn packs_low(&self) -> bool {
        let until = self.board().get(Word::PackUntil);
        until != 0 && self.is_lease_running(until)
    }

    #[cold]
    fn is_lease_running(&self, until: u64) -> bool {
        // One that ends too late was taken before the clock was set back.
        let is_running = until.wrapping_sub(os::unix_seconds()) <= LEASE;
        if !is_running {
            self.ask_to_pack_low(false);
        }
        is_running
    }

    /// Syncs what was written to pages of no commit.
    pub fn sync_free_pages(&self) -> Result<()> {
        self.with_sync_lock(Wait::Forever, || self.sync_pages())
    }
}
