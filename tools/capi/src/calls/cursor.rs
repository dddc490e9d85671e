//! Opening and moving cursors.

use std::ffi::{c_int, c_uint};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use super::arguments::{bytes, give};
use crate::abi::*;
use crate::code::{Code, INVALID_ARGUMENT, Result, guard, require};
use crate::comparator::{Argument, Given};
use crate::cursor::Cursor;
use crate::cursor_handle::WriteCursor;
use crate::lmdb_cursor::Reply;
use crate::txn::Txn;

/// Makes an unplaced cursor.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_cursor_open(txn: *mut Txn, dbi: MDB_dbi, cursor: *mut *mut Cursor) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        require(!txn.is_null(), INVALID_ARGUMENT)?;
        give(cursor, || Cursor::open(txn, dbi))
    })
}

/// Frees a cursor. One that has ended with its write transaction is left alone.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_cursor_close(cursor: *mut Cursor) {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { Cursor::close(cursor) });
}

/// Hands a read cursor to another read transaction, unplaced.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_cursor_renew(txn: *mut Txn, cursor: *mut Cursor) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        require(!txn.is_null(), INVALID_ARGUMENT)?;
        Cursor::renew(cursor, txn)
    })
}

/// The cursor's transaction.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_cursor_txn(cursor: *mut Cursor) -> *mut Txn {
    // SAFETY: the caller keeps the crate's contract.
    unsafe { Cursor::describe(cursor).map_or(ptr::null_mut(), |(txn, _)| txn) }
}

/// The cursor's table.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_cursor_dbi(cursor: *mut Cursor) -> MDB_dbi {
    // SAFETY: the caller keeps the crate's contract.
    unsafe { Cursor::describe(cursor).map_or(0, |(_, dbi)| dbi) }
}

/// Moves a cursor, and gives the key and the data that are not null.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_cursor_get(
    cursor: *mut Cursor,
    key: *mut MDB_val,
    data: *mut MDB_val,
    op: c_uint,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    unsafe {
        match op {
            MDB_NEXT | MDB_NEXT_DUP => step::<true>(cursor, key, data, op),
            MDB_PREV | MDB_PREV_DUP => step::<false>(cursor, key, data, op),
            MDB_GET_CURRENT => step_slowly(cursor, key, data, op),
            _ => get_any(cursor, key, data, op),
        }
    }
}

/// A scan's step is so short that choosing among the operations would be much of it, so it has code of its own.
#[inline(never)]
unsafe extern "C" fn step<const FORWARDS: bool>(
    cursor: *mut Cursor,
    key: *mut MDB_val,
    data: *mut MDB_val,
    op: c_uint,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    unsafe {
        let step = || Cursor::ready_lmdb_cursor(cursor)?.step_nearby(FORWARDS);
        match catch_unwind(AssertUnwindSafe(step)) {
            Ok(Some(entry)) => give_entry(key, data, entry.into()),
            Ok(None) => return step_slowly(cursor, key, data, op),
            Err(_) => return MDB_PANIC,
        }
    }
    0
}

#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn give_entry(key: *mut MDB_val, data: *mut MDB_val, [own_key, value]: [&[u8]; 2]) {
    // SAFETY: the caller keeps the crate's contract.
    let _ = unsafe { [give(data, || Ok(MDB_val::of(value))), give(key, || Ok(MDB_val::of(own_key)))] };
}

/// Tries the short ways of a write cursor.
#[inline(never)]
unsafe extern "C" fn step_slowly(
    cursor: *mut Cursor,
    key: *mut MDB_val,
    data: *mut MDB_val,
    op: c_uint,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        if let Ok((writing, WriteCursor { id, .. })) = Cursor::writing(cursor) {
            let entry = match writing.get_in_range_delete(id, op, !data.is_null())? {
                None if matches!(op, MDB_NEXT | MDB_NEXT_DUP) => {
                    writing.lend_cursor(id)?.step_nearby(true).map(Into::into)
                }
                entry => entry,
            };
            if let Some(entry) = entry {
                give_entry(key, data, entry);
                return Ok(());
            }
        }
        let code = get_any(cursor, key, data, op);
        require(code == 0, Code(code))
    })
}

#[inline(never)]
unsafe extern "C" fn get_any(
    cursor: *mut Cursor,
    key: *mut MDB_val,
    data: *mut MDB_val,
    op: c_uint,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { get(cursor, key, data, op) })
}

#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn get(cursor: *mut Cursor, key: *mut MDB_val, data: *mut MDB_val, op: c_uint) -> Result {
    let needs_data =
        matches!(op, MDB_FIRST_DUP | MDB_LAST_DUP | MDB_GET_MULTIPLE | MDB_NEXT_MULTIPLE | MDB_PREV_MULTIPLE);
    require(!data.is_null() || !needs_data, INVALID_ARGUMENT)?;
    // SAFETY: the caller keeps the crate's contract.
    unsafe {
        let is_search =
            matches!(op, MDB_SET | MDB_SET_KEY | MDB_SET_RANGE | MDB_GET_BOTH | MDB_GET_BOTH_RANGE);
        let lmdb_cursor = Cursor::lmdb_cursor(cursor, !is_search && !matches!(op, MDB_FIRST | MDB_LAST))?;
        let reply = match is_search {
            true => {
                let argument = |val| bytes(val).map_or(Argument::NONE, |bytes| Argument::new(val, bytes));
                // The other searches may be given data that is not initialised.
                let data =
                    if matches!(op, MDB_GET_BOTH | MDB_GET_BOTH_RANGE) { data } else { ptr::null_mut() };
                let _given = Given::note(|| [argument(key), argument(data)]);
                lmdb_cursor.search(op, || bytes(key), || bytes(data))
            }
            false => lmdb_cursor.apply(op),
        }?;
        let has_key = match reply {
            Reply::Nothing => return Ok(()),
            Reply::Current => {
                let _ = give(key, || Ok(MDB_val::of(lmdb_cursor.at.key().unwrap_or_default())));
                return if data.is_null() {
                    Ok(())
                } else {
                    give(data, || lmdb_cursor.current_value().map(MDB_val::of))
                };
            }
            Reply::Entry => true,
            Reply::Value => false,
            Reply::Block { has_key, .. } => has_key,
        };
        if !data.is_null() {
            data.write(MDB_val::of(if let Reply::Block { values, .. } = reply {
                values
            } else {
                lmdb_cursor.at.value()?
            }));
        }
        if has_key && !key.is_null() {
            key.write(MDB_val::of(lmdb_cursor.at.key().unwrap_or_default()));
        }
    }
    Ok(())
}

/// Returns the number of duplicates of the cursor's key.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_cursor_count(cursor: *mut Cursor, count: *mut usize) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { give(count, || Ok(Cursor::lmdb_cursor(cursor, true)?.count()? as usize)) })
}
