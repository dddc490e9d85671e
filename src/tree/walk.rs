//! A depth-first walk over the pages of a stored tree. Statistics, checking, copying and recovery all use it.

use super::Tree;
use super::pages::malformed;
use crate::error::{Error, Result};
use crate::page::{Branch, CommitId, Leaf, Link, Separator};

/// What a walk meets, in key order. A branch comes before its children.
pub enum Node<'t> {
    Branch(Link, Branch<'t>),
    /// What lies between the subtree just left and the next.
    Separator(Separator<'t>),
    Leaf(Link, Leaf<'t>),
    /// An overflow value of the last leaf. It has not been read.
    Overflow(Link),
    /// A page that could not be read. The walk goes on without its subtree, unless the visitor fails.
    Unreadable(Link, Error),
}

struct Walk<'w, 't> {
    tree: &'w Tree<'t>,
    born_after: CommitId,
    /// No sound tree has more pages than the file.
    pages_left: u64,
    visit: &'w mut dyn FnMut(Node<'t>) -> Result<()>,
}

impl<'t> Tree<'t> {
    /// Visits all that was born after a commit; after 0, everything.
    pub fn walk(&self, born_after: CommitId, visit: &mut dyn FnMut(Node<'t>) -> Result<()>) -> Result<()> {
        self.pages.begin_access()?;
        let mut walk = Walk { tree: self, born_after, pages_left: self.pages.end().0, visit };
        self.depth().checked_sub(1).map_or(Ok(()), |level| walk.page(self.root, level))
    }

    /// Gives each link that was born after a commit to `visit`, with the bytes that its checksum covers. Unlike a
    /// [`walk`](Self::walk), it reads only the pages that hold links.
    pub fn list_links(&self, born_after: CommitId, visit: &mut dyn FnMut(Link, u64)) -> Result<()> {
        self.depth()
            .checked_sub(1)
            .map_or(Ok(()), |level| self.list_from(self.root, level, born_after, visit))
    }

    fn list_from(
        &self,
        link: Link,
        level: usize,
        after: CommitId,
        visit: &mut dyn FnMut(Link, u64),
    ) -> Result<()> {
        if link.birth() <= after {
            return Ok(());
        }
        visit(link, self.pages.size().span(1));
        if level > 0 {
            return self
                .branch(&link, level)?
                .links()
                .try_for_each(|child| self.list_from(child, level - 1, after, visit));
        }
        if link.has_overflow() {
            for (_, value) in self.leaf(&link)?.overflow_values() {
                let value = value.ok_or_else(|| malformed(link.page()))?;
                if value.birth() > after {
                    visit(value, value.count());
                }
            }
        }
        Ok(())
    }
}

impl Walk<'_, '_> {
    fn wants(&self, link: &Link) -> bool {
        self.born_after == CommitId(0) || link.birth() > self.born_after
    }

    fn page(&mut self, link: Link, level: usize) -> Result<()> {
        if !self.wants(&link) {
            return Ok(());
        }
        let tree = self.tree;
        self.pages_left = self
            .pages_left
            .checked_sub(1)
            .ok_or_else(|| Error::damaged(link.page().0, "it is linked more than once"))?;
        if level == 0 {
            let leaf = match tree.leaf(&link) {
                Ok(leaf) => leaf,
                Err(error) => return (self.visit)(Node::Unreadable(link, error)),
            };
            (self.visit)(Node::Leaf(link, leaf))?;
            return leaf.overflow_values().try_for_each(|(_, overflow)| match overflow {
                Some(overflow) if self.wants(&overflow) => (self.visit)(Node::Overflow(overflow)),
                Some(_) => Ok(()),
                None => (self.visit)(Node::Unreadable(link, malformed(link.page()))),
            });
        }
        let branch = match tree.branch(&link, level) {
            Ok(branch) => branch,
            Err(error) => return (self.visit)(Node::Unreadable(link, error)),
        };
        (self.visit)(Node::Branch(link, branch))?;
        tree.pages.read_ahead_all(branch.links().filter(|child| self.wants(child)));
        for (index, child) in branch.links().enumerate() {
            if let Some(separator) = branch.separator(index).filter(|_| index > 0) {
                (self.visit)(Node::Separator(separator))?;
            }
            self.page(child, level - 1)?;
        }
        Ok(())
    }
}
