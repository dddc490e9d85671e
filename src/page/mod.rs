//! The byte layouts of the data file, and search and editing within one page. `docs/format.md` specifies the layouts.
//!
//! A [`Leaf`] holds entries, a [`Branch`] holds [`Link`]s to its children, and a [`Meta`] record names the roots of one
//! commit. This folder does no I/O and follows no link; `tree` does that.
//!
//! Nothing here trusts stored bytes: a reader returns `None` where they make no sense, and its caller reports the page
//! as damaged. Editors work only on pages that passed `validate`.

mod branch;
mod bytes;
mod cells;
mod codec_name;
mod duplicate_block;
mod duplicate_block_edit;
mod fill;
mod foreign;
mod key_heads;
mod layout;
mod leaf;
mod leaf_edit;
mod link;
mod meta;
mod order;
mod packer;
mod prefetch;
mod size;
mod tree_record;
mod wal_fields;
#[cfg(target_arch = "x86_64")]
mod xxh3;

pub use branch::{Branch, BranchMut, BranchSizer, Child, Separator, Spot};
pub use bytes::{put_varint, take, take_u64, take_varint};
pub use codec_name::{CodecName, CodecNames};
pub use duplicate_block::DuplicateBlock;
pub use fill::Fill;
pub use foreign::{LMDB_MAGIC, LMDB_MAGIC_OFFSETS, is_libmdbx};
pub use layout::{Layout, OrderKind, OrderName, Shape};
pub use leaf::{Cell, Leaf};
pub use leaf_edit::{Arrival, Entry, LeafMut, LeafSizer, Trend};
pub use link::{CommitId, Link, PageNo, checksum, copy_and_checksum};
pub use meta::{Identity, META_PAGE_SIZE, META_PAGES_LEN, Meta, MetaPage};
pub use order::{Comparator, Compare, common_prefix, is_equal, shared_len};
pub use packer::LeafPacker;
pub use prefetch::{prefetch, prefetch_beside, prefetch_ends, prefetch_page, prefetch_thinly};
pub use size::PageSize;
pub use tree_record::{MAX_DEPTH, TableRecord, TreeRecord};
pub use wal_fields::{MAX_WAL, RECORD_ALIGNMENT, WAL_BLOCK, Wal};
