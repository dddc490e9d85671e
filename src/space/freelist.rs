//! The freelist tree: groups that wait for pins to go, and the index of available extents by address and by length.

use std::ops::{Deref, Range};

use super::Group;
use super::extent::{self, Extent, freed_twice};
use super::pin_tracker::PinTracker;
use crate::error::{Error, Result};
use crate::page::{CommitId, Link, PageNo};
use crate::tree::{Cursor, Node, Point, TreeMut};

/// The most extents in one record of a group. They fit a leaf at any page size.
const CHUNK: usize = 128;
/// Stepping over this many records costs about as much as a search.
const STEPS: usize = 6;

const GROUP: u8 = b'G';
const BY_END: u8 = b'E';
const BY_LENGTH: u8 = b'L';

/// An entry of the freelist tree.
pub enum Record {
    /// A chunk of a group.
    Group(Group),
    /// An available extent. Each has one entry of either kind.
    ByEnd(Extent),
    ByLength(Extent),
}

/// A tag, then up to three numbers of six bytes, big-endian.
struct Key([u8; 19], usize);

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

fn key<const N: usize>(tag: u8, numbers: [u64; N]) -> Key {
    let mut key = Key([tag; 19], 1 + 6 * N);
    for (field, number) in key.0[1..].as_chunks_mut::<6>().0.iter_mut().zip(numbers) {
        field.copy_from_slice(&number.to_be_bytes()[2..]);
    }
    key
}

fn numbers<const N: usize>(key: &[u8]) -> Option<[u64; N]> {
    let (fields, []) = key.get(1..)?.as_chunks::<6>() else { return None };
    let number = |[a, b, c, d, e, f]: [u8; 6]| u64::from_be_bytes([0, 0, a, b, c, d, e, f]);
    Some(<[_; N]>::try_from(fields).ok()?.map(number))
}

fn by_end(extent: Extent) -> Key {
    key(BY_END, [extent.end().0, extent.len])
}

fn by_length(extent: Extent) -> Key {
    key(BY_LENGTH, [extent.len, extent.start.0])
}

impl Record {
    /// The record's pages must lie in `pages`.
    pub fn decode(key: &[u8], mut value: &[u8], pages: &Range<PageNo>) -> Option<Record> {
        let inside = |start, len| {
            Some(Extent { start: PageNo(start), len }).filter(|extent| extent::lies_in(*extent, pages))
        };
        match *key.first()? {
            GROUP => {
                let [floor, retired_at, _] = numbers(key)?.map(CommitId);
                Some(Record::Group(Group { floor, retired_at, extents: extent::decode(&mut value, pages)? }))
            }
            BY_END => {
                numbers(key).and_then(|[end, len]| inside(end.checked_sub(len)?, len)).map(Record::ByEnd)
            }
            BY_LENGTH => numbers(key).and_then(|[len, start]| inside(start, len)).map(Record::ByLength),
            _ => None,
        }
    }
}

pub struct Freelist {
    pub tree: TreeMut,
    /// Every page that may be listed.
    pub pages: Range<PageNo>,
    /// The index is known to be empty, so it need not be searched.
    pub has_no_index: bool,
    /// No group in the tree was retired by a later commit.
    pub filed_through: CommitId,
}

impl Freelist {
    pub fn new(tree: TreeMut, pages: Range<PageNo>) -> Freelist {
        let root = tree.record().root;
        Freelist { has_no_index: tree.record().depth == 0, filed_through: root.birth(), tree, pages }
    }

    fn damaged(&self) -> Error {
        Error::damaged(self.tree.record().root.page().0, "the freelist below it is malformed")
    }

    /// Whether the transaction has changed the tree, so that further changes come cheap.
    pub fn has_changed(&self) -> bool {
        self.tree.dirty_bytes() > 0
    }

    fn remove(&mut self, key: &[u8]) -> Result<()> {
        if self.tree.remove(key)? { Ok(()) } else { Err(self.damaged()) }
    }

