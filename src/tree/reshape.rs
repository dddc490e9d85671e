//! Splits and merges. Both are one step: some children of a branch are replaced by newly packed ones.

use std::ops::Range;

use super::builder::CLUSTER;
use super::edit::Target;
use super::pages::malformed;
use super::{Hit, Path, TreeMut, cut};
use crate::error::{Error, Result};
use crate::os::Buffer;
use crate::page::{
    Branch, BranchMut, Child, Entry, Leaf, LeafMut, LeafPacker, Link, MAX_DEPTH, Separator, Trend,
};

/// A change that does not fit its leaf.
#[derive(Clone, Copy)]
pub struct Change<'e> {
    pub entry: Entry<'e>,
    pub hit: Hit,
    pub trend: Trend,
}

/// A packed page that is not yet a dirty page. Its link has only the count.
pub(super) type PackedPage = (Buffer, Child);

impl TreeMut {
    /// Makes a change to the dirty leaf of `path` by spreading its entries over more pages.
    pub(super) fn overflow_leaf(&mut self, path: &Path, change: Change<'_>) -> Result<()> {
        let Change { mut entry, hit, mut trend } = change;
        let tree = self.view();
        let (leaf, link, index) = (tree.leaf_at(path)?, tree.link_at(path, 0)?, path.index(0));
        let bad = || path.steps[0].malformed();
        let at = leaf.entries_in(0..index).ok_or_else(bad)? as usize + path.place;
        if hit != Hit::Nothing {
            entry.key = leaf.key(index).ok_or_else(bad)?;
        }
        let is_last = hit != Hit::Entry && at as u64 == link.count();
        if is_last && tree.is_in_last_cell(path) {
            trend = Trend::Ascending;
        }
        let position = self.index_in_parent(path, 0);
        if is_last && trend == Trend::Ascending {
            // The full leaf stays as it is.
            let last = leaf.cell(leaf.len() - 1).ok_or_else(bad)?;
            let value =
                last.duplicates().filter(|_| self.shape.multi).and_then(|block| block.get(block.len() - 1));
            let left = Entry { key: last.key, value: value.unwrap_or_default(), overflow: false };
            let packed = self.pack_leaf(Some(&left), &[entry], Some((0, trend)))?;
            let children = vec![Child::new(Separator::default(), link), self.add_packed(packed, 0)];
            self.leaf_mut(path).mark_settled();
            self.add_count(path, 1, 1);
            return self.replace_children(path, 1, position..position + 1, children, trend);
        }
        let mut entries = Vec::with_capacity(link.count().min(512) as usize + 1);
        leaf.unpack(&mut entries).ok_or_else(bad)?;
        if hit == Hit::Entry {
            *entries.get_mut(at).ok_or_else(bad)? = entry;
        } else {
            entries.insert(at.min(entries.len()), entry);
        }
        let mut packed = self.pack_leaves(&entries, Some((at, trend)))?;
        if trend == Trend::Scattered {
            self.mark_scattered(&mut packed);
        }
        self.add_count(path, 1, i64::from(hit != Hit::Entry));
        self.swap_pages(path, 0, position, &[link], packed, trend)
    }

