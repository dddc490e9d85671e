//! Giving a file that is made from another the access control list of that one.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// Who may use a source file. Directories play no part, since Windows lets every user pass through them.
#[derive(Clone, Debug)]
pub struct SourceAccess(Arc<File>);

impl SourceAccess {
    pub fn of(file: &File, _path: &Path, _target: &Path) -> io::Result<SourceAccess> {
        Ok(SourceAccess(Arc::new(file.try_clone()?)))
    }

    /// Modes mean nothing here.
    pub fn limited_to(self, _mode: u32) -> SourceAccess {
        self
    }

    /// Two lists cannot be intersected, so the first source's stands.
    pub fn narrowed_by(self, _: &SourceAccess) -> SourceAccess {
        self
    }

    pub fn give_to(&self, file: &File) -> io::Result<()> {
        super::copy_access(&self.0, file)
    }

    /// Ownership decides nothing here that the list does not.
    #[cfg(feature = "tools")]
    pub fn can_keep_owner(&self, _: &File) -> io::Result<bool> {
        Ok(true)
    }

    /// Modes mean nothing here.
    #[cfg(feature = "tools")]
    pub fn covers(&self, _: &File) -> io::Result<bool> {
        Ok(true)
    }

    pub fn give_directory(&self, _: &Path) {}
}

/// A new file gets its directory's list by itself.
pub fn share_with_directory(_: &File, _: &Path) {}
