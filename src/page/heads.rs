//! Key heads: four bytes of each key in a dense array, searched with vector compares.

#![allow(unsafe_code)]

use std::ops::Range;

/// Heads that one round of vector compares covers: a cache line.
const WINDOW: usize = 16;

/// The four bytes of `key` that follow the first `skip` in comparing order, padded with zeros.
#[inline(always)]
pub fn head(key: &[u8], skip: usize, reversed: bool) -> u32 {
    let len = key.len().saturating_sub(skip);
    if reversed {
        return (0..len.min(4)).fold(0, |head, i| head | u32::from(key[len - 1 - i]) << (24 - 8 * i));
    }
    let rest = &key[key.len() - len..];
    match (rest.first_chunk(), key.last_chunk()) {
        (Some(bytes), _) => u32::from_be_bytes(*bytes),
        (None, Some(bytes)) => (u64::from(u32::from_be_bytes(*bytes)) << (32 - 8 * len)) as u32,
        (None, None) => (0..len).fold(0, |head, i| head | u32::from(rest[i]) << (24 - 8 * i)),
    }
}

/// The positions among the first `count` heads that equal `head`; where it belongs, if there are none.
///
/// `heads` runs on to the end of the page, so that a window may overshoot `count`.
#[inline(always)]
pub fn equal_range(heads: &[[u8; 4]], count: usize, head: u32) -> Range<usize> {
    let Some(heads) = heads.get(..count + WINDOW) else { return 0..0 };
    let start = count_below(heads, count, head);
    let end = if start >= count || u32::from_le_bytes(heads[start]) != head {
        start
    } else if start + 1 == count || u32::from_le_bytes(heads[start + 1]) != head {
        start + 1
    } else {
        count_through(heads, count, head).max(start)
    };
    start..end
}

#[inline(never)]
fn count_through(heads: &[[u8; 4]], count: usize, head: u32) -> usize {
    head.checked_add(1).map_or(count, |next| count_below(heads, count, next))
}

#[inline(always)]
fn count_below(heads: &[[u8; 4]], count: usize, head: u32) -> usize {
    let (mut base, mut len) = (0, count);
    while len > WINDOW {
        // Three probes at once, none of which waits for another.
        let quarter = len / 4;
        let below = |probe: usize| usize::from(u32::from_le_bytes(heads[base + probe * quarter]) < head);
        base += quarter * (below(3) + below(2) + below(1));
        len -= 3 * quarter;
    }
    let Some(window) = heads[base..].first_chunk() else { return base };
    base + leading_below(window, head).min(len)
}

/// SSE2 is part of every x86-64 processor, so this inlines into the search with no dispatch.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn leading_below(window: &[[u8; 4]; WINDOW], head: u32) -> usize {
    use std::arch::x86_64::*;
    // SAFETY: SSE2 is always present, and the four unaligned loads cover exactly the 64 bytes of `window`.
    unsafe {
        // The compare is signed, so flip the top bits.
        let (flip, head) = (_mm_set1_epi32(i32::MIN), _mm_set1_epi32(head as i32 ^ i32::MIN));
        let below =
            |i| _mm_cmpgt_epi32(head, _mm_xor_si128(_mm_loadu_si128(window.as_ptr().add(i).cast()), flip));
        let bytes =
            _mm_packs_epi16(_mm_packs_epi32(below(0), below(4)), _mm_packs_epi32(below(8), below(12)));
        _mm_movemask_epi8(bytes).trailing_ones() as usize
    }
}

#[cfg(not(target_arch = "x86_64"))]
use portable_leading_below as leading_below;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline]
fn portable_leading_below(window: &[[u8; 4]; WINDOW], head: u32) -> usize {
    let bit = |i: usize| u32::from(u32::from_le_bytes(window[i]) < head) << i;
    (0..WINDOW).fold(0, |mask, i| mask | bit(i)).trailing_ones() as usize
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn near_the_edges() -> impl Strategy<Value = u32> {
        prop_oneof![0..4u32, 0x7fff_fffe..0x8000_0002u32, u32::MAX - 2..=u32::MAX, any::<u32>()]
    }

    proptest! {
        #[test]
        fn search_agrees_with_a_plain_one(
            mut sorted in vec(near_the_edges(), 0..200),
            after in vec(any::<u32>(), WINDOW),
            head in near_the_edges(),
        ) {
            sorted.sort_unstable();
            let heads: Vec<_> = sorted.iter().chain(&after).map(|head| head.to_le_bytes()).collect();
            let expected = sorted.partition_point(|&h| h < head)..sorted.partition_point(|&h| h <= head);
            prop_assert_eq!(equal_range(&heads, sorted.len(), head), expected);
            let window = heads.first_chunk().unwrap();
            prop_assert_eq!(leading_below(window, head), portable_leading_below(window, head));
        }

        #[test]
        fn a_head_is_the_next_four_bytes(key in vec(any::<u8>(), 0..12), skip in 0..14usize) {
            let expected = u32::from_be_bytes(std::array::from_fn(|i| key.get(skip + i).copied().unwrap_or(0)));
            prop_assert_eq!(head(&key, skip, false), expected);
            let reversed: Vec<_> = key.iter().rev().copied().collect();
            prop_assert_eq!(head(&reversed, skip, true), expected);
        }
    }
}
