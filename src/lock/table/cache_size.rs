//! How large the write cache is, which follows the lock table in the lock file. It changes under the writer lock.

use super::Word;

#[derive(Clone, Copy)]
pub struct CacheSize<'t> {
    frames: Word<'t>,
    capacity: Word<'t>,
}

impl<'t> CacheSize<'t> {
    #[inline]
    pub(super) fn new([frames]: [Word<'t>; 1], [capacity]: [Word<'t>; 1]) -> Self {
        CacheSize { frames, capacity }
    }

    /// The frames that the lock file has room for. There is no cache while this is 0.
    #[inline]
    pub fn frames(self) -> usize {
        self.frames.get() as usize
    }

    /// The most frames that it may have, which decides its layout. It is 0 until the first cache is made, and then stays.
    #[inline]
    pub fn capacity(self) -> usize {
        self.capacity.get() as usize
    }

    /// Comes after the lock file has grown, or before it is cut.
    pub fn set(self, frames: usize, capacity: usize) {
        self.capacity.set(capacity as u64);
        self.frames.set(frames as u64);
    }
}
