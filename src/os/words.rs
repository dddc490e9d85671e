//! An array of atomic words in memory that processes may share. The lock table is stored in one.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::{MmapOptions, MmapRaw};

use super::Buffer;
use super::platform::SleepName;

/// Up to so many bytes, clearing memory of the heap is quicker than a map and its page faults.
pub(super) const SMALL: usize = 64 << 10;

/// Clones are the same words.
#[derive(Clone)]
pub struct SharedWords {
    /// Points into `_memory`.
    words: NonNull<[AtomicU64]>,
    _memory: Arc<dyn Send + Sync>,
}

// SAFETY: the pointer leads to atomics, which the value keeps alive.
unsafe impl Send for SharedWords {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedWords {}

impl SharedWords {
    /// Maps the first `words` words of a file that is at least that long. The faults of writing the first `soon_written`
    /// are taken in one call, where the system has one.
    pub fn of_file(file: &File, words: usize, soon_written: usize) -> io::Result<SharedWords> {
        let map = MmapOptions::new().len(words * size_of::<AtomicU64>()).map_raw(file)?;
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::PopulateWrite, 0, soon_written * size_of::<AtomicU64>());
        #[cfg(not(target_os = "linux"))]
        let _ = soon_written;
        SharedWords::mapped(map, Some(file))
    }

    /// Zeroed words that no other process sees.
    pub fn private(words: usize) -> io::Result<SharedWords> {
        let len = words * size_of::<AtomicU64>();
        if len > SMALL {
            return SharedWords::mapped(MmapOptions::new().len(len).map_anon()?.into(), None);
        }
        let buffer = Buffer::zeroed(len)?;
        let words = NonNull::slice_from_raw_parts(buffer.start().cast(), words);
        SharedWords::over(words, buffer, None)
    }

    fn mapped(map: MmapRaw, file: Option<&File>) -> io::Result<SharedWords> {
        let start = NonNull::new(map.as_mut_ptr().cast()).unwrap_or(NonNull::dangling());
        let words = NonNull::slice_from_raw_parts(start, map.len() / size_of::<AtomicU64>());
        SharedWords::over(words, map, file)
    }

    fn over(
        words: NonNull<[AtomicU64]>,
        memory: impl Send + Sync + 'static,
        file: Option<&File>,
    ) -> io::Result<SharedWords> {
        // SAFETY: `memory` holds the words.
        let name = SleepName::new(unsafe { words.as_ref() }, file)?;
        Ok(SharedWords { words, _memory: Arc::new((name, memory)) })
    }

    /// Like [`of_file`](Self::of_file), for a file that is open only to read. A store to one of these words ends the process.
    pub fn read_only(file: &File, words: usize) -> io::Result<SharedWords> {
        let map = MmapOptions::new().len(words * size_of::<AtomicU64>()).map_raw_read_only(file)?;
        SharedWords::mapped(map, Some(file))
    }
}

impl Deref for SharedWords {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the memory is aligned, every process uses it through atomics alone, and the file is never
        // cut below the lock table (invariant 9).
        unsafe { self.words.as_ref() }
    }
}

/// One of some [`SharedWords`] that is only ever 0 or 1, for code that is to know nothing of the others.
#[derive(Clone)]
pub struct SharedFlag {
    /// Points into `_memory`, or to a static.
    word: NonNull<AtomicU64>,
    _memory: Option<Arc<dyn Send + Sync>>,
}

// SAFETY: the pointer leads to an atomic, which the value keeps alive.
unsafe impl Send for SharedFlag {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedFlag {}

impl SharedFlag {
    pub fn new(words: &SharedWords, index: usize) -> SharedFlag {
        SharedFlag { word: NonNull::from(&words[index]), _memory: Some(words._memory.clone()) }
    }

    pub fn never_set() -> SharedFlag {
        static ZERO: AtomicU64 = AtomicU64::new(0);
        SharedFlag { word: NonNull::from(&ZERO), _memory: None }
    }

    /// Returns 1 if the flag is set, and otherwise 0.
    #[inline]
    pub fn bit(&self) -> u32 {
        // SAFETY: the word lives as long as this value.
        unsafe { self.word.as_ref() }.load(Relaxed) as u32 & 1
    }
}
