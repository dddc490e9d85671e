//! Writing to the log: making it, adding a record, and letting it go.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use super::slots::{self, Slots};
use super::{Store, Turn};
use crate::error::Result;
use crate::lock::{Wait, Word};
use crate::os::{self, DataFile, SyncedFile};
use crate::page::{CommitId, LOG_BLOCK, Log, Meta, PageNo};
use crate::space::Inline;

static ZEROS: [u8; DataFile::MAX_WRITE] = [0; DataFile::MAX_WRITE];

impl Turn {
    /// Makes a log of pages that the commit has allocated. They are written once now, so that syncing a record never
    /// has to give the file a block.
    pub fn make_log(&self, start: PageNo, pages: u64) -> Result<Log> {
        let (offset, len) = (self.page_size().offset(start), self.page_size().span(pages));
        for done in (0..len).step_by(ZEROS.len()) {
            self.file.append(offset + done, &ZEROS[..ZEROS.len().min((len - done) as usize)])?;
        }
        self.note_written(len);
        Ok(Log::new(start, pages, os::random_id() as u64))
    }

    /// The birth to retire a log with. A replay from either durable slot may need it, but an older reader does not.
    pub fn log_birth(&self) -> CommitId {
        CommitId(self.board().get(Word::Fallback).max(1))
    }

    /// Tells whether this opener can write records. If so, others leave the log alone when they close.
    pub(super) fn join_log(&self) -> Result<bool> {
        let can_write = self.synced_file(&self.record_file).is_some();
        if can_write && !self.is_logging.load(Relaxed) {
            self.locks.start_logging()?;
            self.is_logging.store(true, Relaxed);
        }
        Ok(can_write)
    }

    /// Puts the record of a commit on disk, and moves the commit's log past it.
    pub(super) fn write_record(&self, meta: &mut Meta, record: &mut Vec<u8>) -> Result<()> {
        let file = self.record_file.get().expect("the route has joined the log");
        let log = meta.log.as_mut().expect("a logged commit has a log");
        let (start, len) = (self.page_size().offset(log.start), self.page_size().span(log.pages));
        let at = log.position % len;
        log.append(meta.id, record);
        debug_assert!(self.board().log_in_use(log.position) <= len, "invariant 19");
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

    /// Has this opener make some more commits before it tries for a log.
    pub fn put_off_log(&self) {
        self.commits_before_log.fetch_max(self.config.log_policy.after_commits, Relaxed);
    }

    /// Makes sure that no replay finds a record after the head's. The caller holds both locks.
    pub(super) fn erase_next_record(&self, head: &Meta) -> Result<()> {
        let Some(log) = head.log else { return Ok(()) };
        let offset = self.page_size().offset(log.start) + log.position % self.page_size().span(log.pages);
        self.or_poison(self.file.write(offset, &ZEROS[..LOG_BLOCK as usize]))?;
        self.sync_pages()
    }

    /// Tells whether a slot names a log that no other opener is writing to.
    pub(super) fn leave_log(&self) -> Result<bool> {
        self.is_logging.store(false, Relaxed);
        Ok(!self.locks.stop_logging()? && Slots::name_a_log(&self.file)?)
    }

    /// Publishes the head again with the log's pages free, and blanks the volatile slots, which may name it. The
    /// caller holds the writer lock, and seals the durable slots next.
    pub(super) fn release_log(&self, wait: Wait) -> Result<()> {
        self.put_off_log();
        self.with_pinned_head(wait, |head| {
            // From here on no replay needs the log, whichever slots a crash leaves.
            if self.board().durable().id < head.id.0 {
                self.sync_pages()?;
                self.write_durable(head, true)?;
            }
            self.board().set(Word::Sealed, 0);
            Inline::release_log(head)?;
            self.publish(head);
            self.or_poison(slots::blank_volatile(&self.file))
        })
    }
}
