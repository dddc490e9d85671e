//! Giving a finished file its name atomically, by a link or a rename.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_FILE_EXISTS, ERROR_SHARING_VIOLATION};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_TEMPORARY, FILE_FLAG_DELETE_ON_CLOSE, MOVEFILE_WRITE_THROUGH, MoveFileExW,
};

use super::handle::{check, is_among, wide};
use super::{already_exists, resolve};

/// Every file has a name.
pub fn open_nameless(_dir: &Path, _: OpenOptions) -> Option<File> {
    None
}

/// Has the file lose its name when this handle is closed, even by a kill, and be written to the disk only if memory is short.
pub fn delete_on_close(options: &mut OpenOptions) -> bool {
    options.custom_flags(FILE_FLAG_DELETE_ON_CLOSE).attributes(FILE_ATTRIBUTE_TEMPORARY);
    true
}

pub fn name_nameless(_: &File, _: &Path) -> io::Result<()> {
    unreachable!("no file is nameless")
}

/// Renames within a directory, unless the name is taken. The file may be open.
pub fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    // Such a path may be of any length, and is taken literally. So the new name is first read as other calls would.
    let long = resolve(from)?;
    let new =
        long.with_file_name(std::path::absolute(to)?.file_name().ok_or(io::ErrorKind::InvalidFilename)?);
    let (from, new) = (wide(long)?, wide(new)?);
    // SAFETY: both paths are NUL-terminated and outlive the call.
    check(unsafe { MoveFileExW(from.as_ptr(), new.as_ptr(), MOVEFILE_WRITE_THROUGH) })
        .map_err(|error| if is_among(&error, &[ERROR_FILE_EXISTS]) { already_exists() } else { error })
}

/// Renames over a file. Returns `false` if that is refused, as it is while the file is mapped, and may be while it is open.
pub fn rename_over(from: &Path, to: &Path) -> io::Result<bool> {
    match fs::rename(from, to) {
        Err(error) if is_among(&error, &[ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION]) => Ok(false),
        result => result.map(|()| true),
    }
}

/// No file is nameless here, so no link is ever needed.
pub fn is_call_denied(_: &io::Error) -> bool {
    false
}
