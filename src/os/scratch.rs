//! A private file without a name, which the system removes when it is closed or its process dies.

use std::fs::OpenOptions;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::pending::{parent, temporary_beside};
use super::platform::{open, open_nameless, with_mode};
use super::{DataFile, Disk, FileAccess, naming};

/// Creates such a file in the directory of `neighbour`. Where every file needs a name, it has one only during this call,
/// while it is still empty.
pub fn scratch_file(neighbour: &Path, disk: Arc<dyn Disk>) -> io::Result<DataFile> {
    let mut options = OpenOptions::new();
    with_mode(options.read(true).write(true), FileAccess::Private.first_mode());
    let file = match open_nameless(parent(neighbour), options.clone()) {
        Some(file) => file,
        None => {
            let name = temporary_beside(neighbour);
            naming(|| open(name.path(), options.create_new(true)))?
        }
    };
    Ok(DataFile::new(file, disk))
}
