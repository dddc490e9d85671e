//! The tables whose names are known, each in the newest version of it that is left.
//!
//! A record of the last commit settles what a table holds. Any other record only gives a family its name, and the
//! family may have a newer version than the one that the record leads to.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::damaged_file::{Wreck, links_of};
use super::guess;
use super::page_scan::{Census, Family, Top};
use super::recovered_table::{Hole, Patchwork};
use crate::dump::Report;
use crate::error::Error;
use crate::page::{CommitId, Layout, PageNo, TableRecord, TreeRecord};

/// `None` is the main table.
pub type Name = Option<Vec<u8>>;

/// Where a table's entries were reached from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// Its record in the last commit.
    LastCommit,
    /// An older record, since no newer version shares a page with it.
    OldRecord,
    /// A branch that is newer than any record, and seems to be the table's root.
    NewerRoot,
    /// Such a branch, which seems to lead to only a part of the table.
    NewerPart,
}

pub struct Named {
    pub table: Patchwork,
    pub origin: Origin,
    /// The pages that the table was read from.
    pub seen: HashSet<PageNo>,
    /// Those of all its versions.
    pub families: BTreeSet<u64>,
}

fn root_of(tree: &TreeRecord) -> Option<Top> {
    Some(Top { link: tree.root, level: usize::from(tree.depth).checked_sub(1)? })
}

fn descend(wreck: &Wreck, top: Option<Top>, layout: Layout) -> (Patchwork, HashSet<PageNo>) {
    let (mut table, mut seen) = (Patchwork::new(layout), HashSet::new());
    if let Some(Top { link, level }) = top {
        table.descend(wreck, Hole { link, level, ..Hole::default() }, &mut seen);
    }
    (table, seen)
}

/// Also returns whether these are known to be all the tables of the last commit, and no others. If not, it reports why.
pub fn named_tables(census: &Census<'_>, report: &mut Report) -> (BTreeMap<Name, Named>, bool) {
    let (last, is_complete) = last_records(census, report);
    let mut mentions: Vec<_> = census.mentions.iter().collect();
    mentions.sort_by_key(|mention| (mention.age, mention.record.tree.root.birth()));
    // Each name's records, oldest first.
    let mut versions = BTreeMap::<Name, Vec<TableRecord>>::new();
    for mention in mentions.into_iter().filter(|mention| !is_complete || last.contains_key(&mention.name)) {
        versions.entry(mention.name.clone()).or_default().push(mention.record);
    }
    last.iter().for_each(|(name, record)| versions.entry(name.clone()).or_default().push(*record));
    let committed = census.wreck.metas.first().filter(|_| census.is_last_commit_known());
    let committed = committed.map_or(CommitId::MAX, |meta| meta.id);
    let named = versions.into_iter().map(|(name, records)| {
        let named = newest_version(census, &records, (!last.contains_key(&name)).then_some(committed));
        (name, named)
    });
    (named.collect(), is_complete)
}

/// The records of the last commit that are left, and whether they are all of them.
fn last_records(census: &Census<'_>, report: &mut Report) -> (BTreeMap<Name, TableRecord>, bool) {
    let wreck = census.wreck;
    let Some(meta) = wreck.metas.first().filter(|_| census.is_last_commit_known()) else {
        report
            .lost
            .push(Error::damaged(0, "the record of the last commit is gone, so what it held is not known"));
        return (BTreeMap::new(), false);
    };
    if wreck.has_lost_slot {
        report.lost.push(Error::damaged(
            0,
            format!("a meta slot is gone, which may have held a commit after {}", meta.id.0),
        ));
    }
    let catalog = descend(wreck, root_of(&meta.catalog), Layout::default()).0;
    report.lost.extend(catalog.holes.iter().map(|Hole { link, .. }| {
        Error::damaged(link.page().0, format!("it is gone; tables that it listed: {}", link.count()))
    }));
    let mut records = BTreeMap::from([(None, meta.main)]);
    for part in catalog.parts() {
        let page = wreck.target(&part.leaf).unwrap_or_default();
        let entries = guess::entries(&page, &Layout::default(), wreck.size).unwrap_or_default();
        records.extend(
            entries
                .iter()
                .filter_map(|entry| Some((Some(entry.key.to_vec()), TableRecord::from_bytes(entry.value)?))),
        );
    }
    (records, catalog.holes.is_empty())
}

/// `records` are one name's, oldest first. Unless the last of them is the last commit's, a newer version is looked for
/// among the pages that were born up to `search_to`.
fn newest_version(census: &Census<'_>, records: &[TableRecord], search_to: Option<CommitId>) -> Named {
    let record = records.last().expect("a name comes from a record");
    let alike = records.iter().filter(|other| other.layout == record.layout);
    let families = Vec::from_iter(alike.filter_map(|other| census.family_of(&other.tree)));
    // Only the newest family is searched, since an older one may have been renamed and changed since.
    let family = families.last().and_then(|id| census.families.get(id)).filter(|_| record.tree.depth > 0);
    let newer = family.zip(search_to).and_then(|(family, last)| {
        let top = family.branches.iter().find(|top| top.link.birth() <= last)?;
        (top.link.birth() > record.tree.root.birth()).then_some((family, *top))
    });
    let origin = match newer {
        Some((family, top)) if seems_root(census.wreck, family, top, records) => Origin::NewerRoot,
        Some(_) => Origin::NewerPart,
        None if search_to.is_some() => Origin::OldRecord,
        None => Origin::LastCommit,
    };
    let top = newer.map(|(_, top)| top).or(root_of(&record.tree));
    let (table, seen) = descend(census.wreck, top, record.layout);
    Named { table, origin, seen, families: families.into_iter().collect() }
}

/// A root is as high as the last known one, and has no sibling. A branch of its level that shares no child with it, and
/// was never a root itself, may be one.
fn seems_root(wreck: &Wreck, family: &Family, top: Top, records: &[TableRecord]) -> bool {
    let children = |top: &Top| {
        let page = wreck.target(&top.link).unwrap_or_default();
        let links = links_of(&page).into_iter().flat_map(|(_, links)| links);
        BTreeSet::from_iter(links.map(|link| (link.page(), link.checksum())))
    };
    let (own, was_root) =
        (children(&top), |page| records.iter().any(|record| record.tree.root.page() == page));
    let mut peers =
        family.branches.iter().filter(|other| other.level == top.level && !was_root(other.link.page()));
    records.last().is_some_and(|record| top.level + 1 >= record.tree.depth.into())
        && peers.all(|peer| !children(peer).is_disjoint(&own))
}
