//! Sorts all that the page scan found into tables.
//!
//! A *fragment* is a set of entries whose table is not known. One that is proved to be [cut off](CutOff) from a named
//! table, and fits a hole in it exactly, goes there. The others become tables named `salvaged-N`, or `unverified-N` if no
//! link verifies their leaves.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use super::cut_off::CutOff;
use super::damaged_file::DamagedFile;
use super::guess;
use super::named_tables::{Name, Named, Origin, named_tables};
use super::page_scan::{Family, PageScan, Subtree};
use super::recovered_table::{Hole, RecoveredTable, SortKey};
use crate::admin::meter::Meter;
use crate::collections::{sort_by, sort_by_key, sort_by_number};
use crate::dump::Report;
use crate::error::Error;
use crate::page::{Branch, Layout, Link, PageNo, Shape};

/// Entries of a table that is not known.
struct Fragment {
    table: RecoveredTable,
    level: usize,
    /// Its top page is so empty that it was probably a root, or the last of its level.
    is_last: bool,
}

/// Returns the tables in the order of their names.
pub fn sort(scan: &PageScan<'_>, report: &mut Report, meter: &mut Meter<'_>) -> Vec<(Name, RecoveredTable)> {
    let (damaged, (mut named, is_complete)) = (scan.damaged, named_tables(scan, report));
    let first_hole = named.iter().find_map(|(_, named)| Some(named.table.holes.first()?.link.page()));
    let mut hints = Vec::new();
    hint(&mut hints, named.iter().map(|(_, named)| &named.table).filter(|table| !table.holes.is_empty()));
    let (mut nameless, mut unverified) = (Vec::new(), Vec::new());
    if !is_complete || damaged.has_lost_meta_page || !hints.is_empty() {
        let owned: HashSet<u64> = named.iter().flat_map(|(_, named)| &named.families).copied().collect();
        let mut unowned = Vec::from_iter(scan.families.iter().filter(|(id, _)| !owned.contains(id)));
        sort_by_number(&mut unowned, |(id, _)| **id);
        for (_, family) in unowned {
            nameless.extend(of_family(damaged, family, &hints));
            meter.pass(damaged.size.span(family.leaves.len() as u64));
        }
        hint(&mut hints, nameless.iter().map(|fragment| &fragment.table));
        unverified =
            join(scan.orphan_leaves.iter().filter_map(|leaf| of_leaf(damaged, *leaf, &hints)).collect());
        let cut_off = is_complete.then(|| CutOff::find(damaged, &named)).flatten();
        let mut fill = |nameless: &mut Vec<Fragment>| {
            if let Some(cut_off) = &cut_off {
                let owner = named.iter_mut().find(|(name, _)| *name == cut_off.owner);
                let (_, owner) = owner.expect("the owner is a named table");
                fill_exact_holes(&mut owner.table, cut_off, nameless);
            }
        };
        // Once for a branch that is damaged but still has its links, and once for the children of one that is gone.
        fill(&mut nameless);
        nameless = join(nameless);
        fill(&mut nameless);
    }
    let mut tables = Vec::new();
    for (name, named) in named {
        let table = patch(scan, (name.as_deref(), named), &mut nameless, report);
        // An old record of a table that was dropped long ago leads nowhere.
        if is_complete || name.is_none() || table.entries > 0 || table.holes.is_empty() {
            tables.push((name, table));
        }
    }
    if let Some(page) = first_hole.filter(|_| report.lost.is_empty() && nameless.len() + unverified.len() > 0)
    {
        let problem = "it is gone, and the pages that took its place may not be the last commit's";
        report.lost.push(Error::damaged(page.0, problem));
    }
    let why = "they passed their checksums, but their tables are not known, so the options are guessed";
    add_numbered(&mut tables, nameless, "salvaged", why, report);
    let why = "no checksum verifies their pages, so they may be damaged, old or never committed";
    add_numbered(&mut tables, unverified, "unverified", why, report);
    tables
}

fn hint<'t>(hints: &mut Vec<Layout>, tables: impl Iterator<Item = &'t RecoveredTable>) {
    for table in tables {
        if !hints.contains(&table.layout) {
            hints.push(table.layout);
        }
    }
}

