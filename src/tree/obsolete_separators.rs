//! Finding the separators that a scrub has yet to replace. A scrub erases what deleted entries have left in the file.
//!
//! A separator is obsolete if the entries on its two sides would get a different one now. It may then be all or part of
//! a deleted key.

use std::collections::HashSet;

use twox_hash::XxHash3_64;

use super::Tree;
use super::pages::malformed;
use crate::error::Result;
use crate::page::{Link, Separator};

/// A set of separators, by their hashes. A collision costs only a needless look at one.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ObsoleteSeparators(HashSet<u64>);

/// Returns whether a stored separator equals one that [`Separator::between`] has made.
pub(super) fn is_fresh(stored: &Separator<'_>, fresh: &Separator<'_>) -> bool {
    stored.value == fresh.value && fresh.rest.strip_prefix(stored.prefix) == Some(stored.rest)
}

fn hash(separator: &Separator<'_>) -> u64 {
    XxHash3_64::oneshot(&[separator.prefix, separator.rest, separator.value.unwrap_or_default()].concat())
}

impl ObsoleteSeparators {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn contains(&self, separator: &Separator<'_>) -> bool {
        self.0.contains(&hash(separator))
    }

    /// Adds the obsolete separators of a tree. With `among` it adds only those of that set, and reads few leaves.
    pub fn add_from(&mut self, tree: &Tree<'_>, among: Option<&ObsoleteSeparators>) -> Result<()> {
        match tree.depth() {
            0 | 1 => Ok(()),
            depth => self.add_below(tree, among, &tree.root, depth - 1, 0),
        }
    }

    /// `rank` is that of the first entry below the branch at `link`.
    fn add_below(
        &mut self,
        tree: &Tree<'_>,
        among: Option<&ObsoleteSeparators>,
        link: &Link,
        level: usize,
        mut rank: u64,
    ) -> Result<()> {
        let (branch, end) = (tree.branch(link, level)?, rank + link.count());
        for (index, child) in branch.links().enumerate() {
            if child.count() == 0 || rank + child.count() > end {
                return Err(malformed(link.page()));
            }
            if index > 0 {
                let stored = branch.separator(index).ok_or_else(|| malformed(link.page()))?;
                if among.is_none_or(|among| among.contains(&stored))
                    && !is_fresh(&stored, &tree.fresh_separator(rank)?)
                {
                    self.0.insert(hash(&stored));
                }
            }
            if level > 1 {
                self.add_below(tree, among, &child, level - 1, rank)?;
            }
            rank += child.count();
        }
        Ok(())
    }
}
