//! A write-back: copying the head's pages from the write cache to the data file, and then writing an unsynced meta page for it.
//!
//! It finds the pages by their links, so it writes nothing that the pinned commit does not use, and verifies each. It syncs nothing.

use std::io::IoSlice;
use std::ops::Range;

use super::meta_pages::{self, UNSYNCED};
use super::{Connection, trees, waiting};
use crate::collections::sort_by_number;
use crate::error::{Error, ErrorKind, Result};
use crate::os::DataFile;
use crate::page::{CommitId, Link, Meta, PageNo, checksum};
use crate::tree::{Pages, Tree, Verify};

/// The caller holds the sync lock, and keeps the commit pinned. If it gives up half way, the next starts afresh.
pub struct WriteBack<'c> {
    connection: &'c Connection,
    head: &'c Meta,
    pages: Pages,
    /// What was born since the last write-back, in the order of the file, with the bytes that each checksum covers.
    links: Vec<(Link, u64)>,
    done: usize,
    written: u64,
    filled: u64,
}

impl<'c> WriteBack<'c> {
    /// Returns `None` if the commit is written back already.
    pub fn begin(connection: &'c Connection, head: &'c Meta) -> Result<Option<WriteBack<'c>>> {
        let state = connection.table().write_back();
        let last = CommitId(state.written_back().id);
        if last >= head.id {
            return Ok(None);
        }
        let filled = state.begin(head.id.0);
        let cache = connection.cache_view(head.id, last)?;
        let (pages, mut links) =
            (connection.map.pages(head.end)?.verifying(Verify::Always).with_cache(cache), Vec::new());
        let listed = trees(head, &pages, last).into_iter().try_for_each(|tree| {
            Tree::table(&pages, &tree?.1).list_links(last, &mut |link, len| links.push((link, len)))
        });
        poison_if_damaged(connection, listed)?;
        sort_by_number(&mut links, |(link, _)| link.page().0);
        prepare_growth(connection, head, &links);
        Ok(Some(WriteBack { connection, head, pages, links, done: 0, written: 0, filled }))
    }

    /// The share of the work that is done.
    pub fn progress(&self) -> f32 {
        self.done as f32 / self.links.len().max(1) as f32
    }

    /// Puts about so many further pages in the file, or passes those that were written there at once. Returns the range that
    /// they lie in, or `None` if none was left.
    pub fn write_next(&mut self, most: u64) -> Result<Option<Range<u64>>> {
        let (size, mut run) =
            (self.pages.size(), Run { file: self.connection.file(), offset: 0, parts: Vec::new() });
        let Some(start) = self.links.get(self.done).map(|(link, _)| size.offset(link.page())) else {
            return Ok(None);
        };
        let (mut passed, mut end) = (0, start);
        while let Some(&(link, len)) = self.links.get(self.done).filter(|_| passed < most) {
            let frame = self.pages.cache().filter(|_| len <= size.span(1)).and_then(|cache| cache.find(link));
            if let Some(frame) = frame {
                poison_if_damaged(
                    self.connection,
                    verify(link.page(), checksum(&frame[..len as usize]) == link.checksum()),
                )?;
                run.push(size.offset(link.page()), frame)?;
                self.written += size.span(1);
            }
            (self.done, passed) = (self.done + 1, passed + size.pages_for(len));
            end = size.offset(link.page().plus(size.pages_for(len)));
        }
        run.write().map(|()| Some(start..end))
    }

    /// Writes what is left and the meta page, and releases the frames.
    pub fn finish(mut self) -> Result<()> {
        self.write_next(u64::MAX)?;
        let (connection, table) = (self.connection, self.connection.table());
        connection.note_written(self.written);
        connection.write_unsynced_meta(&mut self.head.clone(), &mut Vec::new())?;
        table.write_back().note_emptied(self.filled);
        if let Some(cache) = self.pages.cache() {
            cache.frames.index().release(self.head.id.0, table.tip().id() + 1);
        }
        Ok(())
    }
}

impl Connection {
    /// Notes in an unsynced meta page that the file has all of a commit's pages. Returns that page, and leaves its bytes in `bytes`.
    pub(super) fn write_unsynced_meta(&self, meta: &mut Meta, bytes: &mut Vec<u8>) -> Result<usize> {
        let state = self.table().write_back();
        let next = state.written_back().followed_by(meta.id.0);
        meta.synced_through = self.checkpoint_id();
        meta.encode(bytes);
        self.or_poison_unless_full(self.file().write(meta_pages::offset(UNSYNCED[next.place]), bytes))?;
        state.set_written_back(next);
        Ok(UNSYNCED[next.place])
    }

    /// Counts bytes of pages that were written to the file, for the next sync.
    #[inline]
    pub fn note_written(&self, bytes: u64) {
        self.table().sync_state().note_written(bytes);
        self.table().statistics().count_page_bytes(bytes);
    }
}

/// Has the last part of the file cached in huge pages, as far as it is mostly new and is not the WAL.
fn prepare_growth(connection: &Connection, head: &Meta, links: &[(Link, u64)]) {
    let floor = head.wal.map_or(PageNo(0), |wal| wal.start.plus(wal.pages));
    let from_the_end =
        links.iter().rev().map(|(link, _)| link.page()).take_while(|&page| page >= floor).zip(1..);
    if let Some((start, _)) = from_the_end.filter(|&(page, count)| 2 * count >= head.end.0 - page.0).last() {
        let [start, end] = [start, head.end].map(|page| connection.page_size().offset(page));
        connection.map.prepare_huge_pages(start..end, end);
    }
}

/// Adjacent frames, which take one call.
struct Run<'f> {
    file: &'f DataFile,
    offset: u64,
    parts: Vec<IoSlice<'f>>,
}

impl<'f> Run<'f> {
    fn push(&mut self, offset: u64, page: &'f [u8]) -> Result<()> {
        let len = self.parts.len() * page.len();
        if offset != self.offset + len as u64 || len + page.len() > DataFile::MAX_WRITE {
            self.write()?;
            self.offset = offset;
        }
        self.parts.push(IoSlice::new(page));
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        if !self.parts.is_empty() {
            self.file.write_parts(self.offset, &mut self.parts)?;
            self.parts.clear();
        }
        Ok(())
    }
}

fn verify(page: PageNo, matches: bool) -> Result<()> {
    if matches {
        Ok(())
    } else {
        Err(Error::damaged(page.0, "its frame in the write cache does not match its checksum"))
    }
}

/// A checkpoint would free the records that can make a damaged page again. So nobody may write until recovery has replayed them.
fn poison_if_damaged(connection: &Connection, result: Result<()>) -> Result<()> {
    result.inspect_err(|error| {
        if matches!(error.kind(), ErrorKind::Damaged { .. }) {
            waiting::poison(connection.table());
        }
    })
}
