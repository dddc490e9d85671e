//! Verifies the named snapshots of a commit: that their pages are whole, and that nothing will reuse them.
//!
//! Each snapshot is read only as far as it is newer than the one before, so the work follows the file's size and not their number.

use std::ops::Range;

use super::FreeGroup;
use super::page_set::PageSet;
use crate::collections::sort_by_number;
use crate::error::{Error, Result};
use crate::page::{CommitId, Link, Meta};
use crate::store::{SnapshotTree, trees};
use crate::tree::{Node, Pages, Tree};

/// Gives each fault to `note`, with the name of the snapshot that has it. `used` are the pages of the commit's own trees.
pub fn check_snapshots(
    (meta, pages): (&Meta, &Pages),
    (used, free): (&PageSet, &[FreeGroup]),
    note: &mut dyn FnMut(Option<&str>, Error) -> Result<()>,
) -> Result<()> {
    let tree = SnapshotTree::new(meta, pages);
    let (snapshots, pins) = match tree.list().and_then(|list| Ok((list, tree.pins()?))) {
        Ok(both) => both,
        Err(error) => return note(None, error),
    };
    if !snapshots.iter().map(|snapshot| &snapshot.record.id.0).eq(pins.live()) {
        note(None, tree.malformed())?;
    }
    let (keepers, mut before) = (Keepers::new(used, free), CommitId(0));
    for snapshot in &snapshots {
        let (id, mut note) = (snapshot.record.id, |error| note(Some(&snapshot.name), error));
        let mut visit = |node| {
            let checked = match node {
                Node::Branch(link, _) | Node::Leaf(link, _) => keepers.require(&link, 1, id),
                Node::Overflow(link) => pages
                    .overflow(&link)
                    .and_then(|_| keepers.require(&link, pages.size().pages_for(link.count()), id)),
                Node::Separator(_) => Ok(()),
                Node::Unreadable(_, error) => Err(error),
            };
            checked.or_else(&mut note)
        };
        // Walking the catalog names the damage that hides tables.
        for (_, record) in trees(&snapshot.record, pages, before).into_iter().flatten() {
            Tree::table(pages, &record).walk(before, &mut visit)?;
        }
        before = id;
    }
    Ok(())
}

/// What keeps a snapshot's page from being reused: a tree that still has it, or a group of free pages that the snapshot pins.
struct Keepers<'k> {
    used: &'k PageSet,
    /// Ascending.
    free: Vec<(&'k Range<u64>, &'k FreeGroup)>,
}

impl<'k> Keepers<'k> {
    fn new(used: &'k PageSet, groups: &'k [FreeGroup]) -> Keepers<'k> {
        let mut free =
            Vec::from_iter(groups.iter().flat_map(|group| group.runs().iter().map(move |run| (run, group))));
        sort_by_number(&mut free, |(run, _)| run.start);
        Keepers { used, free }
    }

    fn require(&self, link: &Link, pages: u64, snapshot: CommitId) -> Result<()> {
        let is_pinned = |page: u64| {
            let run = self.free.get(self.free.partition_point(|(run, _)| run.end <= page));
            run.is_some_and(|(run, group)| run.start <= page && group.is_held_by(snapshot.0))
        };
        match (0..pages)
            .map(|at| link.page().plus(at))
            .find(|&page| !self.used.contains(page) && !is_pinned(page.0))
        {
            Some(page) => Err(Error::damaged(page.0, "it is free to be reused")),
            None => Ok(()),
        }
    }
}
