//! Handling 64-bit file sizes and offsets in a 32-bit process.

use std::io;

/// What does not fit becomes the greatest `usize`, which fails every bounds check and allocation. A cast would cut it to
/// one that may pass.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn saturate(number: u64) -> usize {
    if usize::BITS < u64::BITS && number > usize::MAX as u64 { usize::MAX } else { number as usize }
}

/// With 32 bits, it is the addresses that run out for a large file, and not the memory that the system's message names.
pub fn explain_failed_map(error: io::Error, len: u64) -> io::Error {
    if usize::BITS >= 64 || len < 256 << 20 || error.kind() != io::ErrorKind::OutOfMemory {
        return error;
    }
    let cause =
        format!("a file of {len} bytes is too large to map in this 32-bit process; a 64-bit one can open it");
    io::Error::new(io::ErrorKind::OutOfMemory, cause)
}
