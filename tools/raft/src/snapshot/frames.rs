//! The framing of a snapshot, which exposes a cut, and any bytes that were changed, lost, repeated or moved.
//!
//! After `MAGIC`, each frame is a length in 4 bytes, a checksum in 8, and that many bytes. Numbers are
//! little-endian. A length of 0 ends a part, and `END` ends the stream. The checksum is the XXH3 of the bytes,
//! seeded with the previous checksum xor the length.

use std::io::{self, BufRead, Read, Write};

use twox_hash::XxHash3_64;

use crate::encoding::invalid;

const MAGIC: &[u8; 16] = b"mdbx-raft-snap-1";
const HEADER: usize = 12;
const MAX_FRAME: usize = 256 << 10;
const END: u32 = u32::MAX;

fn checksum(previous: u64, length: u32, bytes: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(previous ^ u64::from(length), bytes)
}

/// Writes each frame with one call.
pub struct FrameWriter<'o> {
    out: &'o mut dyn Write,
    /// Room for the header, and the bytes so far.
    frame: Vec<u8>,
    checksum: u64,
}

impl<'o> FrameWriter<'o> {
    pub fn new(out: &'o mut dyn Write) -> io::Result<Self> {
        out.write_all(MAGIC)?;
        Ok(FrameWriter { out, frame: vec![0; HEADER], checksum: 0 })
    }

    fn emit(&mut self, length: u32) -> io::Result<()> {
        self.checksum = checksum(self.checksum, length, &self.frame[HEADER..]);
        self.frame[..4].copy_from_slice(&length.to_le_bytes());
        self.frame[4..HEADER].copy_from_slice(&self.checksum.to_le_bytes());
        self.out.write_all(&self.frame)?;
        self.frame.truncate(HEADER);
        Ok(())
    }

    pub fn end_part(&mut self) -> io::Result<()> {
        self.flush()?;
        self.emit(0)
    }

    pub fn finish(mut self) -> io::Result<()> {
        debug_assert_eq!(self.frame.len(), HEADER, "the last part was not ended");
        self.emit(END)
    }
}

impl Write for FrameWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.frame.len() == HEADER + MAX_FRAME {
            self.flush()?;
        }
        let count = bytes.len().min(HEADER + MAX_FRAME - self.frame.len());
        self.frame.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        match self.frame.len() - HEADER {
            0 => Ok(()),
            length => self.emit(length as u32),
        }
    }
}

/// Reads one part at a time, and gives out only bytes that it has verified.
pub struct FrameReader<'i> {
    input: &'i mut dyn Read,
    frame: Vec<u8>,
    consumed: usize,
    checksum: u64,
    in_part: bool,
}

impl<'i> FrameReader<'i> {
    pub fn new(input: &'i mut dyn Read) -> io::Result<Self> {
        let mut magic = [0; MAGIC.len()];
        fill(input, &mut magic)?;
        if magic != *MAGIC {
            return Err(invalid(
                "the stream is not a snapshot, or is in a format that this build cannot read",
            ));
        }
        Ok(FrameReader { input, frame: Vec::new(), consumed: 0, checksum: 0, in_part: false })
    }

    /// Reads a frame, and gives its length field.
    fn next_frame(&mut self) -> io::Result<u32> {
        let (mut length, mut expected) = ([0; 4], [0; 8]);
        fill(self.input, &mut length)?;
        fill(self.input, &mut expected)?;
        let length = u32::from_le_bytes(length);
        let size = if length == END { 0 } else { length as usize };
        if size > MAX_FRAME {
            return Err(damaged("a frame is too long"));
        }
        self.frame.resize(size, 0);
        self.consumed = size;
        fill(self.input, &mut self.frame)?;
        self.checksum = checksum(self.checksum, length, &self.frame);
        if self.checksum != u64::from_le_bytes(expected) {
            return Err(damaged("a checksum does not match"));
        }
        (self.consumed, self.in_part) = (0, size > 0);
        Ok(length)
    }

    /// Begins the next part, or finds the end mark and gives `false`.
    pub fn next_part(&mut self) -> io::Result<bool> {
        if !self.fill_buf()?.is_empty() {
            return Err(damaged("a part has bytes left over"));
        }
        if self.next_frame()? != END {
            return Ok(true);
        }
        match self.input.read(&mut [0])? {
            0 => Ok(false),
            _ => Err(damaged("there are bytes after its end")),
        }
    }

    /// Copies the parts that are left.
    pub fn copy_to(&mut self, out: &mut FrameWriter) -> io::Result<()> {
        while self.next_part()? {
            io::copy(self, out)?;
            out.end_part()?;
        }
        Ok(())
    }
}

impl BufRead for FrameReader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.in_part && self.consumed == self.frame.len() && self.next_frame()? == END {
            return Err(damaged("it ends inside a part"));
        }
        Ok(&self.frame[self.consumed..])
    }

    fn consume(&mut self, count: usize) {
        self.consumed += count;
    }
}

impl Read for FrameReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}

fn fill(input: &mut dyn Read, bytes: &mut [u8]) -> io::Result<()> {
    input.read_exact(bytes).map_err(|error| match error.kind() {
        kind @ io::ErrorKind::UnexpectedEof => io::Error::new(kind, "the snapshot is cut short"),
        _ => error,
    })
}

pub fn damaged(problem: &str) -> io::Error {
    invalid(format!("the snapshot is damaged: {problem}"))
}
