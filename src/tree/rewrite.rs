//! Rewriting a tree's pages without changing its entries: repacking siblings, moving pages, renewing a separator, and
//! relinking an overflow value that has moved. `crate::compaction` decides when to do which.
//!
//! [`TreeMut::find_work`] looks for the next such change, and [`TreeMut::rewrite_pages`] makes it. A position is a rank,
//! which is the number of entries before it. No keys are compared, so this works without a table's custom comparator.
//! Other writers shift the ranks, so a sweep repeats or misses a little unless it has left a [`Bookmark`].

use std::ops::Range;
use std::sync::Arc;

use super::edit::Target;
use super::pages::malformed;
use super::path::Step;
use super::reshape::PackedPage;
use super::{ObsoleteSeparators, Path, Point, Tree, TreeMut, Within, cut, obsolete_separators};
use crate::error::Result;
use crate::page::{Branch, Child, Fill, Leaf, Link, PageNo, Separator, Trend};

/// Pages are repacked only if that saves one in this many.
const LEAST_SAVING: usize = 32;
/// Siblings get room for inserts if one leaf in this many has taken scattered ones.
const LEAST_SCATTERED: usize = 4;

/// What a sweep looks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SweepTarget {
    /// Siblings that would fit fewer pages, or with a fill that the user gave, another number of pages.
    SparsePages(Option<Fill>),
    /// Separators that may be left over from deleted entries: all of them, or those of a set.
    OldSeparators(Option<Arc<ObsoleteSeparators>>),
    /// Overflow values that have a page in this range.
    ValuesIn(Range<PageNo>),
    /// Leaves and branches in this range.
    PagesIn(Range<PageNo>),
}

/// How far a sweep has come. It goes through the leaves first, and then through each level above.
#[derive(Clone, Copy, Debug, Default)]
pub struct SweepPosition {
    pub level: usize,
    pub rank: u64,
}

/// The last entry that a sweep has passed. Finding it again takes the tree's orders.
#[derive(Clone)]
pub struct Bookmark {
    key: Box<[u8]>,
    duplicate: Box<[u8]>,
}

/// The result of [`TreeMut::find_work`].
pub struct Finding {
    /// Valid until the tree is changed.
    pub work: Option<Work>,
    /// Where to look next. It is on the level that was looked at.
    pub next: SweepPosition,
    pub pages_read: u64,
}

pub enum Work {
    Pages(PageRewrite),
    /// An overflow value. The caller copies it, and has the tree [link to the copy](TreeMut::relink).
    Value(Path, Link),
}

/// A planned change to some sibling pages.
pub struct PageRewrite {
    path: Path,
    /// The level of the pages that are replaced or moved.
    level: usize,
    change: Change,
}

enum Change {
    /// Replaces the siblings from the path's page on.
    Repack { old: Vec<Link>, new: Vec<PackedPage> },
    /// Copies the siblings at these positions.
    Move(Vec<usize>),
    /// Replaces the path's page and the sibling before it, by the same with another separator.
    Separate(Vec<Child>),
}

impl PageRewrite {
    /// The pages that it writes, apart from the branches above.
    pub fn pages(&self) -> u64 {
        match &self.change {
            Change::Repack { new, .. } => new.len() as u64,
            Change::Move(positions) => positions.len() as u64,
            Change::Separate(_) => 0,
        }
    }

    pub fn pages_saved(&self) -> u64 {
        if let Change::Repack { old, new } = &self.change {
            old.len().saturating_sub(new.len()) as u64
        } else {
            0
        }
    }
}

/// A page, and the way to it.
struct Reached {
    path: Path,
    link: Link,
    /// The rank of its first entry.
    first: u64,
}

