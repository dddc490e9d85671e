//! Verifies every checksum, order, count and page owner of a snapshot.

use std::fmt;

use super::check_snapshots::check_snapshots;
use super::order_check::TreeOrderCheck;
use super::page_set::PageSet;
use super::{FreeGroup, freelist};
use crate::error::{Error, ErrorKind, Result};
use crate::page::{Branch, CommitId, Layout, Leaf, Link, Meta, PageNo, TableRecord, TreeRecord};
use crate::store::{Role, catalog_entry, trees};
use crate::tree::{Node, Pages, Tree, Verify};
use crate::txn::Snapshot;

/// What [`ReadTxn::check`](crate::ReadTxn::check) found.
#[derive(Clone, Debug, Default)]
pub struct CheckReport {
    problems: Vec<Problem>,
    tables: u64,
    entries: u64,
    used_pages: u64,
    free_pages: u64,
}

impl CheckReport {
    /// Whether nothing is wrong.
    pub fn is_clean(&self) -> bool {
        self.problems.is_empty()
    }

    /// All that is wrong.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// The named tables that were checked.
    pub fn tables(&self) -> u64 {
        self.tables
    }

    /// The entries that were read, in all tables.
    pub fn entries(&self) -> u64 {
        self.entries
    }

    /// The pages that were found in some tree.
    pub fn used_pages(&self) -> u64 {
        self.used_pages
    }

    /// The pages that were found in the freelist.
    pub fn free_pages(&self) -> u64 {
        self.free_pages
    }
}

/// One fault in a database. It displays as a line that names the table and the page.
#[derive(Clone, Debug)]
pub struct Problem {
    owner: Owner,
    page: u64,
    description: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Owner {
    File,
    Wal,
    Catalog,
    Freelist,
    Snapshots,
    Snapshot(String),
    Main,
    Table(Box<[u8]>),
}

impl From<Role<'_>> for Owner {
    fn from(role: Role<'_>) -> Owner {
        match role {
            Role::Catalog => Owner::Catalog,
            Role::Main => Owner::Main,
            Role::Table(name) => Owner::Table(name.into()),
            Role::Snapshots => Owner::Snapshots,
            Role::Freelist => Owner::Freelist,
        }
    }
}

impl Problem {
    /// The name of the table concerned, if it is a named one.
    pub fn table(&self) -> Option<&[u8]> {
        if let Owner::Table(name) = &self.owner { Some(name) } else { None }
    }

    /// The page concerned. The meta pages count as page 0.
    pub fn page(&self) -> u64 {
        self.page
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.owner {
            Owner::File => f.write_str("file"),
            Owner::Wal => f.write_str("log"),
            Owner::Catalog => f.write_str("catalog"),
            Owner::Freelist => f.write_str("freelist"),
            Owner::Snapshots => f.write_str("list of snapshots"),
            Owner::Snapshot(name) => write!(f, "snapshot {name:?}"),
            Owner::Main => f.write_str("main table"),
            Owner::Table(name) => write!(f, "table {:?}", String::from_utf8_lossy(name)),
        }?;
        write!(f, ", page {}: {}", self.page, self.description)
    }
}

struct Checker<'s> {
    pages: &'s Pages,
    head: CommitId,
    owner: Owner,
    seen: PageSet,
    /// No subtree had to be skipped, so a page that is not seen is leaked.
    is_complete: bool,
    report: CheckReport,
}

