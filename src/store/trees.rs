//! The trees that make up a commit.

use crate::error::{Error, Result};
use crate::page::{Cell, CommitId, Layout, Meta, PageNo, TableRecord, TreeRecord};
use crate::tree::{Node, Pages, Tree};

/// What a tree is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role<'t> {
    Catalog,
    Main,
    Table(&'t [u8]),
    Snapshots,
    Freelist,
}

/// Reads a cell of one of the catalog's leaves.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn catalog_entry<'t>(cell: Option<Cell<'t>>, leaf: PageNo) -> Result<(&'t [u8], TableRecord)> {
    if let Some(cell) = cell
        && let Some(record) = TableRecord::from_bytes(cell.payload)
    {
        return Ok((cell.key, record));
    }
    Err(Error::damaged(leaf.0, "it holds a malformed table record"))
}

/// Every tree of a commit, in the order of [`Role`] and of names. An error stands in for the tables that a damaged
/// part of the catalog lists. Tables whose catalog leaf was not born after `born_after` are left out.
pub fn trees<'t>(
    meta: &Meta,
    pages: &'t Pages,
    born_after: CommitId,
) -> Vec<Result<(Role<'t>, TableRecord)>> {
    let plain = |tree: TreeRecord| TableRecord { tree, layout: Layout::default() };
    let mut trees = vec![Ok((Role::Catalog, plain(meta.catalog))), Ok((Role::Main, meta.main))];
    let walked = Tree::plain(pages, &meta.catalog).walk(born_after, &mut |node| {
        match node {
            Node::Leaf(link, leaf) => trees.extend((0..leaf.len()).map(|index| {
                catalog_entry(leaf.cell(index), link.page()).map(|(name, record)| (Role::Table(name), record))
            })),
            Node::Unreadable(_, error) => trees.push(Err(error)),
            _ => {}
        }
        Ok(())
    });
    trees.extend(walked.err().map(Err));
    trees.extend((meta.snapshots.depth > 0).then(|| Ok((Role::Snapshots, plain(meta.snapshots)))));
    trees.push(Ok((Role::Freelist, plain(meta.freelist))));
    trees
}
