//! A file's identity, whatever its path: telling it from other files, and finding or opening it again.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{not_found, open};
use crate::os::Facts;

/// The same for all names of a file, and for no other file while it is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

impl FileId {
    fn of(metadata: &Metadata) -> FileId {
        FileId { device: metadata.dev(), inode: metadata.ino() }
    }

    pub fn of_open(file: &File) -> io::Result<FileId> {
        Ok(FileId::of(&file.metadata()?))
    }

    pub fn at(path: &Path) -> io::Result<FileId> {
        Ok(FileId::of(&path.metadata()?))
    }

    pub fn is_at(self, path: &Path) -> bool {
        FileId::at(path).is_ok_and(|found| found == self)
    }

    /// A name of this file, which is open: `known` if it still is one, and else the one that it was renamed to.
    pub fn find(self, file: &File, known: &Path) -> Option<PathBuf> {
        if self.is_at(known) {
            return Some(known.to_owned());
        }
        descriptor_path(file).read_link().ok().filter(|path| self.is_at(path))
    }

    /// A new description of this file, which is open. On Linux that needs no name.
    pub fn reopen(self, file: &File, known: &Path, options: &OpenOptions) -> io::Result<File> {
        // Elsewhere such a path gives the same description.
        let by_descriptor =
            cfg!(any(target_os = "linux", target_os = "android")).then(|| descriptor_path(file));
        by_descriptor
            .ok_or_else(not_found)
            .and_then(|path| self.open_at(&path, options))
            .or_else(|error| if self.is_at(known) { self.open_at(known, options) } else { Err(error) })
    }

    /// It looks first, since opening another file could wait, and closing it could release the process's locks on it.
    fn open_at(self, path: &Path, options: &OpenOptions) -> io::Result<File> {
        let file = self.is_at(path).then(|| open(path, options)).ok_or_else(not_found)??;
        if FileId::of_open(&file)? == self { Ok(file) } else { Err(not_found()) }
    }
}

pub(super) fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Opens a file, and returns a path to it whose last part is no symbolic link. It searches no directory that `path` does
/// not lead through.
pub fn open_resolved(path: &Path, is_writable: bool) -> io::Result<(File, PathBuf)> {
    const MOST_LINKS: usize = 40;
    let (given, mut path, mut options) = (path, path.to_owned(), OpenOptions::new());
    options.read(true).write(is_writable).custom_flags(libc::O_NOFOLLOW);
    for _ in 0..MOST_LINKS {
        match open(&path, &options) {
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                path = path.with_file_name(path.read_link()?)
            }
            // The links under `/proc` also lead to files that have no name.
            Err(error) if error.kind() == io::ErrorKind::NotFound && path != given => {
                return Ok((open(given, options.custom_flags(0))?, given.to_owned()));
            }
            result => return Ok((result?, path)),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

/// The path from the root, without links. Fails if a directory on it may not be searched, which musl does not check.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().and_then(|resolved| resolved.metadata().map(|_| resolved))
}

/// The permissions to read and write a file, for a new one that is to be as private.
pub fn mode_of(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o666
}

impl Facts {
    pub fn of(file: &File) -> io::Result<Facts> {
        let metadata = file.metadata()?;
        let (names, allocated) = (metadata.nlink(), metadata.blocks().saturating_mul(512));
        Ok(Facts {
            id: FileId::of(&metadata),
            len: metadata.len(),
            is_file: metadata.is_file(),
            names,
            allocated,
        })
    }
}
