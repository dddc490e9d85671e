//! Sizes of trees, and the content of the freelist.

use std::fmt;
use std::ops::Range;

use crate::collections::{sort_by_key, sort_ranges};
use crate::error::{Error, Result};
use crate::page::{Cell, CommitId, Link, Meta, TreeRecord};
use crate::space::{Extent, Group, Inline, Record};
use crate::tree::{Node, Pages, Tree};

/// The size of one tree.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct TreeStats(pub(crate) TreeRecord);

impl TreeStats {
    /// The number of entries, counting each duplicate.
    pub fn entries(&self) -> u64 {
        self.0.entries()
    }

    /// The number of levels: 0 if the tree is empty, 1 if it is a single leaf.
    pub fn depth(&self) -> u32 {
        self.0.depth.into()
    }

    /// The pages above the leaves.
    pub fn branch_pages(&self) -> u64 {
        self.0.branch_pages
    }

    /// The pages that hold entries.
    pub fn leaf_pages(&self) -> u64 {
        self.0.leaf_pages
    }

    /// The pages of values that are too large for a leaf.
    pub fn large_pages(&self) -> u64 {
        self.0.overflow_pages
    }

    /// All pages.
    pub fn pages(&self) -> u64 {
        self.0.pages()
    }
}

impl fmt::Debug for TreeStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TreeStats")
            .field("entries", &self.entries())
            .field("depth", &self.depth())
            .field("branch_pages", &self.branch_pages())
            .field("leaf_pages", &self.leaf_pages())
            .field("large_pages", &self.large_pages())
            .finish()
    }
}

/// The pages that one snapshot does not use.
#[derive(Clone, Debug)]
pub struct Freelist {
    stats: TreeStats,
    groups: Vec<FreeGroup>,
}

impl Freelist {
    pub(crate) fn new(stats: TreeStats, groups: Vec<FreeGroup>) -> Freelist {
        Freelist { stats, groups }
    }

    /// The size of the tree that lists them. A few are listed in the meta page instead.
    pub fn stats(&self) -> TreeStats {
        self.stats
    }

    /// The pages by the commit that retired them, oldest first.
    pub fn groups(&self) -> &[FreeGroup] {
        &self.groups
    }

    /// The number of pages.
    pub fn pages(&self) -> u64 {
        self.groups.iter().map(FreeGroup::pages).sum()
    }
}

/// Free pages that become reusable together.
#[derive(Clone, Debug)]
pub struct FreeGroup {
    floor: CommitId,
    retired_at: CommitId,
    extents: Vec<Range<u64>>,
}

impl FreeGroup {
    /// Pages that every older snapshot is taken to hold.
    pub(crate) fn new(retired_at: CommitId, extents: Vec<Range<u64>>) -> FreeGroup {
        FreeGroup { floor: CommitId(0), retired_at, extents }
    }

    /// The commit that stopped using the pages; 0 if they are already known to be reusable.
    pub fn retired_at(&self) -> u64 {
        self.retired_at.0
    }

    /// Whether a reader of this commit keeps the pages from being reused.
    pub fn is_held_by(&self, commit_id: u64) -> bool {
        !Group::is_free(self.floor, self.retired_at, &[commit_id])
    }

    /// The runs of adjacent page numbers, ascending.
    pub fn runs(&self) -> &[Range<u64>] {
        &self.extents
    }

    /// The number of pages.
    pub fn pages(&self) -> u64 {
        self.extents.iter().map(|extent| extent.end - extent.start).sum()
    }
}

/// For each of these commits, which ascend, the free pages that it holds and no other of them.
pub fn pages_held_alone(freelist: &Freelist, commits: &[u64]) -> Vec<u64> {
    let mut pages = vec![0; commits.len()];
    for group in &freelist.groups {
        let first = commits.partition_point(|&id| id <= group.floor.0);
        if commits.partition_point(|&id| id < group.retired_at.0) == first + 1 {
            pages[first] += group.pages();
        }
    }
    pages
}

pub fn freelist(meta: &Meta, stored: &Pages) -> Result<Freelist> {
    let (inline, pages) = (Inline::of(meta)?, meta.identity.page_size.first_page()..meta.end);
    let mut groups = Vec::new();
    let mut add = |retired_at, floor, extents: &[Extent]| {
        let extents = extents.iter().map(|extent| extent.start.0..extent.end().0).collect();
        groups.push(FreeGroup { floor, retired_at, extents });
    };
    let (none, mut by_end, mut by_length) = (CommitId(0), Vec::new(), Vec::new());
    add(none, none, &inline.reserve);
    inline.groups.iter().for_each(|group| add(group.retired_at, group.floor, &group.extents));
    walk_leaves(Tree::plain(stored, &meta.freelist), |link, cell| {
        match cell.and_then(|cell| Record::decode(cell.key, cell.payload, &pages)) {
            Some(Record::Group(group)) => add(group.retired_at, group.floor, &group.extents),
            Some(Record::ByEnd(extent)) => by_end.push(extent),
            Some(Record::ByLength(extent)) => by_length.push(extent),
            None => return Err(Error::damaged(link.page().0, "it holds a malformed freelist record")),
        }
        Ok(())
    })?;
    by_length.sort_unstable();
    if by_length != by_end {
        return Err(Error::damaged(
            meta.freelist.root.page().0,
            "the freelist's two indexes below it disagree",
        ));
    }
    add(none, none, &by_end);
    groups.retain(|group| !group.extents.is_empty());
    sort_by_key(&mut groups, |group| (group.retired_at, group.floor));
    groups.dedup_by(|next, kept| {
        let is_same = (next.retired_at, next.floor) == (kept.retired_at, kept.floor);
        if is_same {
            kept.extents.append(&mut next.extents);
        }
        is_same
    });
    groups.iter_mut().for_each(|group| sort_ranges(&mut group.extents));
    Ok(Freelist { stats: TreeStats(meta.freelist), groups })
}

fn walk_leaves<'t>(
    tree: Tree<'t>,
    mut visit: impl FnMut(&Link, Option<Cell<'t>>) -> Result<()>,
) -> Result<()> {
    tree.walk(CommitId(0), &mut |node| match node {
        Node::Leaf(link, leaf) => (0..leaf.len()).try_for_each(|index| visit(&link, leaf.cell(index))),
        Node::Unreadable(_, error) => Err(error),
        _ => Ok(()),
    })
}

/// The bytes of a tree's pages that are not padding. It reads every branch and leaf.
pub fn used_bytes(tree: Tree<'_>) -> Result<u64> {
    let mut bytes = 0u64;
    tree.walk(CommitId(0), &mut |node| {
        bytes = bytes.saturating_add(match node {
            Node::Branch(_, branch) => branch.used() as u64,
            Node::Leaf(_, leaf) => leaf.used() as u64,
            Node::Overflow(link) => link.count(),
            Node::Separator(_) => 0,
            Node::Unreadable(_, error) => return Err(error),
        });
        Ok(())
    })?;
    Ok(bytes)
}
