//! The words of the lock file that the harness reads or patches, numbered as in `src/lock/table`.

pub const HEAD: usize = 8;
/// The commit's id, above one bit.
pub const WRITTEN_BACK: usize = 14;
pub const CACHE_FRAMES: usize = 15;
/// The commit's id, above one bit.
pub const CHECKPOINT: usize = 24;
pub const FALLBACK: usize = 25;
pub const POISONED: usize = 40;
pub const PENDING: usize = 80;
/// The id of the last record, above [`SEALED`] and one more flag.
pub const APPEND: usize = 81;
pub const LEADERS_PIN: usize = 83;
pub const LAST_PAGED: usize = 88;

pub const SEALED: u64 = 2;
/// The bits of [`HEAD`] and [`PENDING`] that hold the commit's id.
pub const ID_MASK: u64 = (1 << 48) - 1;
