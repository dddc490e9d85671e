//! The readers of foreign input, driven from bytes, for fuzzing. None may panic, hang or allocate without bound.

use super::dump_lmdb::dump_snapshot;
use super::format::Snapshot;
use super::import;
use crate::dump::dumper::{DumpPlan, Selection};
use crate::dump::text::{ItemLimits, Parser, Writer};
use crate::error::Result;

/// Reads the bytes of an LMDB data file, free list included, and returns the dump of all its tables.
pub fn dump_lmdb(file: &[u8], rescue: bool) -> Result<Vec<u8>> {
    let snapshot = Snapshot::from_bytes(file.to_vec())?;
    let free_list = snapshot.free_list(|_, _| {});
    let (plan, mut text) =
        (DumpPlan { selection: Selection::All, rescue, ..DumpPlan::default() }, Vec::new());
    let _ = dump_snapshot(&snapshot, &mut text, &plan, &mut |_| {})?;
    if rescue { Ok(text) } else { free_list.map(|()| text) }
}

/// Imports the bytes of an LMDB data file, and returns those of the new data file.
pub fn import_lmdb(file: &[u8]) -> Result<Vec<u8>> {
    import::import_to_memory(&Snapshot::from_bytes(file.to_vec())?)
}

/// Parses a dump, or with `plain_text` bare lines, and writes it again as a clean dump.
///
/// Parsing the result as a dump gives the same bytes once more.
pub fn rewrite_dump(text: &[u8], plain_text: bool) -> Result<Vec<u8>> {
    let (mut parser, mut clean) = (Parser::new(text, plain_text)?, Vec::new());
    let mut writer = Writer::new(&mut clean);
    while let Some(header) = parser.next_section()? {
        writer.begin(&header)?;
        while parser.next_pair(ItemLimits { key: 32 << 10, value: 1 << 20 })? {
            let (key, value) = parser.pair();
            writer.pair(key, value)?;
        }
    }
    writer.finish()?;
    Ok(clean)
}
