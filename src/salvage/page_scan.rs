//! One pass over the file: what each page could be, who vouches for it, and the families that this makes.

use std::collections::BTreeMap;

use super::damaged_file::{Wreck, links_of};
use super::guess;
use crate::admin::meter::Meter;
use crate::os::saturate;
use crate::page::{CommitId, Leaf, Link, PageNo, Shape, TableRecord, TreeRecord, checksum};

/// A page that could be a branch or a leaf.
#[derive(Clone, Copy)]
struct Sighting {
    level: u8,
    checksum: u32,
}

/// A branch that vouches for a child. Nothing need vouch for it, so its link is made up.
#[derive(Clone, Copy)]
pub struct Top {
    pub link: Link,
    pub level: usize,
}

#[derive(Default)]
pub struct Family {
    /// Both newest first. A branch is taken to be as old as its youngest child.
    pub leaves: Vec<Link>,
    pub branches: Vec<Top>,
}

/// A table's record in a catalog leaf or a meta page, where the main table has no name.
pub struct Mention {
    pub name: Option<Vec<u8>>,
    pub record: TableRecord,
    /// No newer than the commit that wrote the record.
    pub age: CommitId,
}

pub struct Census<'w> {
    pub wreck: &'w Wreck,
    sightings: Vec<Option<Sighting>>,
    /// A forest whose roots stand for families.
    kin: Vec<u64>,
    pub families: BTreeMap<u64, Family>,
    pub mentions: Vec<Mention>,
    /// Leaves that nothing vouches for. Their links are made up, and have no count.
    pub loose: Vec<Link>,
}

impl<'w> Census<'w> {
    pub fn take(wreck: &'w Wreck, meter: &mut Meter<'_>) -> Census<'w> {
        let (families, mentions, loose) = Default::default();
        let kin = (0..wreck.end.0).collect();
        let mut census = Census { wreck, sightings: Vec::new(), kin, families, mentions, loose };
        let mut catalog = Vec::new();
        for number in (0..wreck.end.0).map(PageNo) {
            let page = wreck.page(number).unwrap_or_default();
            let level = links_of(&page)
                .map(|(level, _)| level as u8)
                .or(Leaf::new(&page, Shape::default()).map(|_| 0));
            census.sightings.push(level.map(|level| Sighting { level, checksum: checksum(&page) }));
            catalog.extend(guess::catalog_leaf(&page, wreck.size).map(|tables| (number, tables)));
            meter.pass(wreck.size.span(1));
        }
        let (mut vouched, branches) = census.follow_branches();
        for (page, tables) in catalog {
            let births = tables.iter().map(|(_, record)| record.tree.root).chain(vouched.get(&page).copied());
            let age = births.map(|link| link.birth()).max().unwrap_or_default();
            census.mentions.extend(tables.into_iter().map(|(name, record)| Mention {
                name: Some(name),
                record,
                age,
            }));
        }
        census.mentions.extend(wreck.metas.iter().map(|meta| Mention {
            name: None,
            record: meta.main,
            age: meta.id,
        }));
        let roots = census.mentions.iter().map(|mention| mention.record.tree.root);
        vouched.extend(roots.filter(|root| census.vouches(root, 0)).map(|root| (root.page(), root)));
        census.gather_families(vouched, branches);
        census
    }

    fn vouches(&self, link: &Link, level: usize) -> bool {
        let sighting = self.sightings.get(saturate(link.page().0)).copied().flatten();
        sighting.is_some_and(|seen| (usize::from(seen.level), seen.checksum) == (level, link.checksum()))
            && link.count() > 0
    }

    /// Gives the links that vouch for leaves, and the branches that vouch for anything.
    fn follow_branches(&mut self) -> (BTreeMap<PageNo, Link>, Vec<Top>) {
        let (mut leaves, mut branches) = (BTreeMap::new(), Vec::new());
        for number in 0..self.wreck.end.0 {
            let Some(seen) = self.sightings[number as usize].filter(|seen| seen.level > 0) else { continue };
            let page = self.wreck.page(PageNo(number)).unwrap_or_default();
            let Some((level, links)) = links_of(&page) else { continue };
            let links: Vec<_> = links.filter(|link| self.vouches(link, level - 1)).collect();
            for link in &links {
                let (ours, theirs) = (self.find(number), self.find(link.page().0));
                self.kin[theirs as usize] = ours;
                leaves.extend((level == 1).then_some((link.page(), *link)));
            }
            let birth = links.iter().map(Link::birth).max();
            branches.extend(birth.map(|birth| Top {
                link: Link::stored(PageNo(number), birth, 0, false, seen.checksum),
                level,
            }));
        }
        (leaves, branches)
    }

    fn find(&mut self, mut page: u64) -> u64 {
        while self.kin[page as usize] != page {
            self.kin[page as usize] = self.kin[self.kin[page as usize] as usize];
            page = self.kin[page as usize];
        }
        page
    }

    fn gather_families(&mut self, vouched: BTreeMap<PageNo, Link>, branches: Vec<Top>) {
        for page in 0..self.wreck.end.0 {
            self.kin[page as usize] = self.find(page);
            let seen = self.sightings[page as usize]
                .filter(|seen| seen.level == 0 && !vouched.contains_key(&PageNo(page)));
            self.loose
                .extend(seen.map(|seen| Link::stored(PageNo(page), CommitId(0), 0, false, seen.checksum)));
        }
        for leaf in vouched.into_values() {
            self.families.entry(self.kin[leaf.page().0 as usize]).or_default().leaves.push(leaf);
        }
        for branch in branches {
            self.families.entry(self.kin[branch.link.page().0 as usize]).or_default().branches.push(branch);
        }
        for family in self.families.values_mut() {
            family.leaves.sort_by_key(|leaf| std::cmp::Reverse(leaf.birth()));
            family.branches.sort_by_key(|branch| std::cmp::Reverse((branch.link.birth(), branch.level)));
        }
    }

    /// Whether the newest intact meta page is, as far as the file shows, that of the last commit. If it is, pages that were
    /// born later were never committed.
    pub fn is_last_commit_known(&self) -> bool {
        let Some(meta) = self.wreck.metas.first() else { return false };
        let leaves = self.families.values().filter_map(|family| Some(family.leaves.first()?.birth()));
        let mut births = leaves.chain(self.mentions.iter().map(|mention| mention.age));
        let may_be_outdated = self.wreck.has_lost_slot && births.any(|birth| birth > meta.id);
        !may_be_outdated && !self.wreck.has_lost_synced_slots
    }

    /// The family of a tree whose root is still there.
    pub fn family_of(&self, tree: &TreeRecord) -> Option<u64> {
        let level = usize::from(tree.depth).checked_sub(1)?;
        self.vouches(&tree.root, level).then(|| self.kin[tree.root.page().0 as usize])
    }
}
