//! The WAL and the pages that a checkpoint holds take only room that the disk can spare.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use super::Turn;
use crate::lock::Word;
use crate::os;

/// A limit that the system does not show, such as a user's quota, fails a commit each time that a WAL meets it. So
/// after a refusal the next WAL is put off this many times longer than the first.
const PUT_OFF_AFTER_REFUSAL: u64 = 1 << 15;

impl Turn {
    /// Whether the file could grow by all that logging may add to `used` bytes of data.
    pub(super) fn has_room_to_log(&self, used: u64) -> bool {
        let policy = &self.config.wal_policy;
        self.file
            .can_grow(self.board().get(Word::FileLen), policy.limit(used) + policy.held_limit(used).min(used))
    }

    /// Comes when the file has grown.
    pub(super) fn watch_room(&self) {
        if self.is_logging.load(Relaxed)
            && !self.has_room_to_log(self.page_size().span(self.ledger.used_pages()))
        {
            self.must_drop_log.store(true, Relaxed);
        }
    }

    /// Comes when pages could not be written, or the file could not grow. It frees the pages that only the durable
    /// slots hold. Without a commit nothing else might, so every later one would fail for want of them.
    #[cold]
    pub fn note_failure(&self, error: &io::Error) {
        // The head that a replay starts from must keep its WAL.
        if !self.is_repaired() || !error.raw_os_error().is_some_and(os::is_out_of_room) {
            return;
        }
        self.holes.note_refusal();
        // If this fails too, it poisons, which the next write reports.
        let _ = self.checkpoint(|head| {
            let commits = self.config.wal_policy.after_commits.saturating_mul(PUT_OFF_AFTER_REFUSAL);
            if head.wal.is_some() {
                self.commits_before_log.store(commits, Relaxed);
                self.must_drop_log.store(true, Relaxed);
            }
            true
        });
    }
}
