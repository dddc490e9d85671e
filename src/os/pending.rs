//! A new file that gets its name only when it is complete and synced.

use std::ffi::CString;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::retry;
use super::names::descriptor_path;
use super::{DataFile, Disk, Temporary, naming, random_id};

/// Dropped before [`publish`](PendingFile::publish), it leaves nothing behind.
pub struct PendingFile {
    file: DataFile,
    target: PathBuf,
    /// The name in use meanwhile, where the filesystem cannot make a file without one.
    temporary: Option<Temporary>,
}

impl PendingFile {
    pub fn create(target: &Path, mode: u32, disk: Arc<dyn Disk>) -> io::Result<PendingFile> {
        let dir = parent(target);
        let mut options = OpenOptions::new();
        options.read(true).write(true).mode(mode);
        let (file, temporary) = match open_nameless(dir, options.clone()) {
            Some(file) => (file, None),
            None => {
                let name = Temporary::new(dir.join(format!(".mdbx-store-{:016x}.tmp", random_id() as u64)));
                (naming(|| options.create_new(true).open(name.path()))?, Some(name))
            }
        };
        Ok(PendingFile { file: DataFile::new(file, disk), target: target.to_owned(), temporary })
    }

    /// Takes over a file that is written under the name `temporary`, in the directory of `target`.
    pub fn adopt(temporary: Temporary, target: &Path, disk: Arc<dyn Disk>) -> io::Result<PendingFile> {
        let file = DataFile::new(File::open(temporary.path())?, disk);
        Ok(PendingFile { file, target: target.to_owned(), temporary: Some(temporary) })
    }

    pub fn file(&self) -> &DataFile {
        &self.file
    }

    /// Makes the file and its name durable, or leaves nothing. Fails with `AlreadyExists` rather than replace
    /// anything.
    pub fn publish(self) -> io::Result<()> {
        self.sync_and_name()?;
        sync_path(&self.target, self.file.disk()).inspect_err(|_| drop(fs::remove_file(&self.target)))
    }

    /// The part of publishing that is never taken back, for a file that others may be waiting to open.
    pub fn sync_and_name(&self) -> io::Result<()> {
        self.file.sync()?;
        naming(|| match &self.temporary {
            Some(name) => rename_new(name.path(), &self.target),
            None => link(&descriptor_path(self.file.as_file()), &self.target),
        })
    }
}

/// Makes every name on the way to a file durable, from the root of its filesystem. Nobody can tell which of
/// the directories are new, since whoever made them may have died.
pub fn sync_path(file: &Path, disk: &dyn Disk) -> io::Result<()> {
    let dirs: Vec<_> = match file.canonicalize() {
        Ok(file) => parent(&file).ancestors().map(Path::to_owned).collect(),
        // Below a directory that may not be searched, the way up ends there.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let up = |dir: &PathBuf| Some(dir.join("..")).filter(|above| above.exists());
            std::iter::successors(Some(parent(file).to_owned()), up).collect()
        }
        Err(error) => return Err(error),
    };
    let device = dirs[0].metadata()?.dev();
    for dir in dirs.iter().take_while(|dir| dir.metadata().is_ok_and(|dir| dir.dev() == device)) {
        match retry(|| disk.sync_dir(dir)) {
            // A directory that may not be read, or a filesystem that has no such call.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM | libc::EINVAL)) => {
            }
            result => result?,
        }
    }
    Ok(())
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(target_os = "linux")]
fn open_nameless(dir: &Path, mut options: OpenOptions) -> Option<File> {
    options.custom_flags(libc::O_TMPFILE).open(dir).ok().filter(|file| descriptor_path(file).exists())
}

#[cfg(not(target_os = "linux"))]
fn open_nameless(_: &Path, _: OpenOptions) -> Option<File> {
    None
}

fn link(from: &Path, to: &Path) -> io::Result<()> {
    // SAFETY: both paths are NUL-terminated and outlive the call.
    call_with_paths(from, to, |from, to| unsafe {
        libc::linkat(libc::AT_FDCWD, from, libc::AT_FDCWD, to, libc::AT_SYMLINK_FOLLOW).into()
    })
}

/// Some filesystems have no hard links, others no rename that refuses to replace, and some neither. There, those who give
/// names take turns under a lock on the directory.
fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    match link_or_rename_new(from, to) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENOSYS | libc::ENOTSUP)) => {}
        result => return result,
    }
    let dir = File::open(parent(to))?;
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

fn link_or_rename_new(from: &Path, to: &Path) -> io::Result<()> {
    link(from, to).or_else(|_| {
        // SAFETY: both paths are NUL-terminated and outlive the call.
        call_with_paths(from, to, |from, to| unsafe {
            #[cfg(target_os = "linux")]
            return libc::syscall(
                libc::SYS_renameat2,
                libc::AT_FDCWD,
                from,
                libc::AT_FDCWD,
                to,
                libc::RENAME_NOREPLACE,
            );
            #[cfg(not(target_os = "linux"))]
            return libc::renamex_np(from, to, libc::RENAME_EXCL).into();
        })
    })
}

fn call_with_paths(
    from: &Path,
    to: &Path,
    call: impl FnOnce(*const libc::c_char, *const libc::c_char) -> libc::c_long,
) -> io::Result<()> {
    let (from, to) = (CString::new(from.as_os_str().as_bytes())?, CString::new(to.as_os_str().as_bytes())?);
    if call(from.as_ptr(), to.as_ptr()) == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
