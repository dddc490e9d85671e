//! The freelist tree: groups that wait for pins to move, and free extents by address and by length.

use std::ops::Range;

use super::Group;
use super::extent::{self, Extent};
use crate::error::{Error, Result};
use crate::page::{CommitId, PageNo};
use crate::tree::{Cursor, Pair, Point, TreeMut};

/// The most extents in one record of a group. They fit a leaf at any page size.
const CHUNK: usize = 128;

const GROUP: u8 = b'G';
const BY_END: u8 = b'E';
const BY_LENGTH: u8 = b'L';

/// An entry of the freelist tree.
pub enum Record {
    /// A chunk of a group.
    Group(Group),
    /// A free extent. Each has one entry of either kind.
    ByEnd(Extent),
    ByLength(Extent),
}

/// A tag, then numbers of six bytes, big-endian.
fn key<const N: usize>(tag: u8, numbers: [u64; N]) -> Vec<u8> {
    let mut key = Vec::with_capacity(1 + 6 * N);
    key.push(tag);
    numbers.iter().for_each(|number| key.extend_from_slice(&number.to_be_bytes()[2..]));
    key
}

fn numbers<const N: usize>(key: &[u8]) -> Option<[u64; N]> {
    let (fields, []) = key.get(1..)?.as_chunks::<6>() else { return None };
    let number = |bytes: [u8; 6]| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
    Some(<[_; N]>::try_from(fields).ok()?.map(number))
}

fn by_end(extent: Extent) -> Vec<u8> {
    key(BY_END, [extent.end().0, extent.len])
}

fn by_length(extent: Extent) -> Vec<u8> {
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
    /// The groups under lower floors are held by pins.
    lowest_floor: Option<u64>,
}

impl Freelist {
    pub fn new(tree: TreeMut, pages: Range<PageNo>) -> Freelist {
        Freelist { tree, pages, lowest_floor: Some(0) }
    }

    fn damaged(&self) -> Error {
        Error::damaged(self.tree.record().root.page().0, "the freelist below it is malformed")
    }

    /// The entry at or after `from`, or with `backwards` the one before it, if it has this tag.
    fn neighbour(&self, tag: u8, from: &[u8], backwards: bool) -> Result<Option<Pair<'_>>> {
        let mut cursor = Cursor::new(self.tree.view());
        cursor.seek_gap(Point::before(from))?;
        if backwards {
            cursor.prev()?
        } else {
            cursor.next()?
        };
        match cursor.pair()? {
            Some((key, _)) if (key < from) != backwards => Err(self.damaged()),
            entry => Ok(entry.filter(|(key, _)| key.first() == Some(&tag))),
        }
    }

    /// The extent of the [`neighbour`](Self::neighbour) in one of the two indexes.
    fn extent_near(&self, tag: u8, from: &[u8], backwards: bool) -> Result<Option<Extent>> {
        let Some((key, value)) = self.neighbour(tag, from, backwards)? else { return Ok(None) };
        match Record::decode(key, value, &self.pages) {
            Some(Record::ByEnd(extent) | Record::ByLength(extent)) => Ok(Some(extent)),
            _ => Err(self.damaged()),
        }
    }

    fn remove(&mut self, key: &[u8]) -> Result<()> {
        if self.tree.remove(key)? { Ok(()) } else { Err(self.damaged()) }
    }

    pub fn add_group(&mut self, group: &Group) -> Result<()> {
        let mut value = Vec::new();
        group.extents.chunks(CHUNK).try_for_each(|chunk| {
            value.clear();
            extent::encode(chunk, &mut value);
            self.tree.put(&key(GROUP, [group.floor.0, group.retired_at.0, chunk[0].start.0]), &value)
        })
    }

    /// Takes out one chunk that no pin can see. The free groups of a floor are the first ones under it.
    pub fn take_free_chunk(&mut self, pins: &[u64]) -> Result<Option<Vec<Extent>>> {
        while let Some(floor) = self.lowest_floor.filter(|_| self.tree.record().depth > 0) {
            let Some((key, mut value)) = self.neighbour(GROUP, &key(GROUP, [floor]), false)? else { break };
            let [floor, retired_at, _] = numbers(key).ok_or_else(|| self.damaged())?;
            if Group::is_free(CommitId(floor), CommitId(retired_at), pins) {
                let extents = extent::decode(&mut value, &self.pages).ok_or_else(|| self.damaged())?;
                let key = key.to_vec();
                return self.remove(&key).map(|()| Some(extents));
            }
            self.lowest_floor = Some(floor + 1).filter(|&floor| floor <= CommitId::MAX.0);
        }
        self.lowest_floor = None;
        Ok(None)
    }

    /// Lists a free extent, joined with those that it touches.
    pub fn add_free(&mut self, mut extent: Extent) -> Result<()> {
        while let Some(next) = self.extent_near(BY_END, &key(BY_END, [extent.start.0]), false)? {
            if next.start > extent.end() {
                break;
            }
            self.remove_free(next)?;
            let start = next.start.min(extent.start);
            extent = Extent { start, len: next.end().max(extent.end()).0 - start.0 };
        }
        self.tree.put(&by_end(extent), &[])?;
        self.tree.put(&by_length(extent), &[])
    }

    pub fn remove_free(&mut self, extent: Extent) -> Result<()> {
        self.remove(&by_end(extent))?;
        self.remove(&by_length(extent))
    }

    /// Takes out the shortest free extent of at least `len` pages.
    pub fn take_fitting(&mut self, len: u64) -> Result<Option<Extent>> {
        self.take_by_length(&key(BY_LENGTH, [len]), false)
    }

    pub fn take_longest(&mut self) -> Result<Option<Extent>> {
        self.take_by_length(&[BY_LENGTH + 1], true)
    }

    fn take_by_length(&mut self, from: &[u8], backwards: bool) -> Result<Option<Extent>> {
        let Some(extent) = self.extent_near(BY_LENGTH, from, backwards)? else { return Ok(None) };
        self.remove_free(extent).map(|()| Some(extent))
    }

    pub fn free_ending_at(&self, end: PageNo) -> Result<Option<Extent>> {
        Ok(self.extent_near(BY_END, &key(BY_END, [end.0]), false)?.filter(|extent| extent.end() == end))
    }
}
