//! A commit as one tree of links, from the meta record through the catalog down to overflow values.

use super::node::Rank;
use crate::error::{Error, Result};
use crate::page::{Branch, Leaf, Link, Meta, Shape, TreeRecord};
use crate::store::catalog_entry;
use crate::tree::Pages;

/// A link, and how to read what it leads to.
#[derive(Clone, Copy)]
pub struct Item {
    pub link: Link,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Value,
    Page { level: u8, shape: Shape, in_catalog: bool },
}

impl Item {
    /// The links that a meta record holds.
    pub fn roots(meta: &Meta) -> Vec<Item> {
        let plain = Shape::default();
        let trees = [
            (meta.catalog, plain, true),
            (meta.main.tree, meta.main.layout.shape(), false),
            (meta.freelist, plain, false),
        ];
        trees
            .into_iter()
            .filter_map(|(tree, shape, in_catalog)| Item::root(&tree, shape, in_catalog))
            .collect()
    }

    fn root(tree: &TreeRecord, shape: Shape, in_catalog: bool) -> Option<Item> {
        Some(Item {
            link: tree.root,
            kind: Kind::Page { level: tree.depth.checked_sub(1)?, shape, in_catalog },
        })
    }

    pub fn rank(&self) -> Rank {
        match self.kind {
            Kind::Value => Rank::VALUE,
            Kind::Page { level, in_catalog, .. } => Rank::of_page(level.into(), in_catalog),
        }
    }

    /// Whether it is worth reading just for its links.
    pub fn may_hold_links(&self) -> bool {
        matches!(self.kind, Kind::Page { level, in_catalog, .. } if level > 0 || in_catalog || self.link.has_overflow())
    }

    pub fn linked_twice(&self) -> Error {
        Error::damaged(self.link.page().0, "it, or something below it, is linked more than once")
    }

    /// Its verified bytes, and the links that they hold.
    pub fn read<'p>(&self, pages: &'p Pages) -> Result<(&'p [u8], Vec<Item>)> {
        let Kind::Page { level, shape, in_catalog } = self.kind else {
            return Ok((pages.overflow(&self.link)?, Vec::new()));
        };
        let (bytes, page) = (pages.page(&self.link, |_| ())?, self.link.page());
        let malformed = || Error::damaged(page.0, "its content is malformed");
        if level > 0 {
            let branch = Branch::new(bytes, level.into(), shape).ok_or_else(malformed)?;
            let kind = Kind::Page { level: level - 1, shape, in_catalog };
            return Ok((bytes, branch.links().map(|link| Item { link, kind }).collect()));
        }
        let (leaf, mut below) = (Leaf::new(bytes, shape).ok_or_else(malformed)?, Vec::new());
        if in_catalog {
            for index in 0..leaf.len() {
                let (_, record) = catalog_entry(leaf.cell(index), page)?;
                below.extend(Item::root(&record.tree, record.layout.shape(), false));
            }
        }
        for (_, link) in leaf.overflow_values() {
            below.push(Item { link: link.ok_or_else(malformed)?, kind: Kind::Value });
        }
        Ok((bytes, below))
    }
}
