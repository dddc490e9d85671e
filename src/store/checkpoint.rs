//! Checkpoints, which put logged commits in the synced meta pages and so free the WAL and the pages that they replaced.

use super::{Store, Turn};
use crate::error::Result;
use crate::lock::{Wait, Word};
use crate::page::Meta;

impl Store {
    /// Whether the WAL, with `more` bytes added, or the pages that the last checkpoint alone holds, are past
    /// `1 / share` of what they may be.
    fn is_past(&self, share: u64, head: &Meta, more: u64) -> bool {
        let (board, size) = (self.board(), self.page_size());
        let Some(wal) = head.wal else { return false };
        let (pinned, used) = (size.span(board.get(Word::DurablePages)), size.span(head.used_pages()));
        let replaced = (pinned + board.get(Word::Flushed) + board.get(Word::Unsynced)).saturating_sub(used);
        let allowed = self.config.wal_policy.held_limit(used);
        board.log_in_use(wal.position) + more > size.span(wal.pages) / share
            || pinned > allowed && replaced > allowed / share
    }

    /// Leaves the head in both synced meta pages if `is_due`. Writers go on meanwhile, logged ones too.
    pub fn checkpoint(&self, is_due: impl FnOnce(&Meta) -> bool) -> Result<()> {
        self.with_pinned_head(Wait::Forever, |head| {
            let board = self.board();
            if !self.is_repaired() || !is_due(head) {
                return Ok(());
            }
            if board.durable().id < head.id.0 {
                // The pages go first, so that recovery never has a reason to pass this slot over.
                self.sync_pages()?;
                self.vouch(head)?;
            }
            // The records that follow then survive the loss of either slot, and the last checkpoint loses its pin.
            if board.durable().id == head.id.0 && board.get(Word::Fallback) < head.id.0 {
                self.vouch(head)?;
            }
            Ok(())
        })
    }

    /// What the background thread does when it is asked.
    pub(super) fn checkpoint_ahead(&self) -> Result<()> {
        self.checkpoint(|head| self.is_past(2, head, 0))
    }
}

impl Turn {
    /// Makes sure that a record of `len` bytes may follow the head's.
    pub(super) fn make_room(&self, head: &Meta, len: u64) -> Result<()> {
        let board = self.board();
        let follows_direct = || board.get(Word::Logged) < head.id.0 && board.get(Word::Fallback) < head.id.0;
        let cannot_wait = || follows_direct() || self.is_past(1, head, len);
        if cannot_wait() {
            // One that is under way may be enough.
            self.checkpoint(|_| cannot_wait())?;
        }
        if self.config.wal_policy.in_background && self.is_past(2, head, 0) {
            self.timer.ask(self.store());
        }
        Ok(())
    }
}
