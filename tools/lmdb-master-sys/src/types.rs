//! The types and constants. Most are those of LMDB 0.9.

#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_uint, c_void};

pub use lmdb::abi::*;

/// The length modifier with which C's `printf` takes a [`mdb_size_t`].
pub const MDB_FMT_Z: &[u8; 2] = b"z\0";
/// The largest [`mdb_size_t`].
pub const MDB_SIZE_MAX: u64 = usize::MAX as u64;
/// The first part of the version of LMDB whose interface this is.
pub const MDB_VERSION_MAJOR: c_uint = 0;
/// Its second part.
pub const MDB_VERSION_MINOR: c_uint = 9;
/// Its third part, which stands for the `mdb.master` branch.
pub const MDB_VERSION_PATCH: c_uint = 70;
/// The date of that version.
pub const MDB_VERSION_DATE: &[u8; 18] = b"December 19, 2015\0";

/// No error.
pub const MDB_SUCCESS: c_int = 0;
/// Never returned.
pub const MDB_PROBLEM: c_int = -30779;
/// The highest of LMDB's own codes.
pub const MDB_LAST_ERRCODE: c_int = MDB_PROBLEM;

/// A size, a count or a commit id.
pub type mdb_size_t = usize;
/// The permissions of a file.
pub type mdb_mode_t = libc::mode_t;
/// A file descriptor.
pub type mdb_filehandle_t = c_int;
/// What a cursor is to do.
pub type MDB_cursor_op = c_uint;

/// Orders two keys or two duplicates.
pub type MDB_cmp_func = Option<lmdb::abi::MDB_cmp_func>;
/// Takes a line of text.
pub type MDB_msg_func = Option<lmdb::abi::MDB_msg_func>;
/// Never called.
pub type MDB_rel_func = Option<unsafe extern "C" fn(*mut MDB_val, *mut c_void, *mut c_void, *mut c_void)>;
/// Never called.
pub type MDB_assert_func = Option<unsafe extern "C" fn(*mut MDB_env, *const c_char)>;

// These have no size, since callers make exclusive references to one of them on several threads at once.

/// An environment.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct MDB_env([u8; 0]);

/// A transaction.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct MDB_txn([u8; 0]);

/// A cursor.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct MDB_cursor([u8; 0]);
