//! The functions. All but a few only hand their arguments to the C layer.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;

use lmdb::LmdbVariant;

use crate::types::*;

const VARIANT: LmdbVariant =
    if cfg!(feature = "longer-keys") { LmdbVariant::MasterWithLongerKeys } else { LmdbVariant::Master };

/// The release of LMDB whose interface this is. The text ends in `(mdbx-store)`.
pub unsafe extern "C" fn mdb_version(major: *mut c_int, minor: *mut c_int, patch: *mut c_int) -> *mut c_char {
    for (place, number) in
        [(major, MDB_VERSION_MAJOR), (minor, MDB_VERSION_MINOR), (patch, MDB_VERSION_PATCH)]
    {
        if !place.is_null() {
            // SAFETY: the caller keeps the crate's contract.
            unsafe { place.write(number as c_int) };
        }
    }
    c"LMDB 0.9.70: (mdbx-store)".as_ptr().cast_mut()
}

/// The text of a return code.
pub unsafe extern "C" fn mdb_strerror(err: c_int) -> *mut c_char {
    match err {
        MDB_PROBLEM => c"MDB_PROBLEM: Unexpected problem - txn should abort".as_ptr(),
        // SAFETY: it takes any number.
        _ => unsafe { lmdb::mdb_strerror(err) },
    }
    .cast_mut()
}

/// Makes an environment that is not open yet.
pub unsafe extern "C" fn mdb_env_create(env: *mut *mut MDB_env) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    unsafe { lmdb::create_environment(env.cast(), VARIANT) }
}

/// The function is never called, since no failure here aborts the process.
pub unsafe extern "C" fn mdb_env_set_assert(env: *mut MDB_env, _func: MDB_assert_func) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    unsafe { lmdb::mdb_env_set_assert(env.cast(), ptr::null()) }
}

/// The function is never called, as in LMDB.
pub unsafe extern "C" fn mdb_set_relfunc(txn: *mut MDB_txn, dbi: MDB_dbi, _rel: MDB_rel_func) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    unsafe { lmdb::mdb_set_relfunc(txn.cast(), dbi, ptr::null()) }
}

/// Defines functions whose types differ from the C layer's only in what the handles point at.
macro_rules! hand_on {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[doc = concat!("See [`lmdb::", stringify!($name), "`].")]
        #[inline]
        pub unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: the caller keeps the crate's contract, which is the C layer's.
            unsafe { lmdb::$name($($argument as _),*) $(as $result)? }
        }
    )*};
}

