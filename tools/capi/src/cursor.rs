//! The object behind `MDB_cursor`.

use crate::abi::MDB_dbi;
use crate::code::{INVALID_ARGUMENT, READ_ONLY, Result, require};
use crate::handles::FREELIST;
use crate::read::Stamp;
use crate::txn::{Kind, Txn};
use crate::walker::Walker;
use crate::write::{CursorId, Writing};

/// `MDB_cursor`.
pub struct Cursor {
    /// The one that it was opened or renewed in. A read cursor outlives it, and can then be renewed or closed.
    txn: *mut Txn,
    pub(crate) dbi: MDB_dbi,
    state: State,
}

#[expect(clippy::large_enum_variant, reason = "it is always on the heap already")]
enum State {
    /// The walker may be used only while the transaction has this stamp.
    Read(Stamp, Walker<'static>),
    Write(CursorId),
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
                let state = State::Read(reading.stamp, reading.walker(database, dbi)?);
                Ok(Box::into_raw(Box::new(Cursor { txn, dbi, state })))
            }
            Kind::Write(level) => {
                require(dbi != FREELIST, INVALID_ARGUMENT)?;
                let state = State::Write(level.innermost()?.open_cursor(dbi)?);
                let cursor = Box::into_raw(Box::new(Cursor { txn, dbi, state }));
                level.cursors.push(cursor);
                Ok(cursor)
            }
        }
    }

    /// # Safety
    /// `txn` is a live transaction.
    pub(crate) unsafe fn renew(&mut self, txn: *mut Txn) -> Result {
        // SAFETY: as the caller promised.
        let Txn { database, kind: Kind::Read(reading), .. } = (unsafe { &mut *txn }) else {
            return Err(INVALID_ARGUMENT);
        };
        require(matches!(self.state, State::Read(..)) && reading.txn().is_ok(), INVALID_ARGUMENT)?;
        self.state = State::Read(reading.stamp, reading.walker(database, self.dbi)?);
        self.txn = txn;
        Ok(())
    }

    /// # Safety
    /// `cursor` is a live cursor, and is not used again.
    pub(crate) unsafe fn close(cursor: *mut Cursor) {
        // SAFETY: it is a box. A write cursor is freed with its transaction, so that is still live.
        unsafe {
            let owned = Box::from_raw(cursor);
            if let State::Write(_) = owned.state
                && let Kind::Write(level) = &mut (*owned.txn).kind
            {
                level.cursors.retain(|&listed| listed != cursor);
                owned.untrack(level.shared());
            }
        }
    }

    pub(crate) fn untrack(&self, writing: &mut Writing<'_>) {
        if let State::Write(id) = self.state {
            writing.close_cursor(id);
        }
    }

    /// The transaction that it acts in: for a write cursor, the innermost.
    pub(crate) fn txn(&self) -> *mut Txn {
        let mut txn = self.txn;
        while let State::Write(_) = self.state
            // SAFETY: a write cursor's transaction is live, and so are its descendants.
            && let Kind::Write(level) = unsafe { &(*txn).kind }
            && !level.child.is_null()
        {
            txn = level.child;
        }
        txn
    }

    /// # Safety
    /// Its transaction is live.
    #[inline(always)]
    pub(crate) unsafe fn walker(&mut self) -> Result<&mut Walker<'static>> {
        // SAFETY: as the caller promised.
        let is_current = match (&self.state, unsafe { &(*self.txn).kind }) {
            (State::Read(stamp, _), Kind::Read(reading)) => *stamp == reading.stamp,
            _ => false,
        };
        if !is_current {
            // SAFETY: as the caller promised.
            return unsafe { self.find_walker() };
        }
        let State::Read(_, walker) = &mut self.state else { return Err(INVALID_ARGUMENT) };
        Ok(walker)
    }

    #[inline(never)]
    unsafe fn find_walker(&mut self) -> Result<&mut Walker<'static>> {
        // SAFETY: the caller promised that the transaction is live.
        let Txn { database, kind, .. } = unsafe { &mut *self.txn };
        match (&mut self.state, kind) {
            (State::Read(stamp, walker), Kind::Read(reading)) => {
                if stamp.resets == reading.stamp.resets {
                    let (table, traits, listed) = reading.merged(database, self.dbi)?;
                    walker.traits = traits;
                    walker.at.rebind(table, listed)?;
                } else {
                    *walker = reading.walker(database, self.dbi)?;
                }
                *stamp = reading.stamp;
                Ok(walker)
            }
            (State::Write(id), Kind::Write(level)) => level.shared().lend_walker(*id),
            _ => Err(INVALID_ARGUMENT),
        }
    }

    /// The transaction to change, and this cursor in it.
    #[inline]
    pub(crate) fn writing(&mut self) -> Result<(&mut Writing<'static>, CursorId)> {
        let State::Write(id) = self.state else { return Err(READ_ONLY) };
        // SAFETY: a write cursor is freed with its transaction, so that is live.
        match unsafe { &mut (*self.txn).kind } {
            Kind::Write(level) => Ok((level.shared(), id)),
            Kind::Read(_) => Err(READ_ONLY),
        }
    }
}
