//! Getting, putting and deleting entries.

use std::ffi::{c_int, c_uint};
use std::ptr;

use super::arguments::{bytes, change_with, copy_both, exclusive, give};
use crate::abi::*;
use crate::code::{BAD_SIZE, INCOMPATIBLE, INVALID_ARGUMENT, KEY_EXISTS, Result, guard, require};
use crate::comparator::{Argument, Given, Redirected};
use crate::cursor::Cursor;
use crate::txn::{Kind, Txn};
use crate::write::{CursorId, Data, Stored, WriteState};

const PUT_FLAGS: c_uint = MDB_NOOVERWRITE | MDB_NODUPDATA | MDB_RESERVE | MDB_APPEND | MDB_APPENDDUP;

/// Returns the value of a key, or its first duplicate.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_get(
    txn: *mut Txn,
    dbi: MDB_dbi,
    key: *mut MDB_val,
    data: *mut MDB_val,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        if let Ok(Txn { kind: Kind::Read(reading), database, .. }) = exclusive(txn)
            && let Some(table) = reading.plain_table(database, dbi)
            && let Ok(key @ [_, ..]) = bytes(key)
            && !data.is_null()
        {
            let value = table.get(key)?.map_or_else(|| reading.get_listed(database, dbi, key), Ok)?;
            return give(data, || Ok(MDB_val::of(value)));
        }
        get_any(txn, dbi, key, data)
    })
}

#[inline(never)]
unsafe fn get_any(txn: *mut Txn, dbi: MDB_dbi, key: *mut MDB_val, data: *mut MDB_val) -> Result {
    // SAFETY: the caller keeps the crate's contract.
    unsafe {
        give(data, || {
            let (txn, slice) = (exclusive(txn)?, bytes(key)?);
            let _given = Given::note(|| [Argument::new(key, slice), Argument::NONE]);
            txn.get(dbi, slice)
        })
    }
}

/// Stores an entry.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_put(
    txn: *mut Txn,
    dbi: MDB_dbi,
    key: *mut MDB_val,
    data: *mut MDB_val,
    flags: c_uint,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        require(flags & !PUT_FLAGS == 0 && !key.is_null(), INVALID_ARGUMENT)?;
        put(exclusive(txn)?.unchecked_writing()?, (dbi, None), key, data, flags)
    })
}

/// Stores an entry, and moves the cursor to it.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_cursor_put(
    cursor: *mut Cursor,
    key: *mut MDB_val,
    data: *mut MDB_val,
    flags: c_uint,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        require(!key.is_null(), INVALID_ARGUMENT)?;
        if flags & MDB_MULTIPLE != 0 {
            return put_multiple(cursor, key, data, flags & !MDB_MULTIPLE);
        }
        let (writing, cursor) = Cursor::writing(cursor)?;
        put(writing, (cursor.dbi, Some(cursor.id)), key, data, flags)
    })
}

/// Deletes a key, or one duplicate if `data` is not null.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_del(
    txn: *mut Txn,
    dbi: MDB_dbi,
    key: *mut MDB_val,
    data: *mut MDB_val,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        require(!key.is_null(), INVALID_ARGUMENT)?;
        let writing = exclusive(txn)?.writing()?;
        // Without duplicates it is ignored, and may be uninitialised.
        let has_value = !data.is_null() && writing.properties(dbi)?.has_duplicates;
        let value = if has_value { data } else { ptr::null_mut() };
        change_with(writing, (key, value), |writing, key, value| {
            writing.delete(dbi, key, has_value.then_some(value))
        })
    })
}

/// Deletes the entry at a cursor, or with `MDB_NODUPDATA` its key.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_cursor_del(cursor: *mut Cursor, flags: c_uint) -> c_int {
    guard(|| {
        let (writing, cursor) = Cursor::writing(cursor)?;
        writing.delete_current(cursor.id, flags & MDB_NODUPDATA != 0)
    })
}

#[cfg_attr(not(debug_assertions), inline(always))]
unsafe fn put(
    writing: &mut WriteState<'static>,
    through: (MDB_dbi, Option<CursorId>),
    key: *mut MDB_val,
    data: *mut MDB_val,
    flags: c_uint,
) -> Result {
    // SAFETY: the caller keeps the crate's contract. The pointer of a reservation is not read.
    unsafe {
        if flags & MDB_RESERVE == 0
            && let (Ok(key), Ok(value)) = (bytes(key), bytes(data))
            && let Some(result) = writing.try_fast_put(through, key, value, flags)
        {
            return result;
        }
        put_any(writing, through, key, data, flags)
    }
}

#[inline(never)]
unsafe fn put_any(
    writing: &mut WriteState<'static>,
    through: (MDB_dbi, Option<CursorId>),
    key: *mut MDB_val,
    data: *mut MDB_val,
    flags: c_uint,
) -> Result {
    writing.check()?;
    require(!data.is_null(), INVALID_ARGUMENT)?;
    // SAFETY: the caller keeps the crate's contract. The pointer of a reservation is not read.
    unsafe {
        let reserved = (flags & MDB_RESERVE != 0).then(|| Data::Reserve((*data).mv_size));
        let value = if reserved.is_some() { ptr::null_mut() } else { data };
        let stored = change_with(writing, (key, value), |writing, key, value| {
            writing.put(through, key, reserved.unwrap_or(Data::Bytes(value)), flags)
        })?;
        if let Stored::Reserved(value) | Stored::Kept(value) = stored {
            writing.has_lent = true;
            data.write(value);
        }
        require(!matches!(stored, Stored::Kept(_)), KEY_EXISTS)
    }
}

/// `data` is two values: the width and the start of an array, then its count, which becomes the number stored.
#[inline(never)]
unsafe fn put_multiple(
    cursor: *mut Cursor,
    key: *mut MDB_val,
    data: *mut MDB_val,
    mut flags: c_uint,
) -> Result {
    require(!data.is_null(), INVALID_ARGUMENT)?;
    // SAFETY: the caller keeps the crate's contract.
    let (MDB_val { mv_size: width, mv_data }, stored) = unsafe { (*data, &mut (*data.add(1)).mv_size) };
    let count = std::mem::take(stored);
    let (writing, cursor) = Cursor::writing(cursor)?;
    writing.check()?;
    require(writing.properties(cursor.dbi)?.is_fixed_width, INCOMPATIBLE)?;
    require(count > 0 && flags & MDB_RESERVE == 0, INVALID_ARGUMENT)?;
    let mv_size = width.checked_mul(count).filter(|&len| len > 0).ok_or(BAD_SIZE)?;
    // SAFETY: the caller keeps the crate's contract, and the copies outlive all that is pointed at them.
    unsafe {
        let (mut slices, mut copy) = ((bytes(key)?, bytes(&MDB_val { mv_size, mv_data })?), Vec::new());
        let mut _key = None;
        if writing.has_lent {
            slices = copy_both(&mut copy, slices)?;
            _key = Redirected::new(Argument::new(key, slices.0));
        }
        for value in slices.1.chunks(width) {
            let _value = Redirected::new(Argument::new(data, value));
            let _given = Given::note(|| [Argument::new(key, slices.0), Argument::new(data, value)]);
            let put = writing.change(|writing| {
                writing.put((cursor.dbi, Some(cursor.id)), slices.0, Data::Bytes(value), flags)
            })?;
            require(matches!(put, Stored::Done), KEY_EXISTS)?;
            // The other flags are about the key, which is there now.
            flags &= MDB_NODUPDATA | MDB_APPENDDUP;
            (*data.add(1)).mv_size += 1;
        }
    }
    Ok(())
}