pub fn check(snapshot: &Snapshot) -> Result<CheckReport> {
    let (meta, pages) = (snapshot.meta(), &snapshot.pages().verifying(Verify::Always));
    pages.check_process()?;
    let (seen, report) = (PageSet::new(pages.end().min(meta.end)), CheckReport::default());
    let mut checker = Checker { pages, head: meta.id, owner: Owner::File, seen, is_complete: true, report };
    if snapshot.connection().has_damaged_meta_pages() {
        checker.note(PageNo(0), "a meta page is torn or damaged; opening the database for writing mends it");
    }
    if let Some(end) = snapshot.cut_short_at() {
        checker.note(end, format!("the file is cut short there; it should have {} pages", meta.end.0));
    }
    // Walking the catalog names the damage that hides tables.
    for (role, record) in trees(meta, pages, CommitId(0)).into_iter().flatten() {
        let entries = checker.tree(role.into(), &record, &mut |link, leaf| match role {
            Role::Catalog => {
                (0..leaf.len()).try_for_each(|index| catalog_entry(leaf.cell(index), link.page()).map(drop))
            }
            _ => Ok(()),
        })?;
        checker.report.tables += u64::from(matches!(role, Role::Table(_)));
        checker.report.entries += if matches!(role, Role::Main | Role::Table(_)) { entries } else { 0 };
    }
    checker.free_pages(snapshot)?;
    checker.wal(snapshot)?;
    checker.leaks(meta.end);
    Ok(checker.report)
}

impl<'s> Checker<'s> {
    fn note(&mut self, page: PageNo, description: impl Into<String>) {
        self.report.problems.push(Problem {
            owner: self.owner.clone(),
            page: page.0,
            description: description.into(),
        });
    }

    fn require(&mut self, holds: bool, link: &Link, description: &str) {
        if !holds {
            self.note(link.page(), description);
        }
    }

    /// Notes damage, and passes on any other error.
    fn note_damage(&mut self, error: Error) -> Result<()> {
        let ErrorKind::Damaged { page, problem } = error.kind() else { return Err(error) };
        self.note(PageNo(*page), problem);
        self.is_complete = false;
        Ok(())
    }

    /// Fails on a page that is linked twice, since what lies below it could be walked without end.
    fn own(&mut self, link: &Link, pages: u64) -> Result<()> {
        self.report.used_pages += pages;
        self.require(link.birth() <= self.head, link, "it was born after the last commit");
        self.seen
            .add(link.page(), pages)
            .map_or(Ok(()), |page| Err(Error::damaged(page.0, "it is linked more than once")))
    }

