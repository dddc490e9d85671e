//! Tables as parts of a snapshot.
//!
//! A part is a sequence of *items*, each a MessagePack integer and that many bytes. The first is the table's
//! `Header`, and keys and values follow in turn. A table in a custom order cannot be changed without its
//! comparator, but it can be loaded. So in its part a dump follows the header.

use std::io::{self, BufRead, Read, Write};

use mdbx_store::codec::{Bytes, CodecName};
use mdbx_store::dump::{DumpOptions, LoadOptions};
use mdbx_store::{Kind, Multi, Order, ReadTxn, Result, StoredOrder, TableDef, TableInfo, Unique, WriteTxn};
use rmp::decode::NumValueReadError::{InvalidDataRead, InvalidMarkerRead};
use serde::{Deserialize, Serialize};

use super::frames::{FrameReader, FrameWriter, damaged};
use crate::encoding::{decode, encode};

#[derive(Serialize, Deserialize)]
struct Header {
    /// `None` is the main table.
    name: Option<Vec<u8>>,
    multi: bool,
    /// `None` if a dump follows, which states them itself.
    options: Option<TableOptions>,
}

#[derive(Serialize, Deserialize)]
struct TableOptions {
    key_order: BuiltIn,
    value_order: BuiltIn,
    align: usize,
    fixed_width: bool,
    whole_separators: bool,
    /// The names of the codecs. Snapshots of older releases lack these two fields.
    #[serde(default)]
    key_codec: Option<String>,
    #[serde(default)]
    value_codec: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum BuiltIn {
    Bytes,
    Reversed,
    Integer,
}

impl BuiltIn {
    fn of(order: StoredOrder) -> Option<BuiltIn> {
        match order {
            StoredOrder::Bytes => Some(BuiltIn::Bytes),
            StoredOrder::Reversed => Some(BuiltIn::Reversed),
            StoredOrder::Integer => Some(BuiltIn::Integer),
            _ => None,
        }
    }

    fn order(self) -> Order {
        match self {
            BuiltIn::Bytes => Order::BYTES,
            BuiltIn::Reversed => Order::REVERSED,
            BuiltIn::Integer => Order::INTEGER,
        }
    }
}

type Def<'n, M> = TableDef<'n, Bytes, Bytes, M>;

fn named<M: Kind>(name: Option<&[u8]>) -> Def<'_, M> {
    name.map_or(TableDef::main(), TableDef::from_bytes)
}

impl TableOptions {
    fn of(info: &TableInfo) -> Option<TableOptions> {
        Some(TableOptions {
            key_order: BuiltIn::of(info.key_order())?,
            value_order: BuiltIn::of(info.value_order())?,
            align: info.align(),
            fixed_width: info.is_fixed_width(),
            whole_separators: info.has_whole_separators(),
            key_codec: info.key_codec().as_str().map(String::from),
            value_codec: info.value_codec().as_str().map(String::from),
        })
    }

    fn def<'n, M: Kind>(&self, name: Option<&'n [u8]>) -> Result<Def<'n, M>> {
        let codec = |name: &Option<String>| name.as_deref().map_or(Ok(CodecName::NONE), str::parse);
        let def = named(name).key_order(self.key_order.order()).align(self.align);
        let def = def.codec_names(codec(&self.key_codec)?, codec(&self.value_codec)?);
        Ok(if self.whole_separators { def.whole_separators() } else { def })
    }

    fn multi_def<'n>(&self, name: Option<&'n [u8]>) -> Result<Def<'n, Multi>> {
        let def = self.def(name)?.value_order(self.value_order.order());
        Ok(if self.fixed_width { def.fixed_width() } else { def })
    }
}

pub fn write_item(out: &mut FrameWriter, bytes: &[u8]) -> io::Result<()> {
    rmp::encode::write_uint(out, bytes.len() as u64)?;
    out.write_all(bytes)
}

