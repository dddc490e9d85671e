//! Reads a dump as a stream. It holds one key and one value, and no whole line of data.

use std::io::{self, BufRead, BufReader, Read};

use super::bare::BareText;
use super::concise::{self, Reading};
use super::encoding::{Decoder, Encoding};
use super::input::{self, UTF8_MARK};
use super::section_header::Header;
use crate::dump::flags::TableFlags;
use crate::error::{Error, ErrorKind, Result};

/// The longest line that is not data: room for a table's name with every byte escaped.
const MAX_HEADER_LINE: usize = 16 << 10;
const MAX_UNKNOWN_WORDS: usize = 20;
const COMPRESSED: &str = "the input is compressed; decompress it first";

/// The most bytes that a line of data may stand for. A longer line is refused as soon as that shows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ItemLimits {
    pub key: usize,
    pub value: usize,
}

pub(crate) struct Parser<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    /// Bare lines, with no header, trailer or leading space.
    plain: bool,
    encoding: Encoding,
    sections: u64,
    line: u64,
    key: Vec<u8>,
    value: Vec<u8>,
    unknown_words: Vec<(u64, String)>,
    is_from_libmdbx: bool,
    /// The flags of a section that may be in the [`concise`] form.
    maybe_concise: Option<TableFlags>,
    /// Whether the section has had a pair.
    has_pair: bool,
    bare_text: BareText,
}

