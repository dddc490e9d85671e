//! The tables whose names are known, each from the newest record of it that is left.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::census::Census;
use super::guess;
use super::patchwork::{Hole, Patchwork};
use super::wreck::Wreck;
use crate::page::{Layout, PageNo, TableRecord, TreeRecord};

/// `None` is the main table.
pub type Name = Option<Vec<u8>>;

pub struct Named {
    pub table: Patchwork,
    /// The pages that its record leads to.
    pub seen: HashSet<PageNo>,
    /// Those of all its versions.
    pub families: BTreeSet<u64>,
}

fn descend(wreck: &Wreck, tree: &TreeRecord, layout: Layout) -> (Patchwork, HashSet<PageNo>) {
    let (mut table, mut seen) = (Patchwork::new(layout), HashSet::new());
    if let Some(level) = usize::from(tree.depth).checked_sub(1) {
        table.descend(wreck, Hole { link: tree.root, level, ..Hole::default() }, &mut seen);
    }
    (table, seen)
}

/// Also tells whether these are known to be all the tables of the newest slot's commit, and no others.
pub fn named_tables(census: &Census<'_>) -> (BTreeMap<Name, Named>, bool) {
    let (wreck, mut records) = (census.wreck, BTreeMap::<Name, TableRecord>::new());
    let catalog = wreck.metas.first().map(|meta| descend(wreck, &meta.catalog, Layout::default()).0);
    let is_complete = catalog.as_ref().is_some_and(|catalog| catalog.holes.is_empty());
    let mut mentions: Vec<_> = census.mentions.iter().collect();
    mentions.sort_by_key(|mention| (mention.age, mention.record.tree.root.birth()));
    for mention in mentions.iter().filter(|mention| !is_complete || mention.name.is_none()) {
        records.insert(mention.name.clone(), mention.record);
    }
    for part in catalog.iter().flat_map(Patchwork::parts) {
        let page = wreck.target(&part.leaf).unwrap_or_default();
        let entries = guess::entries(&page, &Layout::default(), wreck.size).unwrap_or_default();
        records.extend(
            entries
                .iter()
                .filter_map(|entry| Some((Some(entry.key.to_vec()), TableRecord::from_bytes(entry.value)?))),
        );
    }
    let named = records.into_iter().map(|(name, record)| {
        let (table, seen) = descend(wreck, &record.tree, record.layout);
        (name, Named { table, seen, families: census.family_of(&record.tree).into_iter().collect() })
    });
    let mut named: BTreeMap<_, _> = named.collect();
    for mention in mentions {
        if let Some(named) =
            named.get_mut(&mention.name).filter(|named| named.table.layout == mention.record.layout)
        {
            named.families.extend(census.family_of(&mention.record.tree));
        }
    }
    (named, is_complete)
}
