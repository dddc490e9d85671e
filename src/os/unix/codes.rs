//! The system's error codes that the engine makes or looks for.

use std::io;

/// The system's error for a name that is taken.
pub fn already_exists() -> io::Error {
    io::Error::from_raw_os_error(libc::EEXIST)
}

/// The system's error for a name that leads nowhere.
pub fn not_found() -> io::Error {
    io::Error::from_raw_os_error(libc::ENOENT)
}

pub fn out_of_memory() -> io::Error {
    io::Error::from_raw_os_error(libc::ENOMEM)
}

/// Whether an error's code says that a file cannot take more bytes.
pub fn is_out_of_room(code: i32) -> bool {
    matches!(code, libc::ENOSPC | libc::EDQUOT | libc::EFBIG)
}

/// A map never keeps a file from being cut.
pub fn is_still_mapped(_: &io::Error) -> bool {
    false
}
