//! Comparing keys and duplicates.

use std::cmp::Ordering;

/// A caller's comparison of two keys or two duplicates.
pub type Compare = dyn Fn(&[u8], &[u8]) -> Ordering + Send + Sync;

/// An order, ready to compare.
#[derive(Clone, Copy)]
pub enum Comparator {
    Bytes,
    /// From the last byte to the first, which also orders little-endian integers of one width.
    Reversed,
    Custom(&'static Compare),
}

impl Comparator {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        match self {
            Comparator::Bytes => compare_bytes(a, b),
            Comparator::Reversed => compare_reversed(a, b),
            Comparator::Custom(compare) => compare(a, b),
        }
    }

    #[inline]
    pub fn is_custom(self) -> bool {
        matches!(self, Comparator::Custom(_))
    }
}

/// Inline words beat a call to `memcmp` at the lengths that keys have.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn compare_bytes(a: &[u8], b: &[u8]) -> Ordering {
    let at = common_prefix(a, b);
    match (a.get(at), b.get(at)) {
        (Some(x), Some(y)) => x.cmp(y),
        _ => a.len().cmp(&b.len()),
    }
}

fn compare_reversed(a: &[u8], b: &[u8]) -> Ordering {
    match (<[u8; 8]>::try_from(a), <[u8; 8]>::try_from(b)) {
        (Ok(a), Ok(b)) => u64::from_le_bytes(a).cmp(&u64::from_le_bytes(b)),
        _ => a.iter().rev().cmp(b.iter().rev()),
    }
}

/// The same as `==`, without a call for short strings.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn is_equal(a: &[u8], b: &[u8]) -> bool {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn ends_agree<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    match a.len() {
        len if len != b.len() => false,
        8..=16 => ends_agree::<8>(a, b),
        0 => true,
        len @ 1..4 => ends_agree::<1>(a, b) && a[len / 2] == b[len / 2],
        4..8 => ends_agree::<4>(a, b),
        17..=32 => ends_agree::<16>(a, b),
        _ => a == b,
    }
}

/// Whether `key` starts with `prefix`, at the end at which comparing starts.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn has_prefix(key: &[u8], prefix: &[u8], reversed: bool) -> bool {
    key.len() >= prefix.len() && is_equal(leading(key, prefix.len(), reversed), prefix)
}

/// The number of leading bytes that are equal.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let len = a.len().min(b.len());
    let (a, b) = (&a[..len], &b[..len]);
    let differ = |x: &[u8; 8], y: &[u8; 8]| u64::from_le_bytes(*x) ^ u64::from_le_bytes(*y);
    let (Some(a_end), Some(b_end)) = (a.last_chunk(), b.last_chunk()) else {
        return short_common_prefix(a, b);
    };
    let mut at = 0;
    while let (true, Some(x), Some(y)) = (at + 8 < len, a[at..].first_chunk(), b[at..].first_chunk()) {
        let bits = differ(x, y);
        if bits != 0 {
            return at + bits.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    len - 8 + differ(a_end, b_end).trailing_zeros() as usize / 8
}

/// For two strings of one length below 8.
#[cfg_attr(not(debug_assertions), inline(always))]
fn short_common_prefix(a: &[u8], b: &[u8]) -> usize {
    // Overlapping loads put each byte in its place without a loop.
    let word = |bytes: &[u8]| match (bytes.first_chunk(), bytes.last_chunk(), bytes.len()) {
        (Some(low), Some(high), len) => {
            u64::from(u32::from_le_bytes(*low)) | u64::from(u32::from_le_bytes(*high)) << (8 * (len - 4))
        }
        (_, _, 0) => 0,
        (_, _, len) => {
            [0, len / 2, len - 1].into_iter().fold(0, |word, i| word | u64::from(bytes[i]) << (8 * i))
        }
    };
    ((word(a) ^ word(b)).trailing_zeros() as usize / 8).min(a.len())
}

/// The number of bytes that are equal from the end at which comparing starts.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn shared_len(a: &[u8], b: &[u8], reversed: bool) -> usize {
    if reversed {
        return a.iter().rev().zip(b.iter().rev()).take_while(|(x, y)| x == y).count();
    }
    common_prefix(a, b)
}

/// The first `len` bytes in comparing order, or all if there are fewer.
#[inline]
pub fn leading(key: &[u8], len: usize, reversed: bool) -> &[u8] {
    let len = len.min(key.len());
    if reversed { &key[key.len() - len..] } else { &key[..len] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comparing_by_words_agrees_with_comparing_by_bytes() {
        for (a_len, b_len, at) in (0..36 * 36 * 36).map(|n| (n % 36, n / 36 % 36, n / 36 / 36)) {
            let a: Vec<u8> = (0..a_len).map(|i| i as u8 * 7).collect();
            let b: Vec<u8> = (0..b_len).map(|i| (i as u8 * 7) ^ if i == at { 0x80 } else { 0 }).collect();
            assert_eq!(common_prefix(&a, &b), a_len.min(b_len).min(at));
            assert_eq!(compare_bytes(&a, &b), a.cmp(&b));
            assert_eq!(is_equal(&a, &b), a == b);
            assert_eq!(
                [false, true].map(|end| has_prefix(&a, &b, end)),
                [a.starts_with(&b), a.ends_with(&b)]
            );
            assert_eq!(compare_reversed(&a, &b), a.iter().rev().cmp(b.iter().rev()));
        }
    }
}
