//! The way from drafts to the file: allocating pages, growing the file, and writing adjacent pages together.

use std::io::IoSlice;

use crate::error::Result;
use crate::os::{Buffer, DataFile};
use crate::page::PageNo;
use crate::space::{Extent, Space};
use crate::store::Turn;
use crate::tree::{Pages, RunSink, Sink, TreeMut};

const MAX_PARTS: usize = DataFile::MAX_WRITE / 4096;

/// What it was given is in the file only after [`finish`](Output::finish).
pub struct Output<'w> {
    turn: &'w Turn,
    pub space: &'w mut Space,
    /// Drafts for the adjacent pages of `extent`.
    held: Vec<Buffer>,
    extent: Extent,
    written: u64,
    writes: u64,
    /// Pages from here on are new to the file.
    old_end: PageNo,
    /// The pages that may be written through the map.
    pub mapped: Option<&'w Pages>,
}

impl<'w> Output<'w> {
    pub fn new(turn: &'w Turn, space: &'w mut Space) -> Output<'w> {
        let old_end = space.end();
        Output {
            turn,
            space,
            held: Vec::new(),
            extent: Extent::default(),
            written: 0,
            writes: 0,
            old_end,
            mapped: None,
        }
    }

    /// Frees the pages of a tree that this transaction wrote and has replaced since.
    pub fn reuse_replaced(&mut self, tree: &mut TreeMut) {
        let mut reusable = Vec::new();
        tree.offer_unflushed(|retired| {
            let may_reuse = self.space.may_reuse(retired);
            reusable.extend(may_reuse.then_some(Extent { start: retired.page, len: retired.pages }));
            may_reuse
        });
        self.space.give_back(reusable);
    }

    /// Flushes a tree in the middle of a transaction.
    pub fn flush_early(mut self, tree: &mut TreeMut) -> Result<()> {
        self.reuse_replaced(tree);
        tree.flush(&mut self)?;
        self.into_pages().map(|pages| tree.set_pages(pages))
    }

    /// Finishes, and gives pages that include all that was written.
    pub fn into_pages(mut self) -> Result<Pages> {
        self.finish()?;
        self.turn.writer_pages(self.space.end())
    }

    pub fn finish(&mut self) -> Result<()> {
        self.space.drop_plan();
        self.write_held()?;
        self.turn.note_written(std::mem::take(&mut self.written));
        self.turn.grow(self.space.end())
    }

    /// Where a flush goes to scattered pages, the new ones will be rewritten one by one too. That is quicker in
    /// the small cache units that short writes create.
    fn longest_write(&self, page: PageNo) -> u64 {
        let is_scattered = self.writes > 16 && self.written < self.turn.page_size().span(3 * self.writes);
        DataFile::MAX_WRITE as u64 / if is_scattered && page >= self.old_end { 4 } else { 1 }
    }

    fn write_held(&mut self) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        self.turn.grow(self.space.end())?;
        let mut parts = [IoSlice::new(&[]); MAX_PARTS];
        parts.iter_mut().zip(&self.held).for_each(|(part, buffer)| *part = IoSlice::new(buffer));
        self.turn
            .file()
            .write_parts(self.turn.page_size().offset(self.extent.start), &mut parts[..self.held.len()])?;
        self.written += self.turn.page_size().span(self.extent.len);
        self.writes += 1;
        self.turn.ledger().recycle(self.held.drain(..));
        Ok(())
    }

    fn write_directly(&mut self, bytes: &[u8]) -> Result<PageNo> {
        let size = self.turn.page_size();
        let pages = size.pages_for(bytes.len() as u64);
        let page = self.space.allocate(pages)?;
        self.turn.grow(self.space.end())?;
        let (whole, rest) = bytes.split_at(bytes.len() - bytes.len() % size.bytes());
        self.turn.file().write(size.offset(page), whole)?;
        if !rest.is_empty() {
            let mut last = vec![0; size.bytes()];
            last[..rest.len()].copy_from_slice(rest);
            self.turn.file().write(size.offset(page) + whole.len() as u64, &last)?;
        }
        self.written += size.span(pages);
        Ok(page)
    }
}

impl Sink for Output<'_> {
    fn expect(&mut self, pages: u64) -> Result<()> {
        self.space.plan(pages, pages)
    }

    fn write_draft(&mut self, draft: Buffer) -> Result<PageNo> {
        if draft.len() > DataFile::MAX_WRITE {
            let page = self.write_directly(&draft);
            self.turn.ledger().recycle([draft]);
            return page;
        }
        let size = self.turn.page_size();
        let pages = size.pages_for(draft.len() as u64);
        let page = self.space.allocate(pages)?;
        if self.mapped.is_some_and(|mapped| mapped.overwrite(page, &draft)) {
            self.written += size.span(pages);
            self.turn.ledger().recycle([draft]);
            return Ok(page);
        }
        if page != self.extent.end() || size.span(self.extent.len + pages) > self.longest_write(page) {
            self.write_held()?;
        }
        if self.held.is_empty() {
            self.extent = Extent { start: page, len: 0 };
        }
        self.extent.len += pages;
        self.held.push(draft);
        Ok(page)
    }
}

impl RunSink for Output<'_> {
    fn write_run(&mut self, bytes: &[u8]) -> Result<PageNo> {
        if bytes.len() != self.turn.page_size().bytes() {
            return self.write_directly(bytes);
        }
        let mut draft = self.turn.ledger().buffer(1)?;
        draft.copy_from_slice(bytes);
        self.write_draft(draft)
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        if !self.held.is_empty() {
            self.turn.ledger().recycle(self.held.drain(..));
        }
    }
}
