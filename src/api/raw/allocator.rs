//! The page allocator on its own, for tests and fuzzing. The caller chooses the pinned commits and the file's limit.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::admin::{self, Freelist};
use crate::error::Result;
use crate::os::{DataFile, Mapping, SystemDisk};
use crate::page::{CommitId, Identity, Meta, PageNo, PageSize, Shape};
use crate::space::{Extent, Host, Logging, SnapshotPins, Space, TrackerCache};
use crate::tree::{ExtentSink, Node, Pages, Retired, Sink, Tree, TreeMut, Verify, WriteResources};

const SIZE: PageSize = PageSize::DEFAULT;

/// What a transaction has of the last one.
#[derive(Clone, Copy, Debug)]
pub enum Memory {
    /// Its whole state, as when the same connection made the head. Only after a commit.
    Whole,
    /// What this connection has found out, as after an abort.
    Own,
    /// What a second connection has found out, as when two take turns.
    Other,
    /// Nothing, as in a new connection.
    None,
}

/// A transaction is always open. Only the pages of the freelist tree are ever written.
pub struct Allocator {
    space: Space,
    /// Of this connection, and of a second.
    tracker_caches: [TrackerCache; 2],
    head: Meta,
    /// The named snapshots of the head, and of the open transaction.
    snapshots: SnapshotPins,
    next_snapshots: SnapshotPins,
    map: Arc<Mapping>,
    ground: Ground,
}

struct Ground {
    file: DataFile,
    pins: Vec<u64>,
    limit: u64,
}

impl Host for Ground {
    fn grow(&self, end: PageNo) -> Result<()> {
        if end.0 > self.limit {
            return Err(io::Error::from(io::ErrorKind::FileTooLarge).into());
        }
        Ok(self.file.set_len(SIZE.offset(end).max(self.file.len()?))?)
    }

    fn read_pins(&self, pins: &mut Vec<u64>) {
        pins.clone_from(&self.pins);
    }
}

struct Planned<'f, F>(&'f DataFile, F);

impl<F: FnMut() -> PageNo> Sink for Planned<'_, F> {
    fn expect(&mut self, _: u64) -> Result<()> {
        Ok(())
    }
}

impl<F: FnMut() -> PageNo> ExtentSink for Planned<'_, F> {
    fn write_extent(&mut self, bytes: &[u8]) -> Result<PageNo> {
        let page = (self.1)();
        Ok(self.0.write(SIZE.offset(page), bytes).map(|()| page)?)
    }
}

fn open(head: &Meta, pages: Pages, tracker_cache: TrackerCache) -> Result<Space> {
    let resources = Arc::new(WriteResources::new(SIZE, Some(usize::MAX)));
    Space::open(
        head,
        TreeMut::new(pages, resources, head.freelist, Shape::default(), head.id.next()),
        tracker_cache,
    )
}

fn pages_of(head: &Meta, map: &Arc<Mapping>) -> Pages {
    Pages::new(map.clone(), SIZE, head.end, Verify::Once, false)
}

impl Allocator {
    /// Starts at commit 0 in an empty file.
    pub fn new(file: File) -> Result<Allocator> {
        let head = Meta::empty(Identity { uuid: 0, page_size: SIZE }, 0, None);
        let map = Arc::new(Mapping::new(&file, 1 << 30, SIZE.bytes())?);
        let ground =
            Ground { file: DataFile::new(file, Arc::new(SystemDisk)), pins: vec![0], limit: u64::MAX };
        let tracker_caches: [TrackerCache; 2] = Default::default();
        let mut space = open(&head, pages_of(&head, &map), tracker_caches[0].clone())?;
        space.begin(&pages_of(&head, &map), &ground);
        let (snapshots, next_snapshots) = Default::default();
        Ok(Allocator { space, tracker_caches, head, snapshots, next_snapshots, map, ground })
    }

    /// Begins the next transaction. `pins` ascend, end with the head, and leave out the named snapshots.
    pub fn begin(&mut self, pins: Vec<u64>, memory: Memory) -> Result<()> {
        let pages = pages_of(&self.head, &self.map);
        match memory {
            Memory::Whole | Memory::Own => {}
            Memory::Other => self.tracker_caches.reverse(),
            Memory::None => self.tracker_caches[0] = TrackerCache::default(),
        }
        if !matches!(memory, Memory::Whole) {
            // The last one must be gone, to give its watch back.
            self.space = open(&self.head, pages.clone(), TrackerCache::default())?;
            self.space = open(&self.head, pages.clone(), self.tracker_caches[0].clone())?;
            self.space.set_snapshot_pins(self.snapshots.clone());
        }
        self.next_snapshots.clone_from(&self.snapshots);
        self.ground.pins = pins;
        self.space.begin(&pages, &self.ground);
        Ok(())
    }

