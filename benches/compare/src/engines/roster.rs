//! The engines that can be compared, and which of them this build has.

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::c_tree::CTree;
use super::churn_store::ChurnStore;
use super::store::Store;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    Ours,
    OursTimer,
    OursNoWal,
    OursCapi,
    Lmdb,
    Lmdb1,
    Mdbx,
    LmdbWritemap,
    MdbxWritemap,
    Redb,
    Rocksdb,
    Leveldb,
    Fjall,
    Canopydb,
    Bdb,
    Wiredtiger,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Held to the targets.
    Subject,
    /// LMDB and libmdbx, which the ratios are taken over.
    Reference,
    /// Shown for comparison, and stopped early where it is slow.
    Further,
}

/// Work that is compiled once for each adapter.
pub trait WithStore {
    fn run<S: Store>(self) -> Result<()>;
}

/// Work that is compiled once for each adapter that takes part in `churn`.
pub trait WithChurnStore {
    fn run<S: Store + ChurnStore>(self) -> Result<()>;
}

impl Engine {
    pub fn role(self) -> Role {
        match self {
            Engine::Ours | Engine::OursTimer | Engine::OursNoWal | Engine::OursCapi => Role::Subject,
            Engine::Lmdb | Engine::Lmdb1 | Engine::Mdbx | Engine::LmdbWritemap | Engine::MdbxWritemap => {
                Role::Reference
            }
            _ => Role::Further,
        }
    }

    pub fn writes_through_map(self) -> bool {
        matches!(self, Engine::LmdbWritemap | Engine::MdbxWritemap)
    }

    /// Whether its threads would go on working during the turns of other engines.
    pub fn works_in_background(self) -> bool {
        matches!(
            self,
            Engine::OursTimer
                | Engine::Rocksdb
                | Engine::Leveldb
                | Engine::Fjall
                | Engine::Canopydb
                | Engine::Wiredtiger
        )
    }

    /// Whether a synced commit goes to a log, and leaves work for later.
    pub fn logs(self) -> bool {
        self.role() != Role::Reference && self != Engine::Redb
    }

    pub fn opens_read_only(self) -> bool {
        !matches!(self, Engine::Leveldb | Engine::Fjall | Engine::Canopydb)
    }

    /// Whether several processes may write to one store, as its adapter opens it.
    pub fn allows_processes(self) -> bool {
        self.role() != Role::Further
    }

    /// How to add the engine, if this build lacks it.
    pub fn how_to_build(self) -> Option<&'static str> {
        match self {
            Engine::Mdbx | Engine::MdbxWritemap if !cfg!(feature = "mdbx") => {
                Some("install libclang-dev and build with --features mdbx")
            }
            Engine::Redb if !cfg!(feature = "redb") => Some("build with --features redb"),
            Engine::Rocksdb if !cfg!(feature = "rocksdb") => {
                Some("install librocksdb-dev and build with --features rocksdb")
            }
            Engine::Leveldb if !cfg!(feature = "leveldb") => {
                Some("install libleveldb-dev and build with --features leveldb")
            }
            Engine::Lmdb1 if !cfg!(feature = "lmdb1") => Some("build with --features lmdb1"),
            Engine::Fjall if !cfg!(feature = "fjall") => Some("build with --features fjall"),
            Engine::Canopydb if !cfg!(feature = "canopydb") => Some("build with --features canopydb"),
            Engine::Bdb if !cfg!(feature = "bdb") => {
                Some("install libdb5.3-dev and build with --features bdb")
            }
            Engine::Wiredtiger if !cfg!(feature = "wiredtiger") => {
                Some("install libwiredtiger-dev and build with --features wiredtiger")
            }
            _ => None,
        }
    }

    pub fn dispatch(self, work: impl WithStore) -> Result<()> {
        match self {
            Engine::Ours | Engine::OursTimer | Engine::OursNoWal => work.run::<super::ours::Ours>(),
            Engine::OursCapi | Engine::Lmdb | Engine::Lmdb1 | Engine::LmdbWritemap => {
                work.run::<CTree<super::lmdb::Lmdb>>()
            }
            #[cfg(feature = "mdbx")]
            Engine::Mdbx | Engine::MdbxWritemap => work.run::<CTree<super::mdbx::Mdbx>>(),
            #[cfg(feature = "redb")]
            Engine::Redb => work.run::<super::redb::Redb>(),
            #[cfg(feature = "rocksdb")]
            Engine::Rocksdb => work.run::<super::lsm::Lsm<super::rocksdb::RocksDb>>(),
            #[cfg(feature = "leveldb")]
            Engine::Leveldb => work.run::<super::lsm::Lsm<super::leveldb::LevelDb>>(),
            #[cfg(feature = "fjall")]
            Engine::Fjall => work.run::<super::fjall::Fjall>(),
            #[cfg(feature = "canopydb")]
            Engine::Canopydb => work.run::<super::canopydb::Canopy>(),
            #[cfg(feature = "bdb")]
            Engine::Bdb => work.run::<super::shimmed::Shimmed<super::shimmed::BerkeleyDb>>(),
            #[cfg(feature = "wiredtiger")]
            Engine::Wiredtiger => work.run::<super::shimmed::Shimmed<super::shimmed::WiredTiger>>(),
            #[allow(unreachable_patterns, reason = "reached only when a feature is off")]
            _ => anyhow::bail!("{self} is not in this build"),
        }
    }

    pub fn churns(self) -> bool {
        matches!(self, Engine::Ours | Engine::Lmdb)
    }

    pub fn dispatch_churn(self, work: impl WithChurnStore) -> Result<()> {
        match self {
            Engine::Ours => work.run::<super::ours::Ours>(),
            Engine::Lmdb => work.run::<CTree<super::lmdb::Lmdb>>(),
            _ => anyhow::bail!("{self} takes no part in churn"),
        }
    }

    /// The name in the published tables.
    pub fn title(self) -> &'static str {
        match self {
            Engine::Ours => "mdbx-store",
            Engine::OursTimer => "mdbx-store, default timer",
            Engine::OursNoWal => "mdbx-store, no WAL",
            Engine::OursCapi => "mdbx-store through lmdb.h",
            Engine::Lmdb => "LMDB",
            Engine::Lmdb1 => "LMDB 1.0",
            Engine::Mdbx => "libmdbx",
            Engine::LmdbWritemap => "LMDB WRITEMAP",
            Engine::MdbxWritemap => "libmdbx WRITEMAP",
            Engine::Redb => "redb",
            Engine::Rocksdb => "RocksDB",
            Engine::Leveldb => "LevelDB",
            Engine::Fjall => "fjall",
            Engine::Canopydb => "canopydb",
            Engine::Bdb => "Berkeley DB",
            Engine::Wiredtiger => "WiredTiger",
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