impl<'a> Parser<'a> {
    pub fn new(input: impl Read + 'a, plain: bool) -> Result<Parser<'a>> {
        Ok(Parser {
            input: input::open(input)?,
            plain,
            encoding: if plain { Encoding::Printable } else { Encoding::Hex },
            sections: 0,
            line: 0,
            key: Vec::new(),
            value: Vec::new(),
            unknown_words: Vec::new(),
            is_from_libmdbx: false,
            maybe_concise: None,
            has_pair: false,
            bare_text: BareText::default(),
        })
    }

    /// The number of the last line read, from 1.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// The first few header words that meant nothing, each with its first line.
    pub fn unknown_words(&self) -> &[(u64, String)] {
        &self.unknown_words
    }

    /// Reads the next header. Call it first, and each time that [`Parser::next_pair`] has given `false`.
    pub fn next_section(&mut self) -> Result<Option<Header>> {
        self.sections += 1;
        let mut header = Header { encoding: self.encoding, ..Header::default() };
        if self.plain {
            // A key may well start with the letters that mark bzip2, so those alone do not count.
            let start = fill(&mut self.input, 1)?;
            if self.sections == 1 && is_compressed(start) && !start[..start.len().min(16)].is_ascii() {
                return Err(bad_line(1, COMPRESSED));
            }
            return Ok((self.sections == 1).then_some(Header { unordered: true, ..header }));
        }
        let mut begun = false;
        while let Some(line) = self.control_line()? {
            // Dumps that were joined keep the byte-order mark of each.
            let line = line.strip_prefix(UTF8_MARK).unwrap_or(&line);
            if line.trim_ascii().is_empty() {
                continue;
            }
            if line.trim_ascii().eq_ignore_ascii_case(b"HEADER=END") {
                self.encoding = header.encoding;
                // A section with a map size is of another dump, which was joined to the one before.
                self.is_from_libmdbx = header.has_geometry || self.is_from_libmdbx && header.map_size == 0;
                let may_be_concise = self.is_from_libmdbx && header.flags.has(TableFlags::DUP_SORT);
                (self.maybe_concise, self.has_pair) = (may_be_concise.then_some(header.flags), false);
                return Ok(Some(header));
            }
            self.header_line(line, &mut header)?;
            begun = true;
        }
        match (begun, self.sections) {
            (true, _) => Err(self.cut("HEADER=END")),
            (false, 1) => Err(bad_line(1, "the input is empty, and a dump never is")),
            (false, _) => Ok(None),
        }
    }

    fn header_line(&mut self, line: &[u8], header: &mut Header) -> Result<()> {
        let is_word = |word: &[u8]| !word.is_empty() && word.iter().all(u8::is_ascii_graphic);
        let equals = line.iter().position(|&byte| byte == b'=');
        let Some(equals) = equals.filter(|&at| is_word(line[..at].trim_ascii())) else {
            return Err(self.error(not_a_header(line, self.line)));
        };
        if line.contains(&b'\r') {
            return Err(self.error("lines must end in LF or CRLF, not in CR alone"));
        }
        let word = String::from_utf8_lossy(line[..equals].trim_ascii()).to_ascii_lowercase();
        if word == "data" {
            return Err(self.error("DATA=END without a HEADER=END before it"));
        }
        let known = header.set(&word, &line[equals + 1..]).map_err(|problem| self.error(problem))?;
        let unknown = &mut self.unknown_words;
        if !known && unknown.len() < MAX_UNKNOWN_WORDS && unknown.iter().all(|(_, seen)| *seen != word) {
            unknown.push((self.line, word));
        }
        Ok(())
    }

    /// Moves to the section's next pair, or gives `false` at its end.
    pub fn next_pair(&mut self, limits: ItemLimits) -> Result<bool> {
        if self.plain {
            return self.next_bare_pair(limits);
        }
        match self.peek()? {
            None => return Err(self.cut("DATA=END")),
            Some(b' ') => {
                if let Reading::Duplicate = self.key_or_duplicate(limits)? {
                    return Ok(true);
                }
            }
            Some(_) => return self.trailer().map(|()| false),
        }
        match self.peek()? {
            None => return Err(self.cut("the value of the last key")),
            Some(b' ') => self.input.consume(1),
            // An empty value is a lone space, which editors trim.
            Some(b'\r' | b'\n') if self.encoding == Encoding::Hex => {}
            Some(_) => {
                let problem = "expected a value, which starts with a space, for the key on the line before";
                return Err(bad_line(self.line + 1, problem));
            }
        }
        self.has_pair = true;
        self.item(Item::Value, limits.value).map(|()| true)
    }

    /// Reads a line that starts with a space and stands where a key may.
    fn key_or_duplicate(&mut self, limits: ItemLimits) -> Result<Reading> {
        self.input.consume(1);
        let is_doubled = self.maybe_concise.is_some() && self.has_pair && self.peek()? == Some(b' ');
        let Some(flags) = self.maybe_concise.filter(|_| is_doubled) else {
            return self.item(Item::Key, limits.key).map(|()| Reading::Key);
        };
        self.input.consume(1);
        let last_value = std::mem::take(&mut self.value);
        self.item(Item::Value, limits.value)?;
        let key = if self.encoding == Encoding::Hex { Vec::new() } else { [b" ", &self.value[..]].concat() };
        let reading = concise::read(flags, self.encoding, (&self.key, &last_value), &key, &self.value);
        if let Some(Reading::Key) = reading {
            self.key = key;
        }
        reading.ok_or_else(|| self.error(concise::AMBIGUOUS))
    }

    /// Blank lines at the end, and two in the place of a pair, are no pair.
    fn next_bare_pair(&mut self, limits: ItemLimits) -> Result<bool> {
        let mut lacks_value = false;
        while self.peek()?.is_some() {
            self.item(Item::Key, limits.key)?;
            if self.peek()?.is_none() {
                lacks_value = !self.key.trim_ascii().is_empty();
                break;
            }
            self.item(Item::Value, limits.value)?;
            match (self.key.is_empty(), self.value.is_empty()) {
                (true, true) => continue,
                (true, false) => self.bare_text.note_empty_key(),
                (false, _) => {}
            }
            return Ok(true);
        }
        self.bare_text.judge().map_err(|(line, problem)| bad_line(line, problem))?;
        if lacks_value { Err(self.cut("the value of the last key")) } else { Ok(false) }
    }

    /// The pair that [`Parser::next_pair`] moved to. Its value is on [`Parser::line`].
    pub fn pair(&self) -> (&[u8], &[u8]) {
        (&self.key, &self.value)
    }

    fn trailer(&mut self) -> Result<()> {
        let line = self.control_line()?.unwrap_or_default();
        if line.trim_ascii().eq_ignore_ascii_case(b"DATA=END") {
            return Ok(());
        }
        let found = if line.is_empty() { "an empty line".into() } else { quote(&line) };
        Err(self.error(format!("expected DATA=END or a key, which starts with a space, but found {found}")))
    }

    /// Reads the rest of a line of data, after any leading space.
    fn item(&mut self, item: Item, limit: usize) -> Result<()> {
        self.line += 1;
        let line = self.line;
        let (out, name) = match item {
            Item::Key => (&mut self.key, "key"),
            Item::Value => (&mut self.value, "value"),
        };
        out.clear();
        let mut decoder = Decoder::new(self.encoding);
        loop {
            let buffer = fill(&mut self.input, line)?;
            let end = find_line_feed(buffer);
            let piece = &buffer[..end.unwrap_or(buffer.len())];
            out.try_reserve(piece.len()).map_err(|_| bad_line(line, "there is no memory for this line"))?;
            if self.plain {
                self.bare_text.see(piece);
            }
            decoder.feed(piece, out).map_err(|problem| bad_line(line, problem))?;
            if out.len() > limit {
                return Err(bad_line(line, format!("the {name} is longer than the limit of {limit} bytes")));
            }
            let (used, last) = (piece.len() + usize::from(end.is_some()), end.is_some() || buffer.is_empty());
            self.input.consume(used);
            if last {
                if self.plain {
                    self.bare_text
                        .end_line(out.is_empty())
                        .map_err(|(line, problem)| bad_line(line, problem))?;
                }
                return decoder.finish().map_err(|problem| bad_line(line, problem));
            }
        }
    }

    /// Reads a line that is not data, without its ending.
    fn control_line(&mut self) -> Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        let read = self.input.by_ref().take(MAX_HEADER_LINE as u64 + 1).read_until(b'\n', &mut line);
        if read.map_err(|error| read_error(error, self.line + 1))? == 0 {
            return Ok(None);
        }
        self.line += 1;
        if line.len() > MAX_HEADER_LINE {
            return Err(self.error(match foreign_format(&line, self.line) {
                Some(problem) => problem.into(),
                None => format!("a line that is not data is longer than {MAX_HEADER_LINE} bytes"),
            }));
        }
        while line.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_some() {}
        Ok(Some(line))
    }

