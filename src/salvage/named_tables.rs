//! The tables whose names are known, each in the newest version of it that is left.
//!
//! A record of the last commit settles what a table holds. Any other record only gives a family its name, and the
//! family may have a newer version than the one that the record leads to.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use super::damaged_file::{DamagedFile, links_of};
use super::guess;
use super::page_scan::{Family, PageScan, Subtree};
use super::recovered_table::{Hole, RecoveredTable};
use crate::collections::{sort_by, sort_by_key, sort_by_number};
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
    pub table: RecoveredTable,
    pub origin: Origin,
    /// The pages that the table was read from.
    pub seen: HashSet<PageNo>,
    /// Those of all its versions, ascending.
    pub families: Vec<u64>,
}

fn root_of(tree: &TreeRecord) -> Option<Subtree> {
    Some(Subtree { link: tree.root, level: usize::from(tree.depth).checked_sub(1)? })
}

fn descend(damaged: &DamagedFile, top: Option<Subtree>, layout: Layout) -> (RecoveredTable, HashSet<PageNo>) {
    let (mut table, mut seen) = (RecoveredTable::new(layout), HashSet::new());
    if let Some(Subtree { link, level }) = top {
        table.descend(damaged, Hole { link, level, ..Hole::default() }, &mut seen);
    }
    (table, seen)
}

/// Reads what is left of the catalog or the freelist.
pub fn read_tree(damaged: &DamagedFile, tree: &TreeRecord) -> RecoveredTable {
    descend(damaged, root_of(tree), Layout::default()).0
}

/// Returns the tables in the order of their names, and whether they are known to be all those of the last commit, and no
/// others. If not, it reports why.
pub fn named_tables(scan: &PageScan<'_>, report: &mut Report) -> (Vec<(Name, Named)>, bool) {
    let (last, is_complete) = last_records(scan, report);
    let mut found_records: Vec<_> = scan.found_records.iter().collect();
    sort_by_key(&mut found_records, |found| (found.age, found.record.tree.root.birth()));
    // Each name's records, oldest first.
    let mut versions = HashMap::<Name, Vec<TableRecord>>::new();
    for found in found_records.into_iter().filter(|found| !is_complete || last.contains_key(&found.name)) {
        versions.entry(found.name.clone()).or_default().push(found.record);
    }
    last.iter().for_each(|(name, record)| versions.entry(name.clone()).or_default().push(*record));
    let committed = scan.damaged.metas.first().filter(|_| scan.is_last_commit_known());
    let committed = committed.map_or(CommitId::MAX, |meta| meta.id);
    let names = family_names(scan, &last);
    let named = versions.into_iter().map(|(name, records)| {
        let is_own = |family: &u64| names.get(family) == Some(&&name);
        let named = newest_version(scan, &records, is_own, (!last.contains_key(&name)).then_some(committed));
        (name, named)
    });
    let mut named = Vec::from_iter(named);
    sort_by(&mut named, |a, b| a.0.cmp(&b.0));
    (named, is_complete)
}

/// Returns the name of each family. That of a renamed table has records under several names, and may have entries that
/// it never held under the earlier ones. So a record of the last commit decides, or else the one with the newest root.
/// A family for which that leaves several names has none.
fn family_names<'n>(scan: &'n PageScan<'_>, last: &'n HashMap<Name, TableRecord>) -> HashMap<u64, &'n Name> {
    let found =
        scan.found_records.iter().map(|found| (&found.name, &found.record, found.record.tree.root.birth()));
    let mut newest = HashMap::<u64, (CommitId, Option<&Name>)>::new();
    for (name, record, birth) in found.chain(last.iter().map(|(name, record)| (name, record, CommitId::MAX)))
    {
        let Some(family) = scan.family_of(&record.tree) else { continue };
        let claim = newest.entry(family).or_insert((birth, Some(name)));
        match birth.cmp(&claim.0) {
            Ordering::Greater => *claim = (birth, Some(name)),
            Ordering::Equal => claim.1 = claim.1.filter(|other| *other == name),
            Ordering::Less => {}
        }
    }
    newest.into_iter().filter_map(|(family, (_, name))| Some((family, name?))).collect()
}

