//! Heap memory with the alignment that a table may promise for its values.

use std::alloc::{self, Layout};
use std::io;
use std::num::NonZero;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use memmap2::{MmapMut, MmapRaw};

use super::out_of_memory;

const ALIGN: usize = 64;

/// Like `Box<[u8]>`, but aligned to a cache line.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    /// The memory that it is a part of, if it is not from the heap.
    slab: Option<Arc<MmapRaw>>,
}

// SAFETY: a buffer owns its bytes alone, as a box does.
unsafe impl Send for Buffer {}
// SAFETY: shared access only reads.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// A buffer of no bytes, which allocates nothing.
    pub const EMPTY: Buffer =
        Buffer { start: NonNull::without_provenance(NonZero::new(ALIGN).unwrap()), len: 0, slab: None };

    /// Allocates `len` zero bytes.
    pub fn zeroed(len: usize) -> io::Result<Buffer> {
        if len == 0 {
            return Ok(Buffer::EMPTY);
        }
        let layout = Layout::from_size_align(len, ALIGN).map_err(|_| out_of_memory())?;
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(out_of_memory)?;
        Ok(Buffer { start, len, slab: None })
    }

    /// Cuts `count` zeroed buffers of `len` bytes from one *slab*, which is in huge pages where the system has them. The slab is
    /// freed with the last of them. They come in descending order of address.
    pub fn from_slab(len: usize, count: usize) -> io::Result<impl Iterator<Item = Buffer>> {
        assert!(len.is_multiple_of(ALIGN));
        let slab = Arc::new(MmapRaw::from(MmapMut::map_anon(len * count)?));
        #[cfg(target_os = "linux")]
        let _ = slab.advise(memmap2::Advice::HugePage);
        let first = NonNull::new(slab.as_mut_ptr()).ok_or_else(out_of_memory)?;
        let part = move |index| {
            // SAFETY: each part lies inside the slab, and no two overlap.
            let start = unsafe { first.add(index * len) };
            Buffer { start, len, slab: Some(slab.clone()) }
        };
        Ok((0..count).rev().map(part))
    }

    #[inline]
    pub fn is_from_slab(&self) -> bool {
        self.slab.is_some()
    }

    /// For use as atomics, in place of borrowing the bytes.
    pub(super) fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Default for Buffer {
    #[inline]
    fn default() -> Buffer {
        Buffer::EMPTY
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: `start` owns `len` initialised bytes.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: `start` owns `len` initialised bytes, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if self.len != 0 && !self.is_from_slab() {
            // SAFETY: `zeroed` checked this layout and allocated `start` with it.
            unsafe { alloc::dealloc(self.start.as_ptr(), Layout::from_size_align_unchecked(self.len, ALIGN)) }
        }
    }
}
