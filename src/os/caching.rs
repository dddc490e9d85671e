//! Copying memory through the processor's caches, or past them.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    Keep,
    /// For bytes that would leave the cache before they are read. It spares loading what they replace.
    /// No code may use or publish them until this thread has called [`Caching::settle`].
    Bypass,
}

impl Caching {
    /// Both have one length.
    #[inline]
    pub fn copy(self, from: &[u8], to: &mut [u8]) {
        #[cfg(target_arch = "x86_64")]
        if let (true, (lines, [])) = (self.bypasses_at(to) && from.len() == to.len(), from.as_chunks::<64>())
        {
            use std::arch::x86_64::*;
            for (from, to) in lines.iter().zip(to.as_chunks_mut::<64>().0) {
                let (from, to) = (from.as_ptr().cast::<__m128i>(), to.as_mut_ptr().cast::<__m128i>());
                // SAFETY: SSE2 is always present, and the stores are aligned and within `to`, which no code
                // touches before the fence in `settle`.
                (0..4).for_each(|part| unsafe {
                    _mm_stream_si128(to.add(part), _mm_loadu_si128(from.add(part)))
                });
            }
            return;
        }
        to.copy_from_slice(from);
    }

    /// Only whole lines can be stored past the cache.
    #[cfg(target_arch = "x86_64")]
    #[inline]
    pub fn bypasses_at(self, to: &[u8]) -> bool {
        self == Caching::Bypass && to.as_ptr().addr().is_multiple_of(64)
    }

    /// Puts this thread's copies past the cache before all its later stores, as ordinary stores are. It waits for memory.
    pub fn settle() {
        // SAFETY: SSE is always present.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::Buffer;

    #[test]
    fn a_copy_past_the_cache_changes_exactly_its_range() {
        let from = Vec::from_iter((1..=255).cycle().take(4200));
        for (at, len) in [(64, 4096), (0, 64), (64, 0), (8, 4096), (64, 100)] {
            let (mut to, mut expected) = (Buffer::zeroed(4224).unwrap(), [0; 4224]);
            expected[at..at + len].copy_from_slice(&from[1..=len]);
            Caching::Bypass.copy(&from[1..=len], &mut to[at..at + len]);
            Caching::settle();
            assert_eq!(*to, expected);
        }
    }
}