hand_on! {
    mdb_env_open(env: *mut MDB_env, path: *const c_char, flags: c_uint, mode: mdb_mode_t) -> c_int;
    mdb_env_close(env: *mut MDB_env);
    mdb_env_sync(env: *mut MDB_env, force: c_int) -> c_int;
    mdb_env_copy(env: *mut MDB_env, path: *const c_char) -> c_int;
    mdb_env_copy2(env: *mut MDB_env, path: *const c_char, flags: c_uint) -> c_int;
    mdb_env_copyfd(env: *mut MDB_env, fd: mdb_filehandle_t) -> c_int;
    mdb_env_copyfd2(env: *mut MDB_env, fd: mdb_filehandle_t, flags: c_uint) -> c_int;
    mdb_env_stat(env: *mut MDB_env, stat: *mut MDB_stat) -> c_int;
    mdb_env_info(env: *mut MDB_env, info: *mut MDB_envinfo) -> c_int;
    mdb_env_set_flags(env: *mut MDB_env, flags: c_uint, onoff: c_int) -> c_int;
    mdb_env_get_flags(env: *mut MDB_env, flags: *mut c_uint) -> c_int;
    mdb_env_get_path(env: *mut MDB_env, path: *mut *const c_char) -> c_int;
    mdb_env_get_fd(env: *mut MDB_env, fd: *mut mdb_filehandle_t) -> c_int;
    mdb_env_set_mapsize(env: *mut MDB_env, size: mdb_size_t) -> c_int;
    mdb_env_set_maxreaders(env: *mut MDB_env, readers: c_uint) -> c_int;
    mdb_env_get_maxreaders(env: *mut MDB_env, readers: *mut c_uint) -> c_int;
    mdb_env_set_maxdbs(env: *mut MDB_env, dbs: MDB_dbi) -> c_int;
    mdb_env_get_maxkeysize(env: *mut MDB_env) -> c_int;
    mdb_env_set_userctx(env: *mut MDB_env, ctx: *mut c_void) -> c_int;
    mdb_env_get_userctx(env: *mut MDB_env) -> *mut c_void;
    mdb_reader_list(env: *mut MDB_env, func: MDB_msg_func, ctx: *mut c_void) -> c_int;
    mdb_reader_check(env: *mut MDB_env, dead: *mut c_int) -> c_int;

    mdb_txn_begin(env: *mut MDB_env, parent: *mut MDB_txn, flags: c_uint, txn: *mut *mut MDB_txn) -> c_int;
    mdb_txn_commit(txn: *mut MDB_txn) -> c_int;
    mdb_txn_abort(txn: *mut MDB_txn);
    mdb_txn_reset(txn: *mut MDB_txn);
    mdb_txn_renew(txn: *mut MDB_txn) -> c_int;
    mdb_txn_env(txn: *mut MDB_txn) -> *mut MDB_env;
    mdb_txn_id(txn: *mut MDB_txn) -> mdb_size_t;

    mdb_dbi_open(txn: *mut MDB_txn, name: *const c_char, flags: c_uint, dbi: *mut MDB_dbi) -> c_int;
    mdb_dbi_close(env: *mut MDB_env, dbi: MDB_dbi);
    mdb_dbi_flags(txn: *mut MDB_txn, dbi: MDB_dbi, flags: *mut c_uint) -> c_int;
    mdb_stat(txn: *mut MDB_txn, dbi: MDB_dbi, stat: *mut MDB_stat) -> c_int;
    mdb_drop(txn: *mut MDB_txn, dbi: MDB_dbi, del: c_int) -> c_int;
    mdb_set_compare(txn: *mut MDB_txn, dbi: MDB_dbi, cmp: MDB_cmp_func) -> c_int;
    mdb_set_dupsort(txn: *mut MDB_txn, dbi: MDB_dbi, cmp: MDB_cmp_func) -> c_int;
    mdb_set_relctx(txn: *mut MDB_txn, dbi: MDB_dbi, ctx: *mut c_void) -> c_int;
    mdb_cmp(txn: *mut MDB_txn, dbi: MDB_dbi, a: *const MDB_val, b: *const MDB_val) -> c_int;
    mdb_dcmp(txn: *mut MDB_txn, dbi: MDB_dbi, a: *const MDB_val, b: *const MDB_val) -> c_int;

    mdb_get(txn: *mut MDB_txn, dbi: MDB_dbi, key: *mut MDB_val, data: *mut MDB_val) -> c_int;
    mdb_put(txn: *mut MDB_txn, dbi: MDB_dbi, key: *mut MDB_val, data: *mut MDB_val, flags: c_uint) -> c_int;
    mdb_del(txn: *mut MDB_txn, dbi: MDB_dbi, key: *mut MDB_val, data: *mut MDB_val) -> c_int;

    mdb_cursor_open(txn: *mut MDB_txn, dbi: MDB_dbi, cursor: *mut *mut MDB_cursor) -> c_int;
    mdb_cursor_close(cursor: *mut MDB_cursor);
    mdb_cursor_renew(txn: *mut MDB_txn, cursor: *mut MDB_cursor) -> c_int;
    mdb_cursor_txn(cursor: *mut MDB_cursor) -> *mut MDB_txn;
    mdb_cursor_dbi(cursor: *mut MDB_cursor) -> MDB_dbi;
    mdb_cursor_get(cursor: *mut MDB_cursor, key: *mut MDB_val, data: *mut MDB_val, op: MDB_cursor_op) -> c_int;
    mdb_cursor_put(cursor: *mut MDB_cursor, key: *mut MDB_val, data: *mut MDB_val, flags: c_uint) -> c_int;
    mdb_cursor_del(cursor: *mut MDB_cursor, flags: c_uint) -> c_int;
    mdb_cursor_count(cursor: *mut MDB_cursor, count: *mut mdb_size_t) -> c_int;
}
