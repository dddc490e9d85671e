//! Hands out pages during a write transaction, and settles the freelist at its commit.

use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};

use super::extent::coalesce;
use super::freelist::Freelist;
use super::inline::MAX_RESERVE;
use super::pool::Pool;
use super::{Extent, Group, Inline};
use crate::error::{Error, Result};
use crate::page::{CommitId, Meta, PageNo};
use crate::tree::{Pages, Retired, TreeMut};

/// A refill takes this many pages more than are needed, which saves the next few commits from changing the tree.
const REFILL_EXTRA: u64 = 32;
/// While fewer pages than this are at hand, the file may grow to keep a commit's branches together.
const SPARE: u64 = 16;
/// The pool is cut back when it has more extents, so that searching it stays cheap.
const MAX_POOL: usize = 2048;
/// A free tail is given back once it has this many bytes.
const MIN_TAIL: u64 = 1 << 20;

pub struct Space {
    id: CommitId,
    /// As they were when the transaction began. Any pin taken since is on the head, which is among them.
    pins: Vec<u64>,
    end: PageNo,
    min_tail: u64,
    lowered: bool,
    /// In the pool, the groups and the tree.
    free_pages: u64,
    pool: Pool,
    /// Groups that are held, and not in the tree.
    groups: Vec<Group>,
    /// Taken away for its own flush.
    freelist: Option<Freelist>,
    /// Set aside for the single pages that come next.
    plan: VecDeque<Extent>,
    planned: u64,
    /// What each open nested transaction has allocated.
    nested: Vec<HashSet<(PageNo, u64)>>,
    broken: bool,
}

impl Space {
    /// `tree` is the freelist tree of `head`. Nothing is allocated before [`begin`](Self::begin).
    pub fn open(head: &Meta, tree: TreeMut) -> Result<Space> {
        let (Inline { reserve, groups }, size) = (Inline::of(head)?, head.identity.page_size);
        Ok(Space {
            id: head.id.next(),
            pins: Vec::new(),
            end: head.end,
            min_tail: size.pages_for(MIN_TAIL),
            lowered: false,
            free_pages: head.free_pages,
            pool: Pool::new(reserve),
            groups,
            freelist: Some(Freelist::new(tree, size.first_page()..head.end)),
            plan: VecDeque::new(),
            planned: 0,
            nested: Vec::new(),
            broken: false,
        })
    }

    /// Starts a transaction, with the pins that `read_pins` gives.
    pub fn begin(&mut self, pages: &Pages, read_pins: impl FnOnce(&mut Vec<u64>)) {
        read_pins(&mut self.pins);
        let is_free = |group: &mut Group| Group::is_free(group.floor, group.retired_at, &self.pins);
        self.pool.add(self.groups.extract_if(.., is_free).flat_map(|group| group.extents));
        Group::join_alike(&mut self.groups, &self.pins);
        self.freelist.iter_mut().for_each(|freelist| freelist.tree.set_pages(pages.clone()));
    }

    pub fn end(&self) -> PageNo {
        self.end
    }

    /// Whether an allocation failed half way, so that the free pages are no longer known.
    pub fn is_broken(&self) -> bool {
        self.broken
    }

    fn extend(&mut self, len: u64) -> Result<Extent> {
        let extent = Extent { start: self.end, len };
        if extent.end() > PageNo::LIMIT {
            return Err(Error::from(std::io::Error::from(std::io::ErrorKind::FileTooLarge)));
        }
        self.end = extent.end();
        self.free_pages += len;
        self.freelist.iter_mut().for_each(|freelist| freelist.pages.end = extent.end());
        Ok(extent)
    }

    /// Moves free pages from the tree to the pool until it has this many, or there are no more.
    fn refill(&mut self, pages: u64) -> Result<()> {
        let Some(freelist) = self.freelist.as_mut().filter(|list| list.tree.record().depth > 0) else {
            return Ok(());
        };
        let (mut found, mut have) = (Vec::new(), self.pool.pages());
        while have < pages {
            let before = found.len();
            match freelist.take_free_chunk(&self.pins)? {
                Some(chunk) => found.extend(chunk),
                None => match freelist.take_longest()? {
                    Some(extent) => found.push(extent),
                    None => break,
                },
            }
            have += found[before..].iter().map(|extent| extent.len).sum::<u64>();
        }
        self.pool.add(found);
        Ok(())
    }

