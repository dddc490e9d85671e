//! The facts about a database, in the same terms for this store and for LMDB.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mdbx_store::codec::CodecName;
use mdbx_store::{Counters, EnvInfo, Freelist, OpenerInfo, SnapshotInfo, TreeStats, WriterInfo};

pub struct Facts {
    /// Names the variant of an LMDB file.
    pub lmdb: Option<String>,
    pub map_address: Option<u64>,
    /// For this store, the quota or else the size of the file.
    pub map_size: u64,
    pub quota: Option<u64>,
    pub file_size: u64,
    pub page_size: u64,
    pub pages: u64,
    pub commit_id: u64,
    pub wal: Option<Wal>,
    /// `None` for LMDB.
    pub activity: Option<Activity>,
    pub reader_slots: usize,
    pub reader_slots_used: usize,
    pub readers: Vec<Reader>,
    /// The number of stale readers that were cleared, and those that were left.
    pub cleared: Option<(usize, Vec<Reader>)>,
    pub freelist: Option<Freelist>,
    /// Each with the bytes that it alone holds.
    pub snapshots: Vec<(SnapshotInfo, u64)>,
    pub tables: Vec<Table>,
    /// The size of a compacting copy, or of an import.
    pub compacted_size: Option<u64>,
}

/// Who uses the database, apart from this tool, and what they have done.
pub struct Activity {
    pub info: EnvInfo,
    pub writer: Option<WriterInfo>,
    pub openers: Vec<OpenerInfo>,
    pub counters: Counters,
}

#[derive(Clone, Copy)]
pub struct Wal {
    pub pages: u64,
    /// The commits that a replay would make again.
    pub commits: u64,
}

#[derive(Clone)]
pub struct Reader {
    pub pid: u32,
    pub thread: u64,
    /// `None` for an idle slot of LMDB's.
    pub commit_id: Option<u64>,
    /// `None` where it is not known.
    pub is_alive: Option<bool>,
    pub age: Option<Duration>,
}

pub struct Table {
    /// `None` for the main table.
    pub name: Option<Vec<u8>>,
    pub tree: Tree,
    /// Of its keys and of its values.
    pub codecs: [CodecName; 2],
    /// For the main table: what LMDB would count in it besides its own entries.
    pub catalog: Tree,
    pub fill: Option<Fill>,
}

#[derive(Clone, Copy, Default)]
pub struct Tree {
    pub depth: u32,
    pub branch_pages: u64,
    pub leaf_pages: u64,
    pub overflow_pages: u64,
    pub entries: u64,
}

/// A table's size, as measured by reading it.
#[derive(Clone, Copy)]
pub struct Fill {
    pub bytes: u64,
    /// Those that are not padding.
    pub used_bytes: u64,
}

impl From<TreeStats> for Tree {
    fn from(stats: TreeStats) -> Tree {
        Tree {
            depth: stats.depth(),
            branch_pages: stats.branch_pages(),
            leaf_pages: stats.leaf_pages(),
            overflow_pages: stats.large_pages(),
            entries: stats.entries(),
        }
    }
}

impl Table {
    /// The table as LMDB would show it, which lists the named tables in the main one.
    pub fn with_catalog(&self) -> Tree {
        let (own, catalog) = (self.tree, self.catalog);
        Tree {
            depth: own.depth.max(catalog.depth),
            branch_pages: own.branch_pages + catalog.branch_pages,
            leaf_pages: own.leaf_pages + catalog.leaf_pages,
            overflow_pages: own.overflow_pages,
            entries: own.entries + catalog.entries,
        }
    }
}

impl Facts {
    pub fn log_pages(&self) -> u64 {
        self.wal.map_or(0, |wal| wal.pages)
    }

    pub fn free_pages(&self) -> u64 {
        self.freelist.as_ref().map_or(0, Freelist::pages)
    }

    /// For each commit that a reader has, the bytes of free pages that cannot be reused while that reader lasts.
    pub fn held_bytes(&self) -> BTreeMap<u64, u64> {
        let left = self.cleared.iter().flat_map(|(_, left)| left);
        let ids = Vec::from_iter(BTreeSet::from_iter(
            self.readers.iter().chain(left).filter_map(|reader| reader.commit_id),
        ));
        // The commits that hold a group are adjacent in that list, so each group is entered where they begin and end.
        let mut steps = vec![0i128; ids.len() + 1];
        for group in self.freelist.iter().flat_map(Freelist::groups) {
            let end = ids.partition_point(|&id| id < group.retired_at());
            let bytes = i128::from(group.pages().saturating_mul(self.page_size));
            steps[ids[..end].partition_point(|&id| !group.is_held_by(id))] += bytes;
            steps[end] -= bytes;
        }
        let sums = steps.into_iter().scan(0, |sum, step| {
            *sum += step;
            Some(u64::try_from(*sum).unwrap_or(u64::MAX))
        });
        ids.into_iter().zip(sums).collect()
    }
}
