//! The last step of a commit, whose pages have been stored: its WAL record or its meta page, and its publication.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use super::meta_pages::{self, UNSYNCED};
use super::syncer::Syncer;
use super::{Durability, Plan, Route, WriteGuard, pressure, waiting};
use crate::error::Result;
use crate::lock::{Append, Wait, WrittenBack};
use crate::os;
use crate::page::{CommitId, Meta, Wal};
use crate::wal::{self, Sequence};

impl WriteGuard {
    /// Makes `meta` the tip. It is the head too, unless it is logged and synced. `record` is the body of its WAL record after
    /// room for the header.
    #[inline]
    pub fn commit(&self, meta: &mut Meta, plan: Plan, record: &mut Vec<u8>) -> Result<()> {
        debug_assert_eq!(meta.id.0, self.tip_version().id() + 1);
        debug_assert!(self.page_size().offset(meta.end) <= self.table().file_length().at_least());
        self.writing.has_committed.store(true, Relaxed);
        if (plan.route, plan.durability) != (Route::Logged, Durability::Synced) {
            // This commit publishes itself, which would show those before it (invariant 23).
            self.publish_base(Wait::Forever)?;
        }
        match plan.route {
            Route::Logged => self.commit_logged(meta, plan.durability, record)?,
            Route::Paged => self.commit_paged(meta, plan.durability, record)?,
        }
        self.activity().count_commit(meta.id);
        self.recorder.note(|record| record.made = Some((meta.id, plan.route)));
        // The commit stands whether or not the file can be shortened.
        let _ = self.resizer().cut_after_commit(meta, plan.route);
        Ok(())
    }

    #[inline]
    fn commit_logged(&self, meta: &mut Meta, durability: Durability, record: &mut Vec<u8>) -> Result<()> {
        let (table, group) = (self.table(), self.table().group_commit());
        let wal = meta.wal.as_mut().expect("a logged commit has a WAL");
        let (before, append) = (*wal, group.begin_append(meta.id.0));
        let position = wal.append(
            Sequence { id: meta.id, durable: self.durable_id(), starts_block: append.is_sealed },
            record,
        );
        debug_assert!(
            position + record.len() as u64 - pressure::wal_tail(self, wal)
                <= self.page_size().span(wal.pages),
            "invariant 19"
        );
        table.statistics().count_record_bytes(record.len() as u64);
        self.recorder.note(|noted| noted.wal_bytes = record.len() as u64);
        if let Err(error) = self.wal.write_record(self.file(), wal, position, record) {
            return self.give_up_record(&before, append, error);
        }
        meta.encode(record);
        if durability == Durability::Synced {
            group.pending().publish(group.pending().version(), meta.id.0, record);
            group.finish_append(append);
            self.note_pending(meta.id);
        } else {
            table.head().publish(table.head().version(), meta.id.0, record);
            group.finish_append(append);
            waiting::notify(table);
            if self.config.is_watched {
                meta_pages::touch(self.file(), UNSYNCED[1]);
            }
        }
        self.background.write_back_when_idle(self.connection());
        Ok(())
    }

    /// A filesystem that copies on write needs room for a record. If it has none, the commit fails like one whose pages could
    /// not be written. After any other failure nobody knows what a replay would find.
    #[cold]
    fn give_up_record(&self, wal: &Wal, append: Append, error: io::Error) -> Result<()> {
        let last = CommitId(append.id - 1);
        let is_absent =
            || matches!(wal::has_next_record(self.file(), wal, last, self.page_size()), Ok(false));
        if !(error.raw_os_error().is_some_and(os::is_out_of_room) && is_absent()) {
            return self.or_poison(Err(error));
        }
        self.table().group_commit().cancel_append(append);
        self.note_failure(&error);
        Err(error.into())
    }

    fn commit_paged(&self, meta: &mut Meta, durability: Durability, bytes: &mut Vec<u8>) -> Result<()> {
        let (table, state) = (self.table(), self.table().write_back());
        let is_behind = state.written_back().id < table.head().version().id();
        let needs_lock = is_behind || durability == Durability::Synced;
        let lock = || self.recorder.checkpoint_wait(|| Syncer::lock_for_writer(self, Wait::Forever));
        let syncer = needs_lock.then(lock).transpose()?;
        if let Some(syncer) = syncer.as_ref().filter(|_| is_behind) {
            self.recorder.checkpoint_wait(|| syncer.write_back(&self.published_head()?))?;
        }
        table.writer_lock().begin_commit();
        state.note_paged(meta.id.0);
        let last_written = match syncer.as_ref().filter(|_| durability == Durability::Synced) {
            Some(syncer) => {
                self.recorder.sync_wait(|| syncer.sync_commit(meta))?;
                meta.encode(bytes);
                state.set_written_back(WrittenBack { id: meta.id.0, ..state.written_back() });
                self.background.sync_receipt_soon(self.connection());
                table.sync_state().checkpoint().other_page()
            }
            None => self.write_unsynced_meta(meta, bytes)?,
        };
        waiting::publish(table, meta.id, bytes);
        table.writer_lock().end_commit();
        meta_pages::touch(self.file(), last_written);
        Ok(())
    }
}
