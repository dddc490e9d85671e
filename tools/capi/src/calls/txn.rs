//! Beginning and ending transactions.

use std::ffi::{c_int, c_uint};
use std::ptr;

use super::arguments::{exclusive, give, shared};
use crate::abi::MDB_RDONLY;
use crate::code::{INVALID_ARGUMENT, READ_ONLY, guard, require};
use crate::txn::{Environment, Txn};

/// Begins a transaction, inside `parent` if that is not null.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_txn_begin(
    env: *mut Environment,
    parent: *mut Txn,
    flags: c_uint,
    txn: *mut *mut Txn,
) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe {
        give(txn, || {
            let (env, is_read_only) = (shared(env)?, flags & MDB_RDONLY != 0);
            require(is_read_only || env.flags() & MDB_RDONLY == 0, READ_ONLY)?;
            match (parent.is_null(), is_read_only) {
                (true, true) => Txn::begin_read(env).map(Box::into_raw),
                (true, false) => Txn::begin_write(env, flags).map(Box::into_raw),
                (false, true) => Txn::begin_nested_read(parent),
                (false, false) => Txn::begin_nested_write(parent),
            }
        })
    })
}

/// Commits a transaction, and frees it whatever the result.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_txn_commit(txn: *mut Txn) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { require(!txn.is_null(), INVALID_ARGUMENT).and_then(|()| Txn::end(txn, true)) })
}

/// Aborts and frees a transaction.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_txn_abort(txn: *mut Txn) {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { require(!txn.is_null(), INVALID_ARGUMENT).and_then(|()| Txn::end(txn, false)) });
}

/// Lets go of a read transaction's snapshot.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_txn_reset(txn: *mut Txn) {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { exclusive(txn).map(Txn::reset) });
}

/// Returns a reset transaction the last commit.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_txn_renew(txn: *mut Txn) -> c_int {
    // SAFETY: the caller keeps the crate's contract.
    guard(|| unsafe { exclusive(txn)?.renew() })
}

/// The transaction's environment.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_txn_env(txn: *mut Txn) -> *mut Environment {
    // SAFETY: the caller keeps the crate's contract.
    unsafe { shared(txn).map_or(ptr::null_mut(), |txn| ptr::from_ref(txn.env).cast_mut()) }
}

/// The commit that a reader sees, or that a writer will make.
#[cfg_attr(feature = "symbols", unsafe(no_mangle))]
pub unsafe extern "C" fn mdb_txn_id(txn: *mut Txn) -> usize {
    // SAFETY: the caller keeps the crate's contract.
    unsafe { exclusive(txn).map_or(0, |txn| txn.id() as usize) }
}
