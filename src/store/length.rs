//! Growing and cutting the data file.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Connection, Route};
use crate::error::Result;
use crate::os::{self, DataFile, Facts};
use crate::page::{Meta, PageNo};
use crate::space::Extent;

/// The kernel takes time for each cached page that a cut removes, so a commit cuts this many bytes at most.
const SLICE: u64 = 32 << 20;
/// The same for a logged commit, which otherwise takes microseconds.
const LOGGED_SLICE: u64 = 1 << 20;
/// A smaller hole would save less than it costs to look out for.
const LEAST_HOLE: u64 = 1 << 20;
/// The seconds for which a request to pack low holds. A compaction that was killed leaves no more than that behind.
const LEASE: u64 = 30;

/// The bytes to grow a file of this length by, beyond what is needed. Changing the length costs a system call, and slows
/// the next sync. Where it also takes a new map, that costs in proportion to the file.
fn growth_step(len: u64) -> u64 {
    let most = if os::MAPS_IGNORE_LENGTH { 64 << 20 } else { u64::MAX };
    let least =
        if len > os::LEAST_FOR_HUGE_PAGES { os::HUGE_PAGE } else { (len / 8).clamp(64 << 10, 256 << 10) };
    (len / 64).clamp(least, most).next_multiple_of(64 << 10)
}

/// The length for a file that must have `needed` bytes. A large one ends with a whole huge page.
fn roomy(needed: u64) -> u64 {
    let len = needed + growth_step(needed);
    if needed > os::LEAST_FOR_HUGE_PAGES { len - len % os::HUGE_PAGE } else { len }
}

/// Changes the file's length. Whoever calls a method that does so holds the writer lock.
#[derive(Clone, Copy)]
pub struct Resizer<'c>(pub(super) &'c Connection);

