//! Handles, and calls on whole tables.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use super::arguments::{bytes, exclusive, give, shared, text};
use crate::abi::*;
use crate::code::{INVALID_ARGUMENT, guard, require};
use crate::comparator::{Argument, Given, intern};
use crate::handles::Side;
use crate::table;
use crate::txn::{Environment, Txn};

/// Returns the handle of a table, or with a null name of the main one.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_dbi_open(
    txn: *mut Txn,
    name: *const c_char,
    flags: c_uint,
    dbi: *mut MDB_dbi,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { give(dbi, || exclusive(txn)?.open_table(text(name).map(CStr::to_bytes), flags)) })
}

/// Frees a handle's number.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_dbi_close(env: *mut Environment, dbi: MDB_dbi) {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { shared(env)?.database().map(|database| database.handles.close(dbi)) });
}

/// Returns the flags that a table stores.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_dbi_flags(txn: *mut Txn, dbi: MDB_dbi, flags: *mut c_uint) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { give(flags, || Ok(table::flags_of(exclusive(txn)?.binding(dbi)?.layout()))) })
}

/// Returns the size of a table.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_stat(txn: *mut Txn, dbi: MDB_dbi, stat: *mut MDB_stat) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { give(stat, || exclusive(txn)?.stat(dbi)) })
}

/// Empties a table, or deletes it and closes its handle.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_drop(txn: *mut Txn, dbi: MDB_dbi, delete: c_int) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        require(matches!(delete, 0 | 1), INVALID_ARGUMENT)?;
        exclusive(txn)?.drop_table(dbi, delete == 1)
    })
}

/// Sets the order of a handle's keys.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_set_compare(
    txn: *mut Txn,
    dbi: MDB_dbi,
    compare: Option<MDB_cmp_func>,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        exclusive(txn)?.set_comparator(dbi, Side::Keys, compare.map(|compare| intern(compare, Side::Keys)))
    })
}

/// Sets the order of a handle's duplicates.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_set_dupsort(
    txn: *mut Txn,
    dbi: MDB_dbi,
    compare: Option<MDB_cmp_func>,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        exclusive(txn)?.set_comparator(
            dbi,
            Side::Values,
            compare.map(|compare| intern(compare, Side::Values)),
        )
    })
}

/// The function is never called, as in LMDB.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_set_relfunc(txn: *mut Txn, dbi: MDB_dbi, _function: *const c_void) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { shared(txn)?.handle(dbi).map(drop) })
}

/// The pointer is never used, as in LMDB.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_set_relctx(txn: *mut Txn, dbi: MDB_dbi, _context: *mut c_void) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { shared(txn)?.handle(dbi).map(drop) })
}

/// Compares two keys as a table does. It has no way to fail, so bad arguments give 0.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_cmp(txn: *mut Txn, dbi: MDB_dbi, a: *const MDB_val, b: *const MDB_val) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    unsafe { compare(txn, dbi, Side::Keys, a, b) }
}

/// The same for two duplicates.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_dcmp(
    txn: *mut Txn,
    dbi: MDB_dbi,
    a: *const MDB_val,
    b: *const MDB_val,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    unsafe { compare(txn, dbi, Side::Values, a, b) }
}

unsafe fn compare(txn: *mut Txn, dbi: MDB_dbi, side: Side, a: *const MDB_val, b: *const MDB_val) -> c_int {
    let mut ordering = 0;
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        let binding = exclusive(txn)?.binding(dbi)?;
        let (first, second) = (Argument::new(a, bytes(a)?), Argument::new(b, bytes(b)?));
        let _given = Given::note(|| if side == Side::Keys { [first, second] } else { [second, first] });
        let (a, b) = (bytes(a)?, bytes(b)?);
        ordering = if side == Side::Keys { binding.compare_keys(a, b) } else { binding.compare_values(a, b) }
            as c_int;
        Ok(())
    });
    ordering
}