impl Tree<'_> {
    pub fn bookmark(&self, from: SweepPosition) -> Result<Option<Bookmark>> {
        let Some(last) = from.rank.min(self.len()).checked_sub(1) else { return Ok(None) };
        let (key, duplicate) = self.entry_to_separate(&mut Path::default(), last)?;
        Ok(Some(Bookmark { key: key.into(), duplicate: duplicate.into() }))
    }

    /// Where a position has gone since its bookmark was made.
    pub fn resume(
        &self,
        from: SweepPosition,
        Bookmark { key, duplicate }: &Bookmark,
    ) -> Result<SweepPosition> {
        let within = if self.shape.multi { Within::After(duplicate) } else { Within::AfterAll };
        let mut path = Path::default();
        self.seek(&mut path, Point { key, within })?;
        Ok(SweepPosition { rank: self.rank(&path)?, ..from })
    }

    /// Goes down to the page at a position, or to one above it at which `stops` holds.
    fn reach(&self, from: SweepPosition, stops: impl Fn(&Link) -> bool) -> Result<Reached> {
        debug_assert!(from.level < self.depth() && from.rank < self.len());
        let (mut path, mut link, mut within) = (Path::default(), self.root, from.rank);
        let mut level = self.depth() - 1;
        while level > from.level && !stops(&link) {
            let branch = self.branch(&link, level)?;
            let (index, rest, _) =
                branch.locate(within, link.count()).ok_or_else(|| malformed(link.page()))?;
            path.steps[level] = Step::new(&link, index);
            let child = branch.link(index).filter(|child| rest < child.count() && rest <= within);
            (link, within, level) = (child.ok_or_else(|| malformed(link.page()))?, rest, level - 1);
        }
        path.steps[level] = Step::new(&link, 0);
        Ok(Reached { path, link, first: from.rank - within })
    }

    /// Up to `most` pages at a level, from the path's on, and whether their parent has more.
    fn siblings(&self, path: &Path, level: usize, most: usize) -> Result<(Vec<(usize, Link)>, bool)> {
        if level + 1 == self.depth() {
            return Ok((vec![(0, self.root)], false));
        }
        let (parent, start) = (self.branch_at(path, level + 1)?, path.index(level + 1));
        Ok((parent.links_in(start..start + most).collect(), start + most < parent.len()))
    }

    /// Returns the separator that the entries on either side of a rank would get now.
    pub(super) fn fresh_separator(&self, rank: u64) -> Result<Separator<'_>> {
        let left = self.entry_to_separate(&mut Path::default(), rank - 1)?;
        Ok(Separator::between(self.shape, left, self.entry_to_separate(&mut Path::default(), rank)?))
    }

    /// The key of the entry at a rank, with its value if that is a duplicate.
    pub(super) fn entry_to_separate(&self, path: &mut Path, rank: u64) -> Result<(&[u8], &[u8])> {
        self.seek_rank(path, rank)?;
        let entry = self.leaf_at(path)?.cell(path.index(0)).and_then(|cell| match self.shape.multi {
            true => Some((cell.key, cell.duplicates()?.get(path.place)?)),
            false => Some((cell.key, &[][..])),
        });
        entry.ok_or_else(|| path.steps[0].malformed())
    }
}

impl TreeMut {
    /// Looks at up to `most` pages from a position on, and changes nothing. Returns `None` once the sweep is over.
    pub fn find_work(
        &self,
        target: &SweepTarget,
        mut from: SweepPosition,
        most: usize,
    ) -> Result<Option<Finding>> {
        debug_assert!(most >= 2);
        if from.rank >= self.record.entries() {
            from = SweepPosition { level: from.level + 1, rank: 0 };
        }
        let depth = usize::from(self.record.depth);
        Ok(Some(match target {
            SweepTarget::SparsePages(fill) if from.level + 1 < depth => {
                self.find_sparse(from, most, *fill)?
            }
            SweepTarget::OldSeparators(only) if from.level == 0 && depth > 1 => {
                self.find_old_separator(from, only.as_deref())?
            }
            SweepTarget::ValuesIn(pages) if from.level == 0 && self.record.overflow_pages > 0 => {
                self.find_value(from, pages)?
            }
            SweepTarget::PagesIn(pages) if from.level < depth => self.find_pages(from, most, pages)?,
            _ => return Ok(None),
        }))
    }