    /// Returns the entries that it found.
    fn tree(
        &mut self,
        owner: Owner,
        record: &TableRecord,
        on_leaf: &mut dyn FnMut(&Link, &Leaf<'s>) -> Result<()>,
    ) -> Result<u64> {
        self.owner = owner;
        let was_complete = std::mem::replace(&mut self.is_complete, true);
        let (mut order, mut entries) = (TreeOrderCheck::new(&record.layout), 0);
        let mut counted =
            TreeRecord { root: record.tree.root, depth: record.tree.depth, ..TreeRecord::default() };
        let tree = Tree::table(self.pages, record);
        let walked = tree.walk(CommitId(0), &mut |node| match node {
            Node::Branch(link, branch) => {
                counted.branch_pages += 1;
                self.own(&link, 1).map(|()| self.branch(&link, &branch, &record.layout))
            }
            Node::Separator(separator) => {
                order.pass_separator(separator);
                Ok(())
            }
            Node::Leaf(link, leaf) => {
                counted.leaf_pages += 1;
                self.own(&link, 1)?;
                entries += self.leaf(&link, &leaf, &mut order);
                on_leaf(&link, &leaf).or_else(|error| self.note_damage(error))
            }
            Node::Overflow(link) => match self.pages.overflow(&link) {
                Ok(bytes) => {
                    let pages = self.pages.size().pages_for(bytes.len() as u64);
                    counted.overflow_pages += pages;
                    self.own(&link, pages)
                }
                Err(error) => self.note_damage(error),
            },
            Node::Unreadable(_, error) => self.note_damage(error),
        });
        walked.or_else(|error| self.note_damage(error))?;
        self.require(
            !self.is_complete || counted == record.tree,
            &counted.root,
            "its table's record has wrong page counts",
        );
        self.is_complete &= was_complete;
        Ok(entries)
    }

    fn branch(&mut self, link: &Link, branch: &Branch<'_>, layout: &Layout) {
        if !branch.validate(self.pages.size()) {
            return self.note(link.page(), "its content is malformed");
        }
        self.require(
            layout.custom_key_order.is_set() || branch.key_heads_match(),
            link,
            "its key heads are wrong",
        );
        self.require(
            branch.entries_in(0..branch.len()) == Some(link.count()),
            link,
            "its link has a wrong count",
        );
        self.links_below(link, branch.links());
    }

    fn links_below(&mut self, link: &Link, below: impl Iterator<Item = Link>) {
        let (has_overflow, newest) = below.fold((false, CommitId(0)), |(overflow, birth), child| {
            (overflow | child.has_overflow(), birth.max(child.birth()))
        });
        self.require(has_overflow == link.has_overflow(), link, "its link is wrong about overflow values");
        self.require(newest <= link.birth(), link, "it links to something younger than itself");
    }

    fn leaf(&mut self, link: &Link, leaf: &Leaf<'_>, order: &mut TreeOrderCheck) -> u64 {
        let mut entries = Vec::new();
        if !leaf.validate(self.pages.size()) || leaf.unpack(&mut entries).is_none() {
            self.note(link.page(), "its content is malformed");
            return 0;
        }
        self.require(
            order.layout.custom_key_order.is_set() || leaf.key_heads_match(),
            link,
            "its key heads are wrong",
        );
        self.require(entries.len() as u64 == link.count(), link, "its link has a wrong count");
        self.links_below(link, leaf.overflow_values().filter_map(|(_, overflow)| overflow));
        if let Some(fault) = order.pass_entries(&entries) {
            self.note(link.page(), fault);
        }
        entries.len() as u64
    }

    fn free_pages(&mut self, snapshot: &Snapshot) -> Result<()> {
        let list = match freelist(snapshot.meta(), snapshot.pages()) {
            Ok(list) => list,
            // The walk has named an unreadable page already.
            Err(_) if self.report.problems.last().is_some_and(|problem| problem.owner == Owner::Freelist) => {
                self.is_complete = false;
                return Ok(());
            }
            Err(error) => return self.note_damage(error),
        };
        self.snapshots(snapshot.meta(), list.groups())?;
        for extent in list.groups().iter().flat_map(|group| group.runs()) {
            self.report.free_pages = self.report.free_pages.saturating_add(extent.end - extent.start);
            if let Some(page) = self.seen.add(PageNo(extent.start), extent.end - extent.start) {
                self.note(page, "it is listed as free, but is in use or listed twice");
            }
        }
        if self.report.free_pages != snapshot.meta().free_pages {
            self.note(PageNo(0), "the meta record has a wrong count of free pages");
        }
        Ok(())
    }

    /// Comes once the commit's own trees have been seen, and nothing else.
    fn snapshots(&mut self, meta: &Meta, free: &[FreeGroup]) -> Result<()> {
        if meta.snapshots.depth == 0 || !self.is_complete {
            return Ok(());
        }
        let problems = &mut self.report.problems;
        check_snapshots((meta, self.pages), (&self.seen, free), &mut |name, error| {
            let ErrorKind::Damaged { page, problem } = error.kind() else { return Err(error) };
            let owner = name.map_or(Owner::Snapshots, |name| Owner::Snapshot(name.into()));
            problems.push(Problem { owner, page: *page, description: problem.clone() });
            Ok(())
        })
    }

    fn wal(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.owner = Owner::Wal;
        if let Some(page) = snapshot.meta().wal.and_then(|wal| self.seen.add(wal.start, wal.pages)) {
            self.note(page, "it is part of the WAL, but is also in use or free");
        }
        let was_complete = self.is_complete;
        crate::store::check_wal(snapshot.connection(), snapshot.meta())
            .or_else(|error| self.note_damage(error))?;
        self.is_complete = was_complete;
        Ok(())
    }

    fn leaks(&mut self, end: PageNo) {
        self.owner = Owner::File;
        let (mut page, end) = (self.pages.size().first_page().0, self.pages.end().min(end).0);
        while self.is_complete && page < end {
            let leaked = (page..end).take_while(|&page| !self.seen.contains(PageNo(page))).count() as u64;
            if leaked > 0 {
                self.note(PageNo(page), format!("leaked: {leaked} from here on are neither used nor free"));
            }
            page += leaked + 1;
        }
    }
}
