//! Turning the system's ways to fail into errors, and its handles into owned ones.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, HandleOrInvalid, HandleOrNull, OwnedHandle};

use windows_sys::Win32::Foundation::{HANDLE, WIN32_ERROR};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, ReOpenFile,
};
use windows_sys::core::BOOL;

pub fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded != 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub fn error(code: WIN32_ERROR) -> io::Error {
    io::Error::from_raw_os_error(code as i32)
}

pub fn is_among(error: &io::Error, codes: &[WIN32_ERROR]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}

/// # Safety
///
/// The handle is new, or null after a failure.
pub unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: nothing else closes it.
    unsafe { HandleOrNull::from_raw_handle(handle) }.try_into().map_err(|_| io::Error::last_os_error())
}

/// Opens the same file again, with locks and a position of its own.
pub fn reopen(file: &File, access: u32, flags: u32) -> io::Result<File> {
    let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    // SAFETY: the call takes an open handle, and returns a new one or the invalid one.
    let new =
        unsafe { HandleOrInvalid::from_raw_handle(ReOpenFile(file.as_raw_handle(), access, sharing, flags)) };
    Ok(OwnedHandle::try_from(new).map_err(|_| io::Error::last_os_error())?.into())
}

/// Text as the system takes it, with a NUL at its end and nowhere else.
pub fn wide(text: impl AsRef<OsStr>) -> io::Result<Vec<u16>> {
    let units: Vec<_> = text.as_ref().encode_wide().chain([0]).collect();
    if units[..units.len() - 1].contains(&0) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "a name contains a NUL"));
    }
    Ok(units)
}
