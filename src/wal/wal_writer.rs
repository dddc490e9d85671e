//! One connection's side of the WAL: making one, writing records, and how eager the connection is to have one.

use std::io;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::{RECORD_HEADER, WalPolicy};
use crate::os::{self, DataFile};
use crate::page::{PageNo, PageSize, Wal};

static ZEROS: [u8; DataFile::MAX_WRITE] = [0; DataFile::MAX_WRITE];

/// A limit that the system does not show, such as a user's quota, fails a commit each time that a WAL meets it. So after
/// a refusal the next WAL is put off this many times longer than the first.
const PUT_OFF_AFTER_REFUSAL: u64 = 1 << 15;

/// Its methods are called under the writer lock, or while the connection closes.
pub struct WalWriter {
    policy: WalPolicy,
    page_size: PageSize,
    /// From this connection's first logged commit until it closes.
    is_logging: AtomicBool,
    /// Counts down the commits that could have been logged.
    commits_before_wal: AtomicU64,
    /// The disk is short of room, so this connection's next commit drops the WAL.
    must_drop: AtomicBool,
    /// Stands for the state of the file when this connection last dropped the WAL to let the file shrink.
    tried_shrinking: AtomicU64,
    longest_to_make: OnceLock<u64>,
    copies_on_write: OnceLock<bool>,
}

impl WalWriter {
    pub fn new(policy: WalPolicy, page_size: PageSize) -> WalWriter {
        let (is_logging, must_drop, tried_shrinking, longest_to_make, copies_on_write) = Default::default();
        let commits_before_wal = AtomicU64::new(policy.after_commits);
        WalWriter {
            policy,
            page_size,
            is_logging,
            commits_before_wal,
            must_drop,
            tried_shrinking,
            longest_to_make,
            copies_on_write,
        }
    }

    #[inline]
    pub fn policy(&self) -> &WalPolicy {
        &self.policy
    }

    /// A replay reads the whole WAL into memory, and must work under the limits that its writer had.
    #[inline]
    pub fn longest_to_make(&self) -> u64 {
        *self.longest_to_make.get_or_init(|| (os::spare_memory() / 4).max(self.policy.allowance))
    }

    /// Where the filesystem copies on write, a checkpoint costs more than logging saves a commit that waits for no sync.
    #[inline]
    pub fn pays_for_deferred(&self, file: &DataFile) -> bool {
        !*self.copies_on_write.get_or_init(|| file.disk().copies_on_write(file.as_file()))
    }

    /// Makes a WAL of pages that a commit has allocated, and gives them disk blocks. Returns it, and how many of its bytes
    /// are [prepared](Self::prepare). The rest is left to the background.
    pub fn create(&self, file: &DataFile, start: PageNo, pages: u64) -> io::Result<(Wal, u64)> {
        let wal = Wal::new(start, pages, os::random_id() as u64);
        let (offset, len) = (self.page_size.offset(start), self.page_size.span(pages));
        let first = self.policy.prepared_at_once;
        let prepared = if len > first && file.allocate(offset..offset + len)? { first } else { len };
        self.prepare(file, &wal, 0..prepared).map(|_| (wal, prepared))
    }

    /// Fills bytes of a new WAL with zeros, so that syncing a record there need not also sync the filesystem's own data.
    /// Returns where they lie in the file.
    pub fn prepare(&self, file: &DataFile, wal: &Wal, bytes: Range<u64>) -> io::Result<Range<u64>> {
        let offset = self.page_size.offset(wal.start);
        let range = offset + bytes.start..offset + bytes.end;
        for at in range.clone().step_by(ZEROS.len()) {
            file.append(at, &ZEROS[..ZEROS.len().min((range.end - at) as usize)])?;
        }
        Ok(range)
    }

    /// Writes a record at a position of the ring.
    #[inline]
    pub fn write_record(&self, file: &DataFile, wal: &Wal, position: u64, record: &[u8]) -> io::Result<()> {
        let ring = wal.bytes(self.page_size);
        let offset = ring.start + position % (ring.end - ring.start);
        let (first, wrapped) = record.split_at(record.len().min((ring.end - offset) as usize));
        file.write_record(offset, first).and_then(|()| file.write_record(ring.start, wrapped))
    }

    /// Overwrites the header of the record at a position, so that no replay finds one. The caller syncs the file.
    pub fn erase_record(&self, file: &DataFile, wal: &Wal, position: u64) -> io::Result<()> {
        self.write_record(file, wal, position, &ZEROS[..RECORD_HEADER])
    }

    #[inline]
    pub fn is_logging(&self) -> bool {
        self.is_logging.load(Relaxed)
    }

    pub fn set_logging(&self, is_logging: bool) {
        self.is_logging.store(is_logging, Relaxed);
    }

    /// Counts a commit that could be logged, and returns whether there have been enough of those to make a WAL.
    #[inline]
    pub fn count_loggable_commit(&self) -> bool {
        self.commits_before_wal.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err()
    }

    /// Has this connection make some more commits before it makes a WAL.
    pub fn put_off(&self) {
        self.commits_before_wal.fetch_max(self.policy.after_commits, Relaxed);
    }

    /// Has the next commit drop the WAL.
    pub fn ask_to_drop(&self) {
        self.must_drop.store(true, Relaxed);
    }

    /// Like [`ask_to_drop`](Self::ask_to_drop), after the disk has refused a write. No other is made for a long time.
    pub fn give_up(&self) {
        self.commits_before_wal
            .store(self.policy.after_commits.saturating_mul(PUT_OFF_AFTER_REFUSAL), Relaxed);
        self.ask_to_drop();
    }

    #[inline]
    pub fn take_request_to_drop(&self) -> bool {
        self.must_drop.load(Relaxed) && self.must_drop.swap(false, Relaxed)
    }

    /// Returns `true` if dropping the WAL `is_promising`, and has not been tried while the file was in this `state`.
    pub fn try_shrinking_once(&self, state: u64, is_promising: impl FnOnce() -> bool) -> bool {
        self.tried_shrinking.load(Relaxed) != state
            && is_promising()
            && self.tried_shrinking.swap(state, Relaxed) != state
    }
}
