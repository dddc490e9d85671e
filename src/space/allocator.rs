//! Hands out pages during a write transaction, and takes back those that it retires.

use super::extent;
use super::inline::Encoder;
use super::nested::Allocated;
use super::packing::Packing;
use super::plan::Plan;
use super::supply::Supply;
use super::{Extent, Group, SnapshotPins, TrackerCache};
use crate::error::{Error, Result};
use crate::page::{CommitId, Meta, PageNo};
use crate::tree::{Pages, Retired, TreeMut};

/// Free pages at the end of the file are given back once they have this many bytes.
const MIN_TAIL: u64 = 1 << 20;

/// What the allocator needs of the open database.
pub trait Host {
    /// Lengthens the file so that it holds every page below `end`. The allocator asks before it moves its own end, so a
    /// refusal changes nothing.
    fn grow(&self, end: PageNo) -> Result<()>;
    /// Removes whatever pins it can. It is called after the file could not grow for lack of room.
    fn make_room(&self) -> Result<()> {
        Ok(())
    }
    /// Lists every commit that anyone may still read, ascending, but for the named snapshots. Any pin that is taken later is on the head.
    fn read_pins(&self, pins: &mut Vec<u64>);
    /// Whether a compaction is under way, and has asked all writers to take the lowest free pages.
    fn packs_low(&self) -> bool {
        false
    }
    /// Returns the free pages below `end` that cannot be written because the disk is full, if there are any.
    fn holes_to_avoid(&self, _end: PageNo) -> Option<Vec<Extent>> {
        None
    }
    /// Fails if the disk has no room for pages that the file's length already covers.
    fn reserve(&self, _pages: Extent) -> Result<()> {
        Ok(())
    }
}

/// How a logged commit places its pages, which wait in the write cache and cost no write call.
#[derive(Clone, Copy)]
pub struct Logging {
    /// Free pages that were born after this commit still have their frames, so they are reused first.
    pub cached_after: CommitId,
    /// So many free pages are no sign that the file could shrink, since they come and go with each checkpoint.
    pub slack: u64,
}

/// The page allocator of one write transaction. After a commit it can serve the next one.
pub struct Space {
    /// The commit being built.
    pub(super) id: CommitId,
    /// The first page past those that are in use or free.
    pub(super) end: PageNo,
    /// [`MIN_TAIL`] in pages.
    pub(super) min_tail: u64,
    /// Whether this commit has given back a tail.
    pub(super) lowered: bool,
    /// The free pages in the supply and in the plan.
    pub(super) free_pages: u64,
    pub(super) supply: Supply,
    pub(super) plan: Plan,
    pub(super) packing: Packing,
    pub(super) encoder: Encoder,
    /// Set for the last flush of a logged commit.
    pub(super) logging: Option<Logging>,
    /// What each open nested transaction has allocated, outermost first.
    nested: Vec<Allocated>,
    broken: bool,
    /// How many pages the transaction has written ahead of its commit. The caller counts them.
    pub flushed_pages: u64,
}

impl Space {
    /// `tree` is the freelist tree of `head`. Nothing is allocated before [`begin`](Self::begin).
    pub fn open(head: &Meta, tree: TreeMut, tracker_cache: TrackerCache) -> Result<Space> {
        Ok(Space {
            id: head.id.next(),
            end: head.end,
            min_tail: head.identity.page_size.pages_for(MIN_TAIL),
            lowered: false,
            free_pages: head.free_pages,
            supply: Supply::open(head, tree, tracker_cache)?,
            plan: Plan::default(),
            packing: Packing::default(),
            encoder: Encoder::default(),
            logging: None,
            nested: Vec::new(),
            broken: false,
            flushed_pages: 0,
        })
    }

    /// Prepares for the next transaction, once this commit has become the head. The result is that of [`open`](Self::open).
    #[inline]
    pub fn reset_after_commit(&mut self) {
        self.supply.tracker.committed();
        self.logging = None;
        self.flushed_pages = 0;
        self.id = self.id.next();
    }

    /// Starts a transaction.
    #[inline]
    pub fn begin(&mut self, pages: &Pages, host: &dyn Host) {
        self.supply.freelist.tree.update_pages(pages);
        self.packing.begin(host.packs_low(), host.holes_to_avoid(self.end));
        self.supply.begin(CommitId(self.id.0 - 1), host);
    }

    /// Comes after [`open`](Self::open), and in a commit that changes the named snapshots.
    pub fn set_snapshot_pins(&mut self, pins: SnapshotPins) {
        self.supply.tracker.set_snapshots(pins);
    }

    /// The commits that count as pinned, ascending.
    #[cfg(feature = "unstable")]
    pub fn pins(&self) -> &[u64] {
        self.supply.tracker.pins()
    }

    /// Comes before the last flush, if the commit is logged.
    #[inline]
    pub fn set_logging(&mut self, logging: Option<Logging>) {
        self.logging = logging;
    }

    /// The same, unless the file has more free pages than logging explains. Its commits then work towards a shorter file.
    #[inline]
    pub(super) fn steady_logging(&self) -> Option<Logging> {
        self.logging.filter(|logging| self.free_pages <= logging.slack && !self.packing.is_on)
    }

    pub fn end(&self) -> PageNo {
        self.end
    }

    /// How many pages are set aside for allocations of one page.
    #[inline]
    pub fn planned(&self) -> u64 {
        self.plan.pages()
    }

    /// Whether a call failed half way, so that the free pages are no longer known.
    pub fn is_broken(&self) -> bool {
        self.broken
    }

