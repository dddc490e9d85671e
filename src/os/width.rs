//! Numbers from a file, on a system whose addresses may be narrower.

/// What does not fit becomes the greatest `usize`, which fails every bounds check and allocation. A cast would cut it to
/// one that may pass.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn saturate(number: u64) -> usize {
    if usize::BITS < u64::BITS && number > usize::MAX as u64 { usize::MAX } else { number as usize }
}