    pub fn add_group(&mut self, group: &Group) -> Result<()> {
        self.filed_through = self.filed_through.max(group.retired_at);
        group.extents.chunks(CHUNK).try_for_each(|chunk| {
            self.put_chunk(&key(GROUP, [group.floor.0, group.retired_at.0, chunk[0].start.0]), chunk)
        })
    }

    fn put_chunk(&mut self, key: &[u8], chunk: &[Extent]) -> Result<()> {
        let mut value = Vec::with_capacity(1 + 4 * chunk.len());
        extent::encode(chunk, &mut value);
        self.tree.put(key, &value)
    }

    /// Takes extents out of the groups that no pin can see, until `is_enough` accepts one or there are no more. It passes
    /// over the floors below `from`, and takes nothing if fewer than `least` pages are reclaimable.
    pub fn reclaim(
        &mut self,
        tracker: &mut PinTracker,
        from: CommitId,
        least: u64,
        is_enough: &mut dyn FnMut(Extent) -> bool,
    ) -> Result<Vec<Extent>> {
        let (mut taken, mut chunks, mut has_enough) = (Vec::new(), Vec::new(), false);
        let first_floor = self.visit_reclaimable(tracker, from, |fields, mut chunk| {
            // Take from the back, since the record's key names its first extent.
            while let Some(extent) = chunk.pop_if(|_| !has_enough) {
                taken.push(extent);
                has_enough = is_enough(extent);
            }
            chunks.push((fields, chunk));
            has_enough
        })?;
        if !has_enough && taken.iter().map(|extent| extent.len).sum::<u64>() < least {
            tracker.searched(from, first_floor);
            return Ok(Vec::new());
        }
        tracker.searched(from, chunks.last().filter(|_| has_enough).map(|([floor, ..], _)| CommitId(*floor)));
        for (fields, rest) in chunks {
            let key = key(GROUP, fields);
            if rest.is_empty() { self.remove(&key) } else { self.put_chunk(&key, &rest) }?;
        }
        Ok(taken)
    }

    /// Passes the key and the extents of each reclaimable chunk to `visit`, until that returns `true`. Returns the floor of
    /// the first such chunk. Under each floor the reclaimable groups come first, so a pinned one ends that floor's search.
    fn visit_reclaimable(
        &self,
        tracker: &PinTracker,
        from: CommitId,
        mut visit: impl FnMut([u64; 3], Vec<Extent>) -> bool,
    ) -> Result<Option<CommitId>> {
        let (mut cursor, mut first_floor) = (Cursor::new(self.tree.view()), None);
        let (mut from, mut last, mut steps) = (from.0, None, STEPS);
        while let Some(wanted) = tracker.next_unsearched(from) {
            if steps >= STEPS {
                cursor.seek_gap(Point::before(&key(GROUP, [wanted])))?;
            }
            cursor.next()?;
            let Some((key, mut value)) = cursor.pair()?.filter(|(key, _)| key.first() == Some(&GROUP)) else {
                break;
            };
            let fields @ [floor, retired_at, _] = numbers(key).ok_or_else(|| self.damaged())?;
            if last.replace(fields) >= Some(fields) {
                return Err(self.damaged());
            }
            steps = if floor < wanted { steps + 1 } else { 0 };
            if floor < wanted {
                continue;
            }
            if !Group::is_free(CommitId(floor), CommitId(retired_at), tracker.pins()) {
                from = floor + 1;
                continue;
            }
            (from, first_floor) = (floor, first_floor.or(Some(CommitId(floor))));
            if visit(fields, extent::decode(&mut value, &self.pages).ok_or_else(|| self.damaged())?) {
                break;
            }
        }
        Ok(first_floor)
    }

    /// Returns the first extent whose key is at or after `from`, or with `backwards` the last one before it. `tag` chooses the
    /// index by address or by length.
    fn extent_near(&self, tag: u8, from: &[u8], backwards: bool) -> Result<Option<Extent>> {
        if self.has_no_index {
            return Ok(None);
        }
        let mut cursor = Cursor::new(self.tree.view());
        cursor.seek_gap(Point::before(from))?;
        if backwards { cursor.prev() } else { cursor.next() }?;
        match cursor.pair()? {
            Some((key, _)) if (key < from) != backwards => Err(self.damaged()),
            Some((key, value)) if key.first() == Some(&tag) => {
                match Record::decode(key, value, &self.pages) {
                    Some(Record::ByEnd(extent) | Record::ByLength(extent)) => Ok(Some(extent)),
                    _ => Err(self.damaged()),
                }
            }
            _ => Ok(None),
        }
    }

