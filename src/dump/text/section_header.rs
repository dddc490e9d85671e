//! The lines that open a section of a dump.

use std::borrow::Cow;
use std::io::{self, Write};

use super::encoding::{Decoder, Encoding, escape_name};
use crate::dump::flags::TableFlags;
use crate::page::{CodecName, CodecNames};

/// In the order in which LMDB writes them.
const FLAG_WORDS: [(&str, TableFlags); 6] = [
    ("reversekey", TableFlags::REVERSE_KEY),
    ("dupsort", TableFlags::DUP_SORT),
    ("integerkey", TableFlags::INTEGER_KEY),
    ("dupfixed", TableFlags::DUP_FIXED),
    ("integerdup", TableFlags::INTEGER_DUP),
    ("reversedup", TableFlags::REVERSE_DUP),
];

/// Settings of LMDB, libmdbx and Berkeley DB that mean nothing here.
const IGNORED_WORDS: [&str; 12] = [
    "mapaddr",
    "canary",
    "sequence",
    "txnid",
    "bt_minkey",
    "chksum",
    "db_lorder",
    "h_ffactor",
    "h_nelem",
    "keys",
    "recnum",
    "compressed",
];

/// What a section says about its table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Header {
    pub encoding: Encoding,
    /// `None` for the main table.
    pub table: Option<Vec<u8>>,
    pub flags: TableFlags,
    pub map_size: u64,
    /// Zero for none.
    pub map_address: u64,
    pub max_readers: u64,
    pub page_size: Option<u64>,
    /// Only libmdbx writes one, in its first section.
    pub has_geometry: bool,
    /// Set for Berkeley DB's hash tables, which are dumped in no order.
    pub unordered: bool,
    /// The names of custom orders. These, the alignment and the codecs are this project's own keywords.
    pub key_order: Option<String>,
    pub value_order: Option<String>,
    pub alignment: Option<u64>,
    pub codecs: CodecNames,
}

impl Header {
    /// Whether it has all that `mdb_dump` writes, so that its pairs came from a table, in that table's order.
    pub fn is_from_lmdb(&self) -> bool {
        self.map_size > 0 && self.max_readers > 0 && self.page_size.is_some()
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        let format = if self.encoding == Encoding::Hex { "bytevalue" } else { "print" };
        writeln!(out, "VERSION=3\nformat={format}")?;
        if let Some(name) = &self.table {
            // LMDB takes a name literally, so an escaped one needs a mark.
            let spelled = escape_name(name);
            let mark: &[u8] = if matches!(spelled, Cow::Owned(_)) { b"database_escaped=1\n" } else { b"" };
            out.extend([b"database=", &*spelled, b"\n", mark].concat());
        }
        writeln!(out, "type=btree\nmapsize={}", self.map_size)?;
        if self.map_address != 0 {
            writeln!(out, "mapaddr={:#x}", self.map_address)?;
        }
        writeln!(out, "maxreaders={}", self.max_readers)?;
        if self.flags.has(TableFlags::DUP_SORT) {
            writeln!(out, "duplicates=1")?;
        }
        for (word, _) in FLAG_WORDS.iter().filter(|(_, flag)| self.flags.has(*flag)) {
            writeln!(out, "{word}=1")?;
        }
        for (word, name) in [
            ("key_order", self.key_order.as_deref()),
            ("value_order", self.value_order.as_deref()),
            ("key_codec", self.codecs.key.as_str()),
            ("value_codec", self.codecs.value.as_str()),
        ] {
            if let Some(name) = name {
                write!(out, "{word}=")?;
                Encoding::Printable.encode(name.as_bytes(), out);
                writeln!(out)?;
            }
        }
        if let Some(alignment) = self.alignment {
            writeln!(out, "value_alignment={alignment}")?;
        }
        if let Some(page_size) = self.page_size {
            writeln!(out, "db_pagesize={page_size}")?;
        }
        writeln!(out, "HEADER=END")
    }

    /// Takes in one `word=value` line. `Ok(false)` if the word is unknown.
    pub(super) fn set(&mut self, word: &str, raw: &[u8]) -> Result<bool, String> {
        let value = raw.trim_ascii();
        let shown = value[..value.len().min(40)].escape_ascii();
        let number = || {
            let parsed = str::from_utf8(value).ok().and_then(|text| text.parse::<u64>().ok());
            parsed.ok_or_else(|| format!("invalid {word} {shown}"))
        };
        let text = || String::from_utf8(unescape(raw)?).map_err(|_| format!("invalid {word} {shown}"));
        let codec = || {
            text()?
                .trim_ascii()
                .parse::<CodecName>()
                .map_err(|error| format!("invalid {word} {shown}: {error}"))
        };
        match word {
            "version" if number()? > 3 => return Err(format!("unsupported VERSION {shown}")),
            "version" => {}
            "format" if value.eq_ignore_ascii_case(b"print") => self.encoding = Encoding::Printable,
            "format" if value.eq_ignore_ascii_case(b"bytevalue") => self.encoding = Encoding::Hex,
            "format" => return Err(format!("unsupported FORMAT {shown}")),
            "type" if value.eq_ignore_ascii_case(b"btree") => self.unordered = false,
            "type" if value.eq_ignore_ascii_case(b"hash") => self.unordered = true,
            "type" => return Err(format!("unsupported type {shown}")),
            "database" | "subdatabase" => self.table = Some(raw.to_vec()),
            "database_escaped" if number()? == 0 => {}
            "database_escaped" => {
                let name = self.table.as_deref().ok_or("database_escaped must come after database")?;
                self.table = Some(unescape(name)?);
            }
            "geometry" => self.has_geometry = true,
            "mapsize" => self.map_size = number()?,
            "maxreaders" => self.max_readers = number()?,
            "db_pagesize" => self.page_size = Some(number()?),
            "key_order" => self.key_order = Some(text()?),
            "value_order" => self.value_order = Some(text()?),
            "key_codec" => self.codecs.key = codec()?,
            "value_codec" => self.codecs.value = codec()?,
            "value_alignment" => self.alignment = Some(number()?),
            _ => {
                let Some(flag) = flag_named(word) else { return Ok(IGNORED_WORDS.contains(&word)) };
                // Two words stand for DUPSORT, and either is enough.
                self.flags = self.flags.with(flag, number()? != 0 || self.flags.has(flag));
            }
        }
        Ok(true)
    }
}

fn flag_named(word: &str) -> Option<TableFlags> {
    let others = [("duplicates", TableFlags::DUP_SORT), ("dupfix", TableFlags::DUP_FIXED)];
    FLAG_WORDS.into_iter().chain(others).find(|(name, _)| *name == word).map(|(_, flag)| flag)
}

fn unescape(text: &[u8]) -> Result<Vec<u8>, String> {
    let (mut decoder, mut bytes) = (Decoder::new(Encoding::Printable), Vec::new());
    decoder.feed(text, &mut bytes)?;
    decoder.finish().map(|()| bytes)
}
