//! One pass over the file: which pages could be branches or leaves, which links verify them, and the families that result.

use std::collections::HashMap;

use super::damaged_file::{DamagedFile, links_of};
use super::guess;
use crate::admin::meter::Meter;
use crate::collections::sort_by_key;
use crate::os::saturate;
use crate::page::{CommitId, Leaf, Link, PageNo, Shape, TableRecord, TreeRecord, checksum};

/// A page that could be a branch or a leaf.
#[derive(Clone, Copy)]
struct CandidatePage {
    level: u8,
    checksum: u32,
    /// The newest birth among the links that match the page. An older link was to an earlier page with the same number
    /// and bytes, which may have been another table's.
    birth: CommitId,
}

/// A branch with a verified child. No link need lead to the branch itself, so `link` is made up.
#[derive(Clone, Copy)]
pub struct Subtree {
    pub link: Link,
    pub level: usize,
}

/// The pages that verified links connect, which are all versions of one tree.
#[derive(Default)]
pub struct Family {
    /// Both newest first. A branch is taken to be as old as its youngest child.
    pub leaves: Vec<Link>,
    pub branches: Vec<Subtree>,
}

/// A table's record, as found in a catalog leaf or a meta page, where the main table has no name.
pub struct FoundRecord {
    pub name: Option<Vec<u8>>,
    pub record: TableRecord,
    /// No newer than the commit that wrote the record.
    pub age: CommitId,
}

/// What the scan found.
pub struct PageScan<'w> {
    pub damaged: &'w DamagedFile,
    candidates: Vec<Option<CandidatePage>>,
    /// A union-find forest over page numbers, whose roots stand for families.
    parents: Vec<u64>,
    pub families: HashMap<u64, Family>,
    pub found_records: Vec<FoundRecord>,
    /// Leaves that no link verifies. Their links are made up, and have no count.
    pub orphan_leaves: Vec<Link>,
}

