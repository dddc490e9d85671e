//! Dumps a snapshot of this store.

use std::io::Write;

use super::Report;
use super::dumper::{DumpPlan, Dumper, Section};
use super::key_range::KeyRange;
use super::table_options::header_of_layout;
use super::text::Header;
use crate::admin::Progress;
use crate::error::{Error, Result};
use crate::page::{Cell, CommitId, Link, Meta, TableRecord};
use crate::store::catalog_entry;
use crate::tree::{Node, Range, Tree, Verify};
use crate::txn::{Snapshot, Wanted};

pub(crate) fn dump_store(
    snapshot: &Snapshot,
    out: &mut dyn Write,
    plan: &DumpPlan,
    progress: &mut dyn FnMut(Progress),
) -> Result<Report> {
    let (meta, pages) = (snapshot.meta(), &snapshot.pages().verifying(Verify::Always));
    let mut dumper = Dumper::new(plan, out, progress);
    dumper.watch_lmdb_limits();

    let mut named = Vec::new();
    for_each_cell(Tree::plain(pages, &meta.catalog), &mut dumper, |dumper, cell, leaf| {
        catalog_entry(Some(cell), leaf.page())
            .map(|table| named.push(table))
            .or_else(|error| dumper.damage(error))
    })?;
    let map_size = map_size_for_lmdb(meta, named.iter().map(|(_, record)| record));
    // A reader without a lock file has a few reader slots of its own, which would be a poor limit for LMDB.
    let connection = snapshot.connection();
    let max_readers = connection.reader_table().capacity() as u64;
    let section = |name: Option<&[u8]>, record: TableRecord| Section {
        header: Header {
            table: name.map(<[u8]>::to_vec),
            map_size,
            max_readers,
            page_size: Some(pages.size().span(1)),
            ..header_of_layout(&record.layout)
        },
        entries: record.tree.entries(),
        pages: record.tree.pages(),
        tree: Tree::table(pages, &record).with_orders(Wanted::default().orders(&record.layout).0),
    };
    let named = named.into_iter().map(|(name, record)| section(Some(name), record)).collect();

    for Section { header, tree, .. } in dumper.select(section(None, meta.main), named)? {
        // A search cannot get round damage, or do without a comparator. The dumper then picks from all entries.
        let keys = plan.keys_in(&header).filter(|_| !plan.rescue && header.key_order.is_none());
        let name = header.table.clone();
        dumper.begin(header)?;
        match keys {
            Some(keys) => {
                dump_range(&mut dumper, tree, keys).map_err(|error| error.in_table(name.as_deref()))?
            }
            None => {
                for_each_cell(tree, &mut dumper, |dumper, cell, leaf| dump_cell(dumper, &tree, cell, leaf))?
            }
        }
    }
    dumper.finish()
}

fn dump_range(dumper: &mut Dumper<'_>, tree: Tree<'_>, keys: &KeyRange) -> Result<()> {
    let mut entries = Range::all(tree);
    entries.narrow(keys.start(), keys.end())?;
    while let Some((key, value)) = entries.next()? {
        dumper.pair(key, value)?;
    }
    Ok(())
}

fn for_each_cell<'t>(
    tree: Tree<'t>,
    dumper: &mut Dumper<'_>,
    mut visit: impl FnMut(&mut Dumper<'_>, Cell<'t>, &Link) -> Result<()>,
) -> Result<()> {
    tree.walk(CommitId(0), &mut |node| match node {
        Node::Leaf(link, leaf) => (0..leaf.len()).try_for_each(|index| match leaf.cell(index) {
            Some(cell) => visit(dumper, cell, &link),
            None => dumper.damage(malformed(&link)),
        }),
        Node::Unreadable(link, error) => dumper.lose(error, Some(link.count())),
        _ => Ok(()),
    })
}

fn dump_cell<'t>(dumper: &mut Dumper<'_>, tree: &Tree<'t>, cell: Cell<'t>, leaf: &Link) -> Result<()> {
    if !tree.shape().multi {
        return match tree.value_of(cell, leaf.page()) {
            Ok(value) => dumper.pair(cell.key, value),
            Err(error) => dumper.lose(error, Some(1)),
        };
    }
    let Some(block) = cell.duplicates() else { return dumper.damage(malformed(leaf)) };
    (0..block.len()).try_for_each(|index| match block.get(index) {
        Some(value) => dumper.pair(cell.key, value),
        None => dumper.damage(malformed(leaf)),
    })
}

fn malformed(leaf: &Link) -> Error {
    Error::damaged(leaf.page().0, "its content is malformed")
}

/// `mdb_load` never grows its map. LMDB may leave pages half full, spend two pages on a value that takes one
/// here, and need a node for each duplicate; it also copies pages as it commits in batches.
fn map_size_for_lmdb<'r>(meta: &'r Meta, named: impl Iterator<Item = &'r TableRecord>) -> u64 {
    let entries =
        named.chain([&meta.main]).fold(0, |sum: u64, table| sum.saturating_add(table.tree.entries()));
    let bytes = meta.identity.page_size.span(meta.used_pages());
    let needed = bytes.saturating_mul(6).saturating_add(entries.saturating_mul(48)).min(1 << 46) + (16 << 20);
    needed.next_multiple_of(1 << 20)
}
