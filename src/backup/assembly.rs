//! Putting the pieces of a chain together: into a data file, or only in thought.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::bad;
use super::entry::Piece;
use super::node::Rank;
use super::piece_header::{Backup, Content, Header};
use super::piece_reader::{Frame, PieceReader};
use super::placed::Placed;
use super::source::Item;
use crate::admin::meter::Meter;
use crate::error::{Error, ErrorKind, Result};
use crate::os::{self, DataFile, Mapping};
use crate::page::{Link, Meta, PageNo, PageSize};
use crate::tree::{Pages, Verify};

pub struct Assembly<'a> {
    /// The piece whose commit is whole here.
    pub last: Option<Header>,
    placed: Placed,
    /// The links of the commit that is being restored, if they are known beforehand. Nothing else is then written.
    wanted: Option<Placed>,
    out: Option<Output<'a>>,
}

/// Joins adjacent pages into one write.
struct Output<'a> {
    file: &'a DataFile,
    path: &'a Path,
    offset: u64,
    buffer: Vec<u8>,
}

impl<'a> Assembly<'a> {
    /// `out` is an empty file, and the name that it will have.
    pub fn new(out: Option<(&'a DataFile, &'a Path)>) -> Assembly<'a> {
        let out = out.map(|(file, path)| Output { file, path, offset: 0, buffer: Vec::new() });
        Assembly { last: None, placed: Placed::default(), wanted: None, out }
    }

    /// Names the commit that is being restored, and its links, before the first piece is added.
    pub fn want(&mut self, meta: &Meta, links: Placed) -> Result<()> {
        debug_assert!(self.last.is_none());
        self.wanted = Some(links);
        self.out.iter_mut().try_for_each(|out| out.prepare(meta))
    }

    /// Reads a piece to its end. After a failure only a full one can follow.
    pub fn add(&mut self, mut reader: PieceReader<'_>, meter: &mut Meter<'_>) -> Result<Backup> {
        let (header, before) = (reader.header.clone(), self.last.take());
        if header.content == Content::IndexOnly {
            return Err(reader.blame(bad(format!("this is only the index of backup {}", header.number))));
        }
        // An interrupted pruning leaves a backup in both forms.
        let is_twin =
            before.as_ref().is_some_and(|before| (before.id, &before.meta) == (header.id, &header.meta));
        if header.parent.is_none() {
            self.placed = Placed::default();
            self.out.iter_mut().filter(|_| before.is_some()).try_for_each(Output::clear)?;
        } else if !is_twin {
            header.require_parent(before.as_ref()).map_err(|error| reader.blame(error))?;
        }
        let (size, mut top, mut passed) = (header.meta.identity.page_size, None, 0);
        if self.wanted.is_none() {
            self.out.iter_mut().try_for_each(|out| out.prepare(&header.meta))?;
        }
        let totals = loop {
            match reader.next()? {
                Frame::Data(link, rank) => {
                    let is_wanted = self.wanted.as_ref().is_none_or(|wanted| wanted.holds(&link, 1));
                    let mut out = self.out.as_mut().filter(|_| is_wanted);
                    reader.data(&link, rank, &mut |offset, bytes| {
                        let page = link.page().plus(size.pages_in(offset));
                        out.iter_mut().try_for_each(|out| out.put(size, page, bytes))
                    })?;
                    self.placed.add(&link, size.pages_for(rank.len_of(&link, size)));
                    top = None;
                }
                Frame::Node(node) => {
                    let mut children = node.children.iter();
                    let pages = |link, rank: Rank| size.pages_for(rank.len_of(link, size));
                    if let Some(child) =
                        children.find(|child| !self.placed.holds(&child.link, pages(&child.link, child.rank)))
                    {
                        let page = child.link.page().0;
                        return Err(reader.damaged(format_args!("page {page} is in no backup of its chain")));
                    }
                    top = Some(node).filter(|node| node.link == Link::default());
                }
                Frame::Digest(..) => unreachable!("only an index has digests"),
                Frame::End(totals) => break totals,
            }
            meter.pass(reader.offset() - std::mem::replace(&mut passed, reader.offset()));
        };
        let roots = Item::roots(&header.meta).into_iter().map(|root| root.link);
        if !top.is_some_and(|top| top.children.iter().map(|child| child.link).eq(roots)) {
            return Err(reader.damaged("its index is not of its commit"));
        }
        Ok(self.last.insert(header).describe(totals, reader.path))
    }

    /// Adds a piece of a directory.
    pub fn add_file(&mut self, piece: Piece<'_>, meter: &mut Meter<'_>) -> Result<Backup> {
        let backup = piece.read(|reader| self.add(reader, meter))?;
        if backup.bytes() != piece.totals.bytes {
            return Err(bad(format!("other bytes follow backup {}", backup.number())).at(piece.path));
        }
        Ok(backup)
    }

    /// Verifies the file from its roots, without the index, and makes it a cleanly closed database.
    pub fn finish(mut self) -> Result<()> {
        let (Some(mut out), Some(Header { meta, number, .. })) = (self.out, self.last) else {
            unreachable!("only a restore that has added a piece is finished")
        };
        let size = meta.identity.page_size;
        out.drain()?;
        let len = size.offset(meta.end);
        let map = out.file.set_len(len).and_then(|()| {
            Mapping::new(out.file.as_file(), os::saturate(len), size.bytes())
                .map_err(|error| os::explain_failed_map(error, len))
        });
        let pages = Pages::new(
            Arc::new(map.map_err(|error| out.blame(error))?),
            size,
            meta.end,
            Verify::Always,
            false,
        );
        claim(&pages, Item::roots(&meta), &mut self.placed).map_err(|error| match error.kind() {
            ErrorKind::Damaged { .. } => {
                bad(format!("the chain of backup {number} does not give its commit: {error}"))
            }
            _ => error,
        })?;
        drop(pages);
        if self.wanted.is_none() {
            // What only earlier commits used may be data that has been deleted since.
            let (zeros, mut stale) =
                (vec![0; size.bytes()], self.placed.pages().take_while(|page| *page < meta.end));
            stale.try_for_each(|page| out.put(size, page, &zeros)).and_then(|()| out.drain())?;
        }
        let identity = meta.identity.for_successor();
        let meta = Meta { identity, lineage: os::random_id() as u64, synced_through: meta.id, ..meta };
        out.file.write(0, &meta.file_header()).map_err(|error| out.blame(error))
    }
}

