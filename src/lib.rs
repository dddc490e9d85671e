//! An embedded, transactional key-value store in the style of LMDB.
//!
//! One writer and any number of readers, in any number of processes, share a copy-on-write B+tree in one
//! memory-mapped file. Readers never wait, and what they read is borrowed from the map.
//!
//! **The one assumption:** only this library changes a database's files, and they are on a local filesystem.
//! Another program that overwrites or shortens them while they are open can make a reader crash.
//!
//! ```
//! use mdbx_store::{Env, Multi, TableDef, codec::Str};
//!
//! const USERS: TableDef<u64, Str> = TableDef::new("users");
//! const TAGS: TableDef<Str, u64, Multi> = TableDef::new("tags"); // sorted duplicates
//!
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path().join("app.db");
//! let env = Env::open(path)?; // creates it; there is no map size and no table count
//! let mut txn = env.write()?;
//! txn.table_mut(USERS)?.put(7, "Ada")?;
//! txn.table_mut(TAGS)?.insert("admin", 7)?;
//! txn.commit()?;
//!
//! let txn = env.read()?;
//! assert_eq!(txn.table(USERS)?.get(7)?, Some("Ada"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Rules that hold everywhere
//!
//! - A missing entry is `None` or `false`. A missing table is an error to [`Txn::table`], and `None` to
//!   [`Txn::try_table`]; a new database has only the main one.
//! - A bad argument changes nothing and leaves the transaction usable. A failure in the middle of a change
//!   poisons the transaction, which can then only be aborted.
//! - A damaged file gives an error that names the page.
//!
//! # Features
//!
//! - `tools` (default): the command-line tools. A library user turns default features off.
//! - `serde`, `json`, `msgpack`, `bincode`: the [codecs](codec) for types that implement serde's traits.
//! - `compression`: `codec::Compressed`, which compresses the values of any codec.
//! - `unstable`: the layer under the C library and the seams for tests. It may change in any release.

mod admin;
mod api;
pub mod backup;
mod cache;
mod collections;
mod compaction;
pub mod dump;
mod error;
mod lmdb;
mod lock;
mod os;
mod page;
mod salvage;
mod sort;
mod space;
mod store;
mod tree;
mod txn;
mod wal;

pub use admin::{CheckReport, FreeGroup, Freelist, Problem, Progress, TreeStats};
pub use api::codec::{self, Codec};
#[cfg(feature = "unstable")]
pub use api::raw;
pub use api::{
    Change, Changes, CopyOptions, Cursor, CursorMut, Entry, Env, EnvInfo, Iter, Keys, Kind, Limits, Loader,
    Multi, Options, Order, Packed, PackedValues, ReadTxn, ReaderInfo, Split, StoredOrder, Table, TableDef,
    TableInfo, TableMut, TableName, Txn, Unique, Update, Values, WriteTxn,
};
pub use api::{CommitStats, Counters, OpenerInfo, SnapshotInfo, TxnStats, WriterInfo};
pub use compaction::Compaction;
pub use error::{Error, ErrorKind, Field, Result};
#[cfg(feature = "unstable")]
pub use lmdb::parsers;
pub use lmdb::{LmdbFile, LmdbReader, LmdbSize, LmdbTable};
pub use os::track_temporary_files;
// For the tools alone, which have no unsafe code.
#[cfg(all(feature = "tools", unix))]
#[doc(hidden)]
pub use os::is_signal_ignored;
#[cfg(feature = "unstable")]
pub use os::{Disk, SystemDisk};
pub use sort::Repeats;
pub use store::{Access, Durability, Recovery};
pub use tree::Verify;
#[cfg(feature = "tools")]
#[doc(hidden)]
pub use {api::output_file::OutputFile, os::spawn_unnoticed};
