//! Reading a piece from front to back, and checking every byte of it.

use std::hash::Hasher;
use std::io::Read;
use std::path::Path;

use twox_hash::XxHash3_64;

use super::bad;
use super::node::{Node, Rank};
use super::piece_header::{Content, Header, Totals, stored_sum};
use super::piece_writer::{DIGEST, END, NODE, PAGE, VALUE, encode_table};
use crate::error::{Error, Result};
use crate::page::{Link, checksum};

/// An overflow value is read in parts of this length, which is a multiple of every page size.
const PART: u64 = 256 << 10;

pub enum Frame {
    /// A page or a value that lies inside the database. The rank tells only which. Its bytes follow through
    /// [`PieceReader::data`].
    Data(Link, Rank),
    /// What a piece that is only an index has in place of a page or a value.
    Digest(Link, Rank, u64),
    Node(Node),
    /// The whole piece matched its checksum.
    End(Totals),
}

pub struct PieceReader<'i> {
    input: &'i mut dyn Read,
    pub path: Option<&'i Path>,
    pub header: Header,
    hasher: XxHash3_64,
    totals: Totals,
    table: Vec<[u64; 2]>,
    buffer: Vec<u8>,
}

impl<'i> PieceReader<'i> {
    /// Gives `None` at the end of the input, which should be buffered.
    pub fn start(input: &'i mut dyn Read, path: Option<&'i Path>) -> Result<Option<PieceReader<'i>>> {
        let read = Header::read(input).map_err(|error| path.into_iter().fold(error, Error::at))?;
        Ok(read.map(|(header, buffer)| {
            let (mut hasher, totals) =
                (XxHash3_64::new(), Totals { bytes: buffer.len() as u64, ..Totals::default() });
            hasher.write(&buffer);
            PieceReader { input, path, header, hasher, totals, table: Vec::new(), buffer }
        }))
    }

    /// The bytes read so far.
    pub fn offset(&self) -> u64 {
        self.totals.bytes
    }

    pub fn blame(&self, error: impl Into<Error>) -> Error {
        self.path.into_iter().fold(error.into(), Error::at)
    }

    pub fn damaged(&self, problem: impl std::fmt::Display) -> Error {
        self.blame(bad(format!(
            "backup {} is damaged before byte {}: {problem}",
            self.header.number,
            self.offset()
        )))
    }

    /// The buffer grows only as bytes arrive, whatever length is claimed.
    fn fill(&mut self, len: u64) -> Result<()> {
        self.buffer.clear();
        let read =
            self.input.take(len).read_to_end(&mut self.buffer).map_err(|error| self.blame(error))? as u64;
        self.hasher.write(&self.buffer);
        self.totals.bytes += read;
        if read < len {
            let (number, bytes) = (self.header.number, self.offset());
            return Err(self.blame(bad(format!("backup {number} is cut short after {bytes} bytes"))));
        }
        Ok(())
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.fill(N as u64).map(|()| std::array::from_fn(|index| self.buffer[index]))
    }

    pub fn next(&mut self) -> Result<Frame> {
        match (self.array()?, self.header.content) {
            ([PAGE], Content::Pages) => self.start_data(Rank::of_page(0, false)),
            ([VALUE], Content::Pages) => self.start_data(Rank::VALUE),
            ([DIGEST], Content::IndexOnly) => self.digest(),
            ([NODE], _) => self.node().map(Frame::Node),
            ([END], _) => self.end().map(Frame::End),
            _ => Err(self.damaged("a frame is of no known kind")),
        }
    }

    fn digest(&mut self) -> Result<Frame> {
        let rank = if self.array()? == [VALUE] { Rank::VALUE } else { Rank::of_page(0, false) };
        Ok(Frame::Digest(Link::from_bytes(&self.array()?), rank, u64::from_le_bytes(self.array()?)))
    }

    fn start_data(&mut self, rank: Rank) -> Result<Frame> {
        let (link, size) = (Link::from_bytes(&self.array()?), self.header.meta.identity.page_size);
        let len = rank.len_of(&link, size);
        if len == 0
            || link.page() < size.first_page()
            || link.page().plus(size.pages_for(len)) > self.header.meta.end
        {
            return Err(self.damaged("a page lies outside the database"));
        }
        self.totals.pages += size.pages_for(len);
        Ok(Frame::Data(link, rank))
    }

    /// Reads the bytes of the frame that has just been returned, and passes each part to `take` with its offset. Damage may
    /// show only after the last part has been passed.
    pub fn data(
        &mut self,
        link: &Link,
        rank: Rank,
        take: &mut dyn FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let len = rank.len_of(link, self.header.meta.identity.page_size);
        let sum = if len <= PART {
            self.fill(len).and_then(|()| take(0, &self.buffer))?;
            checksum(&self.buffer)
        } else {
            let mut hasher = XxHash3_64::new();
            for offset in (0..len).step_by(PART as usize) {
                self.fill(PART.min(len - offset)).and_then(|()| take(offset, &self.buffer))?;
                hasher.write(&self.buffer);
            }
            stored_sum(hasher.finish()) as u32
        };
        if sum != link.checksum() {
            return Err(self.damaged(format_args!("page {} does not match its checksum", link.page().0)));
        }
        Ok(())
    }

    /// Checks the rest of the piece, and keeps nothing of it.
    pub fn skip_to_end(mut self) -> Result<()> {
        loop {
            match self.next()? {
                Frame::Data(link, rank) => self.data(&link, rank, &mut |_, _| Ok(()))?,
                Frame::Digest(..) | Frame::Node(_) => {}
                Frame::End(_) => return Ok(()),
            }
        }
    }

    fn node(&mut self) -> Result<Node> {
        let offset = self.offset();
        let len = u32::from_le_bytes(self.array()?);
        self.fill(u64::from(len).min(Node::MAX_LEN as u64))?;
        let node = Node::decode(&self.buffer).ok_or_else(|| self.damaged("its index is malformed"))?;
        self.table.push([node.link.page().0, offset]);
        Ok(node)
    }

    fn end(&mut self) -> Result<Totals> {
        let (mut table, mut agrees) = (std::mem::take(&mut self.table), true);
        for word in encode_table(&mut table) {
            agrees &= self.array()? == word;
        }
        let totals =
            Totals { nodes: table.len() as u64, bytes: self.offset() + Totals::LEN as u64, ..self.totals };
        agrees &= self.array::<{ Totals::LEN - 8 }>()?[..] == totals.encode();
        let sum = stored_sum(self.hasher.finish());
        agrees &= self.array()? == sum.to_le_bytes();
        if agrees { Ok(totals) } else { Err(self.damaged("it does not match its checksum")) }
    }
}
