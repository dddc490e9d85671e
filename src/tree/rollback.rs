//! Returning trees to what they were at an earlier commit that is still pinned.
//!
//! A page is in use from its birth to its retirement, without a break. So whatever a tree links to now, and was born up to that
//! commit, was in one of that commit's trees too, and can stay. The commit's other pages have been retired since. They are
//! written anew, so that nothing has to be taken back from the freelist. No key is compared.

use std::collections::HashSet;

use super::edit::Target;
use super::pages::malformed;
use super::{ExtentSink, Tree, TreeMut};
use crate::error::{Error, Result};
use crate::page::{Branch, BranchMut, CommitId, Leaf, LeafMut, Link, PageNo, TreeRecord};

/// The largest subtrees, and the overflow values, that the trees have in common with those of an earlier commit.
pub struct Unchanged {
    commit: CommitId,
    pages: HashSet<PageNo>,
}

impl Unchanged {
    pub fn since(commit: CommitId) -> Unchanged {
        Unchanged { commit, pages: HashSet::new() }
    }

    /// Notes a link of a present tree if it is unchanged, and returns whether it is.
    pub fn note(&mut self, link: &Link) -> bool {
        let is_unchanged = link.dirty_index().is_none() && link.birth() <= self.commit;
        self.pages.extend(is_unchanged.then_some(link.page()));
        is_unchanged
    }

    /// Returns whether a link of an earlier tree was noted, and forgets it.
    pub fn claim(&mut self, link: &Link) -> bool {
        self.pages.remove(&link.page())
    }

    /// Fails unless all that was noted has been claimed.
    pub fn finish(self) -> Result<()> {
        let problem = "it is older than a snapshot that does not have it";
        self.pages.iter().min().map_or(Ok(()), |page| Err(Error::damaged(page.0, problem)))
    }
}

impl Tree<'_> {
    /// Adds the keys of a tree without duplicates to `keys`, but for the subtrees that `skips` accepts.
    pub fn list_keys(&self, skips: &mut dyn FnMut(&Link) -> bool, keys: &mut Vec<Box<[u8]>>) -> Result<()> {
        let mut pending = Vec::from_iter(self.depth().checked_sub(1).map(|level| (self.root, level)));
        let most = keys.len() as u64 + self.len();
        while let Some((link, level)) = pending.pop() {
            if skips(&link) {
                continue;
            }
            if level > 0 {
                pending.extend(self.branch(&link, level)?.links().map(|child| (child, level - 1)));
                continue;
            }
            let leaf = self.leaf(&link)?;
            for index in 0..leaf.len() {
                let key = leaf.key(index).filter(|_| (keys.len() as u64) < most);
                keys.push(key.ok_or_else(|| malformed(link.page()))?.into());
            }
        }
        Ok(())
    }
}

impl TreeMut {
    /// Empties the tree, but retires none of what is `unchanged`. That must all be [revived](Self::revive), in whichever tree.
    pub fn clear_changed(&mut self, unchanged: &mut Unchanged) -> Result<()> {
        self.drop_pages(&mut |link| unchanged.note(link))?;
        let spared = std::mem::take(&mut self.record).pages();
        self.resources().quota.charge(-(spared as i64));
        Ok(())
    }

    /// Fills an empty tree with the entries of an earlier one, which has the same shape.
    pub fn revive(
        &mut self,
        old: TreeRecord,
        unchanged: &mut Unchanged,
        sink: &mut dyn ExtentSink,
    ) -> Result<()> {
        if let Some(level) = usize::from(old.depth).checked_sub(1) {
            let root = self.revived(old.root, Target::Page(level), unchanged, sink)?;
            self.adopt(TreeRecord { root, ..old });
        }
        Ok(())
    }

    fn revived(
        &self,
        old: Link,
        target: Target,
        unchanged: &mut Unchanged,
        sink: &mut dyn ExtentSink,
    ) -> Result<Link> {
        let bad = || malformed(old.page());
        if old.dirty_index().is_some() {
            return Err(bad());
        }
        if unchanged.claim(&old) {
            return Ok(old);
        }
        let (page, sum) = match target {
            Target::Overflow => (sink.write_extent(self.pages.overflow_to_copy(&old)?)?, old.checksum()),
            Target::Page(level) => {
                let stored = self.page_to_edit(&old, level)?;
                let mut copy = stored.to_vec();
                if level > 0 {
                    for (index, child) in
                        Branch::new(stored, level, self.shape).ok_or_else(bad)?.links().enumerate()
                    {
                        let child = self.revived(child, Target::Page(level - 1), unchanged, sink)?;
                        BranchMut::new(&mut copy, self.shape).update_link(index, |link| *link = child);
                    }
                } else {
                    for (index, value) in Leaf::new(stored, self.shape).ok_or_else(bad)?.overflow_values() {
                        let value =
                            self.revived(value.ok_or_else(bad)?, Target::Overflow, unchanged, sink)?;
                        LeafMut::new(&mut copy, self.shape).set_overflow(index, value);
                    }
                }
                sink.write_page(&copy)?
            }
        };
        Ok(Link::stored(page, self.birth, old.count(), old.has_overflow(), sum))
    }
}
