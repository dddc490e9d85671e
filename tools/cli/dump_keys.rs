//! The flags that limit `mdbx-dump` to some keys.

use std::ffi::{OsStr, OsString};
use std::ops::Bound;

use mdbx_store::ReadTxn;
use mdbx_store::dump::{DumpOptions, Encoding};

use crate::launch::Failure;
use crate::spelling::Type;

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
        Ok(options.keys(self.range(&Type::Bytes)?.bounds()))
    }

    /// Limits a dump of one table, or of `all`, by the type of each table's keys.
    pub fn limit_typed<'p>(
        &self,
        options: DumpOptions<'p>,
        txn: &ReadTxn,
        table: Option<&[u8]>,
        all: bool,
    ) -> Result<DumpOptions<'p>, Failure> {
        // If a table's record cannot be read, the dump reports why.
        let type_of = |name: Option<&[u8]>| {
            let info = name.map_or_else(|| txn.main_table_info(), |name| txn.table_info(name));
            info.map_or(Type::Bytes, |info| Type::of(info.key_codec()))
        };
        if !all || [&self.key, &self.from, &self.to] == [&None; 3] {
            return Ok(options.keys(self.range(&type_of(table))?.bounds()));
        }
        // Among all tables, a key need not fit the type of each.
        let (mut options, names) = (self.limit(options)?, txn.table_names().unwrap_or_default());
        for name in names.iter().map(|name| Some(name.as_bytes())).chain([None]) {
            if let Ok(range) = self.range(&type_of(name)) {
                options = options.keys_in(name, range.bounds());
            }
        }
        Ok(options)
    }

    fn range(&self, key_type: &Type) -> Result<Range, Failure> {
        let [key, from, to] =
            [("--key", &self.key), ("--from", &self.from), ("--to", &self.to)].map(|(flag, text)| {
                let Some(text) = text else { return Ok(None) };
                let bytes = self.bytes_of(text, key_type, flag == "--key");
                bytes
                    .map(Some)
                    .map_err(|problem| Failure::Message(format!("{flag} {}: {problem}", text.display())))
            });
        Ok(Range(match key? {
            Some(key) => [Bound::Included(key.clone()), Bound::Included(key)],
            None => [
                from?.map_or(Bound::Unbounded, Bound::Included),
                to?.map_or(Bound::Unbounded, Bound::Excluded),
            ],
        }))
    }

    /// Text, and any key with a `\xx` escape, is spelled as on a line of a printable dump.
    fn bytes_of(&self, text: &OsStr, key_type: &Type, is_whole: bool) -> Result<Vec<u8>, String> {
        if self.hex_keys {
            let digits = text.as_encoded_bytes();
            let bytes = Encoding::Hex.decode(digits.strip_prefix(b"0x").unwrap_or(digits));
            return bytes.map_err(|_| "with -x, a key is pairs of hex digits".into());
        }
        let as_dumped = Type::Text.parse(text);
        let has_escape = text.as_encoded_bytes().contains(&b'\\') && as_dumped.is_ok();
        if has_escape || matches!(key_type, Type::Bytes | Type::Str) {
            return as_dumped;
        }
        // A dump spells some keys of any type without an escape, and those of an array may look like hex digits.
        let as_dumped = as_dumped.ok().filter(|bytes| key_type.admits(bytes));
        if let (Type::Array(_), Some(bytes)) = (key_type, &as_dumped) {
            return Ok(bytes.clone());
        }
        let typed = if is_whole { key_type.parse(text) } else { key_type.parse_prefix(text) };
        typed.or_else(|problem| as_dumped.ok_or(problem))
    }
}
