//! The system's error codes that the engine makes or looks for.

use std::io;

use windows_sys::Win32::Foundation::{
    ERROR_ALREADY_EXISTS, ERROR_DISK_FULL, ERROR_DISK_QUOTA_EXCEEDED, ERROR_FILE_NOT_FOUND,
    ERROR_FILE_TOO_LARGE, ERROR_HANDLE_DISK_FULL, ERROR_NOT_ENOUGH_MEMORY, ERROR_USER_MAPPED_FILE,
};

use super::handle::{error, is_among};

pub fn already_exists() -> io::Error {
    error(ERROR_ALREADY_EXISTS)
}

pub fn not_found() -> io::Error {
    error(ERROR_FILE_NOT_FOUND)
}

pub fn out_of_memory() -> io::Error {
    error(ERROR_NOT_ENOUGH_MEMORY)
}

/// Whether an error's code says that a file cannot take more bytes.
pub fn is_out_of_room(code: i32) -> bool {
    [ERROR_DISK_FULL, ERROR_HANDLE_DISK_FULL, ERROR_DISK_QUOTA_EXCEEDED, ERROR_FILE_TOO_LARGE]
        .contains(&(code as u32))
}

/// Whether a file could not be cut because someone has it mapped.
pub fn is_still_mapped(error: &io::Error) -> bool {
    is_among(error, &[ERROR_USER_MAPPED_FILE])
}
