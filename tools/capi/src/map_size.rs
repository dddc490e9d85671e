//! LMDB's map size, which here is a quota on the pages that hold data. Each `MDB_env` has its own.
//!
//! The file stores the largest that any writer has had, for environments that set none. It is stored only with a
//! commit that changes a table, so setting it uses no commit id.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mdbx_store::EnvInfo;

use crate::abi::MDB_MAP_RESIZED;
use crate::code::{Code, Result, require};

/// That of a new database whose creator names none.
pub const DEFAULT: u64 = 1 << 20;

#[derive(Default)]
pub struct MapSize {
    /// 0 if there is none.
    bytes: AtomicU64,
    own_commit: AtomicU64,
}

impl MapSize {
    #[inline]
    pub fn get(&self) -> Option<u64> {
        Some(self.bytes.load(Relaxed)).filter(|&bytes| bytes > 0)
    }

    /// Before the database is open.
    pub fn request(&self, bytes: u64) {
        self.bytes.store(bytes, Relaxed);
    }

    /// 0 takes the stored size. One that is too small for the data is raised.
    pub fn adopt(&self, bytes: u64, info: &EnvInfo) {
        let used = data_pages(info) * info.page_size() as u64;
        self.request(if bytes > 0 { Some(bytes) } else { info.quota() }.map_or(0, |bytes| bytes.max(used)));
    }

    /// A database without a quota shows one that LMDB could load its dump into.
    pub fn shown(&self, info: &EnvInfo) -> u64 {
        self.get().unwrap_or_else(|| DEFAULT.max(2 * info.pages() * info.page_size() as u64))
    }

    /// The pages that `mdb_env_info` shows as taken. Programs compare them with the map size, so they leave out a WAL and the
    /// pages that its checkpoints hold. Free pages may lie past the map size too, but programs subtract without a sign.
    pub fn taken_pages(&self, info: &EnvInfo) -> u64 {
        let pages = if info.log_pages() > 0 { data_pages(info) } else { info.pages() };
        pages.min(self.shown(info) / info.page_size() as u64)
    }

    pub fn note_own_commit(&self, id: u64) {
        self.own_commit.store(id, Relaxed);
    }

    /// Fails if another connection has grown the data past this size. A commit's own upkeep may pass it too.
    #[inline]
    pub fn check(&self, commit: u64, (stored, used): (Option<u64>, u64)) -> Result {
        let is_outgrown =
            self.get().is_some_and(|own| used > own && stored.is_none_or(|stored| stored > own));
        require(!is_outgrown || commit == self.own_commit.load(Relaxed), Code(MDB_MAP_RESIZED))
    }
}

fn data_pages(info: &EnvInfo) -> u64 {
    info.pages().saturating_sub(info.free_pages() + info.log_pages())
}
