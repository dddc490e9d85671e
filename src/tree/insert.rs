//! Adding and replacing entries.

use super::edit::Target;
use super::path::Step;
use super::reshape::Change;
use super::{Hit, Path, Point, TreeMut};
use crate::error::Result;
use crate::page::{Arrival, BranchMut, Entry, LeafMut, Link, Shape, Trend};

/// Where a value comes from.
#[derive(Clone, Copy)]
pub enum Value<'v> {
    Bytes(&'v [u8]),
    /// This many zeros, for [`TreeMut::value_mut`] to fill. Only for an overflow value.
    Zeros(usize),
    /// An overflow value that is in the file already.
    Written(Link),
}

impl<'v> Value<'v> {
    /// What a search compares with duplicates, which are always given as bytes.
    #[inline]
    pub fn bytes(&self) -> &'v [u8] {
        if let Value::Bytes(bytes) = self { bytes } else { &[] }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Value::Bytes(bytes) => bytes.len(),
            Value::Zeros(len) => *len,
            Value::Written(link) => link.count() as usize,
        }
    }
}

impl TreeMut {
    /// Sets a key of one of the engine's own trees.
    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let mut path = Path::default();
        let hit = match self.find_again(&mut path, key)? {
            true => Hit::Entry,
            false => self.view().seek(&mut path, Point::before(key))?,
        };
        self.put_at(&mut path, hit, key, Value::Bytes(value))
    }

    /// Sets `path` to a key if the tree is one leaf, which was last copied for that key. So it is with most catalogs.
    #[inline]
    fn find_again(&self, path: &mut Path, key: &[u8]) -> Result<bool> {
        if self.record.depth != 1 {
            return Ok(false);
        }
        let index = self.last_copied[0].into();
        path.steps[0] = Step::new(&self.record.root, index);
        Ok(self.view().leaf(&self.record.root)?.cell(index).is_some_and(|cell| cell.key == key))
    }

    /// Adds an entry to the last leaf of a plain tree, if it is above all others and that takes no search, copy
    /// or split. Returns whether it did, and the [`tail`](Self::tail) then leads to it.
    pub fn try_push(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        let size = self.pages.size();
        if !self.view().is_plain() || key.len() > size.max_key() || size.is_overflow(key.len(), value.len()) {
            return None;
        }
        if self.tail.is_none() {
            self.find_tail();
        }
        let (tail, shape) = (self.tail.as_mut()?, Shape::default());
        let mut leaf = LeafMut::new(self.dirty_pages.get_mut(tail.steps[0].page().0 as usize), shape);
        tail.steps[0].set_index(leaf.push(key, value)?);
        for step in &tail.steps[1..self.record.depth.into()] {
            BranchMut::count_one_more(self.dirty_pages.get_mut(step.page().0 as usize), step.index());
        }
        self.record.root.add_count(1);
        Some(())
    }

    /// The path to the entry that was just [pushed](Self::try_push).
    #[inline]
    pub fn tail(&self) -> Option<&Path> {
        self.tail.as_ref()
    }

    /// Notes the path to the last leaf, if it leads only through dirty pages of the running transaction.
    #[inline(never)]
    fn find_tail(&mut self) {
        if self.record.depth > 0 && self.is_own(Step::new(&self.record.root, 0)) {
            let mut path = Path::default();
            if self.view().seek_end(&mut path).is_ok() && self.owns(&path) {
                self.tail = Some(path);
            }
        }
    }

    fn owns(&self, path: &Path) -> bool {
        path.steps[..self.record.depth.into()].iter().all(|step| self.is_own(*step))
    }

    /// Fails if [`put_at`](Self::put_at) would add pages past the quota.
    #[inline]
    pub fn check_quota(&self, path: &Path, hit: Hit, key: &[u8], value: Value<'_>) -> Result<()> {
        let size = self.pages.size();
        let overflow =
            if size.is_overflow(key.len(), value.len()) { size.pages_for(value.len() as u64) } else { 0 };
        if self.resources().quota.has_room(overflow + 1) {
            return Ok(());
        }
        let bytes = match value {
            Value::Bytes(bytes) if overflow == 0 => bytes,
            _ => &[0; Link::LEN],
        };
        self.check_growth(path, hit, Entry { key, value: bytes, overflow: overflow > 0 }, overflow)
    }

    /// Tries the entry in a copy of its leaf. `overflow` is the pages of its value.
    #[cold]
    fn check_growth(&self, path: &Path, hit: Hit, entry: Entry<'_>, overflow: u64) -> Result<()> {
        let mut fits = false;
        if self.record.depth > 0 {
            let mut copy = self.page_to_edit(&self.view().link_at(path, 0)?, 0)?.to_vec();
            (_, fits) = place(&mut LeafMut::new(&mut copy, self.shape), self.shape, path, hit, entry);
        }
        let freed = self.overflow_at(path, hit)?.map_or(0, |old| self.pages.size().pages_for(old.count()));
        self.resources().quota.check((overflow + u64::from(!fits)).saturating_sub(freed))
    }

    /// Adds an entry where a search for it ended, or replaces the one that it hit.
    #[inline]
    pub fn put_at(&mut self, path: &mut Path, hit: Hit, key: &[u8], value: Value<'_>) -> Result<()> {
        match value {
            Value::Bytes(value) if !self.pages.size().is_overflow(key.len(), value.len()) => {
                self.put_entry(path, hit, Entry { key, value, overflow: false })
            }
            _ => self.put_overflow(path, hit, key, value),
        }
    }

    fn put_overflow(&mut self, path: &mut Path, hit: Hit, key: &[u8], value: Value<'_>) -> Result<()> {
        let pages = self.pages.size().pages_for(value.len() as u64);
        let link = match value {
            Value::Written(link) => link,
            Value::Bytes(_) | Value::Zeros(_) => {
                let mut buffer = self.resources().buffer(pages)?;
                let bytes = if let Value::Bytes(bytes) = value { bytes } else { &[] };
                buffer[..bytes.len()].copy_from_slice(bytes);
                if pages == 1 {
                    buffer[bytes.len()..].fill(0);
                }
                Link::dirty_page(self.dirty_pages.add(buffer), value.len() as u64)
            }
        };
        self.put_entry(path, hit, Entry { key, value: &link.to_bytes(), overflow: true })?;
        self.gain(&link, Target::Overflow);
        Ok(())
    }

    /// The link of the entry that was hit, if it has an overflow value.
    #[inline]
    fn overflow_at(&self, path: &Path, hit: Hit) -> Result<Option<Link>> {
        if hit != Hit::Entry || self.record.overflow_pages == 0 {
            return Ok(None);
        }
        Ok(self
            .view()
            .leaf_at(path)?
            .cell(path.index(0))
            .filter(|cell| cell.marked)
            .and_then(|cell| cell.overflow()))
    }

    #[inline]
    fn put_entry(&mut self, path: &mut Path, hit: Hit, entry: Entry<'_>) -> Result<()> {
        if self.record.depth == 0 {
            self.plant(entry)?;
            return self.view().seek_rank(path, 0);
        }
        let is_in_tail =
            self.tail.as_ref().is_some_and(|tail| tail.steps[0].dirty_index() == path.steps[0].dirty_index());
        self.make_path_dirty(path, 0)?;
        let (replaced, shape) = (self.overflow_at(path, hit)?, self.shape);
        let (trend, fits) = place(&mut self.leaf_mut(path), shape, path, hit, entry);
        if !fits && is_in_tail && path.index(0) == self.leaf_mut(path).view().len() {
            self.overflow_tail(path, Change { entry, hit, trend })?;
        } else if !fits {
            self.following(path, |tree, path| tree.overflow_leaf(path, Change { entry, hit, trend }))?;
        } else if hit != Hit::Entry {
            self.add_count(path, 0, 1);
        }
        replaced.map_or(Ok(()), |link| self.lose(&link, Target::Overflow))
    }

    /// Adds the tree's new last entry to a full leaf. One descent then finds both the path and the tail again.
    fn overflow_tail(&mut self, path: &mut Path, change: Change<'_>) -> Result<()> {
        debug_assert_eq!(change.hit, Hit::Nothing);
        self.overflow_leaf(path, change)?;
        let cells = self.view().seek_end(path)?.len();
        path.steps[0].set_index(cells - 1);
        debug_assert!(self.owns(path));
        self.tail = Some(path.clone());
        Ok(())
    }

    /// Makes the root of an empty tree.
    fn plant(&mut self, entry: Entry<'_>) -> Result<()> {
        let mut page = self.resources().buffer(1)?;
        LeafMut::write(&mut page, self.shape, &[entry]);
        let root = Link::dirty_page(self.dirty_pages.add(page), 1);
        (self.record.root, self.record.depth) = (root, 1);
        self.gain(&root, Target::Page(0));
        Ok(())
    }

    /// The value that was just put through a path that follows, in a table without duplicates.
    pub fn value_mut(&mut self, path: &Path) -> Result<&mut [u8]> {
        let (step, shape) = (path.steps[0], self.shape);
        match self.overflow_at(path, Hit::Entry)? {
            Some(link) => Ok(&mut self.dirty_pages.get_mut(link.page().0 as usize)[..link.count() as usize]),
            None => LeafMut::value_mut(self.dirty_pages.get_mut(step.page().0 as usize), shape, step.index())
                .ok_or_else(|| step.malformed()),
        }
    }
}

/// Makes a change within the path's leaf, if it fits, and tells how the latest entries arrived there.
#[cfg_attr(not(debug_assertions), inline(always))]
fn place(leaf: &mut LeafMut<'_>, shape: Shape, path: &Path, hit: Hit, entry: Entry<'_>) -> (Trend, bool) {
    let (index, place) = (path.index(0), path.place);
    match hit {
        Hit::Nothing => (leaf.note_arrival(index, Arrival::NewCell), leaf.insert(index, entry)),
        Hit::Key => {
            let arrival = match leaf.view().entries_in(index..index + 1) {
                Some(len) if len == place as u64 => Arrival::BlockEnd,
                _ if place == 0 => Arrival::BlockStart,
                _ => Arrival::InBlock,
            };
            (leaf.note_arrival(index, arrival), leaf.splice_block(index, place..place, Some(entry.value)))
        }
        Hit::Entry if shape.multi => {
            (Trend::Scattered, leaf.splice_block(index, place..place + 1, Some(entry.value)))
        }
        Hit::Entry => (Trend::Scattered, leaf.replace(index, entry.value, entry.overflow)),
    }
}
