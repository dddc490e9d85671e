//! A read-only reader of LMDB's data files: versions 1 to 3, 32- and 64-bit, any page size.
//!
//! It reads with `pread`, takes no lock and distrusts every offset. Because it holds no reader slot, a live
//! writer may reuse its pages: whatever was read counts only inside [`Snapshot::confirmed`].

mod lmdb_lock_file;
mod lmdb_meta;
mod lmdb_page;
mod lmdb_snapshot;
mod lock_layout;
mod storage;
mod variant;
mod walker;

pub(crate) use lmdb_meta::Tree;
pub(crate) use lmdb_snapshot::Snapshot;
pub(crate) use lock_layout::Slot;
pub(crate) use walker::{Visitor, Walker};
