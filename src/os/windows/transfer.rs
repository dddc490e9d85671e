//! Reading, writing and syncing. Each call names its offset, so it does not matter that it moves the file's position.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_INVALID_FUNCTION, ERROR_INVALID_PARAMETER, ERROR_LOCK_VIOLATION,
    ERROR_NOT_SUPPORTED, ERROR_SHARING_VIOLATION,
};
use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_BACKUP_SEMANTICS;
use windows_sys::Win32::System::Memory::FlushViewOfFile;

use super::handle::{check, is_among};

pub fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

pub fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
    file.seek_write(bytes, offset)
}

/// The system gathers only writes that bypass its cache. A copy is cheaper than a call for each part.
pub fn write_gathered(file: &File, offset: u64, parts: &[IoSlice<'_>]) -> io::Result<usize> {
    write_at(file, offset, &parts.iter().map(|part| &**part).collect::<Vec<_>>().concat())
}

pub fn start_writeback(_: &File, _offset: u64, _len: u64) {}

/// `FlushFileBuffers`, for which the file must be open for writing.
pub fn sync_data(file: &File) -> io::Result<()> {
    file.sync_all()
}

pub fn sync_all(file: &File) -> io::Result<()> {
    file.sync_all()
}

/// Syncs a file that was changed through `map`. A sync alone need not find such changes.
pub fn sync_mapped(file: &File, map: &[AtomicU64]) -> io::Result<()> {
    // SAFETY: the call changes no byte.
    let flush = || check(unsafe { FlushViewOfFile(map.as_ptr().cast(), size_of_val(map)) });
    // NTFS refuses it now and then for a moment, whatever is locked.
    let mut pauses = (0..12).map(|doublings| Duration::from_millis(1 << doublings));
    while let Err(error) = flush() {
        match pauses.next() {
            Some(pause) if is_among(&error, &[ERROR_LOCK_VIOLATION]) => std::thread::sleep(pause),
            _ => return Err(error),
        }
    }
    sync_data(file)
}

/// A directory that may not be written, or whose filesystem has no such call, is passed over.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    const REFUSALS: &[u32] = &[
        ERROR_ACCESS_DENIED,
        ERROR_SHARING_VIOLATION,
        ERROR_INVALID_FUNCTION,
        ERROR_INVALID_PARAMETER,
        ERROR_NOT_SUPPORTED,
    ];
    let dir = File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(dir);
    dir.and_then(|dir| dir.sync_all())
        .or_else(|error| if is_among(&error, REFUSALS) { Ok(()) } else { Err(error) })
}

/// There is no call that drops a file from the cache.
pub fn evict(_: &File) {}

/// A view of a file cannot have huge pages.
pub fn cache_in_huge_pages(_: &File, _: std::ops::Range<u64>) {}
