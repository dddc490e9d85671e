//! The facts as one JSON object. Fields may be added, but none is ever removed or changed.

use std::io::{Result, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use mdbx_store::codec::CodecName;
use mdbx_store::{Counters, OpenerInfo, SnapshotInfo, WriterInfo};
use serde_json::{Value, json};

use super::facts::{Facts, Table};
use crate::json::print_json;

pub fn write_json(out: &mut impl Write, facts: &Facts) -> Result<()> {
    let held = facts.held_bytes();
    let readers = facts.cleared.as_ref().map_or(&facts.readers, |(_, left)| left).iter().map(|reader| {
        json!({
            "pid": reader.pid,
            "thread": reader.thread,
            "commit_id": reader.commit_id,
            "alive": reader.is_alive,
            "age_seconds": reader.age.map(|age| age.as_secs()),
            "held_bytes": reader.commit_id.map_or(0, |id| held[&id]),
        })
    });
    let activity = facts.activity.as_ref();
    let object = json!({
        "format": if facts.lmdb.is_some() { "lmdb" } else { "mdbx-store" },
        "file_size": facts.file_size,
        "map_size": facts.lmdb.as_ref().map(|_| facts.map_size),
        "quota": facts.quota,
        "page_size": facts.page_size,
        "pages": facts.pages,
        "free_pages": facts.freelist.as_ref().map(|_| facts.free_pages()),
        "log": facts.wal.map(|wal| json!({ "pages": wal.pages, "commits": wal.commits })),
        "compacted_size": facts.compacted_size,
        "commit_id": facts.commit_id,
        "durable_id": activity.map(|activity| activity.info.durable_id()),
        "last_commit_time": activity.and_then(|activity| seconds(activity.info.last_commit_time()?)),
        "last_sync_time": activity.and_then(|activity| seconds(activity.info.last_sync_time()?)),
        "writer": activity.and_then(|activity| activity.writer).map(writer),
        "openers": activity.map(|activity| activity.openers.iter().map(opener).collect::<Value>()),
        "counters": activity.map(|activity| counters(activity.counters)),
        "reader_slots": facts.reader_slots,
        "readers": readers.collect::<Value>(),
        "snapshots": facts.snapshots.iter().map(snapshot).collect::<Value>(),
        "tables": facts.tables.iter().map(table).collect::<Value>(),
    });
    print_json(out, &object)
}

fn seconds(time: SystemTime) -> Option<u64> {
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_secs())
}

fn writer(writer: WriterInfo) -> Value {
    json!({ "pid": writer.pid(), "age_seconds": writer.age().as_secs(), "alive": writer.is_alive() })
}

fn snapshot((snapshot, bytes): &(SnapshotInfo, u64)) -> Value {
    let (name, created) = (snapshot.name(), seconds(snapshot.created()));
    json!({ "name": name, "commit_id": snapshot.commit_id(), "created": created, "held_bytes": bytes })
}

fn opener(opener: &OpenerInfo) -> Value {
    json!({ "pid": opener.pid(), "read_only": opener.is_read_only() })
}

fn counters(counters: Counters) -> Value {
    json!({
        "commits": counters.commits(),
        "pages_written": counters.pages_written(),
        "bytes_written": counters.bytes_written(),
        "syncs": counters.syncs(),
        "sync_seconds": counters.sync_time().as_secs_f64(),
        "lock_wait_seconds": counters.lock_wait_time().as_secs_f64(),
    })
}

fn table(table: &Table) -> Value {
    let name = table.name.as_deref();
    let [key_codec, value_codec] =
        table.codecs.map(|codec| (codec != CodecName::NONE).then(|| codec.to_string()));
    json!({
        "name": name.map(String::from_utf8_lossy),
        "name_hex": name.map(|name| name.iter().map(|byte| format!("{byte:02x}")).collect::<String>()),
        "key_codec": key_codec,
        "value_codec": value_codec,
        "entries": table.tree.entries,
        "depth": table.tree.depth,
        "branch_pages": table.tree.branch_pages,
        "leaf_pages": table.tree.leaf_pages,
        "overflow_pages": table.tree.overflow_pages,
        "bytes": table.fill.map(|fill| fill.bytes),
        "used_bytes": table.fill.map(|fill| fill.used_bytes),
    })
}
