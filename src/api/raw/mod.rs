//! The untyped layer under the C library. It is outside the compatibility promise.
//!
//! It offers what borrowing forbids in the typed API: nested transactions that are counted and not borrowed,
//! snapshots that are released and renewed, and cursors that outlive a version of their table. Breaking one
//! of its rules can give wrong results or a panic, but no undefined behaviour.

mod allocator;
mod cursor;
mod editor;
mod file;
mod reader;
mod table;
mod writer;

pub use allocator::{Allocator, Memory};
pub use cursor::Cursor;
pub use editor::Editor;
pub use file::{checkpoint, data_file};
pub use reader::Reader;
pub use table::{Binding, Comparators, Table, last_commit, layout};
pub use writer::{TableId, Writer};

pub use crate::os::{ForkSafeMutex, spawn_unnoticed};
pub use crate::page::{Compare, Layout, OrderKind, OrderName};
pub use crate::tree::LentBuffers;
pub use crate::txn::Put;
pub use crate::wal::WalPolicy;
