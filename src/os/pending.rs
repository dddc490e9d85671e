//! A new file that gets its name only when it is complete and synced.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::FileId;
use super::file::{open_to_update, read_up_to, retry};
use super::platform::{
    copy_access, is_call_denied, name_nameless, open, open_nameless, rename_new, resolve, with_mode,
};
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
        let mut options = OpenOptions::new();
        with_mode(options.read(true).write(true), mode);
        match open_nameless(parent(target), options) {
            Some(file) => Ok(PendingFile {
                file: DataFile::new(file, disk),
                target: target.to_owned(),
                temporary: None,
            }),
            None => PendingFile::under_temporary_name(target, mode, disk),
        }
    }

    fn under_temporary_name(target: &Path, mode: u32, disk: Arc<dyn Disk>) -> io::Result<PendingFile> {
        let name =
            Temporary::new(parent(target).join(format!(".mdbx-store-{:016x}.tmp", random_id() as u64)));
        let mut options = OpenOptions::new();
        with_mode(options.read(true).write(true).create_new(true), mode);
        let file = DataFile::new(naming(|| open(name.path(), &options))?, disk);
        Ok(PendingFile { file, target: target.to_owned(), temporary: Some(name) })
    }

    /// Takes over a file that is written under the name `temporary`, in the directory of `target`.
    pub fn adopt(temporary: Temporary, target: &Path, disk: Arc<dyn Disk>) -> io::Result<PendingFile> {
        let file = DataFile::new(open_to_update(temporary.path())?, disk);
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
        if let Some(name) = &self.temporary {
            return naming(|| rename_new(name.path(), &self.target));
        }
        match naming(|| name_nameless(self.file.as_file(), &self.target)) {
            Err(error) if is_call_denied(&error) => self.copy_under_temporary_name()?.sync_and_name(),
            result => result,
        }
    }

    /// Only a hard link can name a nameless file, and whether a sandbox denies that shows only when it is tried.
    fn copy_under_temporary_name(&self) -> io::Result<PendingFile> {
        let (source, len) = (self.file.as_file(), self.file.len()?);
        let copy = PendingFile::under_temporary_name(&self.target, 0o600, self.file.shared_disk().clone())?;
        copy_access(source, copy.file.as_file())?;
        let mut buffer = vec![0; DataFile::MAX_WRITE];
        for offset in (0..len).step_by(buffer.len()) {
            let read = read_up_to(source, offset, &mut buffer)?;
            copy.file.append(offset, &buffer[..read])?;
        }
        Ok(copy)
    }
}

/// Makes every name on the way to a file durable, from the root of its filesystem. Nobody can tell which of
/// the directories are new, since whoever made them may have died.
pub fn sync_path(file: &Path, disk: &dyn Disk) -> io::Result<()> {
    let dirs: Vec<_> = match resolve(file) {
        Ok(file) => parent(&file).ancestors().map(Path::to_owned).collect(),
        // Below a directory that may not be searched, the way up ends there.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let up = |dir: &PathBuf| Some(dir.join("..")).filter(|above| above.exists());
            std::iter::successors(Some(parent(file).to_owned()), up).collect()
        }
        Err(error) => return Err(error),
    };
    let device = FileId::at(&dirs[0])?.device;
    let is_on_device = |dir: &&PathBuf| FileId::at(dir).is_ok_and(|dir| dir.device == device);
    dirs.iter().take_while(is_on_device).try_for_each(|dir| retry(|| disk.sync_dir(dir)))
}

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
