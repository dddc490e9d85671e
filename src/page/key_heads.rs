//! Key heads: four bytes of each key of a page, in a dense array that is searched with vector compares.
//!
//! They are the bytes after the prefix that all keys of the page share. A search reads the keys themselves only where
//! their heads equal that of the key that it looks for.

#![allow(unsafe_code)]

use std::hint::select_unpredictable;

/// Key heads that one round of vector compares covers: a cache line.
const WINDOW: usize = 16;

/// The four bytes of `key` that follow the first `skip` in comparing order, padded with zeros.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn key_head(key: &[u8], skip: usize, reversed: bool) -> u32 {
    if !reversed && let Some(bytes) = key.get(skip..skip + 4).and_then(<[u8]>::first_chunk) {
        return u32::from_be_bytes(*bytes);
    }
    let len = key.len().saturating_sub(skip);
    match key.last_chunk() {
        _ if reversed => {
            (0..len.min(4)).fold(0, |key_head, i| key_head | u32::from(key[len - 1 - i]) << (24 - 8 * i))
        }
        Some(bytes) => (u64::from(u32::from_be_bytes(*bytes)) << (32 - 8 * len)) as u32,
        None => (0..len).fold(0, |key_head, i| key_head | u32::from(key[skip + i]) << (24 - 8 * i)),
    }
}

/// Sorted key heads, and after them at least a window's worth of other bytes of their page.
#[derive(Clone, Copy)]
pub struct KeyHeads<'p> {
    bytes: &'p [[u8; 4]],
    count: usize,
}

impl<'p> KeyHeads<'p> {
    /// The bytes that must follow the key heads.
    pub const OVERSHOOT: usize = 4 * WINDOW;

    /// The first `count` key heads of `bytes`.
    ///
    /// # Safety
    /// At least [`OVERSHOOT`](Self::OVERSHOOT) bytes follow them.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn new(bytes: &'p [u8], count: usize) -> KeyHeads<'p> {
        debug_assert!(4 * count + KeyHeads::OVERSHOOT <= bytes.len());
        KeyHeads { bytes: bytes.as_chunks().0, count }
    }

    /// Whether there is such a key head, and it equals `key_head`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn is_equal(self, index: usize, key_head: u32) -> bool {
        // SAFETY: `bytes` has that many key heads.
        index < self.count && u32::from_le_bytes(unsafe { *self.bytes.get_unchecked(index) }) == key_head
    }

    /// The position of the first key head that is not below `key_head`, and whether it is equal.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn search(self, key_head: u32) -> (usize, bool) {
        let index = self.count_below(key_head);
        (index, self.is_equal(index, key_head))
    }

    /// The end of the key heads that equal `key_head`, as the one at `first` does.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn end_of_ties(self, first: usize, key_head: u32) -> usize {
        if self.is_equal(first + 1, key_head) {
            self.count_through(key_head).max(first + 1)
        } else {
            first + 1
        }
    }

    #[inline(never)]
    fn count_through(self, key_head: u32) -> usize {
        key_head.checked_add(1).map_or(self.count, |next| self.count_below(next))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn count_below(self, key_head: u32) -> usize {
        // However a damaged page's key heads lie, `base + len` stays within the count.
        let (mut base, mut len) = (0, self.count);
        while len > WINDOW {
            // Three probes at once, none of which waits for another.
            let quarter = len / 4;
            for probe in [base + quarter, base + 2 * quarter, base + 3 * quarter] {
                // SAFETY: a probe is below `base + len`.
                let own = u32::from_le_bytes(unsafe { *self.bytes.get_unchecked(probe) });
                base = select_unpredictable(own < key_head, probe, base);
            }
            len -= 3 * quarter;
        }
        // SAFETY: `base` is at most the count, and a window follows that.
        let window = unsafe { &*self.bytes.as_ptr().add(base).cast() };
        base + below_in_window(window, key_head).min(len)
    }
}

/// SSE2 is part of every x86-64 processor, so this inlines into the search with no dispatch.
#[cfg(target_arch = "x86_64")]
#[cfg_attr(not(debug_assertions), inline(always))]
fn below_in_window(window: &[[u8; 4]; WINDOW], key_head: u32) -> usize {
    use std::arch::x86_64::*;
    // SAFETY: SSE2 is always present, and the four unaligned loads cover exactly the 64 bytes of `window`.
    unsafe {
        // The compare is signed, so flip the top bits.
        let (flip, key_head) = (_mm_set1_epi32(i32::MIN), _mm_set1_epi32(key_head as i32 ^ i32::MIN));
        let below = |i| {
            _mm_cmpgt_epi32(key_head, _mm_xor_si128(_mm_loadu_si128(window.as_ptr().add(i).cast()), flip))
        };
        let bytes =
            _mm_packs_epi16(_mm_packs_epi32(below(0), below(4)), _mm_packs_epi32(below(8), below(12)));
        _mm_movemask_epi8(bytes).trailing_ones() as usize
    }
}

#[cfg(not(target_arch = "x86_64"))]
use portable_below_in_window as below_in_window;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline]
fn portable_below_in_window(window: &[[u8; 4]; WINDOW], key_head: u32) -> usize {
    let bit = |i: usize| u32::from(u32::from_le_bytes(window[i]) < key_head) << i;
    (0..WINDOW).fold(0, |mask, i| mask | bit(i)).trailing_ones() as usize
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn equal_range(key_heads: &[[u8; 4]], key_head: u32) -> std::ops::Range<usize> {
        // SAFETY: a window is left over.
        let key_heads =
            unsafe { KeyHeads::new(key_heads.as_flattened(), key_heads.len().checked_sub(WINDOW).unwrap()) };
        let (first, is_tie) = key_heads.search(key_head);
        first..if is_tie { key_heads.end_of_ties(first, key_head) } else { first }
    }

    fn near_the_edges() -> impl Strategy<Value = u32> {
        prop_oneof![0..4u32, 0x7fff_fffe..0x8000_0002u32, u32::MAX - 2..=u32::MAX, any::<u32>()]
    }

    proptest! {
        #[test]
        fn search_agrees_with_a_plain_one(
            mut sorted in vec(near_the_edges(), 0..200),
            after in vec(any::<u32>(), WINDOW),
            key_head in near_the_edges(),
        ) {
            sorted.sort_unstable();
            let key_heads: Vec<_> = sorted.iter().chain(&after).map(|key_head| key_head.to_le_bytes()).collect();
            let expected = sorted.partition_point(|&h| h < key_head)..sorted.partition_point(|&h| h <= key_head);
            prop_assert_eq!(equal_range(&key_heads, key_head), expected);
            let window = key_heads.first_chunk().unwrap();
            prop_assert_eq!(below_in_window(window, key_head), portable_below_in_window(window, key_head));
        }

        #[test]
        fn a_search_of_unsorted_leads_stays_among_them(key_heads in vec(any::<[u8; 4]>(), WINDOW..600), key_head: u32) {
            let found = equal_range(&key_heads, key_head);
            prop_assert!(found.start <= found.end && found.end <= key_heads.len() - WINDOW);
        }

        #[test]
        fn a_lead_is_the_next_four_bytes(key in vec(any::<u8>(), 0..12), skip in 0..14usize) {
            let expected = u32::from_be_bytes(std::array::from_fn(|i| key.get(skip + i).copied().unwrap_or(0)));
            prop_assert_eq!(key_head(&key, skip, false), expected);
            let reversed: Vec<_> = key.iter().rev().copied().collect();
            prop_assert_eq!(key_head(&reversed, skip, true), expected);
        }
    }
}
