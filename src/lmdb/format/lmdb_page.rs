//! Bounds-checked views of LMDB's branch pages, leaf pages and sub-pages.

use super::lmdb_meta::Tree;
use super::variant::{Layout, u16_at, u32_at};
use crate::error::{Error, Result};

const BRANCH: u16 = 0x01;
const LEAF: u16 = 0x02;
const OVERFLOW: u16 = 0x04;
const META: u16 = 0x08;
const PACKED: u16 = 0x20;
const KIND_BITS: u16 = BRANCH | LEAF | OVERFLOW | META | PACKED;

const NODE_HEADER: usize = 8;
const NODE_OVERFLOW: u16 = 0x01;
const NODE_TREE: u16 = 0x02;
const NODE_DUPLICATES: u16 = 0x04;
const NODE_DUPLICATE_TREE: u16 = NODE_TREE | NODE_DUPLICATES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Branch,
    Leaf,
    /// A leaf of equally long keys, with no slots and no values (LMDB's LEAF2).
    Packed,
}

/// What a leaf holds under a key.
pub(super) enum Payload<'a> {
    Value(&'a [u8]),
    Overflow {
        first_page: u64,
        len: usize,
    },
    /// A named table, with the bytes of its record.
    Table(Tree, &'a [u8]),
    SubPage(&'a [u8]),
    SubTree(Tree),
}

/// A page whose header is sound.
pub(super) struct Page<'a> {
    layout: Layout,
    bytes: &'a [u8],
    /// The page to blame: this one, or for a sub-page the one around it.
    pub number: u64,
    pub kind: Kind,
    pub count: usize,
    /// The size of a packed sub-page's items.
    pub item_size: usize,
    /// Where the nodes begin.
    upper: usize,
}

impl<'a> Page<'a> {
    pub fn decode(layout: Layout, bytes: &'a [u8], number: u64) -> Result<Page<'a>> {
        let header = layout.header();
        if bytes.len() < header {
            return Err(Error::damaged(number, "a sub-page is shorter than its header"));
        }
        let [item_size, flags, lower, upper] =
            [8, 6, 4, 2].map(|back| u16_at(bytes, header - back).unwrap_or(0));
        let kind = match flags & KIND_BITS {
            BRANCH => Kind::Branch,
            LEAF => Kind::Leaf,
            bits if bits == LEAF | PACKED => Kind::Packed,
            _ => return Err(Error::damaged(number, format!("flags {flags:#x} are not a tree page's"))),
        };
        let (lower, upper) = (usize::from(lower) + layout.base(), usize::from(upper) + layout.base());
        // A packed page counts two bytes an item in `lower` whatever their size, so both bounds may pass its end.
        let in_bounds = kind == Kind::Packed || (lower <= upper && upper <= bytes.len());
        if lower < header || lower % 2 != 0 || !in_bounds {
            return Err(Error::damaged(number, "the bounds of its free space are wrong"));
        }
        Ok(Page {
            layout,
            bytes,
            number,
            kind,
            count: (lower - header) / 2,
            item_size: item_size.into(),
            upper,
        })
    }

    /// The bytes that are not free. `item_size` matters to a packed page only.
    pub fn used_bytes(&self, item_size: usize) -> usize {
        match self.kind {
            Kind::Packed => {
                (self.layout.header() + self.count.saturating_mul(item_size)).min(self.bytes.len())
            }
            _ => self.layout.header() + 2 * self.count + self.bytes.len() - self.upper,
        }
    }

    /// The page that entry `index` of a branch leads to.
    pub fn child(&self, index: usize) -> Result<u64> {
        let (low, high, _, _) = self.node(index).ok_or_else(|| self.outside(index))?;
        Ok(u64::from(low) | if self.layout.word == 8 { u64::from(high) << 32 } else { 0 })
    }

    /// Entry `index` of a leaf.
    pub fn entry(&self, index: usize) -> Result<(&'a [u8], Payload<'a>)> {
        let (len, flags, key, rest) = self.node(index).ok_or_else(|| self.outside(index))?;
        let (layout, len) = (self.layout, len as usize);
        let inline = rest.get(..len);
        let tree = |bytes| Tree::decode(layout, bytes, self.number);
        let payload = match flags {
            0 => inline.map(Payload::Value),
            NODE_OVERFLOW => rest
                .get(..layout.overflow_reference())
                .and_then(|reference| layout.word_at(reference, 0))
                .map(|first_page| Payload::Overflow { first_page, len }),
            NODE_TREE => inline.and_then(|bytes| Some(Payload::Table(tree(bytes)?, bytes))),
            NODE_DUPLICATES => inline.map(Payload::SubPage),
            NODE_DUPLICATE_TREE => inline.and_then(tree).map(Payload::SubTree),
            _ => return Err(Error::damaged(self.number, format!("entry {index} has flags {flags:#x}"))),
        };
        Ok((key, payload.ok_or_else(|| self.outside(index))?))
    }

    /// Item `index` of a leaf of duplicates, packed or not.
    pub fn duplicate(&self, index: usize, item_size: usize) -> Result<&'a [u8]> {
        let item = match self.kind {
            // Items of no bytes are all equal, so there cannot be two.
            Kind::Packed if item_size == 0 && index > 0 => None,
            Kind::Packed => index
                .checked_mul(item_size)
                .and_then(|at| self.bytes[self.layout.header()..].get(at..)?.get(..item_size)),
            _ => self.node(index).map(|(_, _, key, _)| key),
        };
        item.ok_or_else(|| self.outside(index))
    }

    /// A node's two leading fields, its key, and all that follows the key.
    fn node(&self, index: usize) -> Option<(u32, u16, &'a [u8], &'a [u8])> {
        let at = usize::from(u16_at(self.bytes, self.layout.header() + 2 * index)?) + self.layout.base();
        let node = self.bytes.get(at..).filter(|_| at >= self.upper && at.is_multiple_of(2))?;
        let key_len = usize::from(u16_at(node, 6)?);
        let key = node.get(NODE_HEADER..NODE_HEADER + key_len)?;
        let rest = node.get(NODE_HEADER + self.layout.key_room(key_len)..)?;
        Some((u32_at(node, 0)?, u16_at(node, 4)?, key, rest))
    }

    fn outside(&self, index: usize) -> Error {
        Error::damaged(self.number, format!("entry {index} does not fit the page"))
    }
}

/// The length in pages of the overflow run that starts with `header`, if one does.
pub(super) fn overflow_pages(layout: Layout, header: &[u8]) -> Option<u64> {
    let flags = u16_at(header, layout.header() - 6)?;
    u32_at(header, layout.header() - 4).filter(|_| flags & KIND_BITS == OVERFLOW).map(u64::from)
}
