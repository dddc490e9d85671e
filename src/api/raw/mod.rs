//! The untyped layer under the C library. It is outside the compatibility promise.
//!
//! It offers what the borrows of the typed API forbid: nested transactions that are begun and ended by calls and not
//! by scope, snapshots that are released and renewed, and cursors that outlive a version of their table. Breaking
//! one of its rules can give wrong results or a panic, but no undefined behaviour.
//!
//! [`Cursor`], [`Editor`], [`Table`] and [`Writer`] dereference to the engine's own types, and define only the
//! methods that the C library needs beyond those.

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
pub use file::{checkpoint, data_file, prepare_wal, write_back};
pub use reader::Reader;
pub use table::{Binding, Comparators, Table, last_commit, layout};
pub use writer::{TableId, Writer};

pub use super::thread_slots::ThreadSlots;
pub use crate::os::{ForkSafeMutex, spawn_unnoticed};
pub use crate::page::{CodecNames, Compare, Layout, OrderKind, OrderName, is_equal};
pub use crate::tree::LentBuffers;
pub use crate::txn::Put;
pub use crate::wal::WalPolicy;
