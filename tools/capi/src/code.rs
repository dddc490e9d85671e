//! Return codes, and the engine's errors as such.

use std::ffi::{CStr, c_int};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use mdbx_store::{Error, ErrorKind};

use crate::abi::*;

/// A return code other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub c_int);

pub type Result<T = ()> = std::result::Result<T, Code>;

pub const INVALID_ARGUMENT: Code = Code(libc::EINVAL);
pub const READ_ONLY: Code = Code(libc::EACCES);
pub const KEY_EXISTS: Code = Code(MDB_KEYEXIST);
pub const NOT_FOUND: Code = Code(MDB_NOTFOUND);
pub const INCOMPATIBLE: Code = Code(MDB_INCOMPATIBLE);
pub const DAMAGED: Code = Code(MDB_CORRUPTED);
pub const BAD_TXN: Code = Code(MDB_BAD_TXN);
pub const BAD_SIZE: Code = Code(MDB_BAD_VALSIZE);

impl Code {
    /// The engine could go on after a full map, but programs count on the commit to fail then.
    #[inline]
    pub fn fails_transaction(self) -> bool {
        matches!(self.0, MDB_MAP_FULL | MDB_CORRUPTED)
    }
}

/// Fails with `code` unless `condition` holds.
#[inline]
pub fn require(condition: bool, code: Code) -> Result {
    if condition { Ok(()) } else { Err(code) }
}

/// Runs the body of an exported function. No panic gets past it.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn guard(body: impl FnOnce() -> Result) -> c_int {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => 0,
        Ok(Err(Code(code))) => code,
        Err(_) => MDB_PANIC,
    }
}

impl From<Error> for Code {
    #[cold]
    fn from(error: Error) -> Code {
        Code(match error.kind() {
            ErrorKind::Io(error) => system_code(error),
            ErrorKind::NotADatabase => MDB_INVALID,
            ErrorKind::LmdbDatabase | ErrorKind::Unsupported(_) => MDB_VERSION_MISMATCH,
            ErrorKind::Damaged { .. } => MDB_CORRUPTED,
            ErrorKind::Busy(_) => libc::EBUSY,
            ErrorKind::ReadOnly => libc::EACCES,
            ErrorKind::TableNotFound => MDB_BAD_DBI,
            ErrorKind::TableMismatch(_) | ErrorKind::OrderMissing { .. } => MDB_INCOMPATIBLE,
            ErrorKind::TooLarge { .. } | ErrorKind::WrongWidth { .. } => MDB_BAD_VALSIZE,
            ErrorKind::OutOfOrder => MDB_KEYEXIST,
            ErrorKind::QuotaExceeded { .. } => MDB_MAP_FULL,
            ErrorKind::ReadersFull { .. } => MDB_READERS_FULL,
            ErrorKind::TxnPoisoned | ErrorKind::Forked => MDB_BAD_TXN,
            ErrorKind::EnvPoisoned => MDB_PANIC,
            _ => libc::EINVAL,
        })
    }
}

impl From<io::Error> for Code {
    fn from(error: io::Error) -> Code {
        Code(system_code(&error))
    }
}

fn system_code(error: &io::Error) -> c_int {
    error.raw_os_error().unwrap_or(if error.kind() == io::ErrorKind::OutOfMemory {
        libc::ENOMEM
    } else {
        libc::EIO
    })
}

/// The text of a code that is not the system's. Programs match on these, so they are LMDB's to the letter.
pub fn text(code: c_int) -> Option<&'static CStr> {
    Some(match code {
        0 => c"Successful return: 0",
        MDB_KEYEXIST => c"MDB_KEYEXIST: Key/data pair already exists",
        MDB_NOTFOUND => c"MDB_NOTFOUND: No matching key/data pair found",
        MDB_PAGE_NOTFOUND => c"MDB_PAGE_NOTFOUND: Requested page not found",
        MDB_CORRUPTED => c"MDB_CORRUPTED: Located page was wrong type",
        MDB_PANIC => c"MDB_PANIC: Update of meta page failed or environment had fatal error",
        MDB_VERSION_MISMATCH => c"MDB_VERSION_MISMATCH: Database environment version mismatch",
        MDB_INVALID => c"MDB_INVALID: File is not an LMDB file",
        MDB_MAP_FULL => c"MDB_MAP_FULL: Environment mapsize limit reached",
        MDB_DBS_FULL => c"MDB_DBS_FULL: Environment maxdbs limit reached",
        MDB_READERS_FULL => c"MDB_READERS_FULL: Environment maxreaders limit reached",
        MDB_TLS_FULL => c"MDB_TLS_FULL: Thread-local storage keys full - too many environments open",
        MDB_TXN_FULL => c"MDB_TXN_FULL: Transaction has too many dirty pages - transaction too big",
        MDB_CURSOR_FULL => c"MDB_CURSOR_FULL: Internal error - cursor stack limit reached",
        MDB_PAGE_FULL => c"MDB_PAGE_FULL: Internal error - page has no more space",
        MDB_MAP_RESIZED => c"MDB_MAP_RESIZED: Database contents grew beyond environment mapsize",
        MDB_INCOMPATIBLE => c"MDB_INCOMPATIBLE: Operation and DB incompatible, or DB flags changed",
        MDB_BAD_RSLOT => c"MDB_BAD_RSLOT: Invalid reuse of reader locktable slot",
        MDB_BAD_TXN => c"MDB_BAD_TXN: Transaction must abort, has a child, or is invalid",
        MDB_BAD_VALSIZE => c"MDB_BAD_VALSIZE: Unsupported size of key/DB name/data, or wrong DUPFIXED size",
        MDB_BAD_DBI => c"MDB_BAD_DBI: The specified DBI handle was closed/changed unexpectedly",
        _ => return None,
    })
}
