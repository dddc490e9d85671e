//! Private files that the system removes when they are closed or their process dies.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::pending::{parent, temporary_name};
use super::platform::{delete_on_close, open, open_nameless, with_mode};
use super::{DataFile, Disk, FileAccess, Temporary, naming};

/// Creates such a file in the directory of `neighbour`.
pub fn scratch_file(neighbour: &Path, disk: Arc<dyn Disk>) -> io::Result<DataFile> {
    let (file, _name) = create_scratch(&scratch_name(parent(neighbour)))?;
    Ok(DataFile::new(file, disk))
}

/// A path in `dir` that nobody else will choose.
pub fn scratch_name(dir: &Path) -> PathBuf {
    dir.join(temporary_name())
}

/// Creates such a file in the directory of `path`, without a name if the system allows. Otherwise it is at `path` until the
/// [`Temporary`] is dropped, or on Windows until the file is closed.
pub fn create_scratch(path: &Path) -> io::Result<(File, Option<Temporary>)> {
    let mut options = OpenOptions::new();
    with_mode(options.read(true).write(true), FileAccess::Private.first_mode());
    if let Some(file) = open_nameless(parent(path), options.clone()) {
        return Ok((file, None));
    }
    let name = (!delete_on_close(&mut options)).then(|| Temporary::new(path.to_owned()));
    Ok((naming(|| open(path, options.create_new(true)))?, name))
}