    fn peek(&mut self) -> Result<Option<u8>> {
        Ok(fill(&mut self.input, self.line + 1)?.first().copied())
    }

    fn error(&self, problem: impl Into<String>) -> Error {
        bad_line(self.line, problem)
    }

    fn cut(&self, missing: &str) -> Error {
        self.error(format!("unexpected end of input: {missing} is missing"))
    }
}

#[derive(Clone, Copy)]
enum Item {
    Key,
    Value,
}

fn bad_line(line: u64, problem: impl Into<String>) -> Error {
    ErrorKind::BadDump { line, problem: problem.into() }.into()
}

fn read_error(error: io::Error, line: u64) -> Error {
    if error.kind() == io::ErrorKind::InvalidData { bad_line(line, error.to_string()) } else { error.into() }
}

/// The buffered bytes, which are none only at the end of the input.
fn fill<R: Read>(input: &mut BufReader<R>, line: u64) -> Result<&[u8]> {
    while let Err(error) = input.fill_buf() {
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(read_error(error, line));
        }
    }
    Ok(input.buffer())
}

fn find_line_feed(bytes: &[u8]) -> Option<usize> {
    // The standard library's only vectorised search for a byte's position.
    let skipped = { bytes }.skip_until(b'\n').ok()?;
    skipped.checked_sub(1).filter(|&at| bytes[at] == b'\n')
}

fn quote(line: &[u8]) -> String {
    format!("\"{}\"", line[..line.len().min(40)].escape_ascii())
}

fn not_a_header(line: &[u8], number: u64) -> String {
    foreign_format(line, number).map(String::from).unwrap_or_else(|| {
        let hint = if number == 1 { " (bare keys and values need -T)" } else { "" };
        format!(
            "unexpected format: expected a header line such as VERSION=3, but found {}{hint}",
            quote(line)
        )
    })
}

fn is_compressed(start: &[u8]) -> bool {
    const MARKS: [&[u8]; 5] = [b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh", b"PK\x03\x04"];
    MARKS.iter().any(|mark| start.starts_with(mark))
}

/// Names what people give in place of a dump.
fn foreign_format(line: &[u8], number: u64) -> Option<&'static str> {
    if number != 1 {
        None
    } else if is_compressed(line) {
        Some(COMPRESSED)
    } else {
        line.contains(&0)
            .then_some("the input is binary, not a dump; a database file is copied with mdbx-copy")
    }
}
