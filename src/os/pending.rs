//! A new file that gets its name only when it is complete and synced.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::FileId;
use super::data_file::{open_to_read, open_to_update, read_up_to, retry};
use super::platform::{
    SourceAccess, is_call_denied, mode_of, name_nameless, open, open_nameless, rename_new, rename_over,
    resolve, sync_all, with_mode,
};
use super::{DataFile, Disk, SystemDisk, Temporary, naming, random_id};

const PRIVATE: u32 = 0o600;

/// Who may use a new file once it has its name.
#[derive(Clone, Debug)]
pub enum FileAccess {
    /// Only this user. It is for data whose source is not known.
    Private,
    /// The mode that the user asked for, less the umask.
    Mode(u32),
    /// Those who may use the source, less the umask.
    Like(SourceAccess),
    /// Those who may use a file that the new one takes the place of.
    Same(SourceAccess),
}

impl FileAccess {
    /// The access for a file at `target` that is made from `source`, unless the user has chosen a mode.
    pub fn for_copy(mode: Option<u32>, source: &Path, target: &Path) -> io::Result<FileAccess> {
        match mode {
            Some(mode) => Ok(FileAccess::Mode(mode)),
            // Opening a pipe could wait, and its permissions say nothing of what passes through it.
            None if !source.metadata()?.is_file() => Ok(FileAccess::Private),
            None => SourceAccess::of(&open_to_read(source)?, source, target).map(FileAccess::Like),
        }
    }

    /// The mode to create the file with.
    pub fn first_mode(&self) -> u32 {
        if let FileAccess::Mode(mode) = self { *mode } else { PRIVATE }
    }

    /// Keeps the directories that were made for a file which is now complete.
    pub fn keep_directories(&self, dirs: Vec<Temporary>) {
        for dir in dirs {
            if let FileAccess::Like(source) | FileAccess::Same(source) = self {
                source.give_directory(dir.path());
            }
            dir.keep();
        }
    }
}

/// Every file that the library or a tool makes from other data is one of these. It is private while it is written, and
/// dropped before [`publish`](PendingFile::publish), it leaves nothing behind.
pub struct PendingFile {
    file: DataFile,
    target: PathBuf,
    access: FileAccess,
    /// The name in use meanwhile, where the filesystem cannot make a file without one.
    temporary: Option<Temporary>,
}

impl PendingFile {
    pub fn create(target: &Path, access: FileAccess, disk: Arc<dyn Disk>) -> io::Result<PendingFile> {
        let mut options = OpenOptions::new();
        with_mode(options.read(true).write(true), access.first_mode());
        let Some(file) = open_nameless(parent(target), options) else {
            return PendingFile::under_temporary_name(target, access, disk);
        };
        Ok(PendingFile {
            file: DataFile::new(file, disk),
            target: target.to_owned(),
            access,
            temporary: None,
        })
    }

    fn under_temporary_name(
        target: &Path,
        access: FileAccess,
        disk: Arc<dyn Disk>,
    ) -> io::Result<PendingFile> {
        let (name, mut options) = (temporary_beside(target), OpenOptions::new());
        with_mode(options.read(true).write(true).create_new(true), access.first_mode());
        let file = DataFile::new(naming(|| open(name.path(), &options))?, disk);
        Ok(PendingFile { file, target: target.to_owned(), access, temporary: Some(name) })
    }

    /// Takes over a file that is written under the name `temporary`, in the directory of `target`. It was created with the
    /// [first mode](FileAccess::first_mode) of `access`.
    pub fn adopt(
        temporary: Temporary,
        target: &Path,
        access: FileAccess,
        disk: Arc<dyn Disk>,
    ) -> io::Result<PendingFile> {
        let file = DataFile::new(open_to_update(temporary.path())?, disk);
        Ok(PendingFile { file, target: target.to_owned(), access, temporary: Some(temporary) })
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

    /// Like [`publish`](Self::publish), but takes the place of any file of that name in one step.
    pub fn replace(mut self) -> io::Result<()> {
        let staged = temporary_beside(&self.target);
        let target = std::mem::replace(&mut self.target, staged.path().to_owned());
        self.sync_and_name()?;
        if !naming(|| rename_over(staged.path(), &target))? {
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, "another program has the file open"));
        }
        sync_path(&target, self.file.disk())
    }

    fn open_up(&self) -> io::Result<()> {
        let source = match &self.access {
            FileAccess::Private | FileAccess::Mode(_) => return Ok(()),
            FileAccess::Same(source) => source.clone(),
            FileAccess::Like(source) => {
                // No call reads the umask without changing it, so an empty file shows what it allows.
                let probe = PendingFile::create(&self.target, FileAccess::Mode(0o666), Arc::new(SystemDisk))?;
                source.clone().limited_to(mode_of(&probe.file.as_file().metadata()?))
            }
        };
        source.give_to(self.file.as_file()).and_then(|()| sync_all(self.file.as_file()))
    }

    /// The part of publishing that is never taken back, for a file that others may be waiting to open.
    pub fn sync_and_name(&self) -> io::Result<()> {
        self.file.sync()?;
        self.open_up()?;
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
        let copy = PendingFile::under_temporary_name(
            &self.target,
            self.access.clone(),
            self.file.shared_disk().clone(),
        )?;
        let mut buffer = vec![0; DataFile::MAX_WRITE];
        for offset in (0..len).step_by(buffer.len()) {
            let read = read_up_to(source, offset, &mut buffer)?;
            copy.file.append(offset, &buffer[..read])?;
        }
        Ok(copy)
    }
}

fn temporary_beside(target: &Path) -> Temporary {
    Temporary::new(parent(target).join(temporary_name()))
}

pub(super) fn temporary_name() -> String {
    format!(".mdbx-store-{:016x}.tmp", random_id() as u64)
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
