//! Which variant of LMDB's format a file is in, and the sizes that follow from it.

use crate::error::{Error, ErrorKind, Result};
use crate::page::{LMDB_MAGIC, LMDB_MAGIC_OFFSETS, is_libmdbx};

/// A data version and a word size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub version: u32,
    /// The bytes in a page number: 4 or 8.
    pub word: usize,
}

impl Layout {
    /// Recognises a meta page. `None` if it has no magic that is known here.
    pub fn detect(page: &[u8]) -> Result<Option<Layout>> {
        for at in LMDB_MAGIC_OFFSETS {
            let (Some(magic), Some(version)) = (u32_at(page, at), u32_at(page, at + 4)) else { break };
            if magic == LMDB_MAGIC {
                return match Layout::with_header(at, version) {
                    Some(layout) => Ok(Some(layout)),
                    None => Err(unsupported(format!(
                        "LMDB data version {version} is not supported (1 to 3 are); {VIA_DUMP}"
                    ))),
                };
            }
            if magic.swap_bytes() == LMDB_MAGIC {
                return Err(big_endian(page, at, version.swap_bytes()));
            }
        }
        if is_libmdbx(page) {
            return Err(libmdbx());
        }
        Ok(None)
    }

    fn with_header(header: usize, version: u32) -> Option<Layout> {
        let layouts = [4, 8].map(|word| Layout { version, word });
        layouts.into_iter().find(|layout| (1..=3).contains(&version) && layout.header() == header)
    }

    /// The size of a page's header. It ends in four 16-bit fields: item size, flags, lower and upper.
    pub fn header(self) -> usize {
        8 + if self.version == 1 { self.word } else { 2 * self.word }
    }

    /// What must be added to the offsets that a page stores.
    pub fn base(self) -> usize {
        if self.version == 1 { 0 } else { self.header() }
    }

    /// The size of a tree's record.
    pub fn tree_record(self) -> usize {
        8 + 5 * self.word
    }

    /// The offset of the free list's record in a meta page. Its first field is the page size.
    pub fn meta_trees(self) -> usize {
        self.header() + 8 + 2 * self.word
    }

    /// The size of the reference that stands in a leaf for an overflow value.
    pub fn overflow_reference(self) -> usize {
        if self.version == 1 { self.word } else { 3 * self.word }
    }

    /// The room that a key takes before its value.
    pub fn key_room(self, len: usize) -> usize {
        if self.version == 3 { len.next_multiple_of(2) } else { len }
    }

    /// The page number that stands for none.
    pub fn no_page(self) -> u64 {
        u64::MAX >> (64 - 8 * self.word)
    }

    pub fn word_at(self, bytes: &[u8], at: usize) -> Option<u64> {
        match self.word {
            4 => u32_at(bytes, at).map(u64::from),
            _ => array_at(bytes, at).map(u64::from_le_bytes),
        }
    }

    /// Names the variant for a message.
    pub fn describe(self, byte_order: &str, page_size: u32) -> String {
        let (version, bits) = (self.version, self.word * 8);
        format!("data version {version}, {bits}-bit, {byte_order}, {page_size}-byte pages")
    }
}

const VIA_DUMP: &str = "run `mdb_dump -a` where it was written, and give the output to `mdbx-load`";

fn big_endian(page: &[u8], header: usize, version: u32) -> Error {
    let variant = Layout::with_header(header, version)
        .and_then(|layout| {
            Some(layout.describe("big-endian", u32_at(page, layout.meta_trees())?.swap_bytes()))
        })
        .unwrap_or_else(|| format!("data version {version}, big-endian"));
    unsupported(format!("this LMDB database ({variant}) has a byte order that is not supported; {VIA_DUMP}"))
}

pub(super) fn libmdbx() -> Error {
    unsupported("this is a libmdbx database; convert it with `mdbx_dump -a OLD | mdbx-load NEW`".into())
}

pub(super) fn unsupported(message: String) -> Error {
    ErrorKind::Unsupported(message).into()
}

fn array_at<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

pub(super) fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    array_at(bytes, at).map(u16::from_le_bytes)
}

pub(super) fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    array_at(bytes, at).map(u32::from_le_bytes)
}