impl<'w> PageScan<'w> {
    pub fn run(damaged: &'w DamagedFile, meter: &mut Meter<'_>) -> PageScan<'w> {
        let (families, found_records, orphan_leaves) = Default::default();
        let parents = (0..damaged.end.0).collect();
        let mut scan =
            PageScan { damaged, candidates: Vec::new(), parents, families, found_records, orphan_leaves };
        let mut catalog = Vec::new();
        for number in (0..damaged.end.0).map(PageNo) {
            let page = damaged.page(number).unwrap_or_default();
            let level = links_of(&page)
                .map(|(level, _)| level as u8)
                .or(Leaf::new(&page, Shape::default()).map(|_| 0));
            scan.candidates.push(level.map(|level| CandidatePage {
                level,
                checksum: checksum(&page),
                birth: CommitId(0),
            }));
            catalog.extend(guess::catalog_leaf(&page, damaged.size).map(|tables| (number, tables)));
            meter.pass(damaged.size.span(1));
        }
        let listed = catalog.iter().flat_map(|(_, tables)| tables).map(|(_, record)| record);
        scan.find_births(listed.chain(damaged.metas.iter().map(|meta| &meta.main)));
        let (mut verified, branches) = scan.follow_branches();
        for (page, tables) in catalog {
            let births =
                tables.iter().map(|(_, record)| record.tree.root).chain(verified.get(&page).copied());
            let age = births.map(|link| link.birth()).max().unwrap_or_default();
            scan.found_records.extend(tables.into_iter().map(|(name, record)| FoundRecord {
                name: Some(name),
                record,
                age,
            }));
        }
        scan.found_records.extend(damaged.metas.iter().map(|meta| FoundRecord {
            name: None,
            record: meta.main,
            age: meta.id,
        }));
        let roots = scan.found_records.iter().map(|found| found.record.tree.root);
        verified.extend(roots.filter(|root| scan.verifies(root, 0)).map(|root| (root.page(), root)));
        scan.gather_families(verified, branches);
        scan
    }

    /// Returns the page that a link leads to, if it has this level and the link's checksum.
    fn matching(&self, link: &Link, level: usize) -> Option<CandidatePage> {
        let seen = self.candidates.get(saturate(link.page().0)).copied().flatten()?;
        ((usize::from(seen.level), seen.checksum) == (level, link.checksum()) && link.count() > 0)
            .then_some(seen)
    }

    fn verifies(&self, link: &Link, level: usize) -> bool {
        self.matching(link, level).is_some_and(|seen| seen.birth == link.birth())
    }

    /// Sets each candidate's birth, from these records and the links of all branches.
    fn find_births<'r>(&mut self, records: impl Iterator<Item = &'r TableRecord>) {
        for TableRecord { tree, .. } in records.filter(|record| record.tree.depth > 0) {
            self.note_birth(&tree.root, usize::from(tree.depth) - 1);
        }
        for number in 0..self.damaged.end.0 {
            if self.candidates[number as usize].is_some_and(|seen| seen.level > 0) {
                let page = self.damaged.page(PageNo(number)).unwrap_or_default();
                let Some((level, links)) = links_of(&page) else { continue };
                links.for_each(|link| self.note_birth(&link, level - 1));
            }
        }
    }

    fn note_birth(&mut self, link: &Link, level: usize) {
        if let Some(seen) = self.matching(link, level).filter(|seen| seen.birth < link.birth()) {
            self.candidates[saturate(link.page().0)] = Some(CandidatePage { birth: link.birth(), ..seen });
        }
    }

    /// Joins pages into families. Returns the links that verify leaves, and the branches that verify any child.
    fn follow_branches(&mut self) -> (HashMap<PageNo, Link>, Vec<Subtree>) {
        let (mut leaves, mut branches) = (HashMap::new(), Vec::new());
        for number in 0..self.damaged.end.0 {
            let Some(seen) = self.candidates[number as usize].filter(|seen| seen.level > 0) else { continue };
            let page = self.damaged.page(PageNo(number)).unwrap_or_default();
            let Some((level, links)) = links_of(&page) else { continue };
            let links: Vec<_> = links.filter(|link| self.verifies(link, level - 1)).collect();
            for link in &links {
                let (ours, theirs) = (self.find(number), self.find(link.page().0));
                self.parents[theirs as usize] = ours;
                leaves.extend((level == 1).then_some((link.page(), *link)));
            }
            let birth = links.iter().map(Link::birth).max();
            branches.extend(birth.map(|birth| Subtree {
                link: Link::stored(PageNo(number), birth, 0, false, seen.checksum),
                level,
            }));
        }
        (leaves, branches)
    }

    fn find(&mut self, mut page: u64) -> u64 {
        while self.parents[page as usize] != page {
            self.parents[page as usize] = self.parents[self.parents[page as usize] as usize];
            page = self.parents[page as usize];
        }
        page
    }

    fn gather_families(&mut self, verified: HashMap<PageNo, Link>, branches: Vec<Subtree>) {
        for page in 0..self.damaged.end.0 {
            self.parents[page as usize] = self.find(page);
            if let Some(leaf) = verified.get(&PageNo(page)) {
                self.families.entry(self.parents[page as usize]).or_default().leaves.push(*leaf);
            } else if let Some(seen) = self.candidates[page as usize].filter(|seen| seen.level == 0) {
                self.orphan_leaves.push(Link::stored(PageNo(page), CommitId(0), 0, false, seen.checksum));
            }
        }
        for branch in branches {
            self.families
                .entry(self.parents[branch.link.page().0 as usize])
                .or_default()
                .branches
                .push(branch);
        }
        for family in self.families.values_mut() {
            sort_by_key(&mut family.leaves, |leaf| std::cmp::Reverse(leaf.birth()));
            sort_by_key(&mut family.branches, |branch| {
                std::cmp::Reverse((branch.link.birth(), branch.level))
            });
        }
    }

    /// Whether the newest intact meta page is, as far as the file shows, that of the last commit. If it is, pages that were
    /// born later were never committed.
    pub fn is_last_commit_known(&self) -> bool {
        let Some(meta) = self.damaged.metas.first() else { return false };
        let leaves = self.families.values().filter_map(|family| Some(family.leaves.first()?.birth()));
        let mut births = leaves.chain(self.found_records.iter().map(|found| found.age));
        let may_be_outdated = self.damaged.has_lost_meta_page && births.any(|birth| birth > meta.id);
        !may_be_outdated && !self.damaged.has_lost_synced_meta_pages
    }

    /// The family of a tree whose root is still there.
    pub fn family_of(&self, tree: &TreeRecord) -> Option<u64> {
        let level = usize::from(tree.depth).checked_sub(1)?;
        self.verifies(&tree.root, level).then(|| self.parents[tree.root.page().0 as usize])
    }
}