    fn find_sparse(&self, from: SweepPosition, most: usize, fill: Option<Fill>) -> Result<Finding> {
        let (tree, level) = (self.view(), from.level);
        let Reached { path, first, .. } = tree.reach(from, |_| false)?;
        let (siblings, has_more) = tree.siblings(&path, level, most)?;
        let old = Vec::from_iter(siblings.iter().map(|(_, link)| *link));
        self.pages.read_ahead_all(old.iter().copied());
        let (mut next, pages_read) =
            (SweepPosition { level, rank: first + entries_in(&old) }, old.len() as u64);
        let Some(new) = self.repack(&path, level, &siblings, fill)? else {
            return Ok(Finding { work: None, next, pages_read });
        };
        if has_more {
            // The last page has room for some of what follows.
            next.rank = next.rank.saturating_sub(new.last().map_or(0, |(_, last)| last.link.count()));
        }
        let rewrite = PageRewrite { path, level, change: Change::Repack { old, new } };
        Ok(Finding { work: Some(Work::Pages(rewrite)), next, pages_read })
    }

    /// Packs siblings anew, if that is worth it. Without a `fill`, leaves get the one that suits their inserts.
    fn repack(
        &self,
        path: &Path,
        level: usize,
        siblings: &[(usize, Link)],
        fill: Option<Fill>,
    ) -> Result<Option<Vec<PackedPage>>> {
        let (shape, size, parent) = (self.shape, self.pages.size(), self.view().branch_at(path, level + 1)?);
        let (mut entries, mut children, mut scattered) = (Vec::new(), Vec::new(), 0);
        for &(position, ref link) in siblings {
            let page = self.page_to_edit(link, level)?;
            let unpacked = if level == 0 {
                let leaf = Leaf::new(page, shape);
                scattered += usize::from(leaf.is_some_and(|leaf| leaf.is_scattered()));
                leaf.and_then(|leaf| leaf.unpack(&mut entries))
            } else {
                let before =
                    if position == 0 { Some(Separator::default()) } else { parent.separator(position) };
                before.and_then(|before| Branch::new(page, level, shape)?.unpack(before, &mut children))
            };
            unpacked.ok_or_else(|| malformed(link.page()))?;
        }
        let is_scattered = scattered * LEAST_SCATTERED >= siblings.len();
        let suited = if is_scattered { Fill::ROOMY } else { Fill::FULL };
        let cuts = match level {
            0 => cut::filled_leaves(&entries, shape, size, fill.unwrap_or(suited)),
            _ => cut::branches(&children, shape, size, children.len()),
        };
        let is_wanted = cuts.len() < siblings.len() || level == 0 && fill.is_some();
        if !is_wanted || siblings.len().abs_diff(cuts.len()) * LEAST_SAVING < siblings.len() {
            return Ok(None);
        }
        if level > 0 {
            return self.pack_branches(&children, level, children.len()).map(Some);
        }
        let pack = |cut: Range<usize>| self.pack_leaf(entries[..cut.start].last(), &entries[cut], None);
        let mut leaves = cuts.into_iter().map(pack).collect::<Result<Vec<_>>>()?;
        if is_scattered {
            self.mark_scattered(&mut leaves);
        }
        Ok(Some(leaves))
    }

    /// Looks at the one separator before a leaf, at whatever level that is.
    fn find_old_separator(&self, from: SweepPosition, only: Option<&ObsoleteSeparators>) -> Result<Finding> {
        let tree = self.view();
        let Reached { path, link, first } = tree.reach(from, |_| false)?;
        let mut finding =
            Finding { work: None, next: SweepPosition { rank: first + link.count(), ..from }, pages_read: 1 };
        let Some(above) = (1..tree.depth()).find(|&level| path.index(level) > 0).filter(|_| first > 0) else {
            return Ok(finding);
        };
        let (parent, position) = (tree.branch_at(&path, above)?, path.index(above));
        let stored = parent.separator(position).zip(parent.link(position - 1).zip(parent.link(position)));
        let (old, (before, after)) = stored.ok_or_else(|| path.steps[above].malformed())?;
        if only.is_some_and(|only| !only.contains(&old)) {
            return Ok(finding);
        }
        let new = tree.fresh_separator(first)?;
        if !obsolete_separators::is_fresh(&old, &new) {
            let change =
                Change::Separate(vec![Child::new(Separator::default(), before), Child::new(new, after)]);
            finding.work = Some(Work::Pages(PageRewrite { path, level: above - 1, change }));
        }
        Ok(finding)
    }