    /// Merges the dirty page of `path` at `level` with a sibling if it has become sparse.
    pub(super) fn rebalance(&mut self, path: &Path, level: usize) -> Result<()> {
        let (tree, size) = (self.view(), self.pages.size().bytes());
        let only_child = match level {
            0 => None,
            _ => Some(tree.branch_at(path, level)?)
                .filter(|branch| branch.len() == 1)
                .and_then(|branch| branch.link(0)),
        };
        if level + 1 == tree.depth() {
            let (root, Some(child)) = (tree.root, only_child) else { return Ok(()) };
            (self.record.root, self.record.depth) = (child, level as u8);
            return self.lose(&root, Target::Page(level));
        }
        let used = |link: &Link| {
            Ok::<_, Error>(if level == 0 {
                tree.leaf(link)?.used()
            } else {
                tree.branch(link, level)?.used()
            })
        };
        let own = used(&tree.link_at(path, level)?)?;
        if only_child.is_none() && !self.is_sparse(own) {
            return Ok(());
        }
        let (parent, position) = (tree.branch_at(path, level + 1)?, path.index(level + 1));
        for (first, sibling) in
            [(position.wrapping_sub(1), position.wrapping_sub(1)), (position, position + 1)]
        {
            let Some(sibling) = parent.link(sibling) else { continue };
            // Some room is left so that the next insert does not split the page again.
            if only_child.is_some() || own + used(&sibling)? <= size - size / 16 {
                let bad = || path.steps[level + 1].malformed();
                let links = [parent.link(first).ok_or_else(bad)?, parent.link(first + 1).ok_or_else(bad)?];
                let mut packed = self.join(&links, level, parent.separator(first + 1).ok_or_else(bad)?)?;
                if level == 0
                    && (tree.leaf(&links[0])?.is_scattered() || tree.leaf(&links[1])?.is_scattered())
                {
                    self.mark_scattered(&mut packed);
                }
                return self.swap_pages(path, level, first, &links, packed, Trend::Scattered);
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn is_sparse(&self, used: usize) -> bool {
        used < self.pages.size().bytes() * 2 / 5
    }

    /// Repacks two siblings, which `between` separates.
    fn join(&self, links: &[Link; 2], level: usize, between: Separator<'_>) -> Result<Vec<PackedPage>> {
        if level == 0
            && self.shape.multi
            && let Some(packed) = self.join_blocks(links)?
        {
            return Ok(vec![packed]);
        }
        let (mut entries, mut children) = (Vec::new(), Vec::new());
        for link in links {
            let page = self.page_to_edit(link, level)?;
            let unpacked = match level {
                0 => Leaf::new(page, self.shape).and_then(|leaf| leaf.unpack(&mut entries)),
                _ => Branch::new(page, level, self.shape)
                    .and_then(|branch| branch.unpack(between, &mut children)),
            };
            unpacked.ok_or_else(|| malformed(link.page()))?;
        }
        if level == 0 {
            self.pack_leaves(&entries, None)
        } else {
            self.pack_branches(&children, level, children.len() / 2)
        }
    }

    /// Makes one leaf of two with duplicates, if they fit, without taking their duplicate blocks apart.
    fn join_blocks(&self, links: &[Link; 2]) -> Result<Option<PackedPage>> {
        let mut packer = LeafPacker::new(self.shape, self.pages.size().bytes());
        for link in links {
            if Leaf::new(self.page_to_edit(link, 0)?, self.shape)
                .and_then(|leaf| packer.add_blocks(&leaf))
                .is_none()
            {
                return Ok(None);
            }
        }
        let (mut page, link) = (self.resources().buffer(1)?, Link::dirty_page(0, packer.entries()));
        packer.take(&mut page);
        Ok(Some((page, Child::new(Separator::default(), link))))
    }

    fn pack_leaves(&self, entries: &[Entry<'_>], arrival: Option<(usize, Trend)>) -> Result<Vec<PackedPage>> {
        let pack = |range: Range<usize>| {
            let arrival =
                arrival.filter(|(at, _)| range.contains(at)).map(|(at, trend)| (at - range.start, trend));
            self.pack_leaf(entries[..range.start].last(), &entries[range], arrival)
        };
        cut::leaves(entries, self.shape, self.pages.size(), arrival).into_iter().map(pack).collect()
    }

    /// Lets a later compaction know that these leaves need room for inserts.
    pub(super) fn mark_scattered(&self, leaves: &mut [PackedPage]) {
        leaves.iter_mut().for_each(|(page, _)| LeafMut::new(page, self.shape).inherit_scattering());
    }

    /// `left` is the entry before the first.
    pub(super) fn pack_leaf(
        &self,
        left: Option<&Entry<'_>>,
        entries: &[Entry<'_>],
        arrival: Option<(usize, Trend)>,
    ) -> Result<PackedPage> {
        let mut page = self.resources().buffer(1)?;
        let mut leaf = LeafMut::write(&mut page, self.shape, entries);
        if let Some((at, trend)) = arrival {
            leaf.resume(leaf.view().locate(at as u64).map_or(0, |(index, _)| index), trend);
        }
        let first = &entries[0];
        let separator =
            left.map(|left| Separator::between(self.shape, (left.key, left.value), (first.key, first.value)));
        Ok((page, Child::new(separator.unwrap_or_default(), Link::dirty_page(0, entries.len() as u64))))
    }

    pub(super) fn pack_branches(
        &self,
        children: &[Child],
        level: usize,
        wanted_cut: usize,
    ) -> Result<Vec<PackedPage>> {
        let pack = |range: Range<usize>| {
            let (mut page, children) = (self.resources().buffer(1)?, &children[range]);
            BranchMut::write(&mut page, level, self.shape, children);
            let mut first = children[0].clone();
            first.link = Link::dirty_page(0, children.iter().map(|child| child.link.count()).sum());
            Ok((page, first))
        };
        cut::branches(children, self.shape, self.pages.size(), wanted_cut).into_iter().map(pack).collect()
    }

    fn add_packed(&mut self, (page, mut child): PackedPage, level: usize) -> Child {
        child.link = Link::dirty_page(self.dirty_pages.add(page), child.link.count());
        self.gain(&child.link, Target::Page(level));
        child
    }

    /// The position of the path's page at `level` in its parent.
    pub(super) fn index_in_parent(&self, path: &Path, level: usize) -> usize {
        if level + 1 < self.record.depth.into() { path.index(level + 1) } else { 0 }
    }

    /// Puts `new` in the place of the pages `old` at `level`, the first of which is child `position` of its parent.
    pub(super) fn swap_pages(
        &mut self,
        path: &Path,
        level: usize,
        position: usize,
        old: &[Link],
        new: Vec<PackedPage>,
        trend: Trend,
    ) -> Result<()> {
        old.iter().try_for_each(|link| self.lose(link, Target::Page(level)))?;
        let children = new.into_iter().map(|page| self.add_packed(page, level)).collect();
        self.replace_children(path, level + 1, position..position + old.len(), children, trend)
    }

    /// Takes the path's page at `level` out of the tree. It holds nothing any more.
    pub(super) fn drop_page(&mut self, path: &Path, level: usize) -> Result<()> {
        let link = self.view().link_at(path, level)?;
        self.swap_pages(path, level, self.index_in_parent(path, level), &[link], Vec::new(), Trend::Scattered)
    }

    /// Replaces children of the dirty branch at `level`, whose own count is already right. The first new
    /// child keeps the separator of the first old one. One level above the root, it replaces the root.
    pub(super) fn replace_children(
        &mut self,
        path: &Path,
        level: usize,
        old: Range<usize>,
        mut new: Vec<Child>,
        trend: Trend,
    ) -> Result<()> {
        if level == usize::from(self.record.depth) {
            return self.replace_root(new);
        }
        let mut branch = self.branch_mut(path, level);
        let len = branch.view().len();
        if new.is_empty() && old.len() == len {
            return self.drop_page(path, level);
        }
        if let Some(first) = new.first() {
            branch.update_link(old.start, |link| *link = first.link);
        }
        let surplus = old.start + new.len().min(1)..old.end;
        if !surplus.is_empty() {
            branch.remove(surplus.clone());
        }
        let placed = new
            .iter()
            .enumerate()
            .skip(1)
            .take_while(|(i, child)| branch.insert(old.start + i, child))
            .count()
            + 1;
        if placed >= new.len() {
            return if new.len() < old.len() { self.rebalance(path, level) } else { Ok(()) };
        }
        let mut children = Vec::new();
        branch
            .view()
            .unpack(Separator::default(), &mut children)
            .ok_or_else(|| path.steps[level].malformed())?;
        let at = old.start + placed;
        children.splice(at..at, new.drain(placed..));
        let is_finished = trend == Trend::Ascending && old.end == len;
        if is_finished && level == 1 {
            self.gather_finished(path)?;
        }
        let wanted = if is_finished { children.len() } else { children.len() / 2 };
        let (link, packed) =
            (self.view().link_at(path, level)?, self.pack_branches(&children, level, wanted)?);
        self.swap_pages(path, level, self.index_in_parent(path, level), &[link], packed, trend)
    }

    /// Ascending inserts have filled the path's lowest branch. If it completes a cluster, copies the others
    /// of that cluster, so that the flush stores them together.
    fn gather_finished(&mut self, path: &Path) -> Result<()> {
        let position = self.index_in_parent(path, 1);
        if (position + 1).is_multiple_of(CLUSTER) {
            let mut path = path.clone();
            for sibling in position + 1 - CLUSTER..position {
                path.steps[2].set_index(sibling);
                if self.view().link_at(&path, 1)?.dirty_index().is_none() {
                    self.copy_pages(&mut path, 1..2)?;
                }
            }
        }
        Ok(())
    }

    fn replace_root(&mut self, mut new: Vec<Child>) -> Result<()> {
        while new.len() > 1 {
            let level = usize::from(self.record.depth);
            if level == MAX_DEPTH {
                return Err(Error::invalid(format!(
                    "the table would be over {MAX_DEPTH} levels deep; use larger pages"
                )));
            }
            let packed = self.pack_branches(&new, level, new.len() / 2)?;
            new = packed.into_iter().map(|page| self.add_packed(page, level)).collect();
            self.record.depth += 1;
        }
        match new.first() {
            Some(root) => self.record.root = root.link,
            None => (self.record.root, self.record.depth) = (Link::default(), 0),
        }
        Ok(())
    }
}
