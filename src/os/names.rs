//! What only Unix says of a file: its inode, owner and links.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

pub fn inode(path: &Path) -> io::Result<u64> {
    Ok(path.metadata()?.ino())
}

pub fn has_other_names(metadata: &Metadata) -> bool {
    metadata.nlink() > 1
}

/// Gives a file the owner and the permissions of another.
pub fn copy_access(from: &Metadata, to: &File) -> io::Result<()> {
    fchown(to, Some(from.uid()), Some(from.gid()))?;
    to.set_permissions(from.permissions())
}

/// Options to read and write a file, which is created with `mode` if it is missing.
pub fn open_or_create(mode: u32) -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(mode);
    options
}

/// The system's error for a name that is taken.
pub fn already_exists() -> io::Error {
    io::Error::from_raw_os_error(libc::EEXIST)
}
