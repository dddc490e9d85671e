//! A table pieced together from leaves, and parts of leaves, whose keys do not overlap.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::damaged_file::Wreck;
use super::guess;
use crate::page::{Branch, Layout, Link, OrderKind, PageNo};

/// A key and a duplicate, spelled so that byte order is the table's.
pub type Place = (Vec<u8>, Vec<u8>);

pub struct Part {
    pub leaf: Link,
    pub entries: Range<usize>,
    last: Place,
}

/// The keys below a link that leads nowhere. `to` is not among them.
#[derive(Clone, Default)]
pub struct Hole {
    pub link: Link,
    pub level: usize,
    pub from: Place,
    pub to: Option<Place>,
}

impl Hole {
    pub fn contains(&self, place: &Place) -> bool {
        self.from <= *place && self.to.as_ref().is_none_or(|to| place < to)
    }
}

pub struct Patchwork {
    pub layout: Layout,
    /// By their first entries. In a custom order, places only count the parts.
    parts: BTreeMap<Place, Part>,
    /// Ascending.
    pub holes: Vec<Hole>,
    pub entries: u64,
}

impl Patchwork {
    pub fn new(layout: Layout) -> Patchwork {
        Patchwork { layout, parts: BTreeMap::new(), holes: Vec::new(), entries: 0 }
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.parts.values()
    }

    /// Its first and last entry.
    pub fn span(&self) -> Option<(&Place, &Place)> {
        Some((self.parts.first_key_value()?.0, &self.parts.last_key_value()?.1.last))
    }

    /// The keys up to its first entry, and those from its last on.
    pub fn outside(&self) -> [Hole; 2] {
        let (first, last) =
            self.span().map(|(first, last)| (first.clone(), last.clone())).unwrap_or_default();
        [Hole { to: Some(first), ..Hole::default() }, Hole { from: last, ..Hole::default() }]
    }

    fn place(&self, key: &[u8], value: &[u8]) -> Place {
        let spell = |bytes: &[u8], kind| {
            if kind == OrderKind::Bytes { bytes.to_vec() } else { bytes.iter().rev().copied().collect() }
        };
        let value = if self.layout.multi { value } else { &[] };
        (spell(key, self.layout.key_order), spell(value, self.layout.value_order))
    }

    fn overlaps(&self, first: &Place, last: &Place) -> bool {
        self.parts.range::<Place, _>(..=last).next_back().is_some_and(|(_, part)| part.last >= *first)
    }

    fn add(&mut self, first: Place, part: Part) {
        debug_assert!(!self.overlaps(&first, &part.last));
        self.entries += part.entries.len() as u64;
        self.parts.insert(first, part);
    }

    /// Takes all that can be reached from a link, except the pages that were `seen`, and notes the holes.
    pub fn descend(&mut self, wreck: &Wreck, top: Hole, seen: &mut HashSet<PageNo>) {
        let Some(page) = wreck.target(&top.link) else { return self.holes.push(top) };
        if !seen.insert(top.link.page()) {
            return;
        }
        if top.level == 0 {
            let added = self.add_leaf(wreck, top.link, &page);
            return self.holes.extend(added.is_none().then_some(top));
        }
        let Some(branch) = Branch::new(&page, top.level, self.layout.shape()) else {
            return self.holes.push(top);
        };
        let mut from = top.from;
        for (index, link) in branch.links().enumerate() {
            let next = branch.separator(index + 1);
            let to = next
                .map(|next| self.place(&[next.prefix, next.rest].concat(), next.value.unwrap_or_default()));
            let to = to.or_else(|| top.to.clone());
            let from = std::mem::replace(&mut from, to.clone().unwrap_or_default());
            self.descend(wreck, Hole { link, level: top.level - 1, from, to }, seen);
        }
    }

    fn add_leaf(&mut self, wreck: &Wreck, leaf: Link, page: &[u8]) -> Option<()> {
        let entries = guess::entries(page, &self.layout, wreck.size)?;
        let [first, last] =
            [entries.first()?, entries.last()?].map(|entry| match guess::is_custom(&self.layout) {
                true => (self.parts.len().to_be_bytes().to_vec(), Vec::new()),
                false => self.place(entry.key, entry.value),
            });
        (!self.overlaps(&first, &last))
            .then(|| self.add(first, Part { leaf, entries: 0..entries.len(), last }))
    }

    /// Takes those entries of these leaves that lie in a hole, and among whose neighbours no earlier leaf has any.
    pub fn patch(&mut self, wreck: &Wreck, leaves: &[Link], seen: &HashSet<PageNo>, holes: &[Hole]) {
        debug_assert!(!guess::is_custom(&self.layout));
        for &leaf in leaves.iter().filter(|leaf| !seen.contains(&leaf.page())) {
            let page = wreck.target(&leaf).unwrap_or_default();
            let entries = guess::entries(&page, &self.layout, wreck.size).unwrap_or_default();
            let places: Vec<_> = entries.iter().map(|entry| self.place(entry.key, entry.value)).collect();
            let is_wanted = |place: &Place| {
                let before = holes.partition_point(|hole| hole.from <= *place);
                holes[..before].last().is_some_and(|hole| hole.contains(place))
                    && !self.overlaps(place, place)
            };
            let mut stretches: Vec<Range<usize>> = Vec::new();
            for index in (0..places.len()).filter(|&index| is_wanted(&places[index])) {
                match stretches.last_mut() {
                    Some(open)
                        if open.end == index && !self.overlaps(&places[open.start], &places[index]) =>
                    {
                        open.end += 1
                    }
                    _ => stretches.push(index..index + 1),
                }
            }
            for entries in stretches {
                self.add(
                    places[entries.start].clone(),
                    Part { leaf, last: places[entries.end - 1].clone(), entries },
                );
            }
        }
    }

    pub fn has_room_for(&self, other: &Patchwork) -> bool {
        other.span().is_some_and(|(first, last)| !self.overlaps(first, last))
    }

    pub fn absorb(&mut self, other: Patchwork) {
        other.parts.into_iter().for_each(|(first, part)| self.add(first, part));
    }
}
