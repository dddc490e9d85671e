//! The public types: environment, transactions, tables, cursors and codecs.

mod activity;
mod batch;
mod batch_async;
#[cfg(doctest)]
mod borrowing;
mod byte_range;
mod changes;
pub mod codec;
mod context;
mod copy;
mod cursor;
mod cursor_mut;
mod def;
mod env;
mod follow;
mod info;
mod iter;
mod loader;
mod multi;
mod nearest;
mod options;
#[cfg(feature = "tools")]
pub mod output_file;
mod queue;
#[cfg(feature = "unstable")]
pub mod raw;
mod read_txn;
mod removal;
mod session;
mod snapshots;
mod split;
mod table;
mod table_mut;
mod temporary;
mod thread_slots;
mod txn;
mod write_stats;
mod write_txn;

pub use activity::{Counters, OpenerInfo, WriterInfo};
pub use changes::{Change, Changes};
pub use context::Entry;
pub use copy::CopyOptions;
pub use cursor::Cursor;
pub use cursor_mut::CursorMut;
pub use def::{Kind, Multi, Order, TableDef, Unique};
pub use env::Env;
pub use info::{EnvInfo, Limits, ReaderInfo, StoredOrder, TableInfo, TableName};
pub use iter::{Iter, Keys, Packed, PackedValues, Values};
pub use loader::Loader;
pub use options::Options;
pub use read_txn::ReadTxn;
pub use snapshots::SnapshotInfo;
pub use split::Split;
pub use table::Table;
pub use table_mut::{TableMut, Update};
pub use txn::Txn;
pub use write_stats::{CommitStats, TxnStats};
pub use write_txn::WriteTxn;

#[cfg(doctest)]
#[doc = include_str!("../../docs/api.md")]
mod guide {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/migrating.md")]
mod migrating {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/cookbook.md")]
mod cookbook {}
