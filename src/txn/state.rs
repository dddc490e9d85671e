//! What a write transaction starts from: the tip's record, its trees and its free pages.
//!
//! A commit leaves its state in the connection's [`WriterCache`]. Unless another connection commits in between, the next
//! transaction then need not decode the tip or look up the same tables again.

use std::sync::Arc;

use super::open_table::{Listing, OpenTable, Status};
use super::tables::Tables;
use crate::error::{Error, Result};
use crate::os::Mutex;
use crate::page::{CommitId, Meta, Shape, TreeRecord};
use crate::space::{Space, TrackerCache};
use crate::store::{Connection, Durability, SnapshotChange, SnapshotTree, TipVersion, WriteGuard};
use crate::tree::{Pages, TreeMut};

/// The largest buffer for a WAL record that a cached writer state keeps.
const KEPT_RECORD: usize = 64 << 10;

/// Its parts are boxed, since it is moved twice in each transaction.
pub struct WriterState {
    pub own: Box<Unshared>,
    pub space: Box<Space>,
    /// The pages of `own.base`, or of an earlier commit.
    pub pages: Box<Pages>,
}

/// The part that the tables of a split do not share.
pub struct Unshared {
    /// The record of the commit that the transaction began at. Committing turns it into the new record.
    pub base: Meta,
    pub durability: Durability,
    pub tables: Tables,
    pub catalog: TreeMut,
    /// What the transaction does to the named snapshots, and their tree once the commit has done that to it.
    pub snapshot_changes: Vec<SnapshotChange>,
    pub snapshot_tree: Option<Box<TreeMut>>,
    /// The buffer in which a commit encodes its WAL record and its meta page.
    pub record: Vec<u8>,
    /// One for each open nested transaction.
    pub savepoints: Vec<Savepoint>,
}

pub struct Savepoint {
    /// The pages in use, without those of the freelist tree, which an abort does not roll back.
    pub used_pages: u64,
    pub quota: Option<u64>,
    pub snapshot_changes: usize,
}

/// Where the write transactions of one connection begin, and where each commit leaves its writer state.
pub struct WriterCache {
    kept: Mutex<Option<(TipVersion, WriterState)>>,
    tracker_cache: TrackerCache,
    pub(super) connection: Arc<Connection>,
}

impl WriterCache {
    pub fn new(connection: Arc<Connection>) -> Arc<WriterCache> {
        Arc::new(WriterCache { kept: Mutex::default(), tracker_cache: TrackerCache::default(), connection })
    }

    /// Drops the cached state, so that the next transaction starts from the tip's record.
    pub fn clear(&self) {
        self.kept.lock().take();
    }

    /// Returns the writer state for the tip: the cached one, if its commit is still the tip.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn take_state(&self, guard: &WriteGuard) -> Result<WriterState> {
        let kept = self.kept.lock().take().filter(|(version, _)| *version == guard.tip_version());
        let mut state = kept.map_or_else(|| self.open_state(guard, guard.tip()?), |(_, kept)| Ok(kept))?;
        WriterCache::begin(&mut state, guard).map(|()| state)
    }

    /// Returns a new writer state for a replay, whose base need not be the tip.
    pub(super) fn state_at(&self, guard: &WriteGuard, base: Meta) -> Result<WriterState> {
        let mut state = self.open_state(guard, base)?;
        WriterCache::begin(&mut state, guard).map(|()| state)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn begin(state: &mut WriterState, guard: &WriteGuard) -> Result<()> {
        let WriterState { own, space, pages } = state;
        let Unshared { base, tables, catalog, .. } = &mut **own;
        if base.id >= CommitId::MAX {
            return Err(Error::invalid("the commit ids are used up; a compacting copy starts them again"));
        }
        if pages.end() != base.end || !guard.has_present_cache(pages) {
            **pages = guard.writer_pages(base.end)?;
        }
        if pages.end() < base.end {
            return Err(Error::damaged(pages.end().0, "the file is cut short there"));
        }
        tables.iter_mut().for_each(|table| table.update_pages(pages));
        catalog.update_pages(pages);
        space.begin(pages, guard);
        guard.resources().begin_transaction(base.used_pages(), base.quota);
        Ok(())
    }

    #[inline(never)]
    fn open_state(&self, guard: &WriteGuard, base: Meta) -> Result<WriterState> {
        let pages = guard.writer_pages(base.end)?;
        let tree = |record: TreeRecord, shape| {
            TreeMut::new(pages.clone(), guard.resources().clone(), record, shape, base.id.next())
        };
        let main = Status { listing: Listing::Main, layout: base.main.layout, changed: false };
        let mut space =
            Space::open(&base, tree(base.freelist, Shape::default()), self.tracker_cache.clone())?;
        space.set_snapshot_pins(SnapshotTree::new(&base, &pages).pins()?);
        let tables = Tables::new(OpenTable::new(main, tree(base.main.tree, base.main.layout.shape())));
        let catalog = tree(base.catalog, Shape::default());
        let own = Unshared {
            base,
            durability: guard.config().durability,
            tables,
            catalog,
            snapshot_changes: Vec::new(),
            snapshot_tree: None,
            record: Vec::new(),
            savepoints: Vec::new(),
        };
        Ok(WriterState { own: own.into(), space: space.into(), pages: pages.into() })
    }

    /// Takes the writer state of the commit that has just become the tip.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn keep_state(&self, mut state: WriterState, guard: &WriteGuard) {
        // A paged commit may have encoded a long WAL record and then not used it.
        if state.own.record.capacity() > KEPT_RECORD {
            state.own.record = Vec::new();
        }
        state.own.tables.reset_after_commit();
        state.own.catalog.reset_after_commit();
        state.space.reset_after_commit();
        *self.kept.lock() = Some((guard.tip_version(), state));
    }
}
