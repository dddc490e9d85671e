//! Growing and trimming the data file.

use std::io;
use std::ops::Range;

use super::{Store, Turn};
use crate::error::{Error, ErrorKind, Result};
use crate::lock::{Flag, Word};
use crate::os::{self, Facts};
use crate::page::{Meta, PageNo};

/// The system takes time for each cached page that a cut removes, so a compaction cuts this many bytes at once.
const SLICE: u64 = 32 << 20;

/// The bytes to grow a file of this length by, beyond what is needed. Changing the length costs a system
/// call, and slows the next sync. Where it also takes a new map, that costs in proportion to the file.
fn growth_step(len: u64) -> u64 {
    let most = if os::MAPS_IGNORE_LENGTH { 64 << 20 } else { u64::MAX };
    (len / 64).clamp((len / 8).clamp(64 << 10, 256 << 10), most).next_multiple_of(64 << 10)
}

impl Turn {
    /// Makes the file reach `end`.
    #[inline]
    pub fn grow(&self, end: PageNo) -> Result<()> {
        let needed = self.page_size().offset(end);
        if needed > self.board().get(Word::FileLen) { self.lengthen(needed) } else { Ok(()) }
    }

    /// Gives blocks to pages that the file has grown by earlier, if the disk has become nearly full since.
    pub fn reserve(&self, pages: Range<PageNo>) -> Result<()> {
        let bytes = self.page_size().offset(pages.start)..self.page_size().offset(pages.end);
        let Err(error) = self.file.disk().reserve(self.file.as_file(), bytes) else { return Ok(()) };
        Err(self.refusal_to_grow(error))
    }

    /// Frees what pages it can, and returns the error for the allocator.
    #[cold]
    fn refusal_to_grow(&self, error: io::Error) -> Error {
        self.note_failure(&error);
        // The allocator tries to do without the room, which it must not if that sync has failed.
        if self.board().is(Flag::Poisoned) { ErrorKind::EnvPoisoned.into() } else { error.into() }
    }

    /// The map grows with it, so that no commit is made that this connection could not read.
    #[cold]
    fn lengthen(&self, needed: u64) -> Result<()> {
        let (board, file) = (self.board(), &self.file);
        if self.locks.is_shared() && self.notice_reservation()?.len >= needed {
            return Ok(());
        }
        let reach = |len| {
            self.map_up_to(len)?;
            board.set(Word::OwnLen, len);
            file.grow(board.get(Word::FileLen)..len).map(|()| len)
        };
        let len = reach(needed + growth_step(needed)).or_else(|_| reach(needed));
        board.set(Word::FileLen, len.map_err(|error| self.refusal_to_grow(error))?);
        self.watch_room();
        Ok(())
    }

    /// Cuts off what the file has beyond the room that it would soon grow again.
    pub(super) fn trim_spare(&self, head: &Meta) -> Result<()> {
        if !os::MAPS_IGNORE_LENGTH {
            // The transaction itself has the file mapped.
            return Ok(());
        }
        self.trim(head, 2 * growth_step(self.page_size().offset(head.end)), || self.longest_cut())
    }

    /// A compaction's cut towards the head's end. Tells whether it removed a whole slice, so that more may be left.
    pub fn trim_a_slice(&self) -> Result<bool> {
        let before = self.board().get(Word::FileLen);
        if !self.config.caller_locks {
            self.trim(&self.head()?, 0, || self.longest_cut())?;
        }
        Ok(self.board().get(Word::FileLen) + SLICE <= before)
    }

    fn longest_cut(&self) -> u64 {
        if self.packs_low() { SLICE } else { u64::MAX }
    }
}

