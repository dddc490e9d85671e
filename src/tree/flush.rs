//! Turning drafts into stored pages.

use super::TreeMut;
use super::edit::Target;
use crate::error::Result;
use crate::os::Buffer;
use crate::page::{Branch, BranchMut, Leaf, LeafMut, Link, PageNo, checksum};

/// Takes bytes and finds adjacent pages for them.
pub trait RunSink {
    /// Stores `bytes`, padded with zeros to whole pages.
    fn write_run(&mut self, bytes: &[u8]) -> Result<PageNo>;
}

/// Takes the drafts of a flush.
pub trait Sink {
    /// Announces that this many single pages follow, so that they can be placed together.
    fn expect(&mut self, pages: u64) -> Result<()>;
    /// Stores a draft of one or more pages.
    fn write_draft(&mut self, draft: Buffer) -> Result<PageNo>;
}

/// A draft, and the cell or child of another that links to it.
#[derive(Clone, Copy)]
struct Pending {
    link: Link,
    target: Target,
    parent: Option<(usize, usize)>,
}

impl TreeMut {
    /// The drafts that take one page each.
    pub fn single_page_drafts(&self) -> u64 {
        let size = self.pages.size().bytes();
        self.drafts.as_slice().iter().filter(|draft| draft.bytes.len() == size).count() as u64
    }

    /// Stores the running transaction's drafts, except those that link to a draft of an enclosing one.
    ///
    /// Levels go bottom-up, each in key order. That keeps leaves adjacent for scans, and puts the branches,
    /// which the next commits replace again, together. For the same reason, leaves that inserts have left behind
    /// go before the others.
    pub fn flush(&mut self, sink: &mut impl Sink) -> Result<()> {
        self.tail = None;
        let mut pending = self.pending();
        let size = self.pages.size();
        let is_single =
            |draft: &&Pending| draft.target != Target::Large || draft.link.count() <= size.span(1);
        sink.expect(pending.iter().filter(is_single).count() as u64)?;
        for level in pending.chunk_by_mut(|a, b| a.target == b.target).rev() {
            if level.len() > 2 && level[0].target == Target::Page(0) {
                level.sort_by_key(|leaf| {
                    !self.view().leaf(&leaf.link).is_ok_and(|leaf| leaf.is_left_behind())
                });
            }
            level.iter().try_for_each(|draft| self.store(draft, sink))?;
        }
        Ok(())
    }

    /// The drafts to store, breadth first.
    fn pending(&self) -> Vec<Pending> {
        let is_own = |link: &Link| link.draft_index().is_some_and(|index| self.drafts.is_own(index));
        let mut pending = Vec::with_capacity(self.drafts.as_slice().len());
        if self.record.depth > 0 && is_own(&self.record.root) {
            let target = Target::Page(usize::from(self.record.depth) - 1);
            pending.push(Pending { link: self.record.root, target, parent: None });
        }
        let mut next = 0;
        while let Some(&Pending { link, target, .. }) = pending.get(next) {
            let mut note = |slot, child: Link, target| {
                if is_own(&child) {
                    pending.push(Pending {
                        link: child,
                        target,
                        parent: Some((link.page().0 as usize, slot)),
                    });
                }
            };
            match (target, self.view().draft(link.page().0 as usize)) {
                (Target::Page(level @ 1..), Ok(page)) => {
                    let drafts = Branch::new(page, level, self.shape)
                        .into_iter()
                        .flat_map(|branch| branch.draft_links());
                    drafts.for_each(|(slot, child)| note(slot, child, Target::Page(level - 1)));
                }
                _ => self.for_each_link(&link, target, note),
            }
            next += 1;
        }
        pending
    }

    /// Visits the links that a draft holds.
    #[inline]
    fn for_each_link(&self, draft: &Link, target: Target, mut visit: impl FnMut(usize, Link, Target)) {
        let page = &self.drafts.as_slice()[draft.page().0 as usize].bytes;
        match target {
            Target::Page(0) if self.record.large_pages > 0 => {
                let larges = Leaf::new(page, self.shape).into_iter().flat_map(Leaf::large_values);
                larges.for_each(|(slot, link)| visit(slot, link.unwrap_or_default(), Target::Large));
            }
            Target::Page(level @ 1..) => {
                let Some(branch) = Branch::new(page, level, self.shape) else { return };
                branch
                    .links()
                    .enumerate()
                    .for_each(|(slot, link)| visit(slot, link, Target::Page(level - 1)));
            }
            _ => {}
        }
    }

    fn store(&mut self, draft: &Pending, sink: &mut impl Sink) -> Result<()> {
        let Pending { link, target, parent } = *draft;
        let (mut has_large, mut has_draft) = (target == Target::Large, false);
        if self.record.large_pages > 0 || self.drafts.is_nested() {
            self.for_each_link(&link, target, |_, child, _| {
                has_large |= child.has_large();
                has_draft |= child.draft_index().is_some();
            });
        }
        if has_draft {
            return Ok(());
        }
        let bytes = self.drafts.take(link.page().0 as usize);
        let sum = checksum(if target == Target::Large { &bytes[..link.count() as usize] } else { &bytes });
        let stored = Link::stored(sink.write_draft(bytes)?, self.birth, link.count(), has_large, sum);
        self.pages.trust(&stored);
        match (parent, target) {
            (None, _) => self.record.root = stored,
            (Some((leaf, index)), Target::Large) => {
                LeafMut::new(self.drafts.get_mut(leaf), self.shape).set_large(index, stored)
            }
            (Some((branch, index)), _) => {
                BranchMut::new(self.drafts.get_mut(branch), self.shape)
                    .update_link(index, |link| *link = stored);
            }
        }
        Ok(())
    }
}
