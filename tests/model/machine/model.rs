//! What a table should hold: a `BTreeMap`, with places in it named by rank.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Bound, Deref, Range};
use std::sync::Arc;

use mdbx_store::Change;

use super::program::{Kind, Shape, Sort};

/// Bytes that are cheap to clone and short to print.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Data(Arc<[u8]>);

impl From<&[u8]> for Data {
    fn from(bytes: &[u8]) -> Data {
        Data(bytes.into())
    }
}

impl Deref for Data {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.len() {
            0..=24 => write!(f, "\"{}\"", self.escape_ascii()),
            len => write!(f, "\"{}..{}\" ({len})", self[..8].escape_ascii(), self[len - 8..].escape_ascii()),
        }
    }
}

pub type Entry = (Data, Data);

pub fn owned((key, value): (&[u8], &[u8])) -> Entry {
    (key.into(), value.into())
}

/// Bytes in an order of the model's own making.
#[derive(Clone, PartialEq, Eq)]
struct Sorted(Sort, Data);

impl Ord for Sorted {
    fn cmp(&self, other: &Sorted) -> Ordering {
        let (a, b) = (&*self.1, &*other.1);
        match self.0 {
            Sort::Bytes => a.cmp(b),
            Sort::Descending => b.cmp(a),
            Sort::Reversed | Sort::Integer32 | Sort::Integer64 => a.iter().rev().cmp(b.iter().rev()),
        }
    }
}

impl PartialOrd for Sorted {
    fn partial_cmp(&self, other: &Sorted) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A place among the values of a key. The value of a table without duplicates is at `Start`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum MetaPage {
    Start,
    Duplicate(Sorted),
    End,
}

/// Why a write must be refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    TooLarge,
    WrongWidth,
    OutOfOrder,
}

#[derive(Clone)]
pub struct Model {
    pub shape: Shape,
    pub page_size: usize,
    pub max_key: usize,
    entries: BTreeMap<(Sorted, MetaPage), Data>,
}

