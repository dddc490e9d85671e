//! The fields by which a meta record names the WAL. The WAL's own content is in the folder `wal`.

use super::bytes::{put, take_u64};
use super::{PageNo, PageSize};

/// The most that one write to the disk may tear. A block that holds a synced record takes no further one.
pub const WAL_BLOCK: u64 = 4096;
/// Within a block, a record starts on a multiple of this.
pub const RECORD_ALIGNMENT: u64 = 8;
pub const MAX_WAL: u64 = 128 << 20;

/// Where the WAL is, and where the record of the next commit goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wal {
    pub start: PageNo,
    pub pages: u64,
    /// Seeds every checksum, so that nothing that was not written as a record of this WAL can pass for one.
    pub salt: u64,
    /// The bytes of all records so far. The ring has them modulo its length.
    pub position: u64,
    /// The checksum of the last record's header, or the salt.
    pub chain: u64,
}

impl Wal {
    /// The bytes that it adds to a meta page.
    pub const LEN: usize = 40;

    pub fn new(start: PageNo, pages: u64, salt: u64) -> Wal {
        Wal { start, pages, salt, position: 0, chain: salt }
    }

    pub(super) fn encode(&self, room: &mut &mut [u8]) {
        for word in [self.start.0, self.pages, self.salt, self.position, self.chain] {
            put(room, word.to_le_bytes());
        }
    }

    /// Reads the WAL of a commit whose pages reach `end`.
    pub(super) fn take(bytes: &mut &[u8], size: PageSize, end: PageNo) -> Option<Wal> {
        let [start, pages, salt, position, chain] = [(); 5].map(|()| take_u64(bytes));
        let wal =
            Wal { start: PageNo(start?), pages: pages?, salt: salt?, position: position?, chain: chain? };
        let is_sound = (1..=size.pages_for(MAX_WAL)).contains(&wal.pages)
            && wal.start >= size.first_page()
            && wal.start.0.checked_add(wal.pages)? <= end.0
            && wal.position.is_multiple_of(RECORD_ALIGNMENT)
            && wal.position < 1 << 62;
        is_sound.then_some(wal)
    }

    /// Where it lies in the file.
    #[inline]
    pub fn bytes(&self, size: PageSize) -> std::ops::Range<u64> {
        size.offset(self.start)..size.offset(self.start.plus(self.pages))
    }

    /// The page in which a position lies.
    pub fn page_at(&self, position: u64, size: PageSize) -> PageNo {
        self.start.plus(position % size.span(self.pages) / size.span(1))
    }
}
