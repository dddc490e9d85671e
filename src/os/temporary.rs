//! Temporary files, which are removed unless their job completes, even if a signal ends the process.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

/// The lock is never touched unless a program asks for it, so no other can inherit it, held, through `fork`.
static IS_TRACKING: AtomicBool = AtomicBool::new(false);
static PATHS: ReentrantMutex<RefCell<Vec<PathBuf>>> = ReentrantMutex::new(RefCell::new(Vec::new()));

/// Starts keeping a list of the temporary files that loads, copies, backups and restores make, and returns a function
/// that removes those that exist.
///
/// It is for a program that is about to exit on a signal. Call it from a thread, and not from the handler. From then
/// on, other threads block for ever when they make or finish such a file.
pub fn track_temporary_files() -> impl FnOnce() + Send + 'static {
    IS_TRACKING.store(true, Ordering::SeqCst);
    || {
        let paths = PATHS.lock();
        paths.borrow().iter().rev().for_each(|path| remove(path));
        std::mem::forget(paths);
    }
}

fn tracked() -> Option<ReentrantMutexGuard<'static, RefCell<Vec<PathBuf>>>> {
    IS_TRACKING.load(Ordering::SeqCst).then(|| PATHS.lock())
}

/// A directory goes only if it is empty.
fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
}

/// Runs a short step that makes names, either wholly before the temporary files are removed or not at all.
pub fn naming<T>(step: impl FnOnce() -> T) -> T {
    let _paths = tracked();
    step()
}

/// A file or directory that may be about to exist. Dropping this removes it.
pub struct Temporary {
    path: PathBuf,
    is_kept: bool,
}

impl Temporary {
    pub fn new(path: PathBuf) -> Temporary {
        tracked().inspect(|paths| paths.borrow_mut().push(path.clone()));
        Temporary { path, is_kept: false }
    }

    /// One for each directory on the way to `dir` that does not exist, innermost first.
    pub fn missing_dirs(dir: &Path) -> Vec<Temporary> {
        let is_missing = |dir: &&Path| !dir.as_os_str().is_empty() && dir.symlink_metadata().is_err();
        let missing: Vec<_> = dir.ancestors().take_while(is_missing).collect();
        let mut dirs: Vec<_> = missing.into_iter().rev().map(|dir| Temporary::new(dir.to_owned())).collect();
        dirs.reverse();
        dirs
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn keep(mut self) {
        self.is_kept = true;
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let paths = tracked();
        if !self.is_kept {
            remove(&self.path);
        }
        paths.inspect(|paths| paths.borrow_mut().retain(|path| *path != self.path));
    }
}