impl Model {
    pub fn new(shape: Shape, page_size: usize, max_key: usize) -> Model {
        Model { shape, page_size, max_key, entries: BTreeMap::new() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    fn at(&self, key: &Data, slot: MetaPage) -> (Sorted, MetaPage) {
        (Sorted(self.shape.key_order, key.clone()), slot)
    }

    fn place(&self, key: &Data, value: &Data) -> (Sorted, MetaPage) {
        match self.shape.kind {
            Kind::Unique => self.at(key, MetaPage::Start),
            Kind::Multi { value_order, .. } => {
                self.at(key, MetaPage::Duplicate(Sorted(value_order, value.clone())))
            }
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Data, &Data)> + ExactSizeIterator {
        self.entries.iter().map(|((key, _), value)| (&key.1, value))
    }

    pub fn slice(&self, ranks: Range<usize>) -> impl DoubleEndedIterator<Item = (&Data, &Data)> {
        self.iter().take(ranks.end).skip(ranks.start)
    }

    pub fn nth(&self, rank: usize) -> Option<Entry> {
        self.iter().nth(rank).map(|(key, value)| (key.clone(), value.clone()))
    }

    /// The first value of the key.
    pub fn get(&self, key: &Data) -> Option<&Data> {
        self.entries
            .range(self.at(key, MetaPage::Start)..self.at(key, MetaPage::End))
            .next()
            .map(|(_, value)| value)
    }

    /// Whether the entry would replace one.
    pub fn holds(&self, key: &Data, value: &Data) -> bool {
        self.entries.contains_key(&self.place(key, value))
    }

    pub fn is_above_all(&self, key: &Data, value: &Data) -> bool {
        self.entries.range(self.place(key, value)..).next().is_none()
    }

    /// The ranks of the key's entries; empty, and where they would be, if it has none.
    pub fn key_ranks(&self, key: &Data) -> Range<usize> {
        let below = |slot| self.entries.range(..self.at(key, slot)).count();
        below(MetaPage::Start)..below(MetaPage::End)
    }

    /// Like [`key_ranks`](Self::key_ranks), for one entry.
    pub fn entry_ranks(&self, key: &Data, value: &Data) -> Range<usize> {
        let start = self.entries.range(..self.place(key, value)).count();
        start..start + usize::from(self.holds(key, value))
    }

    pub fn key_span(&self, bounds: &(Bound<Data>, Bound<Data>)) -> Range<usize> {
        span(bounds, 0..self.len(), |key| self.key_ranks(key))
    }

    pub fn value_span(&self, key: &Data, bounds: &(Bound<Data>, Bound<Data>)) -> Range<usize> {
        span(bounds, self.key_ranks(key), |value| self.entry_ranks(key, value))
    }

    /// The two are of one kind and order, unless one is empty. An integer order may have either width.
    pub fn changes_since(&self, older: &Model) -> Vec<Change<Data, Data>> {
        let mut changes = BTreeMap::new();
        for (place, old) in &older.entries {
            let (key, old) = (place.0.1.clone(), old.clone());
            match self.entries.get(place).cloned() {
                None => changes.insert(place, Change::Removed(key, old)),
                Some(new) if new != old => changes.insert(place, Change::Changed { key, old, new }),
                Some(_) => None,
            };
        }
        for (place, new) in self.entries.iter().filter(|(place, _)| !older.entries.contains_key(place)) {
            changes.insert(place, Change::Added(place.0.1.clone(), new.clone()));
        }
        changes.into_values().collect()
    }

    /// The rules of size and width that the entry breaks.
    pub fn refusals(&self, key: &Data, value: &Data) -> Vec<Refusal> {
        let integer =
            |len: usize, others: Option<usize>| others.map_or(len == 4 || len == 8, |width| len == width);
        let mut size = key.len();
        let mut fits = self.shape.key_order.width().is_none()
            || integer(key.len(), self.iter().next().map(|(key, _)| key.len()));
        if let Kind::Multi { value_order, fixed_width } = self.shape.kind {
            let others = self.get(key).map(|value| value.len());
            size += value.len();
            fits &= value.len().is_multiple_of(self.shape.align());
            fits &= value_order.width().is_none() || integer(value.len(), others);
            fits &= fixed_width.is_none() || others.is_none_or(|width| width == value.len());
        }
        let too_large = (size > self.max_key).then_some(Refusal::TooLarge);
        too_large.into_iter().chain((!fits).then_some(Refusal::WrongWidth)).collect()
    }

    pub fn put(&mut self, key: &Data, value: &Data) {
        self.entries.insert(self.place(key, value), value.clone());
    }

    pub fn remove(&mut self, key: &Data, value: &Data) -> bool {
        self.entries.remove(&self.place(key, value)).is_some()
    }

    /// Gives the number of entries removed.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) -> u64 {
        let doomed: Vec<_> = self.entries.keys().take(ranks.end).skip(ranks.start).cloned().collect();
        doomed.iter().filter_map(|place| self.entries.remove(place)).count() as u64
    }
}

fn span(
    (start, end): &(Bound<Data>, Bound<Data>),
    all: Range<usize>,
    ranks: impl Fn(&Data) -> Range<usize>,
) -> Range<usize> {
    let start = match start {
        Bound::Unbounded => all.start,
        Bound::Included(item) => ranks(item).start,
        Bound::Excluded(item) => ranks(item).end,
    };
    let end = match end {
        Bound::Unbounded => all.end,
        Bound::Included(item) => ranks(item).end,
        Bound::Excluded(item) => ranks(item).start,
    };
    start..end.max(start)
}

impl Sort {
    pub fn width(self) -> Option<usize> {
        match self {
            Sort::Integer32 => Some(4),
            Sort::Integer64 => Some(8),
            Sort::Bytes | Sort::Reversed | Sort::Descending => None,
        }
    }
}

impl Shape {
    /// No more than the width of integer duplicates, since the table could hold nothing otherwise.
    pub fn align(self) -> usize {
        let align = 1 << (self.align_shift % 7);
        match self.kind {
            Kind::Unique => align,
            Kind::Multi { value_order, .. } => value_order.width().map_or(align, |width| width.min(align)),
        }
    }
}
