//! Makes a packed tree from entries that come in order. It compares no keys, so it serves any order.

use super::{ExtentSink, Range, Tree};
use crate::error::{Error, Field, Result};
use crate::page::{
    BranchMut, BranchSizer, Child, CommitId, Entry, Fill, LeafPacker, Link, PageSize, Separator, Shape,
    TreeRecord, checksum,
};

/// The lowest branches of a tree that is made in order are stored this many together. A search then finds their
/// page-table entries in the processor's cache, which it would not if they lay singly among their leaves.
pub(super) const CLUSTER: usize = 16;

/// The children of the branch being filled at one level.
struct Level {
    children: Vec<Child>,
    sizer: BranchSizer,
}

pub struct Builder {
    shape: Shape,
    size: PageSize,
    birth: CommitId,
    record: TreeRecord,
    page: Vec<u8>,
    leaf: LeafPacker,
    /// The separator before the leaf being filled.
    before: Child,
    levels: Vec<Level>,
    /// The children of lowest branches that are full, and wait for the rest of their cluster.
    cluster: Vec<Vec<Child>>,
}

impl Builder {
    pub fn new(shape: Shape, size: PageSize, birth: CommitId) -> Builder {
        let (record, before, levels, cluster) = Default::default();
        let (page, leaf) = (vec![0; size.bytes()], LeafPacker::new(shape, size.bytes()));
        Builder { shape, size, birth, record, page, leaf, before, levels, cluster }
    }

    /// Leaves room in each leaf. Branches are full in any case.
    pub fn with_fill(self, fill: Fill) -> Builder {
        Builder { leaf: self.leaf.with_fill(fill), ..self }
    }

    /// The pages that have been stored.
    pub fn pages(&self) -> u64 {
        self.record.pages()
    }

    /// Adds the next entry. All duplicates of a key must have the same key bytes.
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8], sink: &mut impl ExtentSink) -> Result<()> {
        Error::check_size(Field::Key, key.len(), self.size.max_key())?;
        if self.shape.multi {
            Error::check_size(Field::Duplicate, key.len() + value.len(), self.size.max_key())?;
        }
        match self.size.is_overflow(key.len(), value.len()) {
            true => self.push_overflow(key, value, sink),
            false => self.hold(Entry { key, value, overflow: false }, sink),
        }
    }

    /// Adds all entries of a tree of the same shape, and tells `passed` of each few.
    pub fn push_tree(
        &mut self,
        tree: Tree<'_>,
        sink: &mut impl ExtentSink,
        mut passed: impl FnMut(u64),
    ) -> Result<()> {
        let mut entries = Range::all(tree);
        if !self.shape.multi {
            while let Some((key, value)) = entries.next()? {
                self.push(key, value, sink)?;
                passed(1);
            }
            return Ok(());
        }
        while let Some((block, mut places)) = entries.next_block()? {
            let (key, count) = (entries.key_of_block()?, places.len());
            while let Some(place) = places.next() {
                self.push(key, block.get(place).ok_or_else(|| entries.malformed())?, sink)?;
                if let Some((width, values)) = block.packed() {
                    places.start += self.leaf.add_alike(&values[places.start * width..places.end * width]);
                }
            }
            passed(count as u64);
        }
        Ok(())
    }

    #[inline(never)]
    fn push_overflow(&mut self, key: &[u8], value: &[u8], sink: &mut impl ExtentSink) -> Result<()> {
        Error::check_size(Field::Value, value.len(), PageSize::MAX_VALUE)?;
        let link =
            Link::stored(sink.write_extent(value)?, self.birth, value.len() as u64, true, checksum(value));
        self.record.overflow_pages += self.size.pages_for(link.count());
        self.hold(Entry { key, value: &link.to_bytes(), overflow: true }, sink)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn hold(&mut self, entry: Entry<'_>, sink: &mut impl ExtentSink) -> Result<()> {
        if self.leaf.add(entry) { Ok(()) } else { self.start_leaf(entry, sink) }
    }

    #[inline(never)]
    fn start_leaf(&mut self, first: Entry<'_>, sink: &mut impl ExtentSink) -> Result<()> {
        let last = self.leaf.last().expect("any entry fits an empty leaf");
        let separator = Separator::between(self.shape, last, (first.key, first.value));
        self.write_leaf(Child::new(separator, Link::default()), sink)?;
        self.hold(first, sink)
    }

    fn write_leaf(&mut self, next: Child, sink: &mut impl ExtentSink) -> Result<()> {
        let (count, has_overflow) = (self.leaf.entries(), self.leaf.has_overflow());
        self.leaf.take(&mut self.page);
        let mut child = std::mem::replace(&mut self.before, next);
        child.link = self.write_page(count, has_overflow, sink)?;
        self.record.leaf_pages += 1;
        self.add_child(0, child, sink)
    }

    fn write_page(&self, count: u64, has_overflow: bool, sink: &mut impl ExtentSink) -> Result<Link> {
        let (page, sum) = sink.write_page(&self.page)?;
        Ok(Link::stored(page, self.birth, count, has_overflow, sum))
    }

    /// Adds a link to a page at `level`.
    fn add_child(&mut self, level: usize, child: Child, sink: &mut impl ExtentSink) -> Result<()> {
        let Some(open) = self.levels.get_mut(level) else {
            self.levels.push(Level { children: vec![child], sizer: BranchSizer::new(self.shape) });
            return Ok(());
        };
        if open.sizer.add(&child) <= self.size.bytes() {
            open.children.push(child);
            return Ok(());
        }
        // One child moves on with the new one, so that the last branch has two even if no more follow.
        open.sizer = BranchSizer::new(self.shape);
        open.sizer.add(&child);
        let carried = open.children.pop().into_iter().chain([child]).collect();
        let full = std::mem::replace(&mut open.children, carried);
        if level > 0 {
            return self.write_branch(level + 1, full, sink);
        }
        self.cluster.push(full);
        if self.cluster.len() == CLUSTER { self.write_cluster(sink) } else { Ok(()) }
    }

    fn write_cluster(&mut self, sink: &mut impl ExtentSink) -> Result<()> {
        std::mem::take(&mut self.cluster).into_iter().try_for_each(|full| self.write_branch(1, full, sink))
    }

    fn write_branch(
        &mut self,
        level: usize,
        mut children: Vec<Child>,
        sink: &mut impl ExtentSink,
    ) -> Result<()> {
        BranchMut::write(&mut self.page, level, self.shape, &children);
        let links = || children.iter().map(|child| child.link);
        let link = self.write_page(
            links().map(|link| link.count()).sum(),
            links().any(|link| link.has_overflow()),
            sink,
        )?;
        self.record.branch_pages += 1;
        let mut first = children.swap_remove(0);
        first.link = link;
        self.add_child(level, first, sink)
    }

    pub fn finish(mut self, sink: &mut impl ExtentSink) -> Result<TreeRecord> {
        if self.leaf.entries() == 0 {
            return Ok(self.record);
        }
        self.write_leaf(Child::default(), sink)?;
        self.write_cluster(sink)?;
        let mut level = 0;
        loop {
            let children = std::mem::take(&mut self.levels[level].children);
            level += 1;
            if let [root] = &children[..] {
                return Ok(TreeRecord { root: root.link, depth: level as u8, ..self.record });
            }
            self.write_branch(level, children, sink)?;
        }
    }
}
