//! What stands behind `MDB_cursor`: a box for one that reads, and a [`Ticket`] for one that writes.
//!
//! Where a function takes such a handle, it is null, a ticket, or a box that has not been closed.

use crate::abi::MDB_dbi;
use crate::bookmark::Bookmark;
use crate::code::{INVALID_ARGUMENT, READ_ONLY, Result, require};
use crate::handles::FREELIST;
use crate::mark::Mark;
use crate::roster::{Enrolment, Place};
use crate::tickets::{Ticket, WriteCursor};
use crate::txn::{Kind, Level, Txn};
use crate::walker::Walker;
use crate::write::Writing;

/// `MDB_cursor`.
pub struct Cursor {
    /// The one that it was opened or renewed in. The cursor outlives it, and can then be renewed or closed.
    txn: *mut Txn,
    dbi: MDB_dbi,
    place: Place,
    /// While there is one, a reset of the transaction reads and writes `place`.
    enrolment: Option<Enrolment>,
}

impl Cursor {
    /// # Safety
    /// `txn` is a live transaction.
    pub(crate) unsafe fn open(txn: *mut Txn, dbi: MDB_dbi) -> Result<*mut Cursor> {
        // SAFETY: as the caller promised.
        let Txn { database, kind, .. } = unsafe { &mut *txn };
        match kind {
            Kind::Read(reading) => {
                reading.txn().or(Err(INVALID_ARGUMENT))?;
                let (stamp, (table, traits, listed)) = (reading.stamp, reading.merged(database, dbi)?);
                let mut memory = Box::new_uninit();
                let (walker, bookmark) = (Walker::new(table, listed, traits), Bookmark::default());
                memory.write(Cursor { txn, dbi, place: Place { stamp, walker, bookmark }, enrolment: None });
                let cursor = Box::into_raw(memory).cast::<Cursor>();
                // SAFETY: the box has just been filled.
                unsafe { (*cursor).enrolment = Some(reading.cursors.enrol(&raw mut (*cursor).place)) };
                Ok(cursor)
            }
            Kind::Write(level) => {
                require(dbi != FREELIST, INVALID_ARGUMENT)?;
                let (shared, writing) = (level.writing.as_ptr(), level.innermost()?);
                let id = writing.open_cursor(dbi)?;
                let ticket = Ticket::issue(WriteCursor { txn: txn.cast(), writing: shared, dbi, id })
                    .inspect_err(|_| writing.close_cursor(id))?;
                level.cursors.push(ticket);
                Ok(ticket.as_pointer())
            }
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn reading<'c>(handle: *mut Cursor) -> Result<&'c mut Cursor> {
        require(Ticket::of(handle).is_none(), INVALID_ARGUMENT)?;
        // SAFETY: it is null or a live box.
        unsafe { handle.as_mut() }.ok_or(INVALID_ARGUMENT)
    }

    /// # Safety
    /// `txn` is a live transaction.
    pub(crate) unsafe fn renew(handle: *mut Cursor, txn: *mut Txn) -> Result {
        require(!handle.is_null() && Ticket::of(handle).is_none(), INVALID_ARGUMENT)?;
        // SAFETY: as the caller promised. The cursor is borrowed only once no other transaction lists it.
        unsafe {
            let Txn { database, kind: Kind::Read(reading), .. } = &mut *txn else {
                return Err(INVALID_ARGUMENT);
            };
            reading.txn().or(Err(INVALID_ARGUMENT))?;
            let walker = reading.walker(database, (*handle).dbi)?;
            let enrolment = (*handle).enrolment.take().filter(|listed| listed.is_in(&reading.cursors));
            let cursor = &mut *handle;
            (cursor.txn, cursor.place.stamp, cursor.place.walker) = (txn, reading.stamp, walker);
            cursor.place.bookmark.clear();
            (*handle).enrolment = enrolment.or_else(|| Some(reading.cursors.enrol(&raw mut (*handle).place)));
        }
        Ok(())
    }

    /// # Safety
    /// A box is not used again.
    pub(crate) unsafe fn close(handle: *mut Cursor) -> Result {
        let Some(ticket) = Ticket::of(handle) else {
            require(!handle.is_null(), INVALID_ARGUMENT)?;
            // SAFETY: as the caller promised. It leaves the roster first, after which no reset can reach it.
            unsafe {
                (*handle).enrolment = None;
                drop(Box::from_raw(handle));
            }
            return Ok(());
        };
        let cursor = ticket.redeem().ok_or(INVALID_ARGUMENT)?;
        let level = cursor.level()?;
        level.cursors.retain(|&listed| listed != ticket);
        level.shared().close_cursor(cursor.id);
        Ok(())
    }

    /// The transaction that it acts in, which for a write cursor is the innermost, and its table.
    pub(crate) unsafe fn describe(handle: *mut Cursor) -> Result<(*mut Txn, MDB_dbi)> {
        let Some(ticket) = Ticket::of(handle) else {
            // SAFETY: it is a handle.
            return unsafe { Cursor::reading(handle) }.map(|cursor| (cursor.txn, cursor.dbi));
        };
        let WriteCursor { txn, dbi, .. } = ticket.cursor()?;
        // SAFETY: the ticket holds.
        Ok((unsafe { Txn::innermost(txn.cast()) }, dbi))
    }

    /// That of a read cursor which needs no work to go on.
    ///
    /// # Safety
    /// The transaction of a read cursor is live.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn ready_walker<'c>(handle: *mut Cursor) -> Option<&'c mut Walker<'static>> {
        // SAFETY: as the caller promised.
        let cursor = unsafe { Cursor::reading(handle) }.ok()?;
        // SAFETY: as the caller promised.
        let is_ready = matches!(unsafe { &(*cursor.txn).kind }, Kind::Read(reading) if cursor.place.stamp == reading.stamp);
        is_ready.then_some(&mut cursor.place.walker)
    }

    /// `needs_place` is false for an operation that does not start from where the cursor is.
    ///
    /// # Safety
    /// The transaction of a read cursor is live.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn walker<'c>(
        handle: *mut Cursor,
        needs_place: bool,
    ) -> Result<&'c mut Walker<'static>> {
        if Ticket::of(handle).is_some() {
            let (writing, cursor) = Cursor::writing(handle)?;
            return writing.lend_walker(cursor.id);
        }
        // SAFETY: as the caller promised.
        unsafe {
            Cursor::ready_walker(handle).filter(|walker| !walker.mark.has(Mark::BOOKMARKED)).map_or_else(
                || {
                    Cursor::reading(handle)
                        .and_then(|cursor| cursor.catch_up(needs_place).map(|()| &mut cursor.place.walker))
                },
                Ok,
            )
        }
    }

