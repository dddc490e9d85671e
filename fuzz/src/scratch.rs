//! A directory for the files of one run.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

/// In memory where the system allows, since a sync to a real disk would take most of a run's time.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn create() -> Scratch {
        let mut builder = tempfile::Builder::new();
        builder.prefix("mdbx-fuzz-");
        Scratch(builder.tempdir_in("/dev/shm").or_else(|_| builder.tempdir()).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, bytes).unwrap();
        path
    }
}
