//! What the first connection that may write does with the head that recovery chose.

use std::sync::Arc;

use super::{Store, Turn, slots};
use crate::error::Result;
use crate::lock::{Durable, Flag, Word};
use crate::os;
use crate::page::{CommitId, Meta};
use crate::space::Inline;

impl Store {
    /// Repairs while the database opens. On a full disk that is put off until the first write, so that reading can go on.
    pub(super) fn repair_if_there_is_room(self: &Arc<Store>) -> Result<()> {
        match self.repair() {
            Err(error) if error.is_out_of_room() && !self.board().is(Flag::Poisoned) => Ok(()),
            result => result,
        }
    }

    /// Makes a repair that was put off, unless another connection has done so since.
    #[cold]
    pub(super) fn repair_late(self: &Arc<Store>) -> Result<()> {
        self.refuse_if_left_behind()?;
        self.locks.holding_off_openers(|| if self.is_repaired() { Ok(()) } else { self.repair() })
    }

    /// Replays the WAL if that is owed, makes the result durable without a WAL, and replaces every other slot so that
    /// none comes back. Whoever dies in it leaves what the next connection can start again from.
    fn repair(self: &Arc<Store>) -> Result<()> {
        self.check_writable().and_then(|()| self.refuse_damaged_commit())?;
        let (board, mut head) = (self.board(), self.published_head()?);
        board.set(Word::Found, 0);
        self.write_unsynced_again(&head)?;
        if self.is_replay_owed() {
            let last = CommitId(board.get(Word::Owed));
            head = self.replay(&head, last, Turn::alone(self)).map_err(|(error, _)| error)?;
        }
        if board.is(Flag::IdsMayRepeat) {
            head.lineage = os::random_id() as u64;
        }
        Inline::release_wal(&mut head)?;
        self.sync_pages()?;
        // A slot is about to vouch for these pages, so no later repair may replay over them or risk tearing them.
        self.publish(&head);
        board.set_durable(Durable { id: head.id.0, ..board.durable() });
        self.write_durable(&mut head, true)?;
        self.or_poison(slots::blank_volatile(&self.file))?;
        self.write_durable(&mut head, true)?;
        board.set(Word::Sealed, head.id.0 + 1);
        if board.take(Word::Failed) != 0 {
            // Or a power loss could bring the failure back, and have pages rewritten that were acknowledged since.
            self.locks.sync_board()?;
        }
        board.mark(Flag::Repaired, true);
        Ok(())
    }

    /// A failed sync marks pages clean without writing them. Those that are known to be on disk are left alone.
    fn write_unsynced_again(&self, head: &Meta) -> Result<()> {
        let (size, mut copy) = (self.page_size(), Vec::new());
        self.visit_born_after(head, self.checkpoint_id(), &mut |link, bytes| {
            bytes.clone_into(&mut copy);
            copy.resize(size.span(size.pages_for(bytes.len() as u64)) as usize, 0);
            Ok(self.file.write(size.offset(link.page()), &copy)?)
        })
    }
}