pub fn read_item<'b>(input: &mut FrameReader, buffer: &'b mut Vec<u8>) -> io::Result<&'b [u8]> {
    let length: usize = rmp::decode::read_int(input).map_err(|error| match error {
        InvalidMarkerRead(error) | InvalidDataRead(error) => error,
        _ => damaged("an item has no length"),
    })?;
    buffer.clear();
    buffer.try_reserve_exact(length)?;
    if input.take(length as u64).read_to_end(buffer)? < length {
        return Err(damaged("an item is longer than its part"));
    }
    Ok(buffer)
}

/// Writes every table, the main one first.
pub fn write_all(txn: &ReadTxn, out: &mut FrameWriter) -> Result<()> {
    write_table(txn, None, txn.main_table_info()?, out)?;
    for name in txn.table_names()? {
        write_table(txn, Some(name.as_bytes()), txn.table_info(&name)?, out)?;
    }
    Ok(())
}

fn write_table(txn: &ReadTxn, name: Option<&[u8]>, info: TableInfo, out: &mut FrameWriter) -> Result<()> {
    let header =
        Header { name: name.map(<[u8]>::to_vec), multi: info.is_multi(), options: TableOptions::of(&info) };
    write_item(out, &encode(&header)?)?;
    match (header.options, header.multi) {
        (Some(_), false) => write_entries(txn, named::<Unique>(name), out)?,
        (Some(_), true) => write_entries(txn, named::<Multi>(name), out)?,
        (None, _) => {
            let options = name.into_iter().fold(DumpOptions::new(), DumpOptions::table);
            _ = txn.dump(&mut *out, options)?;
        }
    }
    Ok(out.end_part()?)
}

fn write_entries<M: Kind>(txn: &ReadTxn, def: Def<M>, out: &mut FrameWriter) -> Result<()> {
    for entry in txn.table(def)?.iter()? {
        let (key, value) = entry?;
        write_item(out, key)?;
        write_item(out, value)?;
    }
    Ok(())
}

/// Leaves `txn` with the tables of `input` and no others. After a failure it must be aborted.
pub fn replace_all(txn: &mut WriteTxn, input: &mut FrameReader) -> Result<()> {
    for name in txn.table_names()? {
        txn.remove_table(name)?;
    }
    clear_main(txn, txn.main_table_info()?.is_multi())?;
    while input.next_part()? {
        let header: Header = decode(read_item(input, &mut Vec::new())?, "a table's header")?;
        let name = header.name.as_deref();
        if name.is_none() {
            // The empty main table takes on new options only if its own will not do. The other kind never does.
            clear_main(txn, !header.multi)?;
        }
        match (header.options, header.multi) {
            (Some(options), false) => read_entries(txn, options.def::<Unique>(name)?, input)?,
            (Some(options), true) => read_entries(txn, options.multi_def(name)?, input)?,
            (None, _) => _ = txn.load(&mut *input, LoadOptions::new().max_value(usize::MAX))?,
        }
    }
    Ok(())
}

fn clear_main(txn: &mut WriteTxn, multi: bool) -> Result<()> {
    match multi {
        false => txn.table_mut(named::<Unique>(None))?.clear(),
        true => txn.table_mut(named::<Multi>(None))?.clear(),
    }
}

fn read_entries<M: Kind>(txn: &mut WriteTxn, def: Def<M>, input: &mut FrameReader) -> Result<()> {
    let (mut table, mut key, mut value) = (txn.table_mut(def)?, Vec::new(), Vec::new());
    while !input.fill_buf()?.is_empty() {
        table.append(read_item(input, &mut key)?, read_item(input, &mut value)?)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_of_a_release_that_knew_no_codec_names_are_read() -> Result<()> {
        let old = b"\x85\xa9key_order\xa5Bytes\xabvalue_order\xa5Bytes\xa5align\x08\xabfixed_width\xc2\xb0whole_separators\xc2";
        let options: TableOptions = decode(old, "the options")?;
        assert_eq!((options.align, options.key_codec, options.value_codec), (8, None, None));
        Ok(())
    }
}