/// Fills a table's holes from its other versions, and reports them.
fn patch(
    scan: &PageScan<'_>,
    (name, named): (Option<&[u8]>, Named),
    nameless: &mut Vec<Fragment>,
    report: &mut Report,
) -> RecoveredTable {
    let Named { mut table, origin, mut seen, families } = named;
    let (holes, before) = (table.holes.clone(), table.entries);
    match origin {
        Origin::LastCommit => {}
        Origin::OldRecord => {
            report.warn_of(name, "its last record is gone, so it may be out of date or dropped")
        }
        _ => report.warn_of(name, "its last record is gone, so it was read from its newest pages"),
    }
    let is_newer = matches!(origin, Origin::NewerRoot | Origin::NewerPart);
    if holes.is_empty() && !is_newer {
        return table;
    }
    let families = families.iter().filter_map(|id| scan.families.get(id));
    if guess::is_custom(&table.layout) {
        families.for_each(|family| {
            nameless.extend(of_each_branch(scan.damaged, family, table.layout, &mut seen))
        });
    } else {
        let mut leaves: Vec<_> = families.flat_map(|family| family.leaves.iter().copied()).collect();
        sort_by_key(&mut leaves, |leaf| Reverse(leaf.birth()));
        table.patch(scan.damaged, &leaves, &seen, &holes);
        let outside = table.outside();
        if origin == Origin::NewerPart {
            table.patch(scan.damaged, &leaves, &seen, &outside);
        } else if is_newer {
            // What lies beyond a root's keys was deleted. It is kept apart, in case that branch was no root after all.
            let mut rest = RecoveredTable::new(table.layout);
            rest.patch(scan.damaged, &leaves, &seen, &outside);
            nameless.extend((rest.entries > 0).then_some(Fragment { table: rest, level: 0, is_last: true }));
        }
    }
    let lost = |hole: &Hole| format!("it is gone; entries that it led to: {}", hole.link.count());
    report
        .lost
        .extend(holes.iter().map(|hole| Error::damaged(hole.link.page().0, lost(hole)).in_table(name)));
    if table.entries > before {
        let count = table.entries - before;
        report.warn_of(
            name,
            format_args!("{count} entries were taken from other versions of it, and may be out of date"),
        );
    }
    table
}

fn descend(
    damaged: &DamagedFile,
    Subtree { link, level }: Subtree,
    layout: Layout,
    seen: &mut HashSet<PageNo>,
) -> Fragment {
    let (mut table, page) = (RecoveredTable::new(layout), damaged.target(&link).unwrap_or_default());
    table.descend(damaged, Hole { link, level, ..Hole::default() }, seen);
    let used = Branch::new(&page, level, Shape::default()).map(|branch| branch.used());
    Fragment { table, level, is_last: used.is_some_and(|used| used < damaged.size.bytes() * 2 / 5) }
}

/// Returns a fragment for each branch of a family in a custom order. Without the comparator, only a branch can say in
/// which order leaves come.
fn of_each_branch(
    damaged: &DamagedFile,
    family: &Family,
    layout: Layout,
    seen: &mut HashSet<PageNo>,
) -> Vec<Fragment> {
    let fragments = family.branches.iter().map(|top| descend(damaged, *top, layout, seen));
    fragments.filter(|fragment| fragment.table.entries > 0).collect()
}

/// Recovers a family that no record names. Its newest branch decides within that branch's keys, and elsewhere the
/// newest leaf does.
fn of_family(damaged: &DamagedFile, family: &Family, hints: &[Layout]) -> Vec<Fragment> {
    let read = |link: &Link| damaged.target(link).unwrap_or_default();
    let top =
        family.branches.first().copied().or(family.leaves.first().map(|&link| Subtree { link, level: 0 }));
    let Some(top) =
        top.filter(|_| !family.leaves.iter().all(|leaf| guess::is_of_the_engine(&read(leaf), damaged)))
    else {
        return Vec::new();
    };
    let has_duplicates = top.level > 0 && guess::has_duplicates(&read(&top.link), top.level, damaged.size);
    let Some(layout) = guess::layout(damaged, &family.leaves, hints, has_duplicates) else {
        return Vec::new();
    };
    let mut seen = HashSet::new();
    if guess::is_custom(&layout) && top.level > 0 {
        return of_each_branch(damaged, family, layout, &mut seen);
    }
    let mut fragment = descend(damaged, top, layout, &mut seen);
    if !guess::is_custom(&layout) {
        let outer = fragment.table.outside();
        let inner = std::mem::take(&mut fragment.table.holes);
        fragment.table.patch(damaged, &family.leaves, &seen, &inner);
        fragment.table.patch(damaged, &family.leaves, &seen, &outer);
    }
    Vec::from_iter((fragment.table.entries > 0).then_some(fragment))
}

fn of_leaf(damaged: &DamagedFile, link: Link, hints: &[Layout]) -> Option<Fragment> {
    let page = damaged.target(&link).filter(|page| !guess::is_of_the_engine(page, damaged))?;
    let count = |multi| {
        let layouts = guess::SORTED.map(|key_order| Layout { multi, key_order, ..Layout::default() });
        layouts
            .iter()
            .find_map(|layout| guess::entries(&page, layout, damaged.size))
            .map(|entries| entries.len())
    };
    let layout = guess::layout(damaged, &[link], hints, count(true) > count(false))?;
    Some(descend(damaged, Subtree { link, level: 0 }, layout, &mut HashSet::new()))
        .filter(|fragment| fragment.table.entries > 0)
}

