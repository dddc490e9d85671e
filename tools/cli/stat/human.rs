//! The facts for people: where the space goes, and who holds it.

use std::collections::BTreeMap;
use std::io::{Result, Write};
use std::time::SystemTime;

use humantime::{format_duration, format_rfc3339_seconds};
use indicatif::{HumanBytes, HumanCount};
use mdbx_store::dump::escape_name;

use super::facts::{Activity, Facts, Reader, Table};

const GONE: &str = "  (its process is gone)";

pub fn write_human(out: &mut impl Write, facts: &Facts) -> Result<()> {
    summary(out, facts)?;
    facts.activity.iter().try_for_each(|facts| activity(out, facts))?;
    writeln!(out, "\n{:>15} {:>12} {:>5}  Table", "Entries", "Size", "Fill")?;
    facts.tables.iter().try_for_each(|row| table(out, row))?;
    if !facts.snapshots.is_empty() {
        writeln!(out, "\n{:>15} {:>12}  Snapshot", "Commit", "Alone holds")?;
    }
    for (snapshot, bytes) in &facts.snapshots {
        write!(out, "{:>15} {:>12}  ", snapshot.commit_id(), HumanBytes(*bytes).to_string())?;
        out.write_all(&escape_name(snapshot.name().as_bytes()))?;
        writeln!(out)?;
    }
    let readers = facts.cleared.as_ref().map_or(&facts.readers, |(_, left)| left);
    if readers.is_empty() {
        return writeln!(out, "\nNo readers.");
    }
    writeln!(out, "\n{:>15} {:>12} {:>12} {:>12}  Age", "Reader's pid", "Commit", "Behind by", "Holds")?;
    let held = facts.held_bytes();
    readers.iter().try_for_each(|row| reader(out, facts, row, &held))
}

fn summary(out: &mut impl Write, facts: &Facts) -> Result<()> {
    let bytes = |pages: u64| HumanBytes(pages.saturating_mul(facts.page_size));
    match &facts.lmdb {
        Some(variant) => writeln!(out, "Format:     LMDB, {variant}")?,
        None => writeln!(out, "Format:     mdbx-store, {}-byte pages", facts.page_size)?,
    }
    writeln!(out, "Commit:     {}", facts.commit_id)?;
    writeln!(out, "File:       {}", HumanBytes(facts.file_size))?;
    if facts.freelist.is_some() {
        writeln!(
            out,
            "Used:       {}",
            bytes(facts.pages.saturating_sub(facts.free_pages() + facts.log_pages()))
        )?;
        writeln!(out, "Free:       {}", bytes(facts.free_pages()))?;
    }
    if let Some(wal) = facts.wal {
        writeln!(
            out,
            "Log:        {}, with {} commits since the last checkpoint",
            bytes(wal.pages),
            wal.commits
        )?;
    }
    if let Some(quota) = facts.quota {
        writeln!(out, "Quota:      {}", HumanBytes(quota))?;
    }
    if let Some(size) = facts.compacted_size {
        let (size, saved) = (HumanBytes(size), HumanBytes(facts.file_size.saturating_sub(size)));
        writeln!(out, "Compacted:  {size}, so `mdbx-copy -c` would save {saved}")?;
    }
    Ok(())
}

fn activity(out: &mut impl Write, Activity { info, writer, openers, counters }: &Activity) -> Result<()> {
    // A time in the future may be one that cannot be printed.
    let when = |time: Option<SystemTime>| match time.filter(|time| time.elapsed().is_ok()) {
        Some(time) => format_rfc3339_seconds(time).to_string(),
        None => "not known".into(),
    };
    writeln!(out, "\nCommitted:  {}", when(info.last_commit_time()))?;
    writeln!(out, "Durable:    {}", info.durable_id())?;
    if info.last_sync_time().is_some() {
        writeln!(out, "Synced:     {}", when(info.last_sync_time()))?;
    }
    match writer {
        Some(writer) => {
            let state = if writer.is_alive() { "" } else { GONE };
            writeln!(
                out,
                "Writer:     process {}, for {}{state}",
                writer.pid(),
                format_duration(writer.age())
            )?
        }
        None => writeln!(out, "Writer:     none")?,
    }
    if openers.is_empty() {
        return writeln!(out, "Open in:    no other process");
    }
    let processes = openers
        .iter()
        .map(|opener| format!("{}{}", opener.pid(), if opener.is_read_only() { " (read-only)" } else { "" }));
    writeln!(out, "Open in:    {}", Vec::from_iter(processes).join(", "))?;
    writeln!(
        out,
        "Work:       {} commits, {} written, {} syncs in {:.1?}, {:.1?} waiting to write",
        HumanCount(counters.commits()),
        HumanBytes(counters.bytes_written()),
        HumanCount(counters.syncs()),
        counters.sync_time(),
        counters.lock_wait_time(),
    )
}

fn table(out: &mut impl Write, table: &Table) -> Result<()> {
    let (bytes, used) = table.fill.map_or((0, 0), |fill| (fill.bytes, fill.used_bytes));
    let fill = if bytes == 0 { "-".into() } else { format!("{:.0}%", 100.0 * used as f64 / bytes as f64) };
    let (entries, size) = (HumanCount(table.tree.entries).to_string(), HumanBytes(bytes).to_string());
    let (size, fill) = if table.fill.is_some() { (&*size, &*fill) } else { ("?", "?") };
    write!(out, "{entries:>15} {size:>12} {fill:>5}  ")?;
    out.write_all(&escape_name(table.name.as_deref().unwrap_or(b"(main)")))?;
    writeln!(out)
}

fn reader(out: &mut impl Write, facts: &Facts, reader: &Reader, held: &BTreeMap<u64, u64>) -> Result<()> {
    let Some(commit) = reader.commit_id else { return writeln!(out, "{:>15} {:>12}", reader.pid, "idle") };
    let (behind, held) = (facts.commit_id.saturating_sub(commit), HumanBytes(held[&commit]).to_string());
    let state = if reader.is_alive == Some(false) { GONE } else { "" };
    let age = reader.age.map_or("-".into(), |age| format_duration(age).to_string());
    writeln!(out, "{:>15} {commit:>12} {behind:>12} {held:>12}  {age}{state}", reader.pid)
}
