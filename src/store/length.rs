//! Growing and trimming the data file.

use super::{Store, Turn};
use crate::error::{ErrorKind, Result};
use crate::lock::{Flag, Word};
use crate::page::{Meta, PageNo};

/// The bytes to grow a file of this length by, beyond what is needed. Changing the length costs a system
/// call, and slows the next sync.
fn growth_step(len: u64) -> u64 {
    (len / 64).clamp((len / 8).clamp(64 << 10, 256 << 10), 64 << 20).next_multiple_of(64 << 10)
}

impl Turn {
    /// Makes the file reach `end`.
    pub fn grow(&self, end: PageNo) -> Result<()> {
        let (board, file, needed) = (self.board(), &self.file, self.page_size().offset(end));
        if needed > board.get(Word::FileLen) {
            let roomy = needed + growth_step(needed);
            let reach = |len| file.grow(board.get(Word::FileLen)..len).map(|()| len);
            let len = reach(roomy).or_else(|_| reach(needed));
            if let Err(error) = &len {
                self.note_failure(error);
                // The allocator tries to do without the room, which it must not if that sync has failed.
                if board.is(Flag::Poisoned) {
                    return Err(ErrorKind::EnvPoisoned.into());
                }
            }
            board.set(Word::FileLen, len?);
            self.watch_room();
        }
        Ok(())
    }

    /// Cuts off what the file has beyond the room that it would soon grow again.
    pub(super) fn trim_spare(&self, head: &Meta) -> Result<()> {
        self.trim(head, 2 * growth_step(self.page_size().offset(head.end)))
    }
}

impl Store {
    /// The caller holds the writer lock.
    pub(super) fn trim_fully(&self) -> Result<()> {
        self.trim(&self.head()?, 0)
    }

    /// Cuts the file back to the head's end if it is over `slack` bytes longer.
    fn trim(&self, head: &Meta, slack: u64) -> Result<()> {
        // Since the end was last lowered it has only risen, so no later pin reaches past the head (invariant 2).
        let len = self.page_size().offset(head.end);
        if self.board().get(Word::FileLen) > len + slack && self.pins(&mut Vec::new()) >= head.lowered_at {
            self.board().set(Word::FileLen, len);
            self.file.set_len(len)?;
        }
        Ok(())
    }
}