/// The records of the last commit that are left, and whether they are all of them.
fn last_records(scan: &PageScan<'_>, report: &mut Report) -> (HashMap<Name, TableRecord>, bool) {
    let damaged = scan.damaged;
    let Some(meta) = damaged.metas.first().filter(|_| scan.is_last_commit_known()) else {
        report
            .lost
            .push(Error::damaged(0, "the record of the last commit is gone, so what it held is not known"));
        return (HashMap::new(), false);
    };
    if damaged.has_lost_meta_page {
        report.lost.push(Error::damaged(
            0,
            format!("a meta page is gone, which may have held a commit after {}", meta.id.0),
        ));
    }
    let catalog = read_tree(damaged, &meta.catalog);
    report.lost.extend(catalog.holes.iter().map(|Hole { link, .. }| {
        Error::damaged(link.page().0, format!("it is gone; tables that it listed: {}", link.count()))
    }));
    let mut records = HashMap::from([(None, meta.main)]);
    for part in catalog.parts() {
        let page = damaged.target(&part.leaf).unwrap_or_default();
        let entries = guess::entries(&page, &Layout::default(), damaged.size).unwrap_or_default();
        records.extend(
            entries
                .iter()
                .filter_map(|entry| Some((Some(entry.key.to_vec()), TableRecord::from_bytes(entry.value)?))),
        );
    }
    (records, catalog.holes.is_empty())
}

/// `records` are one name's, oldest first. Unless the last of them is the last commit's, a newer version is looked for
/// among the pages that were born up to `search_to`. `is_own` tells whether a family has this name.
fn newest_version(
    scan: &PageScan<'_>,
    records: &[TableRecord],
    is_own: impl Fn(&u64) -> bool,
    search_to: Option<CommitId>,
) -> Named {
    let record = records.last().expect("a name comes from a record");
    let alike = records.iter().filter(|other| other.layout == record.layout);
    let mut families = Vec::from_iter(alike.filter_map(|other| scan.family_of(&other.tree)).filter(is_own));
    // Only the newest family is searched, since an older one may have been renamed and changed since.
    let family = families.last().and_then(|id| scan.families.get(id)).filter(|_| record.tree.depth > 0);
    let newer = family.zip(search_to).and_then(|(family, last)| {
        let top = family.branches.iter().find(|top| top.link.birth() <= last)?;
        (top.link.birth() > record.tree.root.birth()).then_some((family, *top))
    });
    let origin = match newer {
        Some((family, top)) if seems_root(scan.damaged, family, top, records) => Origin::NewerRoot,
        Some(_) => Origin::NewerPart,
        None if search_to.is_some() => Origin::OldRecord,
        None => Origin::LastCommit,
    };
    let top = newer.map(|(_, top)| top).or(root_of(&record.tree));
    let (table, seen) = descend(scan.damaged, top, record.layout);
    sort_by_number(&mut families, |&id| id);
    families.dedup();
    Named { table, origin, seen, families }
}

/// A root is as high as the last known one, and has no sibling. A branch of its level that shares no child with it, and
/// was never a root itself, may be one.
fn seems_root(damaged: &DamagedFile, family: &Family, top: Subtree, records: &[TableRecord]) -> bool {
    let children = |top: &Subtree| {
        let page = damaged.target(&top.link).unwrap_or_default();
        let links = links_of(&page).into_iter().flat_map(|(_, links)| links);
        HashSet::<_>::from_iter(links.map(|link| (link.page(), link.checksum())))
    };
    let (own, was_root) =
        (children(&top), |page| records.iter().any(|record| record.tree.root.page() == page));
    let mut peers =
        family.branches.iter().filter(|other| other.level == top.level && !was_root(other.link.page()));
    records.last().is_some_and(|record| top.level + 1 >= record.tree.depth.into())
        && peers.all(|peer| !children(peer).is_disjoint(&own))
}
