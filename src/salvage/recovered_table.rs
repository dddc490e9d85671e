//! A table pieced together from leaves, and parts of leaves, whose keys do not overlap.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::damaged_file::DamagedFile;
use super::guess;
use crate::page::{Branch, Layout, Link, OrderKind, PageNo};

/// A key and a duplicate, spelled so that byte order is the table's.
pub type SortKey = (Vec<u8>, Vec<u8>);

pub struct Part {
    pub leaf: Link,
    pub entries: Range<usize>,
    last: SortKey,
}

/// The keys below a link that leads nowhere. `to` is not among them.
#[derive(Clone, Default)]
pub struct Hole {
    pub link: Link,
    pub level: usize,
    pub from: SortKey,
    pub to: Option<SortKey>,
}

impl Hole {
    pub fn contains(&self, sort_key: &SortKey) -> bool {
        self.from <= *sort_key && self.to.as_ref().is_none_or(|to| sort_key < to)
    }
}

pub struct RecoveredTable {
    pub layout: Layout,
    /// By their first entries. In a custom order, the sort keys only number the parts.
    parts: BTreeMap<SortKey, Part>,
    /// Ascending.
    pub holes: Vec<Hole>,
    pub entries: u64,
}

impl RecoveredTable {
    pub fn new(layout: Layout) -> RecoveredTable {
        RecoveredTable { layout, parts: BTreeMap::new(), holes: Vec::new(), entries: 0 }
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.parts.values()
    }

    /// Its first and last entry.
    pub fn span(&self) -> Option<(&SortKey, &SortKey)> {
        Some((self.parts.first_key_value()?.0, &self.parts.last_key_value()?.1.last))
    }

    /// The keys up to its first entry, and those from its last on.
    pub fn outside(&self) -> [Hole; 2] {
        let (first, last) =
            self.span().map(|(first, last)| (first.clone(), last.clone())).unwrap_or_default();
        [Hole { to: Some(first), ..Hole::default() }, Hole { from: last, ..Hole::default() }]
    }

    fn sort_key(&self, key: &[u8], value: &[u8]) -> SortKey {
        let spell = |bytes: &[u8], kind| {
            if kind == OrderKind::Bytes { bytes.to_vec() } else { bytes.iter().rev().copied().collect() }
        };
        let value = if self.layout.multi { value } else { &[] };
        (spell(key, self.layout.key_order), spell(value, self.layout.value_order))
    }

    fn overlaps(&self, first: &SortKey, last: &SortKey) -> bool {
        self.parts.range::<SortKey, _>(..=last).next_back().is_some_and(|(_, part)| part.last >= *first)
    }

    fn add(&mut self, first: SortKey, part: Part) {
        debug_assert!(!self.overlaps(&first, &part.last));
        self.entries += part.entries.len() as u64;
        self.parts.insert(first, part);
    }

    /// Takes all that can be reached from a link, except the pages that were `seen`, and notes the holes.
    pub fn descend(&mut self, damaged: &DamagedFile, top: Hole, seen: &mut HashSet<PageNo>) {
        let Some(page) = damaged.target(&top.link) else { return self.holes.push(top) };
        if !seen.insert(top.link.page()) {
            return;
        }
        if top.level == 0 {
            let added = self.add_leaf(damaged, top.link, &page);
            return self.holes.extend(added.is_none().then_some(top));
        }
        let Some(branch) = Branch::new(&page, top.level, self.layout.shape()) else {
            return self.holes.push(top);
        };
        let mut from = top.from;
        for (index, link) in branch.links().enumerate() {
            let next = branch.separator(index + 1);
            let to = next.map(|next| {
                self.sort_key(&[next.prefix, next.rest].concat(), next.value.unwrap_or_default())
            });
            let to = to.or_else(|| top.to.clone());
            let from = std::mem::replace(&mut from, to.clone().unwrap_or_default());
            self.descend(damaged, Hole { link, level: top.level - 1, from, to }, seen);
        }
    }

    fn add_leaf(&mut self, damaged: &DamagedFile, leaf: Link, page: &[u8]) -> Option<()> {
        let entries = guess::entries(page, &self.layout, damaged.size)?;
        let [first, last] =
            [entries.first()?, entries.last()?].map(|entry| match guess::is_custom(&self.layout) {
                true => (self.parts.len().to_be_bytes().to_vec(), Vec::new()),
                false => self.sort_key(entry.key, entry.value),
            });
        (!self.overlaps(&first, &last))
            .then(|| self.add(first, Part { leaf, entries: 0..entries.len(), last }))
    }

    /// Takes those entries of these leaves that lie in a hole, and among whose neighbours no earlier leaf has any.
    pub fn patch(&mut self, damaged: &DamagedFile, leaves: &[Link], seen: &HashSet<PageNo>, holes: &[Hole]) {
        debug_assert!(!guess::is_custom(&self.layout));
        for &leaf in leaves.iter().filter(|leaf| !seen.contains(&leaf.page())) {
            let page = damaged.target(&leaf).unwrap_or_default();
            let entries = guess::entries(&page, &self.layout, damaged.size).unwrap_or_default();
            let sort_keys: Vec<_> =
                entries.iter().map(|entry| self.sort_key(entry.key, entry.value)).collect();
            let is_wanted = |sort_key: &SortKey| {
                let before = holes.partition_point(|hole| hole.from <= *sort_key);
                holes[..before].last().is_some_and(|hole| hole.contains(sort_key))
                    && !self.overlaps(sort_key, sort_key)
            };
            let mut ranges: Vec<Range<usize>> = Vec::new();
            for index in (0..sort_keys.len()).filter(|&index| is_wanted(&sort_keys[index])) {
                match ranges.last_mut() {
                    Some(open)
                        if open.end == index && !self.overlaps(&sort_keys[open.start], &sort_keys[index]) =>
                    {
                        open.end += 1
                    }
                    _ => ranges.push(index..index + 1),
                }
            }
            for entries in ranges {
                self.add(
                    sort_keys[entries.start].clone(),
                    Part { leaf, last: sort_keys[entries.end - 1].clone(), entries },
                );
            }
        }
    }

    pub fn has_room_for(&self, other: &RecoveredTable) -> bool {
        other.span().is_some_and(|(first, last)| !self.overlaps(first, last))
    }

    pub fn absorb(&mut self, other: RecoveredTable) {
        other.parts.into_iter().for_each(|(first, part)| self.add(first, part));
    }
}
