//! A survey as one JSON object. Fields may be added, but none is ever removed or changed.

use std::io::{Result, Write};

use serde_json::{Value, json};

use super::survey::{Survey, Table};

pub fn write_json(out: &mut impl Write, survey: &Survey) -> Result<()> {
    let readers = survey.cleared.as_ref().map_or(&survey.readers, |(_, left)| left).iter().map(|reader| {
        json!({
            "pid": reader.pid,
            "thread": reader.thread,
            "commit_id": reader.commit_id,
            "alive": reader.is_alive,
            "held_bytes": survey.held_by(reader),
        })
    });
    let object = json!({
        "format": if survey.lmdb.is_some() { "lmdb" } else { "mdbx-store" },
        "file_size": survey.file_size,
        "map_size": survey.lmdb.as_ref().map(|_| survey.map_size),
        "quota": survey.quota,
        "page_size": survey.page_size,
        "pages": survey.pages,
        "free_pages": survey.free_pages(),
        "log": survey.log.map(|log| json!({ "pages": log.pages, "commits": log.commits })),
        "compacted_size": survey.compacted_size,
        "commit_id": survey.commit_id,
        "reader_slots": survey.reader_slots,
        "readers": readers.collect::<Value>(),
        "tables": survey.tables.iter().map(table).collect::<Value>(),
    });
    writeln!(out, "{object:#}")
}

fn table(table: &Table) -> Value {
    let name = table.name.as_deref();
    json!({
        "name": name.map(String::from_utf8_lossy),
        "name_hex": name.map(|name| name.iter().map(|byte| format!("{byte:02x}")).collect::<String>()),
        "entries": table.tree.entries,
        "depth": table.tree.depth,
        "branch_pages": table.tree.branch_pages,
        "leaf_pages": table.tree.leaf_pages,
        "overflow_pages": table.tree.overflow_pages,
        "bytes": table.fill.map(|fill| fill.bytes),
        "used_bytes": table.fill.map(|fill| fill.used_bytes),
    })
}
