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
    #[inline]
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
#[inline]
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

/// The number of leading bytes that are equal.
#[inline]
pub fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let len = a.len().min(b.len());
    let (a, b) = (&a[..len], &b[..len]);
    let differ = |x: &[u8; 8], y: &[u8; 8]| u64::from_le_bytes(*x) ^ u64::from_le_bytes(*y);
    let (Some(a_end), Some(b_end)) = (a.last_chunk(), b.last_chunk()) else {
        return a.iter().zip(b).take_while(|(x, y)| x == y).count();
    };
    for (word, (x, y)) in a.as_chunks().0.iter().zip(b.as_chunks().0).enumerate() {
        let bits = differ(x, y);
        if bits != 0 {
            return word * 8 + bits.trailing_zeros() as usize / 8;
        }
    }
    len - 8 + differ(a_end, b_end).trailing_zeros() as usize / 8
}

/// The number of bytes that are equal from the end at which comparing starts.
#[inline]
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
