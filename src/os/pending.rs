//! A new file that gets its name only when it is complete and synced.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::FileId;
use super::file::retry;
use super::platform::{name_nameless, open_nameless, rename_new, resolve, with_mode};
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
        with_mode(options.read(true).write(true), mode);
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
        let file = DataFile::new(File::options().read(true).write(true).open(temporary.path())?, disk);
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
            None => name_nameless(self.file.as_file(), &self.target),
        })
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
