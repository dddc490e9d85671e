//! The tables and entries of one commit, whether it is this store's or LMDB's. `scan`, `diff` and `checksum` read through it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::path::Path;

use mdbx_store::codec::{Bytes, Codec, CodecName, Native};
use mdbx_store::dump::escape_name;
use mdbx_store::{
    Iter, Kind, LmdbFile, LmdbTable, Multi, ReadTxn, Result, StoredOrder, TableDef, TableInfo, Unique,
};

use crate::launch::Failure;
use crate::snapshot_flag::SnapshotFlag;
use crate::source::Source;

/// A table's name. `None` is the main table.
pub type Name = Option<Vec<u8>>;

pub enum Content {
    Store(ReadTxn),
    Lmdb(Box<LmdbFile>),
}

impl Content {
    pub fn open(path: &Path, unlocked: bool, flag: &SnapshotFlag) -> Result<Content> {
        Ok(match Source::open(path, false, unlocked, flag)? {
            Source::Store(env) => Content::Store(flag.read(&env)?),
            Source::Lmdb(file) => Content::Lmdb(file),
        })
    }

    /// Returns all tables, the main one first.
    pub fn tables(&self) -> Result<BTreeMap<Name, Table<'_>>> {
        let mut tables = BTreeMap::new();
        let mut add = |name: Option<&[u8]>, home| {
            tables.insert(name.map(<[u8]>::to_vec), Table { name: name.map(<[u8]>::to_vec), home })
        };
        match self {
            Content::Store(txn) => {
                add(None, Home::Store(txn, txn.main_table_info()?.into()));
                for name in txn.table_names()? {
                    add(Some(name.as_bytes()), Home::Store(txn, txn.table_info(&name)?.into()));
                }
            }
            Content::Lmdb(file) => {
                add(None, Home::Lmdb(file.main_table()?));
                for (name, table) in file.tables()? {
                    add(Some(name.as_bytes()), Home::Lmdb(table));
                }
            }
        }
        Ok(tables)
    }
}

/// Returns the table that a name on the command line stands for: that of exactly this name, or else the one that is printed so.
pub fn find<'t, 'c>(tables: &'t BTreeMap<Name, Table<'c>>, typed: &OsStr) -> Option<&'t Table<'c>> {
    let typed = typed.as_encoded_bytes();
    let is_printed_so =
        |table: &&Table<'_>| table.name.as_ref().is_some_and(|name| *escape_name(name) == *typed);
    tables.get(&Some(typed.to_vec())).or_else(|| tables.values().find(is_printed_so))
}

pub fn no_such_table(path: &Path, typed: &OsStr) -> Failure {
    Failure::Message(format!("{}: table \"{}\": no such table", path.display(), typed.display()))
}

/// Returns a table's name for a column of output.
pub fn label(name: &Name) -> Vec<u8> {
    name.as_deref().map_or(b"(main)".into(), |name| escape_name(name).into())
}

pub struct Table<'c> {
    pub name: Name,
    pub home: Home<'c>,
}

pub enum Home<'c> {
    Store(&'c ReadTxn, Box<TableInfo>),
    Lmdb(LmdbTable<'c>),
}

/// Receives each key and value, until it breaks.
pub type Visit<'v> = dyn FnMut(&[u8], &[u8]) -> ControlFlow<()> + 'v;

impl Table<'_> {
    pub fn def<M: Kind>(&self) -> TableDef<'_, Bytes, Bytes, M> {
        self.name.as_deref().map_or(TableDef::main(), TableDef::from_bytes)
    }

    pub fn is_multi(&self) -> bool {
        match &self.home {
            Home::Store(_, info) => info.is_multi(),
            Home::Lmdb(table) => table.is_multi(),
        }
    }

    pub fn key_order(&self) -> StoredOrder {
        match &self.home {
            Home::Store(_, info) => info.key_order(),
            Home::Lmdb(table) => table.key_order(),
        }
    }

    /// The names of the codecs of its keys and of its values.
    pub fn codecs(&self) -> [CodecName; 2] {
        match &self.home {
            Home::Store(_, info) => [info.key_codec(), info.value_codec()],
            Home::Lmdb(_) => [CodecName::NONE; 2],
        }
    }

    /// Returns these codecs, with an unsigned integer for keys that have no name and are in integer order.
    pub fn complete(&self, [key, value]: [CodecName; 2]) -> Result<[CodecName; 2]> {
        if key != CodecName::NONE || self.key_order() != StoredOrder::Integer {
            return Ok([key, value]);
        }
        let key = match self.integer_width()? {
            Some(4) => Native::<u32>::CODEC_NAME,
            Some(8) | None => Native::<u64>::CODEC_NAME,
            Some(_) => CodecName::NONE,
        };
        Ok([key, value])
    }

    /// Returns the width of the first key, if the keys are in integer order.
    pub fn integer_width(&self) -> Result<Option<usize>> {
        let mut width = None;
        if self.key_order() == StoredOrder::Integer {
            self.for_each(&mut |key, _| {
                width = Some(key.len());
                ControlFlow::Break(())
            })?;
        }
        Ok(width)
    }

    /// Whether it is this store's and needs no comparator.
    pub fn is_searchable(&self) -> bool {
        let Home::Store(_, info) = &self.home else { return false };
        ![info.key_order(), info.value_order()].iter().any(|order| matches!(order, StoredOrder::Custom(_)))
    }

    /// Returns all entries of a table of this store.
    pub fn iter<'t>(&self, txn: &'t ReadTxn) -> Result<Iter<'t, Bytes, Bytes>> {
        if self.is_multi() {
            txn.table(self.def::<Multi>())?.iter()
        } else {
            txn.table(self.def::<Unique>())?.iter()
        }
    }

    /// Visits all entries, in stored order.
    pub fn for_each(&self, visit: &mut Visit<'_>) -> Result<()> {
        match &self.home {
            Home::Store(txn, _) => visit_all(self.iter(txn)?, visit),
            Home::Lmdb(table) => table.for_each(visit),
        }
    }
}

pub fn visit_all<'t>(
    entries: impl Iterator<Item = Result<(&'t [u8], &'t [u8])>>,
    visit: &mut Visit<'_>,
) -> Result<()> {
    for entry in entries {
        let (key, value) = entry?;
        if visit(key, value).is_break() {
            break;
        }
    }
    Ok(())
}
