//! A dump's bytes as UTF-8, whichever byte-order mark an editor or a shell gave them.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};

pub(super) const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";
const BUFFER: usize = 256 << 10;

/// Drops a leading byte-order mark, and converts UTF-16, which Windows PowerShell's `>` writes.
pub(super) fn open<'a>(mut input: impl Read + 'a) -> io::Result<BufReader<Box<dyn Read + 'a>>> {
    let mut start = Vec::new();
    input.by_ref().take(UTF8_MARK.len() as u64).read_to_end(&mut start)?;
    let after = |mark: usize, input| -> Chain<_, _> { Cursor::new(start[mark..].to_vec()).chain(input) };
    let text: Box<dyn Read + 'a> = match start[..] {
        [0xff, 0xfe, ..] => Box::new(Utf16::new(after(2, input), u16::from_le_bytes)),
        [0xfe, 0xff, ..] => Box::new(Utf16::new(after(2, input), u16::from_be_bytes)),
        _ => Box::new(after(if start == UTF8_MARK { start.len() } else { 0 }, input)),
    };
    Ok(BufReader::with_capacity(BUFFER, text))
}

struct Utf16<R> {
    input: BufReader<R>,
    unit: fn([u8; 2]) -> u16,
    converted: Cursor<Vec<u8>>,
}

impl<R: Read> Utf16<R> {
    fn new(input: R, unit: fn([u8; 2]) -> u16) -> Utf16<R> {
        Utf16 { input: BufReader::new(input), unit, converted: Cursor::default() }
    }

    fn convert_more(&mut self) -> io::Result<()> {
        let mut units = Vec::new();
        while !self.input.fill_buf()?.is_empty() {
            let mut pair = [0; 2];
            match self.input.read_exact(&mut pair) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Err(bad_utf16()),
                result => result?,
            }
            let unit = (self.unit)(pair);
            units.push(unit);
            if units.len() >= 4096 && (!(0xd800..0xdc00).contains(&unit) || units.len() > 4096) {
                break;
            }
        }
        self.converted = Cursor::new(String::from_utf16(&units).map_err(|_| bad_utf16())?.into_bytes());
        Ok(())
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.converted.fill_buf()?.is_empty() {
            self.convert_more()?;
        }
        self.converted.read(buffer)
    }
}

fn bad_utf16() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the input is marked as UTF-16, but is cut or is not UTF-16")
}
