//! An open file's metadata, in one form for all systems.

use super::FileId;

#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub id: FileId,
    pub len: u64,
    /// It is no directory, device or pipe.
    pub is_file: bool,
    /// Its hard links.
    pub names: u64,
    /// The bytes of the disk that it takes, or 0 where that says nothing of its content.
    pub allocated: u64,
}

impl Facts {
    pub fn is_deleted(&self) -> bool {
        self.names == 0
    }
}
