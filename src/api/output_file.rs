//! A file that a tool writes from a database. It is here so that one piece of code makes every output.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::os::{self, FileAccess, PendingFile, SourceAccess, SystemDisk};

/// An output that takes the place of any file of its name only when it is [finished](Self::finish).
pub struct OutputFile {
    pending: PendingFile,
    written: u64,
    old: Option<OldFile>,
}

/// The file that already has the output's name.
struct OldFile {
    file: File,
    /// Its own access, less what the source does not allow.
    access: SourceAccess,
    /// Whether a new file with the same owner could be made beside it.
    is_replaceable: bool,
}

impl OutputFile {
    /// Returns `path`, and then each path that symbolic links lead to from there. The last need not exist.
    pub fn links_from(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        const MOST_LINKS: usize = 40;
        let follow = |path: &PathBuf| Some(path.with_file_name(path.read_link().ok()?));
        std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS + 1)
    }

    /// Starts a file that is no more open than `source`. A file that it replaces keeps its owner and group, and becomes no
    /// more open than it was. A symbolic link stays, and the file that it leads to is written.
    pub fn create(path: &Path, source: &Path) -> io::Result<OutputFile> {
        let start = |path: &Path, access| PendingFile::create(path, access, Arc::new(SystemDisk));
        let (file, path) = match os::open_resolved(path, true) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let path = OutputFile::links_from(path).last().unwrap_or_default();
                let pending = start(&path, FileAccess::for_copy(None, source, &path)?)?;
                return Ok(OutputFile { pending, written: 0, old: None });
            }
            opened => opened?,
        };
        let access = SourceAccess::of(&file, &path, &path)?;
        let access = match FileAccess::for_copy(None, source, &path)? {
            FileAccess::Like(source) => access.narrowed_by(&source),
            _ => access.limited_to(0),
        };
        let (is_replaceable, pending) = match start(&path, FileAccess::Same(access.clone())) {
            Ok(pending) => (access.can_keep_owner(pending.file().as_file())?, pending),
            Err(error) if forbids_replacing(&error) => {
                (false, start(&std::env::temp_dir().join("output"), FileAccess::Private)?)
            }
            Err(error) => return Err(error),
        };
        Ok(OutputFile { pending, written: 0, old: Some(OldFile { file, access, is_replaceable }) })
    }

    /// Whether finishing would overwrite any data.
    pub fn overwrites_data(&self) -> bool {
        self.old.as_ref().is_some_and(|old| !old.file.metadata().is_ok_and(|facts| facts.len() == 0))
    }

    /// Syncs the file, and gives it its name. Where the old file cannot be replaced, the output is copied into it.
    pub fn finish(self) -> io::Result<()> {
        let Some(old) = self.old else { return self.pending.replace() };
        let whole = self.pending.file().as_file().try_clone()?;
        if old.is_replaceable {
            match self.pending.replace() {
                Err(error) if forbids_replacing(&error) => {}
                replaced => return replaced,
            }
        }
        old.overwrite(&whole, self.written)
    }
}

/// Whether the error is that of a directory which may not be changed, or of a file that is a mount point.
fn forbids_replacing(error: &io::Error) -> bool {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}

impl OldFile {
    /// Replaces the content with the `len` bytes of `whole`.
    fn overwrite(&self, mut whole: &File, len: u64) -> io::Result<()> {
        let mut file = &self.file;
        if !self.access.covers(file)? {
            self.access.give_to(file)?;
        }
        if !self.access.covers(file)? {
            let problem =
                "more users may read this file than the database; tighten its mode, or give another name";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, problem));
        }
        let old_len = file.metadata()?.len();
        let mut copy = |start: u64, end: u64| {
            whole.seek(SeekFrom::Start(start))?;
            file.seek(SeekFrom::Start(start))?;
            io::copy(&mut whole.take(end - start), &mut file).map(drop)
        };
        // The part that needs new room comes first, so that a full disk leaves the old content as it was.
        copy(old_len.min(len), len).inspect_err(|_| drop(self.file.set_len(old_len)))?;
        copy(0, old_len.min(len))?;
        self.file.set_len(len).and_then(|()| os::sync_all(&self.file))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.file().append(self.written, bytes)?;
        self.written += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
