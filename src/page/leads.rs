//! Key leads: four bytes of each key in a dense array, searched with vector compares.

#![allow(unsafe_code)]

use std::ops::Range;

/// Leads that one round of vector compares covers: a cache line.
const WINDOW: usize = 16;

/// The four bytes of `key` that follow the first `skip` in comparing order, padded with zeros.
#[inline(always)]
pub fn lead(key: &[u8], skip: usize, reversed: bool) -> u32 {
    let len = key.len().saturating_sub(skip);
    if reversed {
        return (0..len.min(4)).fold(0, |lead, i| lead | u32::from(key[len - 1 - i]) << (24 - 8 * i));
    }
    let rest = &key[key.len() - len..];
    match (rest.first_chunk(), key.last_chunk()) {
        (Some(bytes), _) => u32::from_be_bytes(*bytes),
        (None, Some(bytes)) => (u64::from(u32::from_be_bytes(*bytes)) << (32 - 8 * len)) as u32,
        (None, None) => (0..len).fold(0, |lead, i| lead | u32::from(rest[i]) << (24 - 8 * i)),
    }
}

/// The positions among the first `count` leads that equal `lead`; where it belongs, if there are none.
///
/// `leads` runs on to the end of the page, so that a window may overshoot `count`.
#[inline(always)]
pub fn equal_range(leads: &[[u8; 4]], count: usize, lead: u32) -> Range<usize> {
    let Some(leads) = leads.get(..count + WINDOW) else { return 0..0 };
    let start = count_below(leads, count, lead);
    let end = if start >= count || u32::from_le_bytes(leads[start]) != lead {
        start
    } else if start + 1 == count || u32::from_le_bytes(leads[start + 1]) != lead {
        start + 1
    } else {
        count_through(leads, count, lead).max(start)
    };
    start..end
}

#[inline(never)]
fn count_through(leads: &[[u8; 4]], count: usize, lead: u32) -> usize {
    lead.checked_add(1).map_or(count, |next| count_below(leads, count, next))
}

#[inline(always)]
fn count_below(leads: &[[u8; 4]], count: usize, lead: u32) -> usize {
    let (mut base, mut len) = (0, count);
    while len > WINDOW {
        // Three probes at once, none of which waits for another.
        let quarter = len / 4;
        let below = |probe: usize| usize::from(u32::from_le_bytes(leads[base + probe * quarter]) < lead);
        base += quarter * (below(3) + below(2) + below(1));
        len -= 3 * quarter;
    }
    let Some(window) = leads[base..].first_chunk() else { return base };
    base + below_in_window(window, lead).min(len)
}

/// SSE2 is part of every x86-64 processor, so this inlines into the search with no dispatch.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn below_in_window(window: &[[u8; 4]; WINDOW], lead: u32) -> usize {
    use std::arch::x86_64::*;
    // SAFETY: SSE2 is always present, and the four unaligned loads cover exactly the 64 bytes of `window`.
    unsafe {
        // The compare is signed, so flip the top bits.
        let (flip, lead) = (_mm_set1_epi32(i32::MIN), _mm_set1_epi32(lead as i32 ^ i32::MIN));
        let below =
            |i| _mm_cmpgt_epi32(lead, _mm_xor_si128(_mm_loadu_si128(window.as_ptr().add(i).cast()), flip));
        let bytes =
            _mm_packs_epi16(_mm_packs_epi32(below(0), below(4)), _mm_packs_epi32(below(8), below(12)));
        _mm_movemask_epi8(bytes).trailing_ones() as usize
    }
}

#[cfg(not(target_arch = "x86_64"))]
use portable_below_in_window as below_in_window;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline]
fn portable_below_in_window(window: &[[u8; 4]; WINDOW], lead: u32) -> usize {
    let bit = |i: usize| u32::from(u32::from_le_bytes(window[i]) < lead) << i;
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
            lead in near_the_edges(),
        ) {
            sorted.sort_unstable();
            let leads: Vec<_> = sorted.iter().chain(&after).map(|lead| lead.to_le_bytes()).collect();
            let expected = sorted.partition_point(|&h| h < lead)..sorted.partition_point(|&h| h <= lead);
            prop_assert_eq!(equal_range(&leads, sorted.len(), lead), expected);
            let window = leads.first_chunk().unwrap();
            prop_assert_eq!(below_in_window(window, lead), portable_below_in_window(window, lead));
        }

        #[test]
        fn a_lead_is_the_next_four_bytes(key in vec(any::<u8>(), 0..12), skip in 0..14usize) {
            let expected = u32::from_be_bytes(std::array::from_fn(|i| key.get(skip + i).copied().unwrap_or(0)));
            prop_assert_eq!(lead(&key, skip, false), expected);
            let reversed: Vec<_> = key.iter().rev().copied().collect();
            prop_assert_eq!(lead(&reversed, skip, true), expected);
        }
    }
}
