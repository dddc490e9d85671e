//! A read-only reader of LMDB's data files: versions 1 to 3, 32- and 64-bit, any page size.
//!
//! It reads with `pread`, takes no lock and distrusts every offset. Because it holds no reader slot, a live
//! writer may reuse its pages: whatever was read counts only inside [`Snapshot::confirmed`].

mod flags;
mod layout;
mod lock_file;
mod meta;
mod page;
mod snapshot;
mod storage;
mod walk;

pub(crate) use flags::{Collation, TableFlags};
pub(crate) use lock_file::Slot;
pub(crate) use meta::Tree;
pub(crate) use snapshot::Snapshot;
pub(crate) use walk::{Visitor, Walker};
