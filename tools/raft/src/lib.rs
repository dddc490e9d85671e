//! Storage for [openraft](https://docs.rs/openraft) on mdbx-store: a log, a state machine over ordinary
//! tables, and snapshots that stream. It runs on tokio, and does its waiting on other threads.
//!
//! You supply one function that applies a command in a write transaction.
//!
//! ```
//! use mdbx_store::{Result, TableDef, WriteTxn, codec::Str};
//! use mdbx_store_raft::Proposal;
//!
//! openraft::declare_raft_types!(Types: D = Proposal<String>, R = u64);
//!
//! const VISITS: TableDef<Str, u64> = TableDef::new("visits");
//!
//! fn visit(txn: &mut WriteTxn, page: String) -> Result<u64> {
//!     let mut visits = txn.table_mut(VISITS)?;
//!     let count = visits.get(&page)?.unwrap_or(0) + 1;
//!     visits.put(&page, count)?;
//!     Ok(count)
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<()> {
//! # let dir = tempfile::tempdir()?;
//! let (log, machine) = mdbx_store_raft::open::<Types, _>(&dir, visit).await?;
//! let state = machine.state(); // keep this, and give `log` and `machine` to `Raft::new`
//! assert!(state.read()?.try_table(VISITS)?.is_none());
//! # Ok(())
//! # }
//! ```
//!
//! - The function must be deterministic, and an error from it stops the node: see [`open`].
//! - A command is checked and encoded before it is proposed: see [`Proposal`].
//! - A cluster can start from an existing database: see [`seed`].
//! - The network is yours. A snapshot crosses it as one stream of bytes, from [`send`] to [`State::receive`].
//!
//! `docs/raft.md` in the package of `mdbx-store` shows a whole node.

mod background;
mod directory;
mod encoding;
mod log;
mod machine;
mod open;
mod proposal;
mod seed;
mod snapshot;
mod state;

pub use log::{LogReader, LogStore};
pub use machine::{SnapshotBuilder, StateMachine};
pub use open::{open, open_with};
pub use proposal::Proposal;
pub use seed::seed;
pub use snapshot::{SnapshotData, send};
pub use state::State;
