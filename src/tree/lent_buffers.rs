//! The buffers of flushed dirty pages that a caller still has pointers into.
//!
//! The C library hands out pointers to values in dirty pages. A flush would recycle those pages' buffers, so it first
//! offers each to a [`LentBuffers`].

use crate::os::Buffer;

/// Keeps such buffers unchanged until it is dropped.
#[derive(Default)]
pub struct LentBuffers {
    /// In ascending order.
    addresses: Vec<usize>,
    buffers: Vec<Buffer>,
}

impl LentBuffers {
    /// From now on keeps only the buffers that hold one of `addresses`.
    pub(crate) fn keep_only(&mut self, mut addresses: Vec<usize>) {
        addresses.sort_unstable();
        self.addresses = addresses;
        std::mem::take(&mut self.buffers).into_iter().for_each(|buffer| drop(self.offer(buffer)));
    }

    /// Returns the buffer, unless it is one to keep.
    pub(super) fn offer(&mut self, buffer: Buffer) -> Option<Buffer> {
        let start = buffer.as_ptr().addr();
        let next = self.addresses.get(self.addresses.partition_point(|&address| address < start));
        if next.is_none_or(|address| address - start >= buffer.len()) {
            return Some(buffer);
        }
        self.buffers.push(buffer);
        None
    }
}
