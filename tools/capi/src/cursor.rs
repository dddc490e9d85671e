//! What stands behind `MDB_cursor`: a box for one that reads, and a [`Ticket`] for one that writes.
//!
//! Where a function takes such a handle, it is null, a ticket, or a box that has not been closed.

use crate::abi::MDB_dbi;
use crate::code::{INVALID_ARGUMENT, READ_ONLY, Result, require};
use crate::handles::FREELIST;
use crate::read::Stamp;
use crate::tickets::Ticket;
use crate::txn::{Kind, Level, Txn};
use crate::walker::Walker;
use crate::write::{CursorId, Writing};

/// `MDB_cursor`.
pub struct Cursor {
    /// The one that it was opened or renewed in. The cursor outlives it, and can then be renewed or closed.
    txn: *mut Txn,
    dbi: MDB_dbi,
    /// The walker may be used only while the transaction has this stamp.
    stamp: Stamp,
    walker: Walker<'static>,
}

/// A cursor of a write transaction, which keeps its place. Both are live while its ticket holds.
#[derive(Clone, Copy)]
pub struct WriteCursor {
    /// The one that it was opened in.
    pub txn: *mut Txn,
    /// What that shares with the other levels. It spares each call two loads.
    pub writing: *mut Writing<'static>,
    pub dbi: MDB_dbi,
    pub id: CursorId,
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
                let place = Box::new_uninit();
                let walker = Walker::new(table, listed, traits);
                Ok(Box::into_raw(Box::write(place, Cursor { txn, dbi, stamp, walker })))
            }
            Kind::Write(level) => {
                require(dbi != FREELIST, INVALID_ARGUMENT)?;
                let (shared, writing) = (level.writing.as_ptr(), level.innermost()?);
                let id = writing.open_cursor(dbi)?;
                let ticket = Ticket::issue(WriteCursor { txn, writing: shared, dbi, id })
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
        // SAFETY: as the caller promised.
        let (cursor, Txn { database, kind, .. }) = unsafe { (Cursor::reading(handle)?, &mut *txn) };
        let Kind::Read(reading) = kind else { return Err(INVALID_ARGUMENT) };
        reading.txn().or(Err(INVALID_ARGUMENT))?;
        cursor.walker = reading.walker(database, cursor.dbi)?;
        (cursor.txn, cursor.stamp) = (txn, reading.stamp);
        Ok(())
    }

    /// # Safety
    /// A box is not used again.
    pub(crate) unsafe fn close(handle: *mut Cursor) -> Result {
        let Some(ticket) = Ticket::of(handle) else {
            // SAFETY: as the caller promised.
            return require(!handle.is_null(), INVALID_ARGUMENT)
                .map(|()| drop(unsafe { Box::from_raw(handle) }));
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
        Ok((unsafe { Txn::innermost(txn) }, dbi))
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
        let is_ready =
            matches!(unsafe { &(*cursor.txn).kind }, Kind::Read(reading) if cursor.stamp == reading.stamp);
        is_ready.then_some(&mut cursor.walker)
    }

    /// # Safety
    /// The transaction of a read cursor is live.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn walker<'c>(handle: *mut Cursor) -> Result<&'c mut Walker<'static>> {
        if Ticket::of(handle).is_some() {
            let (writing, cursor) = Cursor::writing(handle)?;
            return writing.lend_walker(cursor.id);
        }
        // SAFETY: as the caller promised.
        unsafe {
            Cursor::ready_walker(handle).map_or_else(
                || Cursor::reading(handle).and_then(|cursor| cursor.catch_up().map(|()| &mut cursor.walker)),
                Ok,
            )
        }
    }

    /// Follows a renewal of its transaction, or a new comparator.
    #[inline(never)]
    unsafe fn catch_up(&mut self) -> Result {
        // SAFETY: the caller promised that the transaction is live.
        let Txn { database, kind: Kind::Read(reading), .. } = (unsafe { &mut *self.txn }) else {
            return Err(INVALID_ARGUMENT);
        };
        if self.stamp.resets == reading.stamp.resets {
            let (table, traits, listed) = reading.merged(database, self.dbi)?;
            self.walker.traits = traits;
            self.walker.at.rebind(table, listed)?;
        } else {
            self.walker = reading.walker(database, self.dbi)?;
        }
        self.stamp = reading.stamp;
        Ok(())
    }

    /// The transaction to change, and this cursor in it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn writing<'c>(handle: *mut Cursor) -> Result<(&'c mut Writing<'static>, WriteCursor)> {
        let refusal = if handle.is_null() { INVALID_ARGUMENT } else { READ_ONLY };
        let cursor = Ticket::of(handle).ok_or(refusal)?.cursor()?;
        // SAFETY: the ticket holds, so its transaction and the outermost are live. One call at a time uses them.
        Ok((unsafe { &mut *cursor.writing }, cursor))
    }
}

impl WriteCursor {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn level<'c>(self) -> Result<&'c mut Level> {
        // SAFETY: a transaction ends the tickets of its cursors before it is freed, and one call at a time uses it.
        match unsafe { &mut (*self.txn).kind } {
            Kind::Write(level) => Ok(level),
            Kind::Read(_) => Err(INVALID_ARGUMENT),
        }
    }
}
