//! `MDB_cursor`. A pointer to one is a box if the cursor reads, and a [`CursorHandle`] if it writes.
//!
//! A function here that takes such a pointer needs it to be null, a handle, or a box that has not been closed.

use crate::abi::MDB_dbi;
use crate::bookmark::Bookmark;
use crate::code::{INVALID_ARGUMENT, READ_ONLY, Result, require};
use crate::cursor_flags::CursorFlags;
use crate::cursor_handle::{CursorHandle, WriteCursor};
use crate::handles::FREELIST;
use crate::lmdb_cursor::LmdbCursor;
use crate::read_cursors::{Place, Registration};
use crate::txn::{Kind, Level, Txn};
use crate::write::WriteState;

/// `MDB_cursor`.
pub struct Cursor {
    /// The one that it was opened or renewed in. The cursor outlives it, and can then be renewed or closed.
    txn: *mut Txn,
    dbi: MDB_dbi,
    place: Place,
    /// While there is one, a reset of the transaction reads and writes `place`.
    registration: Option<Registration>,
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
                let (generation, (table, properties, listed)) =
                    (reading.generation, reading.merged(database, dbi)?);
                let mut memory = Box::new_uninit();
                let (lmdb_cursor, bookmark) =
                    (LmdbCursor::new(table, listed, properties), Bookmark::default());
                memory.write(Cursor {
                    txn,
                    dbi,
                    place: Place { generation, lmdb_cursor, bookmark },
                    registration: None,
                });
                let cursor = Box::into_raw(memory).cast::<Cursor>();
                // SAFETY: the box has just been filled.
                unsafe { (*cursor).registration = Some(reading.cursors.register(&raw mut (*cursor).place)) };
                Ok(cursor)
            }
            Kind::Write(level) => {
                require(dbi != FREELIST, INVALID_ARGUMENT)?;
                let (shared, writing) = (level.writing.as_ptr(), level.innermost()?);
                let id = writing.open_cursor(dbi)?;
                let handle =
                    CursorHandle::allocate(WriteCursor { txn: txn.cast(), writing: shared, dbi, id })
                        .inspect_err(|_| writing.close_cursor(id))?;
                level.cursors.push(handle);
                Ok(handle.as_pointer())
            }
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn reading<'c>(pointer: *mut Cursor) -> Result<&'c mut Cursor> {
        require(CursorHandle::of(pointer).is_none(), INVALID_ARGUMENT)?;
        // SAFETY: it is null or a live box.
        unsafe { pointer.as_mut() }.ok_or(INVALID_ARGUMENT)
    }

    /// # Safety
    /// `txn` is a live transaction.
    pub(crate) unsafe fn renew(pointer: *mut Cursor, txn: *mut Txn) -> Result {
        require(!pointer.is_null() && CursorHandle::of(pointer).is_none(), INVALID_ARGUMENT)?;
        // SAFETY: as the caller promised. The cursor is borrowed only once no other transaction lists it.
        unsafe {
            let Txn { database, kind: Kind::Read(reading), .. } = &mut *txn else {
                return Err(INVALID_ARGUMENT);
            };
            reading.txn().or(Err(INVALID_ARGUMENT))?;
            let lmdb_cursor = reading.lmdb_cursor(database, (*pointer).dbi)?;
            let registration = (*pointer).registration.take().filter(|listed| listed.is_in(&reading.cursors));
            let cursor = &mut *pointer;
            (cursor.txn, cursor.place.generation, cursor.place.lmdb_cursor) =
                (txn, reading.generation, lmdb_cursor);
            cursor.place.bookmark.clear();
            (*pointer).registration =
                registration.or_else(|| Some(reading.cursors.register(&raw mut (*pointer).place)));
        }
        Ok(())
    }

    /// # Safety
    /// A box is not used again.
    pub(crate) unsafe fn close(pointer: *mut Cursor) -> Result {
        let Some(handle) = CursorHandle::of(pointer) else {
            require(!pointer.is_null(), INVALID_ARGUMENT)?;
            // SAFETY: as the caller promised. It leaves the list first, after which no reset can reach it.
            unsafe {
                (*pointer).registration = None;
                drop(Box::from_raw(pointer));
            }
            return Ok(());
        };
        let cursor = handle.release().ok_or(INVALID_ARGUMENT)?;
        let level = cursor.level()?;
        level.cursors.retain(|&listed| listed != handle);
        level.shared().close_cursor(cursor.id);
        Ok(())
    }

    /// The transaction that it acts in, which for a write cursor is the innermost, and its table.
    pub(crate) unsafe fn describe(pointer: *mut Cursor) -> Result<(*mut Txn, MDB_dbi)> {
        let Some(handle) = CursorHandle::of(pointer) else {
            // SAFETY: it is null or a live box.
            return unsafe { Cursor::reading(pointer) }.map(|cursor| (cursor.txn, cursor.dbi));
        };
        let WriteCursor { txn, dbi, .. } = handle.cursor()?;
        // SAFETY: the handle is valid.
        Ok((unsafe { Txn::innermost(txn.cast()) }, dbi))
    }

    /// Returns the LMDB cursor, if this is a read cursor that is up to date with its transaction.
    ///
    /// # Safety
    /// The transaction of a read cursor is live.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn ready_lmdb_cursor<'c>(pointer: *mut Cursor) -> Option<&'c mut LmdbCursor<'static>> {
        // SAFETY: as the caller promised.
        let cursor = unsafe { Cursor::reading(pointer) }.ok()?;
        // SAFETY: as the caller promised.
        let is_ready = matches!(unsafe { &(*cursor.txn).kind }, Kind::Read(reading) if cursor.place.generation == reading.generation);
        is_ready.then_some(&mut cursor.place.lmdb_cursor)
    }

    /// `needs_place` is false for an operation that does not start from where the cursor is.
    ///
    /// # Safety
    /// The transaction of a read cursor is live.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn lmdb_cursor<'c>(
        pointer: *mut Cursor,
        needs_place: bool,
    ) -> Result<&'c mut LmdbCursor<'static>> {
        if CursorHandle::of(pointer).is_some() {
            let (writing, cursor) = Cursor::writing(pointer)?;
            return writing.lend_cursor(cursor.id);
        }
        // SAFETY: as the caller promised.
        unsafe {
            Cursor::ready_lmdb_cursor(pointer)
                .filter(|lmdb_cursor| !lmdb_cursor.flags.has(CursorFlags::BOOKMARKED))
                .map_or_else(
                    || {
                        Cursor::reading(pointer).and_then(|cursor| {
                            cursor.catch_up(needs_place).map(|()| &mut cursor.place.lmdb_cursor)
                        })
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
        if self.place.generation.resets == reading.generation.resets {
            let (table, properties, listed) = reading.merged(database, self.dbi)?;
            self.place.lmdb_cursor.properties = properties;
            self.place.lmdb_cursor.at.rebind(table, listed)?;
        } else {
            self.place.lmdb_cursor = reading.lmdb_cursor(database, self.dbi)?;
            self.place.lmdb_cursor.flags = CursorFlags::BOOKMARKED;
        }
        self.place.generation = reading.generation;
        if needs_place && self.place.lmdb_cursor.flags.has(CursorFlags::BOOKMARKED) {
            self.place.bookmark.restore(&mut self.place.lmdb_cursor, reading.id).inspect_err(|_| {
                self.place.lmdb_cursor.at.unplace();
                self.place.lmdb_cursor.flags = CursorFlags::BOOKMARKED;
            })?;
        }
        Ok(())
    }

    /// The transaction to change, and this cursor in it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn writing<'c>(pointer: *mut Cursor) -> Result<(&'c mut WriteState<'static>, WriteCursor)> {
        let refusal = if pointer.is_null() { INVALID_ARGUMENT } else { READ_ONLY };
        let cursor = CursorHandle::of(pointer).ok_or(refusal)?.cursor()?;
        cursor.level()?.writer_threads().enter();
        // SAFETY: the handle is valid, so its transaction and the outermost are live. One call at a time uses them.
        Ok((unsafe { &mut *cursor.writing }, cursor))
    }
}

impl WriteCursor {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn level<'c>(self) -> Result<&'c mut Level> {
        // SAFETY: a transaction releases the handles of its cursors before it is freed, and one call at a time uses it.
        match unsafe { &mut (*self.txn.cast::<Txn>()).kind } {
            Kind::Write(level) => Ok(level),
            Kind::Read(_) => Err(INVALID_ARGUMENT),
        }
    }
}
