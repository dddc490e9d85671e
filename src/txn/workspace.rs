//! What a write transaction starts from: the head's record, its trees and its free pages.
//!
//! A commit leaves its own for the next transaction of the same opener. Unless another opener has committed
//! since, that one then need not decode the head or look those tables up again.

use std::sync::Arc;

use super::open_table::{Listing, OpenTable, Status};
use super::tables::Tables;
use crate::error::{Error, Result};
use crate::os::Mutex;
use crate::page::{CommitId, Meta, Shape, TreeRecord};
use crate::space::{Lookout, Space};
use crate::store::{Durability, Edition, Store, Turn};
use crate::tree::{Pages, TreeMut};

/// The bytes of a record that a workspace keeps room for.
const KEPT_RECORD: usize = 64 << 10;

/// Its parts are boxed, since it changes hands twice in each transaction.
pub struct Workspace {
    pub own: Box<Unshared>,
    pub space: Box<Space>,
    /// Those of `base`, or of an earlier commit.
    pub pages: Box<Pages>,
}

/// The part that the tables of a split do not share.
pub struct Unshared {
    pub base: Meta,
    pub durability: Durability,
    pub tables: Tables,
    pub catalog: TreeMut,
    /// Room for a commit's WAL record and meta page.
    pub record: Vec<u8>,
    /// One for each open nested transaction.
    pub savepoints: Vec<Savepoint>,
}

pub struct Savepoint {
    /// Without those of the freelist tree, which an abort does not roll back.
    pub used_pages: u64,
    pub quota: Option<u64>,
}

/// Where the write transactions of one opener begin, and where each commit leaves its workspace.
pub struct Desk {
    kept: Mutex<Option<(Edition, Workspace)>>,
    lookout: Lookout,
    pub(super) store: Arc<Store>,
}

impl Desk {
    pub fn new(store: Arc<Store>) -> Arc<Desk> {
        Arc::new(Desk { kept: Mutex::default(), lookout: Lookout::default(), store })
    }

    /// The next transaction starts afresh.
    pub fn clear(&self) {
        self.kept.lock().take();
    }

    /// Gives the head's workspace.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn take_workspace(&self, turn: &Turn) -> Result<Workspace> {
        let kept = self.kept.lock().take().filter(|(edition, _)| *edition == turn.edition());
        let mut workspace =
            kept.map_or_else(|| self.open_workspace(turn, turn.head()?), |(_, kept)| Ok(kept))?;
        Desk::begin(&mut workspace, turn).map(|()| workspace)
    }

    /// The same for a replay, whose base is not the head.
    pub(super) fn workspace_at(&self, turn: &Turn, base: Meta) -> Result<Workspace> {
        let mut workspace = self.open_workspace(turn, base)?;
        Desk::begin(&mut workspace, turn).map(|()| workspace)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn begin(workspace: &mut Workspace, turn: &Turn) -> Result<()> {
        let Workspace { own, space, pages } = workspace;
        let Unshared { base, tables, catalog, .. } = &mut **own;
        if base.id >= CommitId::MAX {
            return Err(Error::invalid("the commit ids are used up; a compacting copy starts them again"));
        }
        if pages.end() != base.end {
            **pages = turn.writer_pages(base.end)?;
        }
        if pages.end() < base.end {
            return Err(Error::damaged(pages.end().0, "the file is cut short there"));
        }
        tables.iter_mut().for_each(|table| table.update_pages(pages));
        catalog.update_pages(pages);
        space.begin(pages, turn);
        turn.ledger().open(base.used_pages(), base.quota);
        Ok(())
    }

    #[inline(never)]
    fn open_workspace(&self, turn: &Turn, base: Meta) -> Result<Workspace> {
        let pages = turn.writer_pages(base.end)?;
        let tree = |record: TreeRecord, shape| {
            TreeMut::new(pages.clone(), turn.ledger().clone(), record, shape, base.id.next())
        };
        let main = Status { listing: Listing::Main, layout: base.main.layout, changed: false };
        let space = Space::open(&base, tree(base.freelist, Shape::default()), self.lookout.clone())?;
        let tables = Tables::new(OpenTable::new(main, tree(base.main.tree, base.main.layout.shape())));
        let catalog = tree(base.catalog, Shape::default());
        let own = Unshared {
            base,
            durability: turn.config().durability,
            tables,
            catalog,
            record: Vec::new(),
            savepoints: Vec::new(),
        };
        Ok(Workspace { own: own.into(), space: space.into(), pages: pages.into() })
    }

    /// Takes the workspace of the commit that has just become the head.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn keep_workspace(&self, mut workspace: Workspace) {
        // A direct commit leaves the WAL record that it did not use in there.
        if workspace.own.record.capacity() > KEPT_RECORD {
            workspace.own.record = Vec::new();
        }
        workspace.own.tables.go_on();
        workspace.own.catalog.go_on();
        workspace.space.go_on();
        *self.kept.lock() = Some((self.store.edition(), workspace));
    }
}