    /// Moves up to this many chunks of groups that have become free to the pool.
    fn release(&mut self, chunks: u64) -> Result<()> {
        let Some(freelist) = &mut self.freelist else { return Ok(()) };
        let mut found = Vec::new();
        for _ in 0..chunks {
            let Some(chunk) = freelist.take_free_chunk(&self.pins)? else { break };
            found.extend(chunk);
        }
        self.pool.add(found);
        Ok(())
    }

    /// If the pool has over `limit` extents, moves half of that and the excess to the tree.
    fn shed(&mut self, limit: usize) -> Result<()> {
        match &mut self.freelist {
            Some(freelist) if self.pool.extents().len() > limit => {
                self.pool.shed(limit / 2).into_iter().try_for_each(|extent| freelist.add_free(extent))
            }
            _ => Ok(()),
        }
    }

    /// Sets aside this many single pages, as close together as the free pages allow. The first `lasting` of
    /// them are likely to outlive the rest.
    pub fn plan(&mut self, pages: u64, lasting: u64) -> Result<()> {
        let Some(mut missing) = pages.checked_sub(self.planned).filter(|&missing| missing > 0) else {
            return Ok(());
        };
        let was_broken = std::mem::replace(&mut self.broken, true);
        if self.pool.pages() < missing {
            self.refill(missing + REFILL_EXTRA)?;
        }
        if let Some(run) = self.pool.take_run(missing) {
            self.plan.push_back(run);
            missing = 0;
        } else {
            // The lasting pages fill holes. The others get a run, which the next commits soon free again whole.
            let fleeting = missing.saturating_sub(lasting);
            let mut run = self.pool.take_tightest(fleeting);
            if run.is_none() && fleeting > 1 && self.pool.pages() < SPARE.min(self.end.0 / 32) {
                run = Some(self.extend(fleeting)?);
            }
            missing -= run.map_or(0, |run| run.len);
            missing -= self.pool.take_lowest(missing, &mut self.plan);
            self.plan.extend(run);
        }
        if missing > 0 {
            let run = self.extend(missing)?;
            self.plan.push_back(run);
        }
        (self.planned, self.broken) = (pages, was_broken);
        Ok(())
    }

    /// Returns the pages that were planned and not used.
    pub fn drop_plan(&mut self) {
        self.pool.add(self.plan.drain(..));
        self.planned = 0;
    }

    /// Gives this many adjacent pages.
    pub fn allocate(&mut self, pages: u64) -> Result<PageNo> {
        let extent = if pages == 1 {
            self.next_planned()?
        } else {
            self.find_run(pages).inspect_err(|_| self.broken = true)?
        };
        self.free_pages = self.free_pages.saturating_sub(pages);
        if let Some(allocated) = self.nested.last_mut() {
            allocated.insert((extent.start, pages));
        }
        Ok(extent.start)
    }

    fn next_planned(&mut self) -> Result<Extent> {
        if self.planned == 0 {
            self.plan(1, 1)?;
        }
        self.planned -= 1;
        let page = self.plan[0].take_front(1);
        self.plan.pop_front_if(|run| run.len == 0);
        Ok(page)
    }

    /// The search is bounded in proportion to the run, however fragmented the file is.
    fn find_run(&mut self, pages: u64) -> Result<Extent> {
        if let Some(run) = self.pool.take_run(pages) {
            return Ok(run);
        }
        if let Some(freelist) = self.freelist.as_mut().filter(|list| list.tree.record().depth > 0) {
            match freelist.take_fitting(pages)? {
                Some(extent) => self.pool.add([extent]),
                None => self.release(1 + pages / 512)?,
            }
            let run = self.pool.take_run(pages);
            self.shed(MAX_POOL)?;
            if let Some(run) = run {
                return Ok(run);
            }
        }
        self.extend(pages)
    }

    /// Whether pages that this transaction wrote and replaced may be reused now: an abort must not need them.
    pub fn may_reuse(&mut self, retired: &Retired) -> bool {
        self.nested.last_mut().is_none_or(|allocated| allocated.remove(&(retired.page, retired.pages)))
    }

    /// Takes back pages that no snapshot has ever linked to.
    pub fn give_back(&mut self, extents: impl IntoIterator<Item = Extent>) {
        self.pool.add(extents.into_iter().inspect(|extent| self.free_pages += extent.len));
    }

    pub fn begin_nested(&mut self) {
        self.nested.push(HashSet::new());
    }

    pub fn commit_nested(&mut self) {
        if let (Some(allocated), Some(parent)) = (self.nested.pop(), self.nested.last_mut()) {
            parent.extend(allocated);
        }
    }

    pub fn abort_nested(&mut self) {
        let allocated = self.nested.pop().into_iter().flatten();
        self.give_back(allocated.map(|(start, len)| Extent { start, len }));
    }

