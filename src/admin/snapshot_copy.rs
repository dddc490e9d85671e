//! Copying a snapshot, page for page or repacked. Both verify all that they copy.

use super::Destination;
use super::image::Image;
use super::meter::{Meter, Progress};
use super::page_set::PageSet;
use crate::error::{Error, Result};
use crate::page::{CommitId, Fill, Identity, Meta, PageNo, TableRecord};
use crate::store::{Role, trees};
use crate::tree::{ExtentSink, Node, Pages, Tree, Verify};
use crate::txn::Snapshot;

/// With a `fill` the tables are repacked, and otherwise copied page for page.
pub fn copy(
    snapshot: &Snapshot,
    to: Destination<'_>,
    identity: Identity,
    fill: Option<Fill>,
    report: &mut dyn FnMut(Progress),
) -> Result<()> {
    let (source, pages) = (snapshot.meta(), &snapshot.pages().verifying(Verify::Always));
    pages.check_process()?;
    let total = pages.size().span(if fill.is_some() { source.used_pages() } else { source.end.0 });
    let mut meter = Meter::new(total, report);
    to.write_as(identity, |image, meta| {
        (meta.quota, image.expected_len) = (source.quota, total);
        if let Some(fill) = fill {
            image.leaf_fill = fill;
            repack(source, pages, image, meta, &mut meter)
        } else {
            if let Some(end) = snapshot.cut_short_at() {
                return Err(Error::damaged(end.0, "the file is cut short there"));
            }
            mirror(&snapshot.snapshot_tree().bare_record()?, pages, image, meta, &mut meter)
        }
    })?;
    meter.finish();
    Ok(())
}

fn repack(
    source: &Meta,
    pages: &Pages,
    image: &mut Image<'_>,
    meta: &mut Meta,
    meter: &mut Meter<'_>,
) -> Result<()> {
    let mut pack = |record: &TableRecord| {
        let bytes_per_entry = pages.size().span(record.tree.pages()) / record.tree.entries().max(1);
        let passed = |entries: u64| meter.pass(entries.saturating_mul(bytes_per_entry));
        image.repack_table(record.layout, Tree::table(pages, record), passed)
    };
    let (mut main, mut named) = (TableRecord::default(), Vec::new());
    for tree in trees(source, pages, CommitId(0)) {
        match tree? {
            (Role::Main, record) => main = pack(&record)?,
            (Role::Table(name), record) => {
                named.push((name, pack(&record).map_err(|error| error.in_table(Some(name)))?));
            }
            (Role::Catalog | Role::Snapshots | Role::Freelist, _) => {}
        }
    }
    image.finish_packing(main, &named, meta)
}

/// Free pages, which here include the WAL and what only snapshots see, may be changing under a writer, and may hold deleted data. They are written as zeros.
fn mirror(
    source: &Meta,
    pages: &Pages,
    image: &mut Image<'_>,
    meta: &mut Meta,
    meter: &mut Meter<'_>,
) -> Result<()> {
    let (size, mut used) = (pages.size(), PageSet::new(source.end));
    let mut mark = |tree: Tree<'_>| {
        tree.walk(CommitId(0), &mut |node| {
            let twice = match node {
                Node::Branch(link, _) | Node::Leaf(link, _) => used.add(link.page(), 1),
                Node::Overflow(link) => {
                    used.add(link.page(), size.pages_for(pages.overflow(&link)?.len() as u64))
                }
                Node::Separator(_) => None,
                Node::Unreadable(_, error) => return Err(error),
            };
            twice.map_or(Ok(()), |page| Err(Error::damaged(page.0, "it is linked more than once")))
        })
    };
    for tree in trees(source, pages, CommitId(0)) {
        let (role, record) = tree?;
        mark(Tree::table(pages, &record)).map_err(|error| match role {
            Role::Table(name) => error.in_table(Some(name)),
            _ => error,
        })?;
    }
    let zeros = vec![0; size.bytes()];
    for page in (size.first_page().0..source.end.0).map(PageNo) {
        if page.0 % 32 == 0 {
            pages.read_ahead(page, 64.min(source.end.0 - page.0));
        }
        image.write_extent(used.contains(page).then(|| pages.peek(page)).flatten().unwrap_or(&zeros))?;
        meter.reach(size.offset(page));
    }
    *meta = Meta { lineage: meta.lineage, ..source.clone() };
    Ok(())
}
