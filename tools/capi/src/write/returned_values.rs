//! The values that `mdb_get` returned last, whose memory a flush must not reuse.

use mdbx_store::raw::LentBuffers;

/// The number of values from `mdb_get` that a flush spares.
const RECENT: usize = 16;

#[derive(Default)]
pub(super) struct ReturnedValues {
    /// The addresses of the last values that `mdb_get` returned.
    pub recent: [usize; RECENT],
    next: usize,
    pub buffers: LentBuffers,
}

impl ReturnedValues {
    #[inline]
    pub fn note(&mut self, value: &[u8]) {
        self.recent[self.next % RECENT] = value.as_ptr().addr();
        self.next = self.next.wrapping_add(1);
    }

    /// Follows the end of the transaction.
    #[inline]
    pub fn end(&mut self) {
        self.buffers = LentBuffers::default();
    }
}
