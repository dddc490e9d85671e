//! A restored or salvaged database is no more open to others than what it was made from.

use std::path::Path;

use mdbx_store::Options;

/// Options for a new database, whose group and others get only what they have on `source`, or on every file in it.
#[cfg(unix)]
pub fn options_like(source: &Path) -> Options {
    use std::os::unix::fs::PermissionsExt;

    let inside = source.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let is_hidden =
        |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let paths = inside.filter(|path| !is_hidden(path)).chain([source.to_owned()]);
    let files = paths.flat_map(|path| path.metadata()).filter(|file| file.is_file());
    Options::new().file_mode(files.fold(0o066, |mode, file| mode & file.permissions().mode()) | 0o600)
}

#[cfg(not(unix))]
pub fn options_like(_: &Path) -> Options {
    Options::new()
}