    /// Runs a change to the supply. If the change fails or panics, the space stays [broken](Self::is_broken).
    #[inline]
    pub(super) fn guarded<T>(&mut self, change: impl FnOnce(&mut Space) -> Result<T>) -> Result<T> {
        let was_broken = std::mem::replace(&mut self.broken, true);
        change(self).inspect(|_| self.broken = was_broken)
    }

    /// The pages of the freelist tree.
    pub fn own_pages(&self) -> u64 {
        self.supply.freelist.tree.record().pages()
    }

    pub(super) fn set_end(&mut self, end: PageNo) {
        (self.end, self.supply.freelist.pages.end) = (end, end);
    }

    /// Adds `len` free pages at the end of the file. If the caller could do without them (`is_optional`), their disk space is
    /// reserved now, so that a full disk shows while the caller can still turn to other free pages.
    pub(super) fn extend(&mut self, len: u64, is_optional: bool, host: &dyn Host) -> Result<Extent> {
        let extent = Extent { start: self.end, len };
        if extent.end() > PageNo::LIMIT {
            return Err(Error::from(std::io::Error::from(std::io::ErrorKind::FileTooLarge)));
        }
        host.grow(extent.end())?;
        if is_optional {
            host.reserve(extent)?;
        }
        self.set_end(extent.end());
        self.free_pages += len;
        Ok(extent)
    }

    /// Puts the pages that were planned and not used back in the pool.
    #[inline]
    pub fn drop_plan(&mut self) -> Result<()> {
        if self.plan.pages() == 0 {
            return Ok(());
        }
        self.guarded(|space| space.supply.give_back(space.plan.take_all()).map(drop))
    }

    /// Allocates this many adjacent pages, and returns the first.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn allocate(&mut self, pages: u64, host: &dyn Host) -> Result<PageNo> {
        debug_assert!(pages > 0 && !self.broken);
        let start = if pages == 1 {
            self.plan(1, host)?;
            self.plan.next()
        } else {
            self.find_extent(pages, host)?.start
        };
        self.count_as_used(pages)?;
        if let Some(allocated) = self.nested.last_mut() {
            allocated.add(Extent { start, len: pages });
        }
        Ok(start)
    }

    #[inline]
    pub(super) fn count_as_used(&mut self, pages: u64) -> Result<()> {
        let left = self.free_pages.checked_sub(pages);
        self.broken |= left.is_none();
        self.free_pages =
            left.ok_or_else(|| Error::damaged(0, "the meta record has a wrong count of free pages"))?;
        Ok(())
    }

    /// Whether pages that this transaction wrote and then replaced may be reused at once. They may not if the abort of a
    /// nested transaction would need them again (invariant 13).
    pub fn may_reuse(&mut self, retired: &Retired) -> bool {
        debug_assert_eq!(retired.birth, self.id);
        self.nested
            .last_mut()
            .is_none_or(|allocated| allocated.remove(Extent { start: retired.page, len: retired.pages }))
    }

    /// Takes back pages that no snapshot has ever linked to.
    pub fn give_back(&mut self, extents: impl IntoIterator<Item = Extent>) -> Result<()> {
        self.free_pages += self.guarded(|space| space.supply.give_back(extents))?;
        Ok(())
    }

    pub fn begin_nested(&mut self) {
        self.nested.push(Allocated::new(self.end));
    }

    pub fn commit_nested(&mut self) {
        let allocated = self.nested.pop().expect("a nested transaction is open");
        if let Some(parent) = self.nested.last_mut() {
            parent.absorb(allocated);
        }
    }

    /// If this fails, the space [is broken](Self::is_broken).
    pub fn abort_nested(&mut self) {
        let allocated = self.nested.pop().expect("a nested transaction is open");
        let old_end = allocated.old_end;
        if self.give_back(allocated.into_extents()).and_then(|()| self.drop_plan()).is_err() {
            return;
        }
        // Lower the end again, since the nested transaction may have failed because the file had grown too long to map.
        if let Some(tail) = self.supply.pool.ending_at(self.end).filter(|_| self.end > old_end) {
            let end = tail.start.max(old_end);
            self.supply.pool.cut_at(end);
            self.free_pages -= self.end.0 - end.0;
            self.set_end(end);
        }
    }

    /// Files the pages that the commit retires in groups, by floor. Those that it wrote itself are available at once.
    /// This comes before [`close`](Self::close), and no nested transaction may be open.
    pub fn retire(&mut self, retired: &[Retired]) -> Result<()> {
        debug_assert!(self.nested.is_empty());
        self.guarded(|space| space.supply.catch_up())?;
        let (id, mut has_unseen, Supply { pool, groups, tracker, .. }) = (self.id, false, &mut self.supply);
        let extent = |retired: &Retired| Extent { start: retired.page, len: retired.pages };
        let mut rest = retired;
        while let [first, others @ ..] = rest {
            if first.birth >= id {
                (has_unseen, rest) = (true, others);
                continue;
            }
            let (floor, last_birth) = Group::births_like(first.birth, tracker.pins());
            let is_alike =
                |next: &&Retired| floor < next.birth && next.birth <= last_birth && next.birth < id;
            let alike;
            (alike, rest) = rest.split_at(1 + others.iter().take_while(is_alike).count());
            let list = groups.list(floor, id);
            for retired in alike {
                pool.place_of(extent(retired))?;
                extent::append(list, extent(retired));
                self.free_pages += retired.pages;
            }
        }
        let unseen = retired.iter().filter(|retired| retired.birth >= id);
        if has_unseen { self.give_back(unseen.map(extent)) } else { Ok(()) }
    }
}
