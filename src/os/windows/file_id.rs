//! A file's identity, whatever its path: telling it from other files, and finding or opening it again.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_FLAG_BACKUP_SEMANTICS, FILE_ID_INFO, FileIdInfo,
    GetFileInformationByHandle, GetFileInformationByHandleEx,
};

use super::handle::check;
use super::not_found;
use crate::os::Facts;

/// The same for all names of a file, and for no other file while it is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    pub device: u64,
    /// The two halves of the file's number, of which only ReFS uses the second.
    pub inode: u64,
    high: u64,
}

impl FileId {
    pub fn of_open(file: &File) -> io::Result<FileId> {
        let mut long = FILE_ID_INFO::default();
        let size = size_of_val(&long) as u32;
        // SAFETY: the call fills the structure that belongs to the class.
        if unsafe {
            GetFileInformationByHandleEx(file.as_raw_handle(), FileIdInfo, (&raw mut long).cast(), size)
        } != 0
        {
            let number = u128::from_le_bytes(long.FileId.Identifier);
            return Ok(FileId {
                device: long.VolumeSerialNumber,
                inode: number as u64,
                high: (number >> 64) as u64,
            });
        }
        // FAT has only the short form.
        let short = information(file)?;
        let inode = u64::from(short.nFileIndexHigh) << 32 | u64::from(short.nFileIndexLow);
        Ok(FileId { device: short.dwVolumeSerialNumber.into(), inode, high: 0 })
    }

    /// It needs no right to the file, which may be a directory.
    pub fn at(path: &Path) -> io::Result<FileId> {
        FileId::of_open(&File::options().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?)
    }

    pub fn is_at(self, path: &Path) -> bool {
        FileId::at(path).is_ok_and(|found| found == self)
    }

    /// `known`, if that is still a name of this file.
    pub fn find(self, _: &File, known: &Path) -> Option<PathBuf> {
        self.is_at(known).then(|| known.to_owned())
    }

    /// A new handle of this file, if it is still at `known`.
    pub fn reopen(self, _: &File, known: &Path, options: &OpenOptions) -> io::Result<File> {
        let file = options.open(known)?;
        if FileId::of_open(&file)? == self { Ok(file) } else { Err(not_found()) }
    }

    pub(super) fn digest(self) -> u128 {
        u128::from(self.device ^ self.high.rotate_left(32)) << 64 | u128::from(self.inode)
    }
}

fn information(file: &File) -> io::Result<BY_HANDLE_FILE_INFORMATION> {
    let mut information = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the call fills one such structure.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut information) }).map(|()| information)
}

/// Modes mean nothing here.
pub fn mode_of(_: &Metadata) -> u32 {
    0
}

impl Facts {
    pub fn of(file: &File) -> io::Result<Facts> {
        let (metadata, names) = (file.metadata()?, information(file)?.nNumberOfLinks.into());
        // All of a file's length has blocks, so they do not show that a user set them aside.
        Ok(Facts {
            id: FileId::of_open(file)?,
            len: metadata.len(),
            is_file: metadata.is_file(),
            names,
            allocated: 0,
        })
    }
}

/// Opens a file, and returns a path to it without links or short names, in the case that its names really have.
pub fn open_resolved(path: &Path, is_writable: bool) -> io::Result<(File, PathBuf)> {
    let file = File::options().read(true).write(is_writable).open(path)?;
    Ok((file, resolve(path)?))
}

/// The path from the root. The drivers of some memory disks cannot tell a file's real one.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|error| if path.exists() { std::path::absolute(path) } else { Err(error) })
}