    /// Follows a renewal of its transaction, or a new comparator.
    #[inline(never)]
    unsafe fn catch_up(&mut self, needs_place: bool) -> Result {
        // SAFETY: the caller promised that the transaction is live.
        let Txn { database, kind: Kind::Read(reading), .. } = (unsafe { &mut *self.txn }) else {
            return Err(INVALID_ARGUMENT);
        };
        if self.place.stamp.resets == reading.stamp.resets {
            let (table, traits, listed) = reading.merged(database, self.dbi)?;
            self.place.walker.traits = traits;
            self.place.walker.at.rebind(table, listed)?;
        } else {
            self.place.walker = reading.walker(database, self.dbi)?;
            self.place.walker.mark = Mark::BOOKMARKED;
        }
        self.place.stamp = reading.stamp;
        if needs_place && self.place.walker.mark.has(Mark::BOOKMARKED) {
            self.place.bookmark.restore(&mut self.place.walker, reading.id).inspect_err(|_| {
                self.place.walker.at.unplace();
                self.place.walker.mark = Mark::BOOKMARKED;
            })?;
        }
        Ok(())
    }

    /// The transaction to change, and this cursor in it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn writing<'c>(handle: *mut Cursor) -> Result<(&'c mut Writing<'static>, WriteCursor)> {
        let refusal = if handle.is_null() { INVALID_ARGUMENT } else { READ_ONLY };
        let cursor = Ticket::of(handle).ok_or(refusal)?.cursor()?;
        cursor.level()?.custody().enter();
        // SAFETY: the ticket holds, so its transaction and the outermost are live. One call at a time uses them.
        Ok((unsafe { &mut *cursor.writing }, cursor))
    }
}

impl WriteCursor {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn level<'c>(self) -> Result<&'c mut Level> {
        // SAFETY: a transaction ends the tickets of its cursors before it is freed, and one call at a time uses it.
        match unsafe { &mut (*self.txn.cast::<Txn>()).kind } {
            Kind::Write(level) => Ok(level),
            Kind::Read(_) => Err(INVALID_ARGUMENT),
        }
    }
}
