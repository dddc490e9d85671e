//! Writing a piece from front to back.

use std::hash::Hasher;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use twox_hash::XxHash3_64;

use super::comparison::digest_of;
use super::node::{Node, Rank};
use super::piece_header::{Content, Header, Totals, stored_sum};
use crate::error::{Error, Result};
use crate::os::DataFile;
use crate::page::{Link, PageSize};

/// The first byte of each frame.
pub const END: u8 = 0;
pub const PAGE: u8 = 1;
pub const VALUE: u8 = 2;
pub const NODE: u8 = 3;
pub const DIGEST: u8 = 4;

pub struct PieceWriter<'o> {
    out: BufWriter<Box<dyn Write + 'o>>,
    /// What to blame for a failure.
    path: Option<&'o Path>,
    content: Content,
    size: PageSize,
    hasher: XxHash3_64,
    crc: crc32fast::Hasher,
    totals: Totals,
    /// The page and the offset of each node.
    table: Vec<[u64; 2]>,
}

#[derive(Clone, Copy)]
pub struct Written {
    pub totals: Totals,
    /// The CRC-32 of all its bytes.
    pub crc: u32,
}

/// The bytes that follow [`END`], up to the totals.
pub fn encode_table(table: &mut [[u64; 2]]) -> impl Iterator<Item = [u8; 8]> {
    table.sort_unstable();
    table.as_flattened().iter().map(|word| word.to_le_bytes())
}

impl<'o> PieceWriter<'o> {
    pub fn to_stream(out: Box<dyn Write + 'o>, header: &Header) -> Result<PieceWriter<'o>> {
        PieceWriter::start(out, None, header)
    }

    pub fn to_file(file: &'o DataFile, path: &'o Path, header: &Header) -> Result<PieceWriter<'o>> {
        PieceWriter::start(Box::new(Appender { file, offset: 0 }), Some(path), header)
    }

    fn start(out: Box<dyn Write + 'o>, path: Option<&'o Path>, header: &Header) -> Result<PieceWriter<'o>> {
        let mut writer = PieceWriter {
            out: BufWriter::with_capacity(DataFile::MAX_WRITE, out),
            path,
            content: header.content,
            size: header.meta.identity.page_size,
            hasher: XxHash3_64::new(),
            crc: crc32fast::Hasher::new(),
            totals: Totals::default(),
            table: Vec::new(),
        };
        writer.put(&header.encode()).map(|()| writer)
    }

    fn blame(&self, error: io::Error) -> Error {
        self.path.into_iter().fold(error.into(), Error::at)
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.write(bytes);
        self.crc.update(bytes);
        self.totals.bytes += bytes.len() as u64;
        self.out.write_all(bytes).map_err(|error| self.blame(error))
    }

    /// Writes a part of a page or value, which lies at `offset` in it. A piece that is only an index must be given
    /// the whole, and keeps its digest.
    pub fn data(&mut self, link: &Link, rank: Rank, offset: u64, bytes: &[u8]) -> Result<()> {
        let len = rank.len_of(link, self.size);
        debug_assert!(offset + bytes.len() as u64 <= len);
        if self.content == Content::IndexOnly {
            debug_assert_eq!(bytes.len() as u64, len);
            return self.digest(link, rank, digest_of(bytes));
        }
        if offset == 0 {
            self.totals.pages += self.size.pages_for(len);
            self.put(&[if rank == Rank::VALUE { VALUE } else { PAGE }])?;
            self.put(&link.to_bytes())?;
        }
        self.put(bytes)
    }

    pub fn digest(&mut self, link: &Link, rank: Rank, digest: u64) -> Result<()> {
        self.put(&[DIGEST, if rank == Rank::VALUE { VALUE } else { PAGE }])?;
        self.put(&link.to_bytes())?;
        self.put(&digest.to_le_bytes())
    }

    pub fn node(&mut self, node: &Node) -> Result<()> {
        self.put(&[NODE])?;
        self.table.push([node.link.page().0, self.totals.bytes]);
        self.put(&node.encode())
    }

    /// Flushes the output, which happens at no other time.
    pub fn finish(mut self) -> Result<Written> {
        let mut table = std::mem::take(&mut self.table);
        self.put(&[END])?;
        encode_table(&mut table).try_for_each(|word| self.put(&word))?;
        let totals = Totals {
            nodes: table.len() as u64,
            bytes: self.totals.bytes + Totals::LEN as u64,
            ..self.totals
        };
        self.put(&totals.encode())?;
        self.put(&stored_sum(self.hasher.finish()).to_le_bytes())?;
        self.out.flush().map_err(|error| self.blame(error))?;
        Ok(Written { totals, crc: self.crc.finalize() })
    }
}

struct Appender<'f> {
    file: &'f DataFile,
    offset: u64,
}

impl Write for Appender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.append(self.offset, bytes)?;
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
