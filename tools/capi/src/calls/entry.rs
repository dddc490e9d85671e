//! Getting, putting and deleting entries.

use std::ffi::{c_int, c_uint};

use super::arguments::{bytes, change_with, exclusive, give, shared};
use crate::abi::*;
use crate::code::{BAD_SIZE, INCOMPATIBLE, INVALID_ARGUMENT, KEY_EXISTS, Result, guard, require};
use crate::cursor::Cursor;
use crate::txn::Txn;
use crate::write::{CursorId, Data, Stored, Writing};

const PUT_FLAGS: c_uint = MDB_NOOVERWRITE | MDB_NODUPDATA | MDB_RESERVE | MDB_APPEND | MDB_APPENDDUP;

/// Gives the value of a key, or its first duplicate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mdb_get(
    txn: *mut Txn,
    dbi: MDB_dbi,
    key: *mut MDB_val,
    data: *mut MDB_val,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { give(data, || exclusive(txn)?.get(dbi, bytes(key)?)) })
}

/// Stores an entry.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mdb_put(
    txn: *mut Txn,
    dbi: MDB_dbi,
    key: *mut MDB_val,
    data: *mut MDB_val,
    flags: c_uint,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        require(flags & !PUT_FLAGS == 0, INVALID_ARGUMENT)?;
        let key = *shared(key)?;
        put(exclusive(txn)?.writing()?, key, data, flags, |writing, key, data| {
            writing.put(dbi, key, data, flags)
        })
    })
}

/// Stores an entry, and moves the cursor to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mdb_cursor_put(
    cursor: *mut Cursor,
    key: *mut MDB_val,
    data: *mut MDB_val,
    flags: c_uint,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        let (cursor, key) = (exclusive(cursor)?, *shared(key)?);
        if flags & MDB_MULTIPLE != 0 {
            return put_multiple(cursor, key, data, flags & !MDB_MULTIPLE);
        }
        let (writing, id) = cursor.writing()?;
        put(writing, key, data, flags, |writing, key, data| writing.put_at(id, key, data, flags))
    })
}

/// Deletes a key, or one duplicate if `data` is not null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mdb_del(
    txn: *mut Txn,
    dbi: MDB_dbi,
    key: *mut MDB_val,
    data: *mut MDB_val,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        let (key, writing) = (*shared(key)?, exclusive(txn)?.writing()?);
        // Without duplicates it is ignored, and may be uninitialised.
        let has_value = !data.is_null() && writing.traits(dbi)?.has_duplicates;
        let value = if has_value { *data } else { MDB_val::of(&[]) };
        change_with(writing, (key, value), |writing, key, value| {
            writing.delete(dbi, key, has_value.then_some(value))
        })
    })
}

/// Deletes the entry at a cursor, or with `MDB_NODUPDATA` its key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mdb_cursor_del(cursor: *mut Cursor, flags: c_uint) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        let (writing, id) = exclusive(cursor)?.writing()?;
        writing.change(|writing| writing.delete_at(id, flags & MDB_NODUPDATA != 0))
    })
}

#[inline(always)]
unsafe fn put(
    writing: &mut Writing<'static>,
    key: MDB_val,
    data: *mut MDB_val,
    flags: c_uint,
    store: impl FnOnce(&mut Writing<'static>, &[u8], Data<'_>) -> Result<Stored>,
) -> Result {
    require(!data.is_null(), INVALID_ARGUMENT)?;
    // SAFETY: the caller keeps the crate's contract. The pointer of a reservation is not read.
    unsafe {
        let reserved = (flags & MDB_RESERVE != 0).then(|| Data::Reserve((*data).mv_size));
        let value = if reserved.is_some() { MDB_val::of(&[]) } else { *data };
        let stored = change_with(writing, (key, value), |writing, key, value| {
            store(writing, key, reserved.unwrap_or(Data::Bytes(value)))
        })?;
        if let Stored::Reserved(value) | Stored::Kept(value) = stored {
            writing.has_lent = true;
            data.write(value);
        }
        require(!matches!(stored, Stored::Kept(_)), KEY_EXISTS)
    }
}

/// `data` is two values: the width and the start of an array, then its count, which becomes the number stored.
unsafe fn put_multiple(cursor: &mut Cursor, key: MDB_val, data: *mut MDB_val, flags: c_uint) -> Result {
    require(!data.is_null(), INVALID_ARGUMENT)?;
    // SAFETY: the caller keeps the crate's contract.
    let (MDB_val { mv_size: width, mv_data }, stored) = unsafe { (*data, &mut (*data.add(1)).mv_size) };
    let (count, dbi) = (std::mem::take(stored), cursor.dbi);
    let (writing, id) = cursor.writing()?;
    require(writing.traits(dbi)?.is_fixed_width, INCOMPATIBLE)?;
    require(count > 0 && flags & MDB_RESERVE == 0, INVALID_ARGUMENT)?;
    let array =
        MDB_val { mv_size: width.checked_mul(count).filter(|&len| len > 0).ok_or(BAD_SIZE)?, mv_data };
    // SAFETY: the caller keeps the crate's contract.
    unsafe {
        change_with(writing, (key, array), |writing, key, array| {
            put_each(writing, id, key, array.chunks(width), flags, stored)
        })
    }
}

fn put_each<'v>(
    writing: &mut Writing<'_>,
    id: CursorId,
    key: &[u8],
    values: impl Iterator<Item = &'v [u8]>,
    mut flags: c_uint,
    stored: &mut usize,
) -> Result {
    for value in values {
        require(matches!(writing.put_at(id, key, Data::Bytes(value), flags)?, Stored::Done), KEY_EXISTS)?;
        // The other flags are about the key, which is there now.
        flags &= MDB_NODUPDATA | MDB_APPENDDUP;
        *stored += 1;
    }
    Ok(())
}
