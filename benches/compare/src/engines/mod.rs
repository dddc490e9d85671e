//! One adapter for each engine. The workloads are generic over [`Store`], so no call is dynamic.

mod c_tree;
#[cfg(feature = "canopydb")]
mod canopydb;
mod churn_store;
#[cfg(feature = "fjall")]
mod fjall;
#[cfg(feature = "leveldb")]
mod leveldb;
mod lmdb;
#[cfg(any(feature = "rocksdb", feature = "leveldb"))]
mod lsm;
#[cfg(feature = "mdbx")]
mod mdbx;
mod ours;
#[cfg(feature = "redb")]
mod redb;
#[cfg(feature = "rocksdb")]
mod rocksdb;
mod roster;
#[cfg(any(feature = "bdb", feature = "wiredtiger"))]
mod shimmed;
mod store;

pub use churn_store::{Change, ChurnStore, Table};
pub use roster::{Engine, Role, WithChurnStore, WithStore};
pub use store::{Arrival, Commit, Direction, Getter, Settings, Store};
