//! Writes a dump, section by section.

use std::io::{self, Write};

use super::encoding::Encoding;
use super::section_header::Header;

const BUFFER: usize = 64 << 10;

/// A section is closed only together with the next one's header, or by [`Writer::finish`]. So the output of a
/// dump that failed never ends in `DATA=END`, and cannot be loaded as if it were whole.
pub(crate) struct Writer<W> {
    out: W,
    buffer: Vec<u8>,
    /// The encoding of the open section.
    section: Option<Encoding>,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Writer<W> {
        Writer { out, buffer: Vec::with_capacity(4 * BUFFER), section: None }
    }

    pub fn begin(&mut self, header: &Header) -> io::Result<()> {
        self.end_section();
        self.section = Some(header.encoding);
        header.write(&mut self.buffer)?;
        self.drain_if_full()
    }

    pub fn pair(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let encoding = self.section.unwrap_or_default();
        for item in [key, value] {
            self.buffer.push(b' ');
            for piece in item.chunks(BUFFER) {
                encoding.encode(piece, &mut self.buffer);
                self.drain_if_full()?;
            }
            self.buffer.push(b'\n');
        }
        self.drain_if_full()
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.end_section();
        self.out.write_all(&self.buffer)?;
        self.out.flush()
    }

    fn end_section(&mut self) {
        if self.section.take().is_some() {
            self.buffer.extend_from_slice(b"DATA=END\n");
        }
    }

    fn drain_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() >= BUFFER {
            self.out.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }
}
