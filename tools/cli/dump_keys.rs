//! The flags that limit `mdbx-dump` to some keys.

use std::ffi::{OsStr, OsString};
use std::ops::Bound;

use mdbx_store::codec::CodecName;
use mdbx_store::dump::{DumpOptions, Encoding, escape_name};
use mdbx_store::{ReadTxn, StoredOrder, TableInfo};

use crate::launch::{Failure, say};
use crate::spelling::{KeyReader, Role, Type};

#[derive(clap::Args)]
pub struct KeyFlags {
    /// Dump only this key: in the type that the table stores, or else as with -p
    #[arg(short, long, value_name = "KEY", allow_hyphen_values = true, conflicts_with_all = ["list", "from", "to"])]
    key: Option<OsString>,
    /// Dump only the keys from this one on
    #[arg(long, value_name = "KEY", allow_hyphen_values = true, conflicts_with = "list")]
    from: Option<OsString>,
    /// Dump only the keys before this one
    #[arg(long, value_name = "KEY", allow_hyphen_values = true, conflicts_with = "list")]
    to: Option<OsString>,
    /// Take those keys in hexadecimal
    #[arg(short = 'x', long)]
    hex_keys: bool,
}

/// The first key and the last.
struct Range([Bound<Vec<u8>>; 2]);

impl Range {
    fn bounds(&self) -> (Bound<&[u8]>, Bound<&[u8]>) {
        self.0.each_ref().map(|bound| bound.as_ref().map(Vec::as_slice)).into()
    }
}

impl KeyFlags {
    /// Limits a dump of tables that have no types.
    pub fn limit<'p>(&self, options: DumpOptions<'p>) -> Result<DumpOptions<'p>, Failure> {
        Ok(options.keys(self.range(None).map_err(Failure::Message)?.bounds()))
    }

    /// Limits a dump of one table, or of `all`, by the type of each table's keys.
    pub fn limit_typed<'p>(
        &self,
        options: DumpOptions<'p>,
        txn: &ReadTxn,
        table: Option<&[u8]>,
        all: bool,
    ) -> Result<DumpOptions<'p>, Failure> {
        if [&self.key, &self.from, &self.to] == [&None; 3] {
            return Ok(options);
        }
        if all {
            return self.limit_each(options, txn);
        }
        let reader = info(txn, table).as_ref().and_then(reader);
        Ok(options.keys(self.range(reader.as_ref()).map_err(Failure::Message)?.bounds()))
    }

    /// A range must be of the type of every table that has entries. One key need only be of the type of some table,
    /// since the others cannot hold it.
    fn limit_each<'p>(&self, options: DumpOptions<'p>, txn: &ReadTxn) -> Result<DumpOptions<'p>, Failure> {
        let nothing = (Bound::Included(&[][..]), Bound::Excluded(&[][..]));
        // A rescue may find tables that cannot be listed here.
        let mut options = match self.range(None) {
            Ok(untyped) => options.keys(untyped.bounds()),
            Err(_) => options.keys(nothing),
        };
        let names = txn.table_names().unwrap_or_default();
        let (mut refusals, mut fits_any) = (Vec::new(), false);
        for name in [None].into_iter().chain(names.iter().map(|name| Some(name.as_bytes()))) {
            let Some(info) = info(txn, name) else { continue };
            let has_entries = info.stats().entries() > 0;
            match self.range(reader(&info).as_ref()) {
                Ok(range) => {
                    fits_any |= has_entries;
                    options = options.keys_in(name, range.bounds());
                }
                Err(problem) => {
                    refusals.extend(has_entries.then(|| format!("{}: {problem}", label(name))));
                    options = options.keys_in(name, nothing);
                }
            }
        }
        if !refusals.is_empty() && (self.key.is_none() || !fits_any) {
            return Err(Failure::Message(refusals.swap_remove(0)));
        }
        refusals.iter().for_each(|refusal| say(format_args!("warning: {refusal}; so its section is empty")));
        Ok(options)
    }

    /// `reader` is `None` for a table without a key type.
    fn range(&self, reader: Option<&KeyReader>) -> Result<Range, String> {
        let read = |role: Role, text: &Option<OsString>| {
            let Some(text) = text else { return Ok(None) };
            self.bytes_of(text, role, reader).map(Some).map_err(|problem| role.refusal(text, &problem))
        };
        Ok(Range(match read(Role::Key, &self.key)? {
            Some(key) => [Bound::Included(key.clone()), Bound::Included(key)],
            None => [
                read(Role::From, &self.from)?.map_or(Bound::Unbounded, Bound::Included),
                read(Role::To, &self.to)?.map_or(Bound::Unbounded, Bound::Excluded),
            ],
        }))
    }

    fn bytes_of(&self, text: &OsStr, role: Role, reader: Option<&KeyReader>) -> Result<Vec<u8>, String> {
        let raw = if self.hex_keys {
            let digits = text.as_encoded_bytes();
            let bytes = Encoding::Hex.decode(digits.strip_prefix(b"0x").unwrap_or(digits));
            Ok(bytes.map_err(|_| "with -x, a key is pairs of hex digits")?)
        } else {
            Type::Text.parse(text)
        };
        let Some(reader) = reader else { return raw };
        let typed = reader.read(text, role);
        let Ok(raw) = raw else { return typed };

        // Scripts spell text and raw bytes as a line of a printable dump does, whatever the type.
        let is_raw = match (&reader.key_type, first_escape(text)) {
            _ if self.hex_keys => true,
            (Type::Str, _) => true,
            (_, None) => false,
            _ if typed.is_err() => true,
            (_, Some(Escape::InQuotes)) => false,
            (key_type, Some(Escape::Bare)) => role != Role::Key || key_type.admits(&raw),
        };
        if is_raw { reader.check_width(raw, role) } else { typed }
    }
}

/// If a table's record cannot be read, the dump reports why.
fn info(txn: &ReadTxn, name: Option<&[u8]>) -> Option<TableInfo> {
    name.map_or_else(|| txn.main_table_info(), |name| txn.table_info(name)).ok()
}

/// Returns `None` if the table stores no type for its keys.
fn reader(info: &TableInfo) -> Option<KeyReader> {
    let key_type = Type::of(Some(info.key_codec()).filter(|codec| *codec != CodecName::NONE)?);
    let integer_width = match (info.key_order(), &key_type) {
        (StoredOrder::Integer, Type::Scalar(scalar)) => Some(scalar.width),
        (StoredOrder::Integer, Type::Array(len)) => Some(*len),
        _ => None,
    };
    Some(KeyReader { key_type, integer_width })
}

fn label(name: Option<&[u8]>) -> String {
    name.map_or("the main table".into(), |name| {
        format!("table \"{}\"", String::from_utf8_lossy(&escape_name(name)))
    })
}

/// Where a `\xx` escape stands.
enum Escape {
    Bare,
    /// It may be one of JSON's, as in `"\f0"`.
    InQuotes,
}

/// Finds the first `\xx` in a line of a printable dump. A doubled backslash is not one.
fn first_escape(text: &OsStr) -> Option<Escape> {
    let (mut bytes, mut is_quoted) = (text.as_encoded_bytes().iter(), false);
    while let Some(byte) = bytes.next() {
        is_quoted ^= *byte == b'"';
        if *byte == b'\\' && bytes.next() != Some(&b'\\') {
            return Some(if is_quoted { Escape::InQuotes } else { Escape::Bare });
        }
    }
    None
}
