//! Caching the room at the end of a growing file in [huge pages](super::huge), on a thread that keeps ahead of the writer.
//!
//! A virtual machine may have given its free huge pages back to its host. Zeroing one then takes as long as a sorted load takes to fill it.

use std::ops::Range;
use std::sync::Arc;
use std::thread::JoinHandle;

use super::{DataFile, Generation, HUGE_PAGE, spawn_unnoticed};

/// Dropping it waits for the thread.
pub struct Priming {
    thread: Option<JoinHandle<()>>,
    generation: Generation,
    /// The thread only borrows it, since a forked child could never drop what the thread owned.
    _file: Arc<DataFile>,
}

impl Priming {
    /// Does [`DataFile::prepare_huge_pages`] in the background, or at once if no thread can be started.
    pub fn start(file: &DataFile, range: Range<u64>) -> Option<Priming> {
        if range.start.next_multiple_of(HUGE_PAGE) >= range.end {
            return None;
        }
        let (file, own_range) = (Arc::new(file.clone()), range.clone());
        // SAFETY: the `Priming` keeps the file until it has joined the thread.
        let lent: &'static DataFile = unsafe { &*Arc::as_ptr(&file) };
        let thread = spawn_unnoticed("mdbx-store-prime", move || lent.prepare_huge_pages(own_range))
            .inspect_err(|_| file.prepare_huge_pages(range));
        Some(Priming { thread: Some(thread.ok()?), generation: Generation::current(), _file: file })
    }
}

impl Drop for Priming {
    fn drop(&mut self) {
        match self.thread.take() {
            // A forked child has none of its parent's other threads.
            Some(thread) if !self.generation.is_inherited() => drop(thread.join()),
            inherited => std::mem::forget(inherited),
        }
    }
}
