//! One connection to a database, and the protocol by which all connections commit, sync and recover.
//!
//! A [`Connection`] owns the files, the map and the locks. Each protocol is a type that borrows it:
//!
//! | Type | Job | Lock |
//! |---|---|---|
//! | [`Opening`] | creates the file if need be, joins the other connections, and runs recovery if it is the first | opening lock |
//! | [`Repair`] | makes the meta pages agree with what recovery chose | opening lock |
//! | [`ReaderTable`] | pins the head for a read transaction | none |
//! | [`WriteGuard`] | chooses a commit's route, finds frames for its pages, and writes its WAL record or its meta page | writer lock |
//! | [`Publication`] | waits for a sync of the WAL, or leads one and publishes the commits that it covers | the lead |
//! | [`WriteBack`](write_back::WriteBack) | copies pages from the write cache to the file | sync lock |
//! | [`Syncer`](syncer::Syncer) | syncs the file, and alone writes the synced meta pages | sync lock |
//! | [`Resizer`](length::Resizer) | grows and cuts the file | writer lock |
//! | [`Activity`] | tells operators who is doing what | none |
//!
//! The locks are taken in the order opening, writer, lead, sync. This folder alone uses `lock`. It knows nothing of
//! transactions, so `txn` drives an opening, and applies the WAL's records where a replay is pending.

mod abandoned;
mod activity;
mod background;
mod closing;
mod commit_record;
mod committing;
mod config;
mod connection;
mod group_sync;
mod holes;
mod length;
mod location;
mod map;
mod meta_pages;
mod opening;
mod planning;
mod pressure;
mod reader_table;
mod recovery;
mod rejoining;
mod route;
mod snapshot_tree;
mod staleness;
mod syncer;
mod temporary;
mod trees;
mod upkeep;
mod waiting;
mod worker;
mod write_back;
mod write_cache;
mod write_guard;

pub use activity::{Activity, Holder, LongWait, Peer};
pub use commit_record::CommitRecord;
pub use config::{Access, Config, Durability};
pub use connection::Connection;
pub use group_sync::Publication;
pub use length::CutBan;
pub use location::{Location, lock_path};
pub use opening::{Opening, keeps_changing};
pub use planning::Outline;
pub use reader_table::{ReaderSlot, ReaderTable};
pub use recovery::{Recovery, Repair, Replay, check_wal};
pub use route::{Plan, Route, Upkeep};
pub use snapshot_tree::{NamedSnapshot, SnapshotChange, SnapshotTree};
pub use trees::{Role, catalog_entry, trees};
#[cfg(feature = "unstable")]
pub use upkeep::{prepare_wal, write_back_gently};
pub use write_cache::CacheWriter;
pub use write_guard::WriteGuard;

pub use crate::lock::{Counts, HeadVersion, Reader, TipVersion, Wait};