    fn find_value(&self, from: SweepPosition, pages: &Range<PageNo>) -> Result<Finding> {
        let (tree, size) = (self.view(), self.pages.size());
        let Reached { mut path, link, first } = tree.reach(from, |link| !link.has_overflow())?;
        let mut finding =
            Finding { work: None, next: SweepPosition { rank: first + link.count(), ..from }, pages_read: 1 };
        if !link.has_overflow() {
            return Ok(finding);
        }
        let leaf = tree.leaf(&link)?;
        for (index, value) in leaf.overflow_values_in((from.rank - first) as usize..leaf.len()) {
            let value = value.ok_or_else(|| malformed(link.page()))?;
            if value.page() < pages.end && value.page().plus(size.pages_for(value.count())) > pages.start {
                path.steps[0].set_index(index);
                (finding.work, finding.next.rank) =
                    (Some(Work::Value(path, value)), first + index as u64 + 1);
                break;
            }
        }
        Ok(finding)
    }

    /// Finds siblings that lie in `pages`. It reads only the branches above them.
    fn find_pages(&self, from: SweepPosition, most: usize, pages: &Range<PageNo>) -> Result<Finding> {
        let (tree, level) = (self.view(), from.level);
        let Reached { path, first, .. } = tree.reach(from, |_| false)?;
        let (mut siblings, _) = tree.siblings(&path, level, most)?;
        let next = SweepPosition { level, rank: first + entries_in(siblings.iter().map(|(_, link)| link)) };
        siblings.retain(|(_, link)| link.dirty_index().is_none() && pages.contains(&link.page()));
        self.pages.read_ahead_all(siblings.iter().map(|(_, link)| *link));
        let change = Change::Move(siblings.iter().map(|(position, _)| *position).collect());
        let work = (!siblings.is_empty()).then_some(Work::Pages(PageRewrite { path, level, change }));
        Ok(Finding { work, next, pages_read: 1 })
    }

    pub fn rewrite_pages(&mut self, PageRewrite { mut path, level, change }: PageRewrite) -> Result<()> {
        self.make_path_dirty(&mut path, level + 1)?;
        let position = self.index_in_parent(&path, level);
        match change {
            Change::Repack { old, new } => {
                self.swap_pages(&path, level, position, &old, new, Trend::Scattered)
            }
            Change::Separate(children) => self.replace_children(
                &path,
                level + 1,
                position - 1..position + 1,
                children,
                Trend::Scattered,
            ),
            Change::Move(positions) => positions.into_iter().try_for_each(|position| {
                if level + 1 < self.record.depth.into() {
                    path.steps[level + 1].set_index(position);
                }
                self.copy_pages(&mut path, level..level + 1)
            }),
        }
    }

    /// Puts a copy in the place of the overflow value at `path`.
    pub fn relink(&mut self, mut path: Path, old: &Link, copy: Link) -> Result<()> {
        debug_assert_eq!((old.count(), old.checksum()), (copy.count(), copy.checksum()));
        self.make_path_dirty(&mut path, 0)?;
        self.leaf_mut(&path).set_overflow(path.index(0), copy);
        self.gain(&copy, Target::Overflow);
        self.lose(old, Target::Overflow)
    }
}

fn entries_in<'l>(links: impl IntoIterator<Item = &'l Link>) -> u64 {
    links.into_iter().map(Link::count).sum()
}