impl Resizer<'_> {
    /// Makes the file reach `end`, and returns whether it had to grow.
    #[inline]
    pub(super) fn grow(self, end: PageNo) -> Result<bool> {
        let (needed, len) = (self.0.page_size().offset(end), self.0.table().file_length().at_least());
        if needed > len {
            return self.lengthen(needed, needed);
        }
        // A load grows the file one huge page early, so that the next ones are cached in time. It can do without that.
        let is_due = needed + os::HUGE_PAGE > len && self.0.map.take_primed(len);
        Ok(is_due && self.lengthen(needed, len + os::HUGE_PAGE).unwrap_or(false))
    }

    /// Makes the file at least `least` bytes long, of which `needed` are about to be used. The map grows with the file, so that
    /// no commit is made that this connection could not read.
    #[cold]
    fn lengthen(self, needed: u64, least: u64) -> Result<bool> {
        let length = self.0.table().file_length();
        if self.0.locks.is_shared() && self.notice_reservation()?.len >= least {
            return Ok(false);
        }
        let reach = |len| {
            self.0.map.prepare_for(len)?;
            length.set_own(len);
            self.0.file().grow(length.at_least()..len).map(|()| len)
        };
        let old = length.at_least();
        let new = reach(roomy(needed.max(old)).max(least)).or_else(|_| reach(least))?;
        length.set_at_least(new);
        if new > os::LEAST_FOR_HUGE_PAGES && self.is_loading(needed.saturating_sub(old)) {
            self.0.map.prepare_huge_pages(old..new, needed.max(old));
        }
        Ok(true)
    }

    /// Whether the running transaction mostly adds leaves, and needs `more` bytes for them and not for a WAL. A commit that
    /// replaces scattered pages is likely to be followed by others, which huge pages would slow. They would also slow
    /// the overwriting of overflow values, whose trees are small and gain little.
    fn is_loading(self, more: u64) -> bool {
        let (size, resources) = (self.0.page_size(), self.0.resources());
        let before = self.0.tip().map_or(u64::MAX, |tip| tip.used_pages());
        let gained = resources.quota.used_pages().saturating_sub(before);
        let written = resources.budget.dirty_bytes().max(more).max(DataFile::MAX_WRITE as u64);
        2 * resources.new_overflow_pages.load(Relaxed) <= gained
            && (!self.0.writing.is_committing.load(Relaxed) || size.span(2 * gained) >= written)
    }

    /// Gives blocks to pages that the file has grown by earlier, if the disk has become nearly full since.
    pub(super) fn reserve(self, pages: Extent) -> Result<()> {
        let (file, size) = (self.0.file(), self.0.page_size());
        Ok(file.disk().reserve(file.as_file(), size.offset(pages.start)..size.offset(pages.end()))?)
    }

    /// Gives blocks to the whole file, so that no page in it can fail to be written for want of room. Returns `false` if the
    /// filesystem cannot, or has little room.
    pub(super) fn fill_holes(self) -> bool {
        let (length, file) = (self.0.table().file_length(), self.0.file());
        let range = length.with_blocks()..length.at_least();
        let missing =
            Facts::of(file.as_file()).map_or(range.end, |facts| facts.len.saturating_sub(facts.allocated));
        let is_filled = file.free_bytes().is_none_or(|free| free / 2 >= missing)
            && file.allocate(range.clone()).unwrap_or(false);
        if is_filled {
            length.set_with_blocks(range.end);
        }
        is_filled
    }

    /// Gives the blocks of free pages back to the filesystem, unless a user has set the file's space aside.
    pub(super) fn punch(self, range: Range<u64>) {
        let (length, file) = (self.0.table().file_length(), self.0.file());
        let is_kept = || length.reserved() > range.start || self.0.locks.is_scrub_running().unwrap_or(true);
        if range.end - range.start >= LEAST_HOLE && !is_kept() {
            length.set_with_blocks(length.with_blocks().min(range.start));
            file.disk().deallocate(file.as_file(), range);
        }
    }

    /// Cuts off a slice of what the file has beyond the room that it would soon grow by again.
    #[inline]
    pub(super) fn cut_after_commit(self, head: &Meta, route: Route) -> Result<()> {
        if !os::MAPS_IGNORE_LENGTH {
            // The transaction itself has the file mapped.
            return Ok(());
        }
        // Where the caller locks, closing cuts nothing, and so could not finish the job.
        let most = match route {
            _ if self.0.mode.caller_locks() => u64::MAX,
            Route::Logged => LOGGED_SLICE,
            Route::Paged => SLICE,
        };
        self.cut(head, 2 * growth_step(self.0.page_size().offset(head.end)), most)
    }

    /// A compaction's cut towards the head's end. Returns whether it removed a whole slice, so that more may be left.
    pub fn cut_a_slice(self) -> Result<bool> {
        let length = self.0.table().file_length();
        let before = length.at_least();
        if !self.0.mode.caller_locks() {
            self.cut(&self.0.tip()?, 0, SLICE)?;
        }
        Ok(length.at_least() + SLICE <= before)
    }

    /// Cuts the file to the head's end. Where callers keep readers apart, they may not be doing so now, and nothing is cut.
    pub(super) fn cut_fully(self) -> Result<()> {
        if self.0.mode.caller_locks() { Ok(()) } else { self.cut(&self.0.tip()?, 0, u64::MAX) }
    }

    /// Whether the file is longer than it need be, on a system that cuts no file that is mapped.
    pub fn is_cut_pending(self) -> Result<bool> {
        if os::MAPS_IGNORE_LENGTH || self.0.mode.is_read_only() || self.0.mode.caller_locks() {
            return Ok(false);
        }
        let (length, end) = (self.0.table().file_length(), self.0.page_size().offset(self.0.head()?.end));
        Ok(length.at_least() > end.max(length.reserved()))
    }

    /// Cuts the file back towards the head's end by `most` bytes at the most, if it is over `slack` bytes longer.
    #[inline]
    fn cut(self, head: &Meta, slack: u64, most: u64) -> Result<()> {
        let (length, end) = (self.0.table().file_length(), self.0.page_size().offset(head.end));
        let len = length.at_least();
        // Since the end was last lowered it has only risen, so no later pin reaches past the head (invariant 2).
        if len > end + slack
            && len > length.reserved()
            && self.0.reader_table().pins(&mut Vec::new()) >= head.lowered_at
        {
            self.shorten(end, len.saturating_sub(most))?;
        }
        Ok(())
    }

    /// Cuts the file to `end`, but not below `least`.
    #[cold]
    fn shorten(self, end: u64, least: u64) -> Result<()> {
        // A scrub can erase the tail only while the file has it.
        if self.0.locks.is_scrub_running()? {
            return Ok(());
        }
        let (length, facts) = (self.0.table().file_length(), self.notice_reservation()?);
        // Any cut would free the blocks that a user has set aside past the end. No filesystem adds so many by itself.
        if facts.allocated > 2 * facts.len + (1 << 20) && !length.do_blocks_lag() {
            length.set_reserved(facts.len);
        }
        let goal = end.max(length.reserved());
        let len = goal.max(least);
        if len < facts.len {
            if len > goal {
                // After a crash, a tail that ends in zeros would pass for a user's reservation. On a full disk this write
                // fails only if the tail has a hole, and a reservation has none.
                let _ = self.0.file().write(len - 1, &[1]);
            }
            length.set_at_least(len);
            length.set_with_blocks(length.with_blocks().min(len));
            match self.0.file().set_len(len) {
                Err(error) if os::is_still_mapped(&error) => length.set_at_least(facts.len),
                result => result.map(|()| length.set_own(len))?,
            }
            // A cut frees every block past the end. ZFS goes on counting them for some seconds, and the next cut must not
            // take them for a reservation.
            let after = Facts::of(self.0.file().as_file())?;
            length.set_blocks_lag(after.allocated > after.len + after.len / 2 + (1 << 20));
        }
        Ok(())
    }

    /// Asks the kernel for the file's length, which a user may have raised.
    fn notice_reservation(self) -> Result<Facts> {
        let (length, facts) = (self.0.table().file_length(), Facts::of(self.0.file().as_file())?);
        if facts.len > length.own() {
            length.set_reserved(facts.len);
        }
        length.set_own(facts.len);
        length.set_at_least(facts.len);
        Ok(facts)
    }

    /// Fills in the lock table for a first connection. `is_of_this_file` says that the old lock table was this data file's,
    /// and `knows_head` that it is of this boot and had the same head.
    ///
    /// Space that a user has set aside shows as length that the engine did not make. Without a table to ask, it is a long
    /// tail of zeros that has blocks, unless logged commits may have left that.
    pub(super) fn measure(self, head: &Meta, is_of_this_file: bool, knows_head: bool) -> Result<()> {
        let (length, facts) = (self.0.table().file_length(), Facts::of(self.0.file().as_file())?);
        let (len, end) = (facts.len, self.0.page_size().offset(head.end));
        let do_blocks_lag = is_of_this_file && length.do_blocks_lag();
        let is_reserved = if knows_head {
            len > end.max(length.own())
        } else if len > end + 2 * growth_step(end) && head.wal.is_none() {
            let mut last = [0; 4096];
            self.0.file().read(len - last.len() as u64, &mut last)?;
            !do_blocks_lag && facts.allocated >= len && last == [0; 4096]
        } else {
            false
        };
        let before = Some(length.reserved()).filter(|&before| is_of_this_file && before <= len);
        length.set_reserved(if is_reserved { len } else { before.unwrap_or(0) });
        length.set_blocks_lag(do_blocks_lag);
        length.set_own(len);
        length.set_at_least(len);
        length.set_with_blocks(0);
        Ok(())
    }

    /// Asks every writer to put its pages low in the file and to make no WAL, or withdraws that request.
    pub fn ask_to_pack_low(self, is_wanted: bool) {
        self.0.table().file_length().set_pack_until(is_wanted.then(|| os::unix_seconds() + LEASE));
    }

    /// Whether a compaction has asked for that. A request that has lapsed is cleared.
    #[inline]
    pub fn packs_low(self) -> bool {
        let Some(until) = self.0.table().file_length().pack_until() else { return false };
        std::hint::cold_path();
        // A request that ends too late was made before the clock was set back.
        let is_running = until.wrapping_sub(os::unix_seconds()) <= LEASE;
        if !is_running {
            self.ask_to_pack_low(false);
        }
        is_running
    }
}

/// While one exists, no connection cuts the file, so that a scrub can erase the tail before the filesystem gets it back.
pub struct CutBan(Arc<Connection>);

impl CutBan {
    pub fn new(connection: &Arc<Connection>) -> Result<CutBan> {
        connection.locks.begin_scrub().map(|()| CutBan(connection.clone()))
    }
}

impl Drop for CutBan {
    fn drop(&mut self) {
        // A forked child holds none of its parent's locks.
        if !self.0.is_inherited() {
            self.0.locks.end_scrub();
        }
    }
}
