//! The magic numbers of LMDB and libmdbx, by which their files are recognised.

pub const LMDB_MAGIC: u32 = 0xBEEF_C0DE;
/// Where it lies depends on the word size and the data version.
pub const LMDB_MAGIC_OFFSETS: [usize; 3] = [12, 16, 24];

/// Whether a file that starts with these bytes is libmdbx's, in either byte order.
pub fn is_libmdbx(start: &[u8]) -> bool {
    const MAGIC: [u8; 7] = [0x11, 0x4c, 0xef, 0xbd, 0x9d, 0x65, 0x59];
    start[..start.len().min(32)]
        .windows(MAGIC.len())
        .any(|bytes| bytes == MAGIC || bytes.iter().rev().eq(&MAGIC))
}
