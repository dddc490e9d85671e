//! Who may use a file: its owner, its mode and its access control list.

use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use super::open;

/// Gives a file the owner, the permissions and the access control list of another.
pub fn copy_access(from: &File, to: &File) -> io::Result<()> {
    let metadata = from.metadata()?;
    fchown(to, Some(metadata.uid()), Some(metadata.gid()))?;
    // First, since the mode's bits for the group are only the list's upper bound.
    copy_list(from, to)?;
    to.set_permissions(metadata.permissions())
}

/// Opens a file to read and write. If it is missing, it is created for those who may use `model`, whatever the umask.
///
/// A process that may only read `model`, and cannot give files away, is refused that. It would own a file that the owner
/// of `model` could not write.
pub fn open_or_create_like(path: &Path, model: &File, only_reads: bool) -> io::Result<File> {
    let mut options = OpenOptions::new();
    match open(path, options.read(true).write(true)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        result => return result,
    }
    let (metadata, user) = (model.metadata()?, rustix::process::geteuid().as_raw());
    let mode = metadata.mode() & 0o666 | 0o600;
    if only_reads && user != 0 && user != metadata.uid() && mode & 0o022 == 0 {
        return Err(io::Error::from_raw_os_error(libc::EACCES));
    }
    let file = match open(path, options.mode(mode).clone().create_new(true)) {
        // Someone was faster, or it is a link to a file that is yet to be made.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            return open(path, options.create(true));
        }
        result => result?,
    };
    // Some filesystems have no owners or modes, and the file serves this process in any case.
    let has_group = fchown(&file, (user == 0).then_some(metadata.uid()), Some(metadata.gid())).is_ok();
    let is_alike = has_group && copy_list(model, &file).is_ok();
    let mode = if is_alike { mode } else { mode & !0o070 | (mode & 0o007) << 3 };
    let _ = file.set_permissions(Permissions::from_mode(mode));
    Ok(file)
}

/// Whether everyone who may read `file`, which was at `path` beside `model`, may also read `model`, or is this process's user.
pub fn is_as_private(file: &File, path: &Path, model: &File) -> io::Result<bool> {
    let (own, other, user) = (file.metadata()?, model.metadata()?, rustix::process::geteuid().as_raw());
    // It may be their directory that keeps others out, and a link or a mount leads around that.
    if own.mode() & 0o044 != 0
        && (path.is_symlink() || own.nlink() > other.nlink() || own.dev() != other.dev())
    {
        return Ok(false);
    }
    let list = read_list(model)?;
    let is_public = other.mode() & 0o044 == 0o044 && list.is_none();
    // With another group, the members of either are among the others of the other file.
    let is_alike =
        own.mode() & 0o044 & !other.mode() == 0 && own.gid() == other.gid() && read_list(file)? == list;
    Ok(is_public || [0, user, other.uid()].contains(&own.uid()) && (own.mode() & 0o044 == 0 || is_alike))
}

fn copy_list(from: &File, to: &File) -> io::Result<()> {
    write_list(to, read_list(from)?.as_deref())
}

#[cfg(target_os = "linux")]
const LIST: &std::ffi::CStr = c"system.posix_acl_access";

/// Turns the failure of a call that found no list into success.
#[cfg(target_os = "linux")]
fn unless_absent(error: rustix::io::Errno) -> io::Result<()> {
    use rustix::io::Errno;
    if matches!(error, Errno::NODATA | Errno::NOTSUP) { Ok(()) } else { Err(error.into()) }
}

#[cfg(target_os = "linux")]
pub(super) fn read_list(file: &File) -> io::Result<Option<Vec<u8>>> {
    const LONGEST_ATTRIBUTE: usize = 64 << 10;
    let read = || {
        // Most files have none, and a commit that asks should not allocate.
        rustix::fs::fgetxattr(file, LIST, &mut [0u8; 0])?;
        let mut list = vec![0u8; LONGEST_ATTRIBUTE];
        rustix::fs::fgetxattr(file, LIST, &mut list[..]).map(|len| Some(list[..len].to_vec()))
    };
    read().or_else(|error| unless_absent(error).map(|()| None))
}

/// `None` removes the list that the file got from its directory.
#[cfg(target_os = "linux")]
pub(super) fn write_list(file: &File, list: Option<&[u8]>) -> io::Result<()> {
    match list {
        Some(list) => Ok(rustix::fs::fsetxattr(file, LIST, list, rustix::fs::XattrFlags::empty())?),
        None => rustix::fs::fremovexattr(file, LIST).or_else(unless_absent),
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn read_list(_: &File) -> io::Result<Option<Vec<u8>>> {
    Ok(None)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn write_list(_: &File, _: Option<&[u8]>) -> io::Result<()> {
    Ok(())
}

/// The permissions of a file that these options create.
pub fn with_mode(options: &mut OpenOptions, mode: u32) -> &mut OpenOptions {
    options.mode(mode)
}