/// The joined fragments that may yet be continued, by their indexes.
#[derive(Default)]
struct Ends {
    /// Those that end before the last key asked about, in the order of their ends.
    passed: Vec<usize>,
    /// The others, with their last keys.
    ahead: BinaryHeap<Reverse<(SortKey, usize)>>,
}

impl Ends {
    /// Takes out the fragment that ends closest before `key`. The keys of successive calls must not descend.
    fn take_before(&mut self, key: &SortKey) -> Option<usize> {
        while self.ahead.peek().is_some_and(|Reverse((last, _))| last < key) {
            self.passed.extend(self.ahead.pop().map(|Reverse((_, index))| index));
        }
        self.passed.pop()
    }
}

/// Puts fragments of one kind and height end to end, wherever their keys allow it.
fn join(mut fragments: Vec<Fragment>) -> Vec<Fragment> {
    sort_by(&mut fragments, |a, b| a.table.span().cmp(&b.table.span()));
    let (mut joined, mut kinds) = (Vec::<Fragment>::new(), Vec::<((Layout, usize), Ends)>::new());
    for fragment in fragments {
        let span = fragment.table.span().filter(|_| !guess::is_custom(&fragment.table.layout));
        let Some((first, last)) = span.map(|(first, last)| (first.clone(), last.clone())) else {
            joined.push(fragment);
            continue;
        };
        let (kind, is_last) = ((fragment.table.layout, fragment.level), fragment.is_last);
        let index = kinds.iter().position(|(other, _)| *other == kind).unwrap_or_else(|| {
            kinds.push((kind, Ends::default()));
            kinds.len() - 1
        });
        let ends = &mut kinds[index].1;
        let index = ends.take_before(&first).unwrap_or(joined.len());
        match joined.get_mut(index) {
            Some(before) => before.table.absorb(fragment.table),
            None => joined.push(fragment),
        }
        ends.ahead.extend((!is_last).then_some(Reverse((last, index))));
    }
    joined
}

/// Closes each hole with the fragment, if there is just one, that was cut off from `table` and has the hole's place, height
/// and count. A fragment that is all older than the lost link is refused: if the disk dropped that commit's writes, its
/// pages still hold what they held before, which may be another table's.
fn fill_exact_holes(table: &mut RecoveredTable, cut_off: &CutOff, nameless: &mut Vec<Fragment>) {
    for hole in std::mem::take(&mut table.holes) {
        let fits = |Fragment { table: other, level, .. }: &Fragment| {
            (other.entries, other.layout) == (hole.link.count(), guess::visible(&table.layout))
                && !guess::is_custom(&table.layout)
                && (hole.level.saturating_sub(1).max(1)..=hole.level).contains(level)
                && other.span().is_some_and(|(first, last)| hole.contains(first) && hole.contains(last))
                && other.parts().all(|part| cut_off.contains(part.leaf.page()))
                && other.parts().map(|part| part.leaf.birth()).max() == Some(hole.link.birth())
                && table.has_room_for(other)
        };
        match (0..nameless.len()).filter(|&index| fits(&nameless[index])).collect::<Vec<_>>()[..] {
            [index] => table.absorb(nameless.swap_remove(index).table),
            _ => table.holes.push(hole),
        }
    }
}

/// Adds the fragments to `tables` as `stem-1`, `stem-2` and so on. The largest gets the lowest number that is free.
/// `tables` are in the order of their names, and stay so.
fn add_numbered(
    tables: &mut Vec<(Name, RecoveredTable)>,
    mut fragments: Vec<Fragment>,
    stem: &str,
    why: &str,
    report: &mut Report,
) {
    sort_by_key(&mut fragments, |fragment| Reverse(fragment.table.entries));
    let names = (1..).map(|number| format!("{stem}-{number}"));
    let names: Vec<_> = names
        .filter(|name| {
            tables.binary_search_by_key(&Some(name.as_bytes()), |(name, _)| name.as_deref()).is_err()
        })
        .take(fragments.len())
        .collect();
    let entries: u64 = fragments.iter().map(|fragment| fragment.table.entries).sum();
    match &names[..] {
        [] => {}
        [only] => report.warn(format_args!("{entries} entries are in table {only}: {why}")),
        [first, .., last] => {
            report.warn(format_args!("{entries} entries are in tables {first} to {last}: {why}"))
        }
    }
    tables.extend(
        names.into_iter().zip(fragments).map(|(name, fragment)| (Some(name.into_bytes()), fragment.table)),
    );
    sort_by(tables, |a, b| a.0.cmp(&b.0));
}