    /// Files what the commit retires under its floors.
    pub fn retire(&mut self, retired: impl IntoIterator<Item = Retired>) {
        let mut unseen = Vec::new();
        for Retired { page, pages, birth } in retired {
            let extent = Extent { start: page, len: pages };
            if birth >= self.id {
                unseen.push(extent);
                continue;
            }
            let floor = CommitId(
                self.pins[..self.pins.partition_point(|&pin| pin < birth.0)].last().copied().unwrap_or(0),
            );
            self.free_pages += pages;
            match self.groups.iter_mut().rfind(|group| (group.floor, group.retired_at) == (floor, self.id)) {
                Some(group) => group.extents.push(extent),
                None => {
                    let mut extents = Vec::with_capacity(8);
                    extents.push(extent);
                    self.groups.push(Group { floor, retired_at: self.id, extents });
                }
            }
        }
        self.groups
            .iter_mut()
            .filter(|group| group.retired_at == self.id)
            .for_each(|group| coalesce(&mut group.extents));
        self.give_back(unseen);
    }

    /// Moves all that does not fit the meta slot into the tree, and gives the tree for its flush.
    ///
    /// That flush takes its pages from the pool or the end of the file, and so does not change the tree again.
    pub fn settle(&mut self) -> Result<Option<TreeMut>> {
        self.drop_plan();
        if self.free_pages > self.end.0 / 4 && self.free_pages > self.min_tail {
            // So much is free that the file may shrink, even if nothing asks for pages.
            // Long extents bring that about quickly. Short ones only make work, so they get one chunk a commit.
            for _ in 0..8 {
                let before = self.pool.pages();
                self.release(1)?;
                if self.pool.pages() < before + self.min_tail.max(4 * self.pool.extents().len() as u64) {
                    break;
                }
            }
        }
        self.lower_end()?;
        let drafts = self.freelist.as_ref().map_or(0, |freelist| freelist.tree.single_page_drafts());
        if drafts > 0 || !Group::fit_inline(&self.groups) {
            self.refill(drafts + 8)?;
        }
        self.shed(MAX_RESERVE)?;
        let Some(mut freelist) = self.freelist.take() else { return Ok(None) };
        // Each further round is caused by retiring a stored page of the tree, and each is retired only once.
        loop {
            self.retire(freelist.tree.drain_retired());
            if Group::fit_inline(&self.groups) {
                return Ok(Some(freelist.tree));
            }
            // The small groups stay, as they are the likeliest to be free by the next commit.
            self.groups.sort_unstable_by_key(|group| (group.extents.len(), Reverse(group.retired_at)));
            while !Group::fit_inline(&self.groups) {
                self.groups.pop().iter().try_for_each(|group| freelist.add_group(group))?;
            }
        }
    }

    fn lower_end(&mut self) -> Result<()> {
        let Some(freelist) = self.freelist.as_mut().filter(|_| self.free_pages >= self.min_tail) else {
            return Ok(());
        };
        let (mut end, mut listed) = (self.end, Vec::new());
        loop {
            if let Some(extent) = self.pool.ending_at(end) {
                end = extent.start;
            } else if let Some(extent) = freelist.free_ending_at(end)? {
                end = extent.start;
                listed.push(extent);
            } else {
                break;
            }
        }
        // A tail that is small beside the file would only be grown again.
        if self.end.0 - end.0 >= self.min_tail.max(self.end.0 / 16) {
            listed.into_iter().try_for_each(|extent| freelist.remove_free(extent))?;
            self.pool.cut_at(end);
            self.free_pages = self.free_pages.saturating_sub(self.end.0 - end.0);
            (self.end, self.lowered) = (end, true);
        }
        Ok(())
    }

    /// Completes the commit's record, once the freelist tree has been flushed. The space is then as if it had
    /// been opened from that record.
    pub fn finish(&mut self, mut freelist: TreeMut, meta: &mut Meta) {
        debug_assert!(self.plan.is_empty() && self.nested.is_empty());
        (meta.end, meta.free_pages, meta.freelist) = (self.end, self.free_pages, *freelist.record());
        if std::mem::take(&mut self.lowered) {
            meta.lowered_at = self.id;
        }
        Inline::encode(self.pool.extents(), &self.groups, &mut meta.free_inline);
        freelist.go_on();
        self.freelist = Some(Freelist::new(freelist, meta.identity.page_size.first_page()..self.end));
        self.id = self.id.next();
        self.plan.shrink_to(MAX_RESERVE);
        self.pool.shrink_to(MAX_POOL);
    }
}
