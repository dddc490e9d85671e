//! A new file that gets its name only when it is complete and durable.

use std::ffi::CString;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{DataFile, Disk, random_id};

/// Dropped before [`publish`](PendingFile::publish), it leaves nothing behind.
pub struct PendingFile {
    file: DataFile,
    target: PathBuf,
    /// The name in use meanwhile, where the filesystem cannot make a file without one.
    temporary: Option<PathBuf>,
}

impl PendingFile {
    pub fn create(target: &Path, mode: u32, disk: Arc<dyn Disk>) -> io::Result<PendingFile> {
        let dir = parent(target);
        let mut options = OpenOptions::new();
        options.read(true).write(true).mode(mode);
        let (file, temporary) = match open_nameless(dir, options.clone()) {
            Some(file) => (file, None),
            None => {
                let path = dir.join(format!(".mdbx-store-{:016x}.tmp", random_id() as u64));
                (options.create_new(true).open(&path)?, Some(path))
            }
        };
        Ok(PendingFile { file: DataFile::new(file, disk), target: target.to_owned(), temporary })
    }

    /// Takes over a file that is written under the name `temporary`, in the directory of `target`.
    pub fn adopt(temporary: &Path, target: &Path, disk: Arc<dyn Disk>) -> io::Result<PendingFile> {
        let file = DataFile::new(File::open(temporary)?, disk);
        Ok(PendingFile { file, target: target.to_owned(), temporary: Some(temporary.to_owned()) })
    }

    /// Creates `dir` and its missing ancestors durably, and tells whether it was missing.
    pub fn create_dir(dir: &Path, disk: &dyn Disk) -> io::Result<bool> {
        let missing = dir.ancestors().take_while(|dir| !dir.as_os_str().is_empty() && !dir.exists()).count();
        fs::create_dir_all(dir)?;
        dir.ancestors().take(missing).try_for_each(|made| disk.sync_dir(parent(made)))?;
        Ok(missing > 0)
    }

    pub fn file(&self) -> &DataFile {
        &self.file
    }

    /// Syncs the file and gives it its name. Fails with `AlreadyExists` rather than replace anything.
    pub fn publish(self) -> io::Result<()> {
        self.file.sync()?;
        match &self.temporary {
            Some(path) => rename_new(path, &self.target)?,
            None => link(&descriptor_path(self.file.as_file()), &self.target)?,
        }
        self.file.disk().sync_dir(parent(&self.target))
    }
}

impl Drop for PendingFile {
    fn drop(&mut self) {
        if let Some(path) = &self.temporary {
            let _ = fs::remove_file(path);
        }
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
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

/// Some filesystems have no hard links, and others no rename that refuses to replace.
fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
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
