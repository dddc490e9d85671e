//! The builds of LMDB that an environment can stand in for, and where they differ.

use std::ffi::c_uint;

use crate::abi::MDB_NOSYNC;

/// The longest key of LMDB's usual build. The engine takes more, but LMDB could not take those back.
const USUAL_KEY: usize = 511;
const USUAL_PAGE: usize = 4096;
/// The largest pages of LMDB's.
const LARGEST_PAGE: usize = 32 << 10;

/// Which LMDB the caller expects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LmdbVariant {
    /// The releases of 0.9.
    #[default]
    Released,
    /// The `mdb.master` branch, in which a transaction may ask for `MDB_NOSYNC`.
    Master,
    /// The same, built so that only the page size limits a key.
    MasterWithLongerKeys,
}

impl LmdbVariant {
    /// The page size of a new database. LMDB's pages are the system's, and hold a longest key or a longest duplicate in
    /// each half. The engine keeps the two together, so it needs pages of twice that size.
    pub(crate) fn page_size(self) -> usize {
        if self != LmdbVariant::MasterWithLongerKeys {
            return USUAL_PAGE;
        }
        // SAFETY: it takes any name.
        let system = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
        2 * (system as usize).clamp(USUAL_PAGE, LARGEST_PAGE)
    }

    /// The longest key and the longest duplicate, in a database with pages of this size.
    pub(crate) fn max_key(self, page_size: usize) -> usize {
        match self {
            LmdbVariant::MasterWithLongerKeys => (page_size / 2).max(USUAL_PAGE) / 2 - 66,
            LmdbVariant::Released | LmdbVariant::Master => USUAL_KEY,
        }
    }

    /// Whether a transaction that begins with these flags is deferred, whatever the environment's are.
    pub(crate) fn defers(self, flags: c_uint) -> bool {
        self != LmdbVariant::Released && flags & MDB_NOSYNC != 0
    }
}