impl Store {
    /// For a first connection, who may find a lock table that is of this file and perhaps current. Space that a user has set aside
    /// shows as length that the engine did not make. Without a lock table to ask, it is a long tail of zeros that has blocks.
    pub(super) fn measure_file(&self, head: &Meta, is_of_this_file: bool, is_current: bool) -> Result<()> {
        let (board, facts, end) =
            (self.board(), Facts::of(self.file.as_file())?, self.page_size().offset(head.end));
        let (len, blocks_lag) = (facts.len, is_of_this_file && board.get(Word::BlocksLag) != 0);
        let is_reserved = if is_of_this_file && is_current && board.head().id() == head.id.0 {
            len > end.max(board.get(Word::OwnLen))
        } else if len > end + 2 * growth_step(end) {
            let mut last = [0; 4096];
            self.file.read(len - last.len() as u64, &mut last)?;
            !blocks_lag && facts.allocated >= len && last == [0; 4096]
        } else {
            false
        };
        let before = Some(board.get(Word::Reserved)).filter(|&before| is_of_this_file && before <= len);
        board.set(Word::Reserved, if is_reserved { len } else { before.unwrap_or(0) });
        board.set(Word::BlocksLag, blocks_lag.into());
        board.set(Word::OwnLen, len);
        board.set(Word::FileLen, len);
        Ok(())
    }

    /// Asks the system for the file's length, which a user may have raised. The caller holds the writer lock.
    fn notice_reservation(&self) -> Result<Facts> {
        let (board, facts) = (self.board(), Facts::of(self.file.as_file())?);
        if facts.len > board.get(Word::OwnLen) {
            board.set(Word::Reserved, facts.len);
        }
        board.set(Word::OwnLen, facts.len);
        board.set(Word::FileLen, facts.len);
        Ok(facts)
    }

    /// The caller holds the writer lock. Where callers keep readers apart, they may not be doing so now.
    pub(super) fn trim_fully(&self) -> Result<()> {
        if self.config.caller_locks { Ok(()) } else { self.trim(&self.head()?, 0, || u64::MAX) }
    }

    /// Whether the file is longer than it need be, on a system that cuts none that is mapped.
    pub fn is_cut_owed(&self) -> Result<bool> {
        if os::MAPS_IGNORE_LENGTH || self.config.read_only || self.config.caller_locks {
            return Ok(false);
        }
        let (board, end) = (self.board(), self.page_size().offset(self.head()?.end));
        Ok(board.get(Word::FileLen) > end.max(board.get(Word::Reserved)))
    }

    /// Cuts the file back to the head's end, or to what is reserved, if it is over `slack` bytes longer. It
    /// cuts `most` bytes at the most.
    #[inline]
    fn trim(&self, head: &Meta, slack: u64, most: impl FnOnce() -> u64) -> Result<()> {
        let (board, end) = (self.board(), self.page_size().offset(head.end));
        let len = board.get(Word::FileLen);
        // Since the end was last lowered it has only risen, so no later pin reaches past the head (invariant 2).
        if len > end + slack
            && len > board.get(Word::Reserved)
            && self.pins(&mut Vec::new()) >= head.lowered_at
        {
            self.shorten(end.max(len.saturating_sub(most())))?;
        }
        Ok(())
    }

    #[cold]
    fn shorten(&self, end: u64) -> Result<()> {
        // A scrub can erase the tail only while the file has it.
        if self.locks.is_scrub_running()? {
            return Ok(());
        }
        let (board, facts) = (self.board(), self.notice_reservation()?);
        // Any cut would free the blocks that were set aside past the end. No filesystem adds so many by itself.
        if facts.allocated > 2 * facts.len + (1 << 20) && board.get(Word::BlocksLag) == 0 {
            board.set(Word::Reserved, facts.len);
        }
        let len = end.max(board.get(Word::Reserved));
        if len < facts.len {
            board.set(Word::FileLen, len);
            match self.file.set_len(len) {
                Err(error) if os::is_still_mapped(&error) => board.set(Word::FileLen, facts.len),
                result => result.map(|()| board.set(Word::OwnLen, len))?,
            }
            // A cut frees every block past the end. ZFS goes on counting them for some seconds, and the next cut
            // must not take them for a reservation.
            let after = Facts::of(self.file.as_file())?;
            board.set(Word::BlocksLag, (after.allocated > after.len + after.len / 2 + (1 << 20)).into());
        }
        Ok(())
    }
}
