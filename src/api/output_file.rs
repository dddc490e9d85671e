//! A file that a tool writes from a database. It is here so that one piece of code makes every output.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use crate::os::{self, FileAccess, PendingFile, SystemDisk};

/// It takes the place of any file of its name only when it is [finished](Self::finish).
pub struct OutputFile {
    pending: PendingFile,
    written: u64,
}

impl OutputFile {
    /// Starts a file that is no more open than `source`, or than the file that it will replace.
    pub fn create(path: &Path, source: &Path) -> io::Result<OutputFile> {
        // A symbolic link stays, and the file that it leads to is replaced.
        let (path, old_mode) = match os::open_resolved(path, true) {
            Ok((old, path)) => (path, os::mode_of(&old.metadata()?)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                (path.read_link().map_or(path.to_owned(), |to| path.with_file_name(to)), u32::MAX)
            }
            Err(error) => return Err(error),
        };
        let access = match FileAccess::for_copy(None, source, &path)? {
            FileAccess::Like(source) => FileAccess::Like(source.limited_to(old_mode)),
            other => other,
        };
        Ok(OutputFile { pending: PendingFile::create(&path, access, Arc::new(SystemDisk))?, written: 0 })
    }

    /// Syncs the file, and gives it its name.
    pub fn finish(self) -> io::Result<()> {
        self.pending.replace()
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