/// Verifies all that these links lead to, and takes it out of `placed`.
fn claim(pages: &Pages, items: Vec<Item>, placed: &mut Placed) -> Result<()> {
    items.iter().try_for_each(|item| {
        let (bytes, below) = item.read(pages)?;
        if !placed.remove(&item.link, pages.size().pages_for(bytes.len() as u64)) {
            return Err(item.linked_twice());
        }
        claim(pages, below, placed)
    })
}

impl Output<'_> {
    fn blame(&self, error: io::Error) -> Error {
        Error::from(error).at(self.path)
    }

    /// Has the file of a commit cached in huge pages, if it suits them and is not mostly free. Its pages do not come in order.
    fn prepare(&mut self, meta: &Meta) -> Result<()> {
        let (old, len) =
            (self.file.len().map_err(|error| self.blame(error))?, meta.identity.page_size.offset(meta.end));
        if len > old
            && meta.used_pages() > meta.end.0 / 2
            && os::suits_huge_pages(len, os::available_memory())
        {
            self.file.set_len(len).map_err(|error| self.blame(error))?;
            self.file.prepare_huge_pages(old..len - len % os::HUGE_PAGE);
        }
        Ok(())
    }

    fn put(&mut self, size: PageSize, page: PageNo, bytes: &[u8]) -> Result<()> {
        for (page, bytes) in (page.0..).map(PageNo).zip(bytes.chunks(size.bytes())) {
            let is_next = self.offset + self.buffer.len() as u64 == size.offset(page);
            if !is_next || self.buffer.len() >= DataFile::MAX_WRITE {
                self.drain()?;
                self.offset = size.offset(page);
            }
            self.buffer.extend_from_slice(bytes);
            self.buffer.resize(self.buffer.len().next_multiple_of(size.bytes()), 0);
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        self.file.write(self.offset, &self.buffer).map_err(|error| self.blame(error))?;
        self.buffer.clear();
        Ok(())
    }

    fn clear(&mut self) -> Result<()> {
        self.buffer.clear();
        self.file.set_len(0).map_err(|error| self.blame(error))
    }
}
