//! The records that describe a tree (root, depth and page counts) and a table (its tree and its options).
//!
//! They are stored in the meta page, and for named tables in the catalog.

use std::ops::Deref;

use super::bytes::{put, take, take_u64};
use super::{CodecNames, Layout, Link, OrderKind, OrderName, PageNo};

/// No tree has more levels. A branch has at least two children, so this allows 2^31 leaves at the least.
pub const MAX_DEPTH: usize = 32;

/// Where a tree is, and its size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TreeRecord {
    /// All zero in an empty tree.
    pub root: Link,
    /// 0 for an empty tree, 1 if the root is a leaf.
    pub depth: u8,
    pub branch_pages: u64,
    pub leaf_pages: u64,
    pub overflow_pages: u64,
}

impl TreeRecord {
    pub(super) const LEN: usize = 48;

    #[inline]
    pub fn entries(&self) -> u64 {
        self.root.count()
    }

    #[inline]
    pub fn pages(&self) -> u64 {
        self.branch_pages.wrapping_add(self.leaf_pages).wrapping_add(self.overflow_pages)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn to_bytes(self) -> [u8; TreeRecord::LEN] {
        let mut bytes = [0; TreeRecord::LEN];
        bytes[..Link::LEN].copy_from_slice(&self.root.to_bytes());
        bytes[Link::LEN] = self.depth;
        let counts = [self.branch_pages, self.leaf_pages, self.overflow_pages].map(u64::to_le_bytes);
        bytes[24..].copy_from_slice(counts.as_flattened());
        bytes
    }

    #[inline]
    pub(super) fn take(bytes: &mut &[u8]) -> Option<TreeRecord> {
        let root = Link::from_bytes(&take(bytes)?);
        let depth = u32::from_le_bytes(take(bytes)?);
        let mut pages = || take_u64(bytes).filter(|&pages| pages < PageNo::LIMIT.0);
        let record = TreeRecord {
            root,
            depth: depth as u8,
            branch_pages: pages()?,
            leaf_pages: pages()?,
            overflow_pages: pages()?,
        };
        let sound = match depth as usize {
            0 => record == TreeRecord::default(),
            1..=MAX_DEPTH => root.dirty_index().is_none() && root.count() > 0,
            _ => false,
        };
        sound.then_some(record)
    }
}

/// A tree and its options: a value of the catalog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TableRecord {
    pub tree: TreeRecord,
    pub layout: Layout,
}

const MULTI: u8 = 1;
const FIXED_WIDTH: u8 = 2;
const WHOLE_SEPARATORS: u8 = 4;

impl TableRecord {
    /// The bytes of a record without the names of its codecs.
    pub const LEN: usize = 116;
    /// The bytes of a record with them.
    pub const MAX_LEN: usize = TableRecord::LEN + CodecNames::LEN;

    pub fn empty(layout: Layout) -> TableRecord {
        TableRecord { tree: TreeRecord::default(), layout }
    }

    /// Reads a value of the catalog.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn from_bytes(mut bytes: &[u8]) -> Option<TableRecord> {
        let mut record = TableRecord::take(&mut bytes)?;
        if !bytes.is_empty() {
            record.layout.codecs = CodecNames::take(&mut bytes)?;
        }
        bytes.is_empty().then_some(record)
    }

    /// Returns a value of the catalog. It ends in the names of the codecs, if there are any.
    #[inline]
    pub fn to_bytes(self) -> CatalogValue {
        let mut bytes = [0; TableRecord::MAX_LEN];
        let out = &mut &mut bytes[..];
        put(out, self.without_codecs());
        self.layout.codecs.encode(out);
        CatalogValue {
            bytes,
            len: if self.layout.codecs.is_set() { TableRecord::MAX_LEN } else { TableRecord::LEN },
        }
    }

    #[inline]
    pub(super) fn without_codecs(&self) -> [u8; TableRecord::LEN] {
        let layout = &self.layout;
        let flags = (u8::from(layout.multi) * MULTI)
            | (u8::from(layout.fixed_width) * FIXED_WIDTH)
            | (u8::from(layout.whole_separators) * WHOLE_SEPARATORS);
        let mut bytes = [0; TableRecord::LEN];
        let out = &mut &mut bytes[..];
        put(out, self.tree.to_bytes());
        put(out, [flags, layout.align_shift, layout.key_order as u8, layout.value_order as u8]);
        put(out, layout.custom_key_order.0);
        put(out, layout.custom_value_order.0);
        bytes
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn take(bytes: &mut &[u8]) -> Option<TableRecord> {
        let tree = TreeRecord::take(bytes)?;
        let [flags, align_shift, key_order, value_order] = take(bytes)?;
        if flags > MULTI | FIXED_WIDTH | WHOLE_SEPARATORS
            || u32::from(align_shift) > Layout::MAX_ALIGN.ilog2()
        {
            return None;
        }
        let layout = Layout {
            multi: flags & MULTI != 0,
            fixed_width: flags & FIXED_WIDTH != 0,
            whole_separators: flags & WHOLE_SEPARATORS != 0,
            align_shift,
            key_order: OrderKind::from_code(key_order)?,
            value_order: OrderKind::from_code(value_order)?,
            custom_key_order: OrderName(take(bytes)?),
            custom_value_order: OrderName(take(bytes)?),
            codecs: CodecNames::NONE,
        };
        Some(TableRecord { tree, layout })
    }
}

/// The bytes of a [`TableRecord`].
pub struct CatalogValue {
    bytes: [u8; TableRecord::MAX_LEN],
    len: usize,
}

impl Deref for CatalogValue {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
