//! Where a flush sends dirty pages: each gets a page number from the allocator, and its bytes go on to [`Writes`].

use super::writes::Writes;
use crate::error::Result;
use crate::os::Caching;
use crate::page::{Link, Meta, PageNo, Wal, checksum};
use crate::space::{Extent, Space};
use crate::store::{Plan, WriteGuard};
use crate::tree::{ExtentSink, Pages, Retired, Sink, TreeMut};

/// If more pages than this follow in one flush, a page would not stay in the processor's cache, and so is written past it.
const CACHED_PAGES: u64 = 128;

/// Pages are sure to be stored only after one of the methods that take `self`.
pub struct Output<'w> {
    space: &'w mut Space,
    writes: Writes<'w>,
}

impl<'w> Output<'w> {
    /// For pages that go to the file, as all do before the commit.
    pub fn new(guard: &'w WriteGuard, space: &'w mut Space) -> Result<Output<'w>> {
        guard.set_committing(false);
        Ok(Output { writes: Writes::new(guard, false)?, space })
    }

    #[inline]
    pub fn for_commit(
        guard: &'w WriteGuard,
        space: &'w mut Space,
        plan: Plan,
        base: &Meta,
    ) -> Result<Output<'w>> {
        guard.set_committing(true);
        space.set_logging(guard.logging(plan, base));
        Ok(Output { writes: Writes::new(guard, plan.wants_frames)?, space })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn allocate(&mut self, pages: u64) -> Result<PageNo> {
        self.space.allocate(pages, self.writes.guard)
    }

    #[inline]
    fn caching(&self) -> Caching {
        if self.space.planned() > CACHED_PAGES { Caching::Bypass } else { Caching::Keep }
    }

    /// Allocates and writes a new WAL. Returns `None` if there is no room for it, since a commit can do without one.
    pub fn make_wal(&mut self, bytes: u64) -> Result<Option<Wal>> {
        let pages = self.writes.guard.page_size().pages_for(bytes);
        // Write the commit's own pages first, in case the WAL takes the last room on the disk.
        self.writes.write_staged()?;
        let guard = self.writes.guard;
        let made = self.allocate(pages).and_then(|start| {
            guard
                .make_wal(Extent { start, len: pages })
                .or_else(|error| self.space.give_back([Extent { start, len: pages }]).and(Err(error)))
        });
        match made {
            Err(error) if error.is_out_of_room() && !self.space.is_broken() => {
                guard.put_off_wal();
                Ok(None)
            }
            made => made.map(Some),
        }
    }

    /// Frees the pages of a tree that this transaction wrote and has replaced since.
    fn reuse_discarded(&mut self, tree: &mut TreeMut) -> Result<()> {
        let mut reusable = Vec::new();
        tree.offer_discarded(|retired| {
            let may_reuse = self.space.may_reuse(retired);
            reusable.extend(may_reuse.then_some(Extent { start: retired.page, len: retired.pages }));
            may_reuse
        });
        self.space.give_back(reusable)
    }

    /// Flushes a tree in the middle of a transaction.
    pub fn flush_early(mut self, tree: &mut TreeMut) -> Result<()> {
        self.reuse_discarded(tree)?;
        tree.flush(&mut self)?;
        self.into_pages().map(|pages| tree.set_pages(pages))
    }

    /// Stores an overflow value for a tree, and extends the tree's view of the file to include it.
    pub fn write_value(mut self, tree: &mut TreeMut, bytes: &[u8]) -> Result<Link> {
        self.reuse_discarded(tree)?;
        let link =
            Link::stored(self.write_extent(bytes)?, tree.birth(), bytes.len() as u64, true, checksum(bytes));
        let pages = self.into_pages()?;
        pages.note_written(&link);
        tree.set_pages(pages);
        Ok(link)
    }

    /// Stores an overflow value in pages that have been allocated, and returns a view of the file that includes them.
    pub fn write_at(mut self, page: PageNo, bytes: &[u8]) -> Result<Pages> {
        self.writes.extent(page, bytes, Caching::Keep).and_then(|()| self.into_pages())
    }

    /// Finishes writing, and returns a view of the file that includes all that was written.
    pub fn into_pages(mut self) -> Result<Pages> {
        self.space.drop_plan()?;
        self.writes.finish()?;
        self.space.flushed_pages += self.writes.pages;
        self.writes.guard.writer_pages(self.space.end())
    }

    /// See [`Space::retire`].
    pub fn retire(&mut self, retired: &[Retired]) -> Result<()> {
        self.space.retire(retired)
    }

    /// Stores the freelist, and enters it in the commit's record.
    #[inline]
    pub fn finish_commit(mut self, meta: &mut Meta) -> Result<()> {
        let (freelist, next_page) = self.space.close(self.writes.guard)?;
        freelist.flush_to_commit(&mut Planned { next_page, writes: &mut self.writes })?;
        self.writes.finish()?;
        self.writes.guard.recorder.note(|record| record.pages = self.writes.pages);
        self.space.finish(meta)
    }
}

impl Sink for Output<'_> {
    #[inline]
    fn expect(&mut self, pages: u64) -> Result<()> {
        self.space.plan(pages, self.writes.guard)
    }
}

impl ExtentSink for Output<'_> {
    fn write_extent(&mut self, bytes: &[u8]) -> Result<PageNo> {
        let page = self.allocate(self.writes.guard.page_size().pages_for(bytes.len() as u64))?;
        self.writes.extent(page, bytes, self.caching()).map(|()| page)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn write_page(&mut self, bytes: &[u8]) -> Result<(PageNo, u32)> {
        let page = self.allocate(1)?;
        Ok((page, self.writes.page(page, bytes, self.caching())?))
    }
}

/// Takes the dirty pages of the freelist tree, whose page numbers were planned beforehand, since allocating would change that tree.
struct Planned<'p, 'w, F> {
    next_page: F,
    writes: &'p mut Writes<'w>,
}

impl<F: FnMut() -> PageNo> Sink for Planned<'_, '_, F> {
    fn expect(&mut self, _: u64) -> Result<()> {
        Ok(())
    }
}

impl<F: FnMut() -> PageNo> ExtentSink for Planned<'_, '_, F> {
    fn write_extent(&mut self, bytes: &[u8]) -> Result<PageNo> {
        debug_assert_eq!(bytes.len(), self.writes.guard.page_size().bytes());
        let page = (self.next_page)();
        self.writes.extent(page, bytes, Caching::Keep).map(|()| page)
    }
}