    /// The first extent of the index that ends at or after a page.
    pub fn reaching(&self, page: PageNo) -> Result<Option<Extent>> {
        self.extent_near(BY_END, &key(BY_END, [page.0]), false)
    }

    /// Adds an extent to the index, joined with those that it touches.
    pub fn add_available(&mut self, mut extent: Extent) -> Result<()> {
        while let Some(next) = self.reaching(extent.start)?.filter(|next| next.start <= extent.end()) {
            if next.end() != extent.start && next.start != extent.end() {
                return Err(freed_twice(next.start.max(extent.start)));
            }
            self.remove_available(next)?;
            extent = Extent { start: next.start.min(extent.start), len: next.len + extent.len };
        }
        self.has_no_index = false;
        self.tree.put(&by_end(extent), &[])?;
        self.tree.put(&by_length(extent), &[])
    }

    pub fn remove_available(&mut self, extent: Extent) -> Result<()> {
        self.remove(&by_end(extent))?;
        self.remove(&by_length(extent))
    }

    /// The shortest extent of at least `len` pages that starts below `limit`, the lowest if there are several.
    pub fn best_fit(&mut self, mut len: u64, limit: PageNo) -> Result<Option<Extent>> {
        loop {
            match self.extent_near(BY_LENGTH, &key(BY_LENGTH, [len]), false)? {
                Some(extent) if extent.start >= limit => len = extent.len + 1,
                found => {
                    self.has_no_index |= found.is_none() && len == 1;
                    return Ok(found);
                }
            }
        }
    }

    /// Dirties the tree's own pages that lie at or past `limit`, so that its flush puts them elsewhere.
    pub fn dirty_from(&mut self, limit: PageNo) -> Result<()> {
        let (mut entries, mut must_move) = (Vec::new(), false);
        let lies_past = |link: Link| link.dirty_index().is_none() && link.page() >= limit;
        self.tree.view().walk(CommitId(0), &mut |node| {
            match node {
                // A branch moves with its first leaf.
                Node::Branch(link, _) => must_move |= lies_past(link),
                Node::Leaf(link, leaf) if std::mem::take(&mut must_move) || lies_past(link) => {
                    entries.extend(leaf.cell(0).map(|cell| (cell.key.to_vec(), cell.payload.to_vec())));
                }
                Node::Unreadable(_, error) => return Err(error),
                _ => {}
            }
            Ok(())
        })?;
        entries.iter().try_for_each(|(key, value)| self.tree.put(key, value))
    }

    /// Counts the pages in the first `most` extents of the index that end after `page`.
    pub fn pages_from(&self, page: PageNo, most: usize) -> Result<u64> {
        let (mut cursor, mut pages) = (Cursor::new(self.tree.view()), 0);
        cursor.seek_gap(Point::before(&key(BY_END, [page.0 + 1])))?;
        for _ in 0..most {
            cursor.next()?;
            let Some([_, len]) = cursor.key().filter(|key| key.first() == Some(&BY_END)).and_then(numbers)
            else {
                break;
            };
            pages += len;
        }
        Ok(pages)
    }

    pub fn longest(&self) -> Result<Option<Extent>> {
        self.extent_near(BY_LENGTH, &[BY_LENGTH + 1], true)
    }

    pub fn ending_at(&self, end: PageNo) -> Result<Option<Extent>> {
        Ok(self.reaching(end)?.filter(|extent| extent.end() == end))
    }

    pub fn starting_at(&self, start: PageNo) -> Result<Option<Extent>> {
        Ok(self.reaching(start.plus(1))?.filter(|extent| extent.start == start))
    }
}