    /// Has the open transaction delete named snapshots of these commits, and then make one of the head if it `creates`.
    /// The abort of a nested transaction does not undo that.
    pub fn change_snapshots(&mut self, deleted: &[u64], creates: bool) {
        let pins = &mut self.next_snapshots;
        pins.forget_unneeded(&self.ground.pins);
        for &id in deleted {
            assert!(pins.delete(CommitId(id), self.head.id.next()), "commit {id} has no snapshot");
        }
        if creates {
            pins.add(self.head.id);
        }
        self.space.set_snapshot_pins(pins.clone());
    }

    /// The commits that the allocator counts as pinned, ascending.
    pub fn pins(&self) -> &[u64] {
        self.space.pins()
    }

    /// Lets the file have no more than this many pages.
    pub fn limit(&mut self, pages: u64) {
        self.ground.limit = pages;
    }

    /// Places the rest of the transaction's pages as a logged commit does. Those born after `cached_after` have frames, and
    /// `slack` free pages are no reason to shrink the file.
    pub fn log(&mut self, cached_after: u64, slack: u64) {
        self.space.set_logging(Some(Logging { cached_after: CommitId(cached_after), slack }));
    }

    /// The pages that are either used or free.
    pub fn pages(&self) -> Range<u64> {
        SIZE.first_page().0..self.space.end().0
    }

    /// Plans `planned` single pages, and gives the first `taken`.
    pub fn singles(&mut self, planned: u64, taken: u64) -> Result<Vec<u64>> {
        let pages = self
            .space
            .plan(planned, &self.ground)
            .and_then(|()| (0..taken).map(|_| Ok(self.space.allocate(1, &self.ground)?.0)).collect());
        self.space.drop_plan().and(pages)
    }

    /// Returns the first of this many adjacent pages.
    pub fn extent(&mut self, pages: u64) -> Result<u64> {
        Ok(self.space.allocate(pages, &self.ground)?.0)
    }

    /// Takes back pages of the open transaction, unless the abort of a nested one would need them.
    pub fn discard(&mut self, pages: Range<u64>) -> Result<bool> {
        let retired = retired(pages, self.head.id.0 + 1);
        let may_reuse = self.space.may_reuse(&retired);
        self.space.give_back(may_reuse.then_some(Extent { start: retired.page, len: retired.pages }))?;
        Ok(may_reuse)
    }

    /// Begins a nested transaction.
    pub fn begin_nested(&mut self) {
        self.space.begin_nested();
    }

    /// Commits or aborts the innermost nested transaction.
    pub fn end_nested(&mut self, commits: bool) {
        if commits { self.space.commit_nested() } else { self.space.abort_nested() }
    }

    /// Commits, and retires these pages, which were born in these commits. Then comes [`begin`](Self::begin).
    pub fn commit(&mut self, pages: impl IntoIterator<Item = (Range<u64>, u64)>) -> Result<()> {
        self.space.retire(&Vec::from_iter(pages.into_iter().map(|(pages, birth)| retired(pages, birth))))?;
        let (tree, next_page) = self.space.close(&self.ground)?;
        tree.flush_to_commit(&mut Planned(&self.ground.file, next_page))?;
        self.head.id = self.head.id.next();
        self.snapshots.clone_from(&self.next_snapshots);
        self.space.finish(&mut self.head).map(|()| self.space.reset_after_commit())
    }

    /// The head's freelist, and its count of free pages.
    pub fn freelist(&self) -> Result<(Freelist, u64)> {
        Ok((admin::freelist(&self.head, &pages_of(&self.head, &self.map))?, self.head.free_pages))
    }

    /// The pages of the head's freelist tree, with their births.
    pub fn own_pages(&self) -> Result<Vec<(u64, u64)>> {
        let (pages, mut own) = (pages_of(&self.head, &self.map), Vec::new());
        Tree::plain(&pages, &self.head.freelist).walk(CommitId(0), &mut |node| {
            if let Node::Branch(link, _) | Node::Leaf(link, _) = node {
                own.push((link.page().0, link.birth().0));
            }
            Ok(())
        })?;
        Ok(own)
    }
}

fn retired(pages: Range<u64>, birth: u64) -> Retired {
    Retired { page: PageNo(pages.start), pages: pages.end - pages.start, birth: CommitId(birth) }
}
