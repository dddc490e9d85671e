//! Writing to the WAL: making it, adding a record, and letting it go.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use super::slots::{self, Slots};
use super::{Store, Turn};
use crate::error::Result;
use crate::lock::{Wait, Word};
use crate::os::{self, DataFile, SyncedFile};
use crate::page::{CommitId, Meta, PageNo, WAL_BLOCK, Wal};
use crate::space::Inline;

static ZEROS: [u8; DataFile::MAX_WRITE] = [0; DataFile::MAX_WRITE];

impl Turn {
    /// Makes a WAL of pages that the commit has allocated. They are written once now, so that syncing a record never
    /// has to give the file a block.
    pub fn make_wal(&self, start: PageNo, pages: u64) -> Result<Wal> {
        let (offset, len) = (self.page_size().offset(start), self.page_size().span(pages));
        for done in (0..len).step_by(ZEROS.len()) {
            self.file.append(offset + done, &ZEROS[..ZEROS.len().min((len - done) as usize)])?;
        }
        self.note_written(len);
        Ok(Wal::new(start, pages, os::random_id() as u64))
    }

    /// The birth to retire a WAL with. A replay from either synced meta page may need it, but an older reader does not.
    pub fn wal_birth(&self) -> CommitId {
        CommitId(self.board().get(Word::Fallback).max(1))
    }

    /// Tells whether this connection can write records. If so, others leave the WAL alone when they close.
    pub(super) fn join_log(&self) -> Result<bool> {
        let can_write = self.synced_file(&self.record_file).is_some();
        if can_write && !self.is_logging.load(Relaxed) {
            self.locks.start_logging()?;
            self.is_logging.store(true, Relaxed);
        }
        Ok(can_write)
    }

    /// Puts the record of a commit on disk, and moves the commit's WAL past it.
    pub(super) fn write_record(&self, meta: &mut Meta, record: &mut Vec<u8>) -> Result<()> {
        let file = self.record_file.get().expect("the route has joined the log");
        let wal = meta.wal.as_mut().expect("a logged commit has a log");
        let (start, len) = (self.page_size().offset(wal.start), self.page_size().span(wal.pages));
        let at = wal.position % len;
        wal.append(meta.id, record);
        debug_assert!(self.board().log_in_use(wal.position) <= len, "invariant 19");
        let (first, wrapped) = record.split_at(record.len().min((len - at) as usize));
        self.board().count(Word::RecordBytes, record.len() as u64);
        self.or_poison(
            self.timing_sync(|| file.write(start + at, first).and_then(|()| file.write(start, wrapped))),
        )
    }
}

impl Store {
    pub(super) fn synced_file<'s>(&self, file: &'s OnceLock<SyncedFile>) -> Option<&'s SyncedFile> {
        file.get().or_else(|| {
            SyncedFile::open(&self.real_path, &self.file).map(|opened| file.get_or_init(|| opened))
        })
    }

    /// Has this connection make some more commits before it tries for a WAL.
    pub fn put_off_wal(&self) {
        self.commits_before_log.fetch_max(self.config.wal_policy.after_commits, Relaxed);
    }

    /// Makes sure that no replay finds a record after the head's. The caller holds both locks.
    pub(super) fn erase_next_record(&self, head: &Meta) -> Result<()> {
        let Some(wal) = head.wal else { return Ok(()) };
        let offset = self.page_size().offset(wal.start) + wal.position % self.page_size().span(wal.pages);
        self.or_poison(self.file.write(offset, &ZEROS[..WAL_BLOCK as usize]))?;
        self.sync_pages()
    }

    /// Tells whether a slot names a WAL that no other connection is writing to.
    pub(super) fn leave_log(&self) -> Result<bool> {
        self.is_logging.store(false, Relaxed);
        Ok(!self.locks.stop_logging()? && Slots::name_a_log(&self.file)?)
    }

    /// Publishes the head again with the WAL's pages free, and blanks the unsynced meta pages, which may name it. The
    /// caller holds the writer lock, and seals the synced meta pages next.
    pub(super) fn release_wal(&self, wait: Wait) -> Result<()> {
        self.put_off_wal();
        self.with_pinned_head(wait, |head| {
            // From here on no replay needs the WAL, whichever slots a crash leaves.
            if self.board().durable().id < head.id.0 {
                self.sync_pages()?;
                self.write_durable(head, true)?;
            }
            self.board().set(Word::Sealed, 0);
            Inline::release_wal(head)?;
            self.publish(head);
            self.or_poison(slots::blank_volatile(&self.file))
        })
    }
}
