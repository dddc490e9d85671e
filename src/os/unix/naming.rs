//! Giving a finished file its name atomically, by a link or a rename.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, RenameFlags, linkat, renameat_with};

use super::file_id::descriptor_path;
use crate::os::data_file::{open_to_read, retry};
use crate::os::pending::parent;

#[cfg(target_os = "linux")]
pub fn open_nameless(dir: &Path, mut options: OpenOptions) -> Option<File> {
    use std::os::unix::fs::OpenOptionsExt;
    super::open(dir, options.custom_flags(libc::O_TMPFILE)).ok().filter(|file| descriptor_path(file).exists())
}

#[cfg(not(target_os = "linux"))]
pub fn open_nameless(_: &Path, _: OpenOptions) -> Option<File> {
    None
}

/// Returns `false`, since no option has a file lose its name when it is closed.
pub fn delete_on_close(_: &mut OpenOptions) -> bool {
    false
}

pub fn name_nameless(file: &File, name: &Path) -> io::Result<()> {
    link(&descriptor_path(file), name)
}

/// Renames over a file, which its being open never prevents.
pub fn rename_over(from: &Path, to: &Path) -> io::Result<bool> {
    fs::rename(from, to).map(|()| true)
}

fn link(from: &Path, to: &Path) -> io::Result<()> {
    Ok(linkat(CWD, from, CWD, to, AtFlags::SYMLINK_FOLLOW)?)
}

/// Some filesystems have no hard links, others no rename that refuses to replace, and some neither. A sandbox may deny
/// both calls too. There, those who give names take turns under a lock on the directory.
pub fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    match link_or_rename_new(from, to) {
        Err(error) if is_call_denied(&error) => {}
        result => return result,
    }
    let dir = open_to_read(parent(to))?;
    retry(|| dir.lock())?;
    let renamed = match to.symlink_metadata() {
        Ok(_) => Err(super::already_exists()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => fs::rename(from, to),
        Err(error) => Err(error),
    };
    // Closing would not do while a forked child has the descriptor.
    let _ = dir.unlock();
    renamed
}

/// Whether the filesystem or a sandbox has refused a kind of call, so that another kind may work.
pub fn is_call_denied(error: &io::Error) -> bool {
    const CODES: [i32; 6] =
        [libc::EINVAL, libc::ENOSYS, libc::ENOTSUP, libc::EPERM, libc::EACCES, libc::EXDEV];
    error.raw_os_error().is_some_and(|code| CODES.contains(&code))
}

fn link_or_rename_new(from: &Path, to: &Path) -> io::Result<()> {
    link(from, to).or_else(|_| Ok(renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)?))
}
